"""A run's result: what changed, the proof, the cost, and what needs a decision."""

from contextlib import suppress

from msgspec.structs import asdict

from kanban.core import status
from kanban.core.errors import KanbanError, Waiting
from kanban.core.messages import Message, first_few, quoted, say
from kanban.core.model.record import Record
from kanban.core.model.run import Run, SettingChange
from kanban.core.model.task import Confinement
from kanban.core.parsing.replies import Verdict
from kanban.core.workflow import pull_request
from kanban.engine.evidence import checks, flags, proof_lines
from kanban.engine.evidence.checks import CheckResult
from kanban.engine.evidence.flags import Flag
from kanban.locales import english
from kanban.store import run_files
from kanban.store.layout import RunDir
from kanban.views import actions, run_summary, task_reports
from kanban.workspace.repository import FileStat


class SandboxUsed(Record):
    kind: str
    network: bool
    expose: tuple[str, ...]
    task_ids: list[str]  # the checks that ran in it
    message: str
    wording: Message  # of `message`


class RunReport(Record):
    plan_summary: str
    verdict: Verdict | None
    tested: bool  # whether the run has checks at all
    proof: proof_lines.ProofReport | None  # None until a check has run on the current code
    checks: list[CheckResult]
    flags: list[Flag]
    changes: list[FileStat] | None  # None in place, or if the repository is gone
    publish: list[str]  # the command that opens a pull request, if there is a remote
    sandboxes: list[SandboxUsed]  # several only if a workflow's stage has one of its own
    setting_changes: tuple[SettingChange, ...]
    reports: dict[str, str]  # whole, by the id of each completed worker's task
    answer: str | None  # to the latest question of an `--ask` run, once there is one
    conversation: list[task_reports.Exchange]  # all of its questions and answers so far


def report(directory: RunDir, run: Run) -> RunReport:
    judge = status.deciding_judge(run)
    changes, publish = None, []
    if run.source and run.tip:
        with suppress(KanbanError):  # the repository may have been moved or removed
            changes = run_files.repository(directory, run).stat(run.source.base, run.tip)
            if changes and run.source.git_dir and status.succeeded(run) and not run.parent:
                publish = _pull_request_commands(directory, run)
    plans = [task for task in run.of_kind("plan") if task.result]
    done = (task for task in run.tasks.values() if task.is_work and task.status == "completed")
    conversation = task_reports.conversation(directory, run)
    return RunReport(
        plan_summary=task_reports.of_task(directory, run, plans[-1]) if plans else "",
        verdict=run_files.verdict(directory, judge) if judge and judge.result else None,
        tested=bool(run.settings.verify),
        proof=proof_lines.report(run),
        checks=checks.of(directory, run),
        flags=flags.of(directory, run),
        changes=changes,
        publish=publish,
        sandboxes=_sandboxes(run),
        setting_changes=run.setting_changes,
        reports={task.id: task_reports.of_task(directory, run, task) for task in done},
        answer=conversation[-1].answer if conversation and not run.stage else None,
        conversation=conversation,
    )


def _sandboxes(run: Run) -> list[SandboxUsed]:
    users: dict[Confinement, list[str]] = {}
    for task in run.proofs():
        if task.result and task.result.sandbox:
            users.setdefault(task.result.sandbox, []).append(task.id)
    found = []
    for used, task_ids in users.items():
        who = first_few(task_ids) if len(users) > 1 else say("confinement.all")
        wording = _describe(used, who)
        found.append(
            SandboxUsed(
                **asdict(used), task_ids=task_ids, message=english(wording), wording=wording
            )
        )
    return found


def _describe(used: Confinement, who: Message) -> Message:
    where = say(f"confinement.in.{used.kind}", who=who)
    if used.kind == "none":
        return where
    opened = [say("confinement.network"), *used.expose] if used.network else used.expose
    what = say("confinement.opened", what=opened) if opened else say("confinement.closed")
    return say("list.sentences", items=[where, what])


def _pull_request_commands(directory: RunDir, run: Run) -> list[str]:
    has_landed = run.landing and run.landing.tip == run.tip
    if has_landed or run.stack or pull_request.is_followed(run):
        return []
    has_remote = run_files.repository(directory, run).git("remote")
    return [run_summary.command(directory, actions.OPEN_PR.command)] if has_remote else []


def exit_error(run: Run, reason: str) -> KanbanError | None:
    """The error with which a command that reports this run exits. None if the run succeeded."""
    if run.apply_error:
        return KanbanError("not_applied", quoted(reason))
    if status.succeeded(run):
        return None
    if run.status == "waiting" or is_held(run) or status.asks_while_busy(run):
        return Waiting("run_waiting", quoted(reason))
    if status.is_busy(run):
        return KanbanError("run_not_finished", status=run.status, reason=f" {reason}".rstrip())
    return KanbanError("run_not_passed", quoted(reason))


def is_held(run: Run) -> bool:
    """Whether it has gone as far as `--no-auto` lets it."""
    return run.status == "planned" or (run.status == "created" and run.hold == "plan")
