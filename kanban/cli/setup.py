"""`init`, `trust` and `doctor`: getting a project ready."""

import json  # orjson puts no space after a comma, and people read and edit this output
import sys
from collections.abc import Mapping
from typing import Annotated, Any

import typer
from typer import Option

from kanban.cli import options
from kanban.cli.derive import takes_request
from kanban.cli.output import printable, session
from kanban.config import loader, locations, trusted
from kanban.core.errors import BadInput, KanbanError, Refused
from kanban.engine import caller
from kanban.locales import explain
from kanban.operations import submit
from kanban.operations.doctor import Examination, examine, try_notifying
from kanban.operations.prepare import freezing
from kanban.system import files
from kanban.workspace import detect

Yes = Annotated[bool, Option("--yes", "-y", help="Agree without being asked.")]

_EXPLANATIONS = {
    "setup": ("Runs once in each worktree, and again when a lock file changes.", '"npm ci"'),
    "verify": ("Each must pass on the final commit.", '["npm test"]'),
    "copy": ("Ignored files that each worktree needs. They are never committed.", '[".env"]'),
}


def init(workspace: options.Workspace = None, yes: Yes = False) -> None:
    """Propose setup and verify commands from the project's files, and save them."""
    folder = submit.find_workspace(workspace)
    path = folder / ".kanban" / "config.toml"
    if locations.resolved(path) == locations.resolved(locations.user_config()):
        raise BadInput("bad_workspace.home")
    if path.exists():
        raise Refused("config_exists", path=path)
    proposal = detect.propose(folder)._asdict()
    text = "\n".join(
        f"# {purpose}\n"
        + (_toml({name: proposal[name]}) if proposal[name] else f"# {name} = {example}")
        + "\n"
        for name, (purpose, example) in _EXPLANATIONS.items()
    )
    agreed = _agree(f"{path}:\n\n{text}", "Save this, and allow these commands to run?", yes)
    if agreed:
        path.parent.mkdir(exist_ok=True)
        files.write(path, text)
        trusted.trust(path, trusted.sensitive(proposal))
    said = "Saved. Try it out with: kanban doctor"
    _conclude(agreed, said, path=str(path), config=proposal, written=agreed)


def trust(workspace: options.Workspace = None, yes: Yes = False) -> None:
    """Review what the project's config and workflows run or widen, and allow it."""
    folder = submit.find_workspace(workspace)
    path = loader.workspace_config(folder)
    shown = {path: trusted.sensitive(loader.read_workspace(path))} if path else {}
    shown |= freezing.to_be_trusted(folder)
    if not shown:
        raise Refused("no_config", folder=folder)
    pending = {file: values for file, values in shown.items() if trusted.untrusted(file, values)}
    agreed = not pending or _agree(
        "\n".join(f"{file} sets:\n\n{_toml(values)}\n" for file, values in pending.items()),
        "Commands run as you, outside any sandbox. Trust this?",
        yes,
    )
    if agreed:
        for file, values in pending.items():
            trusted.trust(file, values)
    _conclude(
        agreed,
        "\n".join(f"{file} is trusted." for file in shown),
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
    """Try each agent, git, a real worktree, the set-up and the checks. Spends no tokens."""
    found = []
    for finding in try_notifying() if notify else examine(session.caller(), request):
        found.append(finding)
        if not session.json:
            from kanban.cli import render

            render.console.print(
                render.state(finding.state, finding.name.ljust(9) + "|")[:-1], end=" "
            )
            render.say(finding.detail.replace("\n", "\n" + " " * 12))
    failed = dict.fromkeys(finding.name for finding in found if finding.state == "failed")
    error = KanbanError("not_ready.doctor", names=failed) if failed else None
    session.reply(lambda: print(explain(error) if error else "Ready."), error, checks=found)


def _toml(values: Mapping[str, Any]) -> str:
    return "\n".join(
        f"{name} = {json.dumps(value, ensure_ascii=False)}" for name, value in values.items()
    )


def _agree(content: str, question: str, yes: bool) -> bool:
    caller.require_person()
    if not session.json:
        print(printable(content))
    return yes or (sys.stdin.isatty() and not session.json and typer.confirm(question))


def _conclude(agreed: bool, said: str, **fields: Any) -> None:
    declined = Refused("not_confirmed")
    session.reply(
        lambda: print(printable(said if agreed else explain(declined))),
        None if agreed else declined,
        **fields,
    )
