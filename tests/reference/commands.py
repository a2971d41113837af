"""docs/reference/commands.md, from the commands as typer builds them."""

import re

from kanban.cli import app
from kanban.core.model.settings import ABOUT
from tests.reference.markdown import code, prose, table

INTRODUCTION = """\
# Commands

`kanban COMMAND --help` prints the same in your terminal. `kanban --version` names the release, and
`kanban --install-completion` sets up completion in your shell.

`RUN` is a run's id or any unique part of it, such as the six-character short id that hints use.
Where it defaults to the latest run, that is the latest of the project that you are in, or else of
any project. Child runs, candidates and proofs for landing are never the default."""


def blocks():
    groups = {"Every day": list(map(app._name, app.EVERYDAY))}
    groups |= {title: app._commands_in(title) for title in app.SECTIONS}
    yield INTRODUCTION
    yield table(
        ["Group", "Commands"],
        [[title, ", ".join(f"[`{n}`](#{n})" for n in names)] for title, names in groups.items()],
    )
    yield "These options go before or after any command, except that `try` has no `--json`:"
    yield options(app._build(app._shared, "shared").params)
    for title, names in groups.items():
        yield f"## {title}"
        for name in names:
            yield from section(name)


def section(name):
    command = app._build(app._function(name), name)
    shown = [each for each in command.params if not each.hidden]
    settings = list(filter(is_setting, shown))
    own = [each for each in shown if each not in settings]
    words = [spelling(each) for each in own if each.required or is_argument(each)]
    if len(words) < len(shown):
        words.insert(0, "[OPTIONS]")
    yield f"### {name}"
    yield from map(prose, command.help.split("\n\n"))
    yield f"```text\n{' '.join(['kanban', name, *words])}\n```"
    if own:
        yield options(own)
    if settings:
        flags = code(*(each.opts[0] for each in settings))
        yield f"It also takes these [settings](settings.md): {flags}."


def options(parameters):
    heading = "Argument or option" if any(map(is_argument, parameters)) else "Option"
    if all(map(is_argument, parameters)):
        heading = "Argument"
    return table([heading, "Meaning"], [[code(spelling(p)), meaning(p)] for p in parameters])


def is_setting(parameter):
    """Some options only share a setting's name, as `wait --timeout` does."""
    return parameter.name in ABOUT and parameter.help.startswith(ABOUT[parameter.name].help)


def is_argument(parameter):
    return parameter.param_type_name == "argument"


def spelling(parameter):
    if is_argument(parameter):
        is_optional = not parameter.required and not parameter.metavar.startswith("[")
        return f"[{parameter.metavar}]" if is_optional else parameter.metavar
    flags = ", ".join([*parameter.opts, *parameter.secondary_opts])
    return f"{flags} {parameter.metavar or ''}".strip()


def meaning(parameter):
    assert parameter.help, f"{parameter.name} needs a help text"
    text = re.sub(r"\[default: (.*)\]", r"Default: \1.", parameter.help)
    has_value = parameter.default not in (None, "") and not isinstance(parameter.default, bool)
    if has_value and "Default: " not in text:
        text += f" Default: {parameter.default}."
    return prose(text)
