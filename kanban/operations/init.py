"""Trying what was detected in a project, and saving what works as its config."""

import json  # orjson puts no space after a comma, and people read and edit this output
from collections.abc import Callable, Mapping
from enum import IntEnum
from pathlib import Path
from typing import Annotated, Any, NamedTuple

from kanban.config import loader, locations, trusted
from kanban.core.errors import BadInput, Refused
from kanban.core.messages import Message, say
from kanban.locales import english
from kanban.operations import doctor, rehearsal
from kanban.operations.arguments import Request, SettingNames, Workspace
from kanban.operations.doctor import Diagnosis
from kanban.operations.rehearsal import Rehearsed
from kanban.sandbox import choice
from kanban.system import files
from kanban.workspace import detect
from kanban.workspace.detect.counting import lacks_package, ran_tests
from kanban.workspace.detect.project import Proposal

WIDTH = 80  # a longer list gets a line for each item

Config = dict[str, Any]


class Initialisation(Request):
    workspace: Workspace = None
    settings: Annotated[dict[str, Any], SettingNames(("network", "expose", "sandbox"))] = {}


class Grade(IntEnum):
    """What a rehearsal showed of a command for running tests, best first."""

    PASSES = 0
    FAILS = 1  # tests ran, and some failed
    LACKS_PACKAGE = 2  # tests ran, and some failed to import something
    UNPROVEN = 3  # it failed, and may not have started
    EMPTY = 4  # it found no test


class Tried(NamedTuple):
    config: Config  # with only the checks that are worth keeping
    grade: Grade


def config_path(workspace: Path) -> Path:
    path = workspace / ".kanban" / "config.toml"
    if locations.resolved(path) == locations.resolved(locations.user_config()):
        raise BadInput("bad_workspace.home")
    if path.exists():
        raise Refused("config_exists", path=path)
    return path


def as_config(workspace: Path, proposal: Proposal, flags: Mapping[str, Any]) -> Config:
    return {
        "install": proposal.install,
        "setup": proposal.setup,
        "verify": [*proposal.tests, *proposal.linters],
        "copy": detect.files_to_copy(workspace),
        **loader.parse_flags(flags),
    }


def choose(
    runs_dir: Path,
    workspace: Path,
    proposals: list[Proposal],
    flags: Mapping[str, Any],
    report: Callable[[Diagnosis], None],
) -> Tried:
    """Try each proposal until the tests of one have what they need, and return the best."""
    tried: list[Tried] = []
    for proposal in proposals:
        if tried:
            report(Diagnosis.of("install", "warning", say("init.afresh", command=proposal.install)))
        tried.append(_try(runs_dir, workspace, proposal, flags, report))
        if tried[-1].grade in (Grade.PASSES, Grade.FAILS):
            break
    best = min(tried, key=lambda each: each.grade)
    # If nothing could be shown to work, the last is the most complete to correct by hand.
    return tried[-1] if tried[-1].grade is best.grade is Grade.UNPROVEN else best


def _try(
    runs_dir: Path,
    workspace: Path,
    proposal: Proposal,
    flags: Mapping[str, Any],
    report: Callable[[Diagnosis], None],
) -> Tried:
    config = as_config(workspace, proposal, flags)
    if not config["verify"]:
        return Tried(config | {"install": "", "setup": ""}, Grade.EMPTY)
    settings = loader.settings_for(workspace, _given(config), use_workspace=False)
    if settings.sandbox:
        choice.require(runs_dir)
    prepared, *results = rehearsal.as_proof(runs_dir, workspace, settings)
    report(doctor.of_preparation(prepared, settings))
    if prepared.problem:
        return Tried(config | {"verify": list(proposal.tests)}, Grade.UNPROVEN)

    kept, grades = [], []
    for result in results:
        if result.command in proposal.tests:
            grades.append(grade := _grade(result))
            is_kept = grade is not Grade.EMPTY
            report(doctor.of_check(result))
        elif is_kept := not result.problem:
            report(doctor.of_check(result))
        else:  # or every run would first have to fix what it was not asked to
            ending = "\n".join(result.last_lines.split("\n")[-2:])
            said = say("init.linter_left_out", command=result.command, said=ending)
            report(Diagnosis.of("check", "warning", said))
        kept += [result.command] if is_kept else []
    worst = max((grade for grade in grades if grade is not Grade.EMPTY), default=Grade.EMPTY)
    return Tried(config | {"verify": kept}, worst)


def _grade(result: Rehearsed) -> Grade:
    ran = ran_tests(result.output)
    if ran is False:
        return Grade.EMPTY
    if not result.problem:
        return Grade.PASSES
    if not ran or result.none_loaded:  # unittest counts such a file as a test
        return Grade.UNPROVEN
    return Grade.LACKS_PACKAGE if lacks_package(result.output) else Grade.FAILS


def save(path: Path, tried: Tried, usual_install: str) -> str:
    """An unproven config is not trusted, so `submit` refuses rather than run with no check."""
    text = as_text(tried.config, usual_install)
    path.parent.mkdir(exist_ok=True)
    files.write(path, text)
    is_trusted = tried.grade is not Grade.UNPROVEN
    trusted.trust(path, trusted.sensitive(_given(tried.config)) if is_trusted else {})
    return text


def as_text(config: Config, usual_install: str) -> str:
    """A setting that has no value is shown as a comment, with an example."""
    explained: dict[str, tuple[Message, Any]] = {
        "install": (say("init.about.install"), usual_install or "npm ci"),
        "setup": (say("init.about.setup"), "make generate"),
        "verify": (say("init.about.verify"), ["make test"]),
        "copy": (say("init.about.copy"), [".env"]),
    }
    paragraphs = [
        f"# {english(purpose)}\n"
        + (as_toml({name: config[name]}) if config[name] else f"# {as_toml({name: example})}")
        for name, (purpose, example) in explained.items()
    ]
    paragraphs += [as_toml({name: config[name]}) for name in config if name not in explained]
    return "\n\n".join(paragraphs) + "\n"


def as_toml(values: Mapping[str, Any]) -> str:
    lines = []
    for name, value in values.items():
        line = f"{name} = {json.dumps(value, ensure_ascii=False)}"
        if len(line) > WIDTH:
            line = f"{name} = {json.dumps(value, ensure_ascii=False, indent=4)}"
        lines.append(line)
    return "\n".join(lines)


def _given(config: Config) -> Config:
    return {name: value for name, value in config.items() if value not in ("", [])}
