"""`init`, `trust` and `doctor`: getting a project ready."""

import signal
from typing import Annotated

import typer
from typer import Option

from kanban.cli import options
from kanban.cli.derive import takes_request
from kanban.cli.output import session
from kanban.config import loader, locations, trusted
from kanban.core.errors import KanbanError, Refused
from kanban.core.messages import say
from kanban.engine import caller
from kanban.locales import english, explain
from kanban.operations.doctor import Diagnosis, Examination, examine, try_notifying
from kanban.operations.init import (
    Grade,
    Initialisation,
    as_config,
    as_toml,
    choose,
    config_path,
    save,
)
from kanban.operations.prepare import freezing
from kanban.workspace import detect

Yes = Annotated[bool, Option("--yes", "-y", help="Agree without being asked.")]

_SAVED = {
    Grade.PASSES: say("init.saved"),
    Grade.FAILS: say("init.saved.failing", saved=say("init.saved")),
    Grade.LACKS_PACKAGE: say("init.saved.failing", saved=say("init.saved")),
    Grade.EMPTY: say("init.saved.no_tests"),
}


@takes_request
def init(request: Initialisation, yes: Yes = False) -> None:
    """Find the project's tests and linters, try them in the sandbox, and save what works."""
    folder = locations.find_workspace(request.workspace)
    path, proposals = config_path(folder), detect.proposals(folder)
    config = as_config(folder, proposals[0], request.settings)
    usual_install = proposals[-1].install
    shown = as_toml({name: value for name, value in config.items() if value})
    if len(proposals) > 1:
        shown += "\n\n" + english(say("init.otherwise", command=usual_install))
    found = say("init.found", config=shown) if config["verify"] else say("init.nothing_found")
    if not _agree(english(found), english(say("init.question", path=path)), yes):
        declined = Refused("not_confirmed")
        session.reply(explain(declined), declined, path=str(path), config=config, written=False)
        return

    findings: list[Diagnosis] = []

    def report(finding: Diagnosis) -> None:
        findings.append(finding)
        _show(finding)

    _clean_up_when_ended()
    runs_dir = session.index().runs_dir
    if config["verify"]:
        session.echo(english(say("init.trying")))
    tried = choose(runs_dir, folder, proposals, request.settings, report)
    text = save(path, tried, usual_install)
    error = KanbanError("not_ready.init") if tried.grade is Grade.UNPROVEN else None
    outcome = explain(error) if error else english(_SAVED[tried.grade])
    session.reply(
        f"\n{path}:\n\n{text}\n{outcome}",
        error,
        path=str(path),
        config=tried.config,
        written=True,
        trusted=not error,
        checks=findings,
    )


def trust(workspace: options.Workspace = None, yes: Yes = False) -> None:
    """Review what the project's config and workflows run or widen, and allow it."""
    folder = locations.find_workspace(workspace)
    path = loader.workspace_config(folder)
    shown = {path: trusted.sensitive(loader.read_workspace(path))} if path else {}
    shown |= freezing.to_be_trusted(folder)
    if not shown:
        raise Refused("no_config", folder=folder)
    pending = {file: values for file, values in shown.items() if trusted.untrusted(file, values)}
    agreed = not pending or _agree(
        "\n".join(f"{file} sets:\n\n{as_toml(values)}\n" for file, values in pending.items()),
        english(say("init.trust_question")),
        yes,
    )
    if agreed:
        for file, values in pending.items():
            trusted.trust(file, values)
    error = None if agreed else Refused("not_confirmed")
    session.reply(
        explain(error) if error else "\n".join(f"{file} is trusted." for file in shown),
        error,
        path=path and str(path),
        config=shown.pop(path) if path else {},
        workflows={str(file): values for file, values in shown.items()},
        trusted=agreed,
    )


@takes_request
def doctor(
    request: Examination,
    notify: Annotated[bool, Option("--notify", help="Only send a test notification.")] = False,
) -> None:
    """Try each agent, the sandbox, a real worktree and the checks. Spends no tokens."""
    _clean_up_when_ended()
    found = []
    for finding in try_notifying() if notify else examine(session.caller(), request):
        found.append(finding)
        _show(finding)
    failed = dict.fromkeys(finding.name for finding in found if finding.state == "failed")
    error = KanbanError("not_ready.doctor", names=list(failed)) if failed else None
    session.reply(explain(error) if error else "Ready.", error, checks=found)


def _clean_up_when_ended() -> None:
    """Treat a closed terminal like Ctrl-C, so that the test run is stopped and removed."""
    for number in (signal.SIGTERM, signal.SIGHUP):
        signal.signal(number, signal.default_int_handler)


def _show(finding: Diagnosis) -> None:
    if not session.json:
        from kanban.cli import render

        mark = render.state(finding.state, finding.name.ljust(8))
        render.show(render.pairs([(mark, render.wrapped(finding.detail))]))


def _agree(content: str, question: str, yes: bool) -> bool:
    caller.require_person()
    session.echo(content)
    return yes or (session.can_ask and typer.confirm(question))
