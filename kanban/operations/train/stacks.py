"""The runs that prove several runs' work together, or one run's without its snapshot."""

import shutil
import zlib
from collections.abc import Collection, Iterator, Sequence
from contextlib import suppress

import msgspec
from msgspec.structs import replace

from kanban.core import commands, status
from kanban.core.errors import KanbanError
from kanban.core.model.events import BranchMoved, Draft, RunCreated
from kanban.core.model.run import Run
from kanban.core.model.settings import CHECK_SETTINGS, Settings
from kanban.core.model.source import Stack
from kanban.core.proof import rulings
from kanban.core.text import count, headline, run_name
from kanban.engine import creation, transactions
from kanban.operations import control
from kanban.operations.caller import Caller
from kanban.operations.train.members import Member
from kanban.store import environments, journal, run_files
from kanban.store.index import Index
from kanban.store.layout import RunDir
from kanban.system import clock, files, locks
from kanban.workspace import rebasing

LABEL = "Proof for landing"


def set_up(run: Run) -> tuple[object, ...]:
    """Runs can be proved together if this is the same."""
    names = (*CHECK_SETTINGS, "copy", "runner", "ship_copies")
    return run.workspace_path, *(getattr(run.settings, name) for name in names if name != "verify")


def start(index: Index, members: Sequence[Member], base: str, tree: str) -> RunDir:
    """A run that proves `tree` against `base`. One that an earlier `land` began is used again."""
    first, runs = members[0], [member.run for member in members]
    stack = _stack(runs, first.git.tree_of(base), tree)
    # The end of its id comes from what it proves, so it can be found without opening every run.
    digest = zlib.crc32(msgspec.json.encode([stack, _settings(runs)]))
    run_id = run_name(clock.now(), LABEL, digest)
    with locks.locked(first.directory.path):  # two commands may want it at once
        directory = _find(index, run_id, stack) or _create(index, run_id, members, base, stack)
    transactions.start_run(directory)
    return directory


def archive(caller: Caller, run_ids: Collection[str]) -> None:
    """Put away those that were made for these runs, also by a `land` that was killed."""
    for directory, run in _unarchived(caller.index):
        if run.stack and set(run.stack.runs) & set(run_ids) and not run.stage:
            with suppress(KanbanError):
                control.archive(caller, control.Archiving(directory.id))


def _unarchived(index: Index) -> Iterator[tuple[RunDir, Run]]:
    for row in index.all():
        if row.label.startswith(LABEL) and not row.archived:
            with suppress(journal.LoadFailed):
                yield index.directory(row.id), journal.load(index.directory(row.id))


def _find(index: Index, run_id: str, stack: Stack) -> RunDir | None:
    """One that passed is always reused. One that failed is reused only until it is archived."""
    ending = run_id[run_id.rindex("_") :]
    for directory in (index.directory(row.id) for row in index.all() if row.id.endswith(ending)):
        with suppress(journal.LoadFailed):
            run = journal.load(directory)
            if run.stack == stack and (status.succeeded(run) or not (run.archived or run.stopped)):
                return directory
    return None


def _create(
    index: Index, run_id: str, members: Sequence[Member], base: str, stack: Stack
) -> RunDir:
    first, runs = members[0], [member.run for member in members]
    if index.directory(run_id).path.exists():  # it has failed within this second
        run_id = creation.new_id(LABEL)
    label = headline(f"{LABEL}: {count(len(runs), 'run') if runs[1:] else first.run.label}")
    tip, settings = first.git.commit(stack.trees[1], [base], f"{label}\n"), _settings(runs)
    source = rebasing.at_commit(first.source, first.git, base, first.source.branch)
    source.was_dirty = bool(first.git("rev-list", "-1", base, "--not", "--branches"))
    source.copied = tuple(dict.fromkeys(p for member in members for p in member.source.copied))
    created = RunCreated(
        run_id=run_id,
        label=label,
        workspace_path=first.run.workspace_path,
        settings=settings,
        team=first.run.team,
        source=source,
        stack=stack,
    )

    def begin(staging: RunDir, draft: Draft) -> None:
        assert draft.run.branch
        listed = "".join(f"- {run.label} ({run.run_id})\n" for run in runs)
        files.write(staging.task_text, f"Check this work before it lands:\n\n{listed}")
        shutil.copyfile(first.directory.excludes, staging.excludes)
        if environments.restore(first.directory).missing is None:
            shutil.copy(first.directory.environment, staging.environment)
        else:
            environments.record(staging, tokens_as=first.directory)
        branch = run_files.repository(staging, draft.run).move_branch(draft.run.branch, base, tip)
        draft.emit(BranchMoved(branch, tip))
        commands.begin(draft)

    return creation.create(index.runs_dir, created, begin)


def _stack(runs: Sequence[Run], base_tree: str, tree: str) -> Stack:
    ruled = (ruling for run in runs for ruling, _ in rulings.standing(run).values())
    proofs = (t.result.proof for run in runs for t in run.proofs() if t.result and t.result.proof)
    return Stack(
        runs=tuple(run.run_id for run in runs),
        trees=(base_tree, tree),
        rulings=tuple(ruling for ruling in ruled if ruling.accepted),
        fixes_tests=any(proof.by_name and proof.fixed.count for proof in proofs),
    )


def _settings(runs: Sequence[Run]) -> Settings:
    return replace(
        runs[0].settings,
        verify=tuple(dict.fromkeys(command for run in runs for command in run.settings.verify)),
        verify_timeout=max(run.settings.verify_timeout for run in runs),
        priority=max(run.settings.priority for run in runs),
        apply=False,
        deadline=None,
    )
