"""A run gets no value that it was not submitted with, unless a person resumes it by name."""

import pytest

from kanban.store.scheduler_pipe import SchedulerPipe
from kanban.system import flock
from tests.support.flows import END, flow, stage, start, until
from tests.support.server import Server
from tests.support.world import task, wait_for

PLAN = {"tasks": [task("A")], "finalJudgeRequired": False}
TELLS = 'echo "$DATABASE_URL ${EXTRA:-alone} $TOOLS" > seen'
GATED = flow(stage("do", "done", dispatch="manual"), END)


@pytest.fixture
def submitted(world):
    """The environment of the shell that submits."""
    world.script({"A.1": "signal A; await never", "worker": TELLS})
    return world.env | {"DATABASE_URL": "s3cret", "TOOLS": "/usr", "TERM_SESSION_ID": "first"}


@pytest.fixture
def cut_off(world, submitted):
    run = world.submit("-d", plan=PLAN, env=submitted)
    world.await_signal("A")
    world.reboot()
    return run


def is_set_aside(run):
    return (run.do("status")["situation"] or {}).get("causes") == ["environment"]


def test_another_projects_submit_does_not_revive_it_and_is_not_held_up(world, cut_off):
    assert not any(b"s3cret" in p.read_bytes() for p in world.home.rglob("*") if p.is_file())
    world.configure("global_limit = 1")
    other = world.env | {"DATABASE_URL": "other"}
    assert world.submit(plan=[task("Z")], env=other)["passed"]
    wait_for(lambda: is_set_aside(cut_off))
    assert world.starts() == ["A", "Z", "judge"]
    assert "DATABASE_URL" in cut_off["reason"] and cut_off["needsPerson"]
    assert cut_off["next"][0]["command"] == f"kanban resume {cut_off.short}"

    cut_off.do("resume", "--watch", env=world.env | {"DATABASE_URL": "new"})
    assert cut_off.file("seen") == "new alone "


def test_a_server_with_the_same_secrets_revives_it_with_nothing_of_its_own(world, cut_off):
    world.env |= {"DATABASE_URL": "s3cret", "EXTRA": "extra", "TOOLS": "/bin"}
    server = Server(world)
    assert until(cut_off, status="completed").file("seen") == "s3cret alone /usr"
    server.stop()


def test_a_server_with_other_secrets_gives_them_only_when_asked_to_resume(world, cut_off):
    world.env |= {"DATABASE_URL": "servers"}
    server = Server(world)
    wait_for(lambda: is_set_aside(cut_off))
    assert world.starts() == ["A"]
    server.post(f"runs/{cut_off.id}/resume")
    assert until(cut_off, status="completed").file("seen") == "servers alone "
    server.stop()


@pytest.mark.parametrize("where", ["page", "elsewhere"])
def test_a_decision_from_outside_the_project_lends_nothing(world, submitted, where):
    run = start(world, GATED, env=submitted, code=3)
    world.env |= {"DATABASE_URL": "other"}
    if where == "page":
        server = Server(world)
        server.post(f"runs/{run.id}/approve")
        server.stop()
    else:
        run.do("approve", cwd=world.root)
    wait_for(lambda: is_set_aside(run))
    assert (world.starts(), run["decisions"][0]["outcome"]) == ([], "approved")
    assert run.do("resume", "--watch", env=submitted).file("seen") == "s3cret alone /usr"


def test_a_decision_in_the_project_gives_that_shells_values_only_if_it_must(world, submitted):
    first, second = (start(world, GATED, env=submitted, code=3) for _ in range(2))
    first.do("approve", "--watch", env=submitted | {"EXTRA": "extra"})
    second.do("approve", "--watch", env=submitted | {"DATABASE_URL": "rotated"})
    assert [run.file("seen") for run in (first, second)] == [
        "s3cret alone /usr",
        "rotated alone /usr",
    ]


def test_an_agent_that_has_moved_is_found_again(world):
    agent = world.env.pop("KANBAN_CODEX_BIN")
    for version in ("v20", "v22"):
        (world.root / version).mkdir()
        (world.root / version / "codex").symlink_to(agent)
    old, new = ({"PATH": f"{world.root / v}:{world.env['PATH']}"} for v in ("v20", "v22"))
    run = world.submit("--no-auto", plan=PLAN, env=world.env | old)
    (world.root / "v20/codex").unlink()
    assert run.do("resume", "--watch", env=world.env | new)["status"] == "completed"


def test_a_wrapper_that_is_gone_is_not_replaced_by_the_agent_itself(world):
    (wrapper := world.root / "wrapper").symlink_to(world.env.pop("KANBAN_CODEX_BIN"))
    run = world.submit("--no-auto", "--codex-bin", wrapper, plan=PLAN)
    wrapper.unlink()
    assert f"{wrapper} is not a program" in run.do("resume", "--watch", code=1)["reason"]


def test_what_is_written_to_the_schedulers_pipe_cannot_add_to_an_environment(world, submitted):
    world.configure("global_limit = 1")
    world.script({"Z": "signal Z; await go", "A.1": TELLS})
    world.submit("-d", plan=[task("Z")])
    world.await_signal("Z")
    run, pipe = world.submit("-d", plan=PLAN, env=submitted), SchedulerPipe(world.runs_dir)
    wait_for(lambda: pipe.is_running() and not flock.is_locked(run.dir / "supervisor.lock"))
    pipe.call({run.id: submitted | {"EXTRA": "forged", "TOOLS": "/bin"}})
    world.signal("go")
    assert run.finish().file("seen") == "s3cret alone /usr"
