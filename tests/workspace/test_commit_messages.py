"""The commits that a run comes to: one, or one for each task."""

import pytest
from msgspec.structs import replace

from kanban.core.errors import Refused
from kanban.engine.delivery.commit_messages import pieces
from kanban.store import journal
from kanban.store.layout import RunDir
from tests.support.edits import edit
from tests.support.world import reply, task, verdict

PLAN = [task("A"), task("B", "A", name="Plan's name")]
RESOLVE = "sed '/^[<=>]\\{7\\}/d' a.txt > new && mv new a.txt"


def says(message):
    return reply({"outcome": "done", "commitMessage": message})


def commits(world, run, per_task=False, **changes):
    """Each one's message and patch."""
    directory, previous = RunDir(run.dir), world.git("rev-parse", "main")
    tree, found = world.git("rev-parse", f"{run['commit']}^{{tree}}"), []
    state = replace(journal.load(directory), **changes)
    for piece in pieces(directory, state, previous, tree, per_task):
        lines = world.git("diff", "-U0", previous, piece.tree).split("\n")
        found.append((piece.message, [each[1:] for each in lines if each[:1] == "+" != each[1:2]]))
        previous = piece.tree
    assert previous == tree
    return found


def test_the_message_is_the_judges_or_the_only_workers_or_the_label(world):
    world.git("commit", "-q", "--allow-empty", "-m", "feat(style): an example")
    given = "feat: add A\n\nFixes #2\n\nSigned-off-by: Someone <a@b>"
    world.script(
        A=f"echo a > a; {says('By the worker')}",
        judge=reply({"verdict": "passed", "commitMessage": given}),
    )
    run, url = world.submit(), "https://example.invalid/issues/1"
    assert commits(world, run, issue=url) == [(f"feat: add A\n\nSee #2\n\nCloses {url}\n", ["a"])]
    for name in ("judge", "workers/A"):
        assert "- feat(style): an example" in run.read(f"{name}/prompt.md")
    world.script(judge=verdict("passed"))
    assert commits(world, world.submit(), per_task=True)[0][0] == "By the worker\n"
    assert commits(world, world.submit("--label", "Both", plan=PLAN))[0][0] == "Both\n"


def test_fixes_and_updates_are_folded_into_the_tasks(world):
    world.script(
        {"judge.1": verdict("partial", "Wrong.")},
        A=f"{edit(1, 'by A')}; echo draft > a; {says('Add A')}",
        B="echo b > b",
        fix="echo final > a; echo helper > helper",
        update=RESOLVE,
    )
    world.write({"private": "uncommitted"})
    run = world.submit(plan=PLAN)
    world.write({"a.txt": (world.repo / "a.txt").read_text().replace("line 1\n", "mine\n")})
    world.git("commit", "-qam", "Newer")
    run.do("update", "--onto", "main", "--watch")
    assert commits(world, run, per_task=True) == [
        ("Add A\n", ["final", "by A", "helper"]),
        ("Plan's name\n", ["b"]),
    ]


def test_tasks_that_share_a_conflict_cannot_be_separated(world):
    world.script(A=edit(1, "by A"), B=edit(10, "by B"), update=RESOLVE)
    run = world.submit(plan=PLAN)
    assert [added for _, added in commits(world, run, per_task=True)] == [["by A"], ["by B"]]
    world.commit({"a.txt": (world.repo / "a.txt").read_text().replace("line 1\n", "mine\n")})
    with pytest.raises(Refused, match=r"tasks_inseparable.*a\.txt"):
        commits(world, run.do("update", "--watch"), per_task=True)
