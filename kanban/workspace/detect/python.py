"""Python projects: uv, poetry or pip, with pytest or unittest."""

import re
import shutil
from pathlib import Path

from kanban.workspace.detect import tox
from kanban.workspace.detect.project import Project, Proposal, Words, join, strings, table

MARKERS = ("pyproject.toml", "setup.py", "setup.cfg", "tox.ini", "tox.toml", "pytest.ini")
TEST_FILES = ("test_*.py", "test*/**/test*.py", "test*/**/*_test.py")
TEST_FILES_IN_PACKAGES = ("*/test_*.py", "*/tests/test*.py", "src/*/tests/test*.py")
FOR_CHECKS = re.compile(r"dev(elop(ment)?)?|test(s|ing)?|lint(ing)?|typ(es|ing)")
RUNNERS = ("pytest", "unittest")
LINTERS = ("ruff", "mypy", "pyright", "flake8", "pylint", "black", "isort", "ty")
LAUNCHER = re.compile(r"(uv|poetry|pdm|pipenv|hatch|coverage) run|uvx |python[\d.]* -m")
NOT_FROM_PYPI = {"path", "git", "url", "source"}  # keys of a dependency in Poetry
OPTIONS_WITH_NAMES = ("--group", "--only-group", "--extra", "--with", "--from")


def propose(project: Project, afresh: bool) -> Proposal:
    test_files = project.glob(*TEST_FILES)
    if not (test_files or project.has(*MARKERS, "manage.py") or _requirement_files(project)):
        return Proposal()
    members = strings(project.toml("pyproject.toml"), "tool", "uv", "workspace", "members")
    test_files += project.glob(*TEST_FILES_IN_PACKAGES, *(f"{m}/tests/test*.py" for m in members))
    environments = tox.environments(project)
    commands = [words for each in environments for words in each.commands]
    in_tox, in_ci = _invocations(commands), _invocations(project.ci)
    test = _test(project, test_files, in_tox, in_ci)
    linters = _one_for_each_tool([words for words in in_tox + in_ci if _is_linter(words)])
    if not (test or linters):
        return Proposal()

    install, prefix = _environment(project, environments, [test, *linters], afresh)
    python = f"{prefix}python" if prefix else "python3"
    is_editable = bool(install) or prefix.startswith(("uv", "poetry"))
    if project.glob("src/*/__init__.py", "src/*.py") and not is_editable:
        python = f"PYTHONPATH=src {python}"  # or a released copy of the package could be tested
    return Proposal(
        install=install,
        tests=(f"{python} {join(test)}",) if test else (),
        linters=tuple(prefix + join(words) for words in linters),
        launcher=f'PATH="$PWD/{prefix[:-1]}:$PATH" ' if prefix.endswith("/") else prefix,
    )


def _environment(
    project: Project, environments: list[tox.Environment], used: list[Words], afresh: bool
) -> tuple[str, str]:
    """The command that installs it, if one is needed, and what goes before a tool's name."""
    venv = next((name for name in (".venv", "venv") if project.has(f"{name}/pyvenv.cfg")), None)
    if project.has("uv.lock") and shutil.which("uv"):
        is_installed = venv == ".venv" and not afresh
        return "" if is_installed else _uv_sync(project, environments), "uv run --no-sync "
    if project.has("poetry.lock") and shutil.which("poetry"):
        install = "POETRY_VIRTUALENVS_IN_PROJECT=true poetry install --all-extras"
        return install if afresh else "", "poetry run "
    if afresh and (targets := _pip_targets(project, environments, used)):
        steps = ["python3 -m venv .venv", f".venv/bin/pip install -q {join(targets)}"]
        if "--group" in targets:
            steps.insert(1, ".venv/bin/pip install -q 'pip>=25.1'")
        return " && ".join(steps), ".venv/bin/"
    return "", f"{venv}/bin/" if venv else ""


def _uv_sync(project: Project, environments: list[tox.Environment]) -> str:
    groups = _chosen(project, environments, "dependency-groups")
    extras = _chosen(project, environments, "project", "optional-dependencies")
    options = [f"--group={name}" for name in groups] + [f"--extra={name}" for name in extras]
    if table(project.toml("pyproject.toml"), "tool", "uv", "workspace"):
        options.append("--all-packages")
    return join(("uv", "sync", "--frozen", *options))


def _invocations(commands: list[Words]) -> list[Words]:
    """Those that run a tool which is known here, without the `uv run` or `python -m` before it."""
    found = []
    for words in commands:
        has_launcher = LAUNCHER.match(" ".join((Path(words[0]).name, *words[1:2])))
        for index, word in enumerate(words if has_launcher else words[:1]):
            tool, arguments = Path(word).name, words[index + 1 :]
            if tool in ("django", "django-admin") and arguments[:1] == ("test",):
                found.append(("django", *(each for each in arguments if "{" not in each)))
                break
            if tool in RUNNERS + LINTERS and words[index - 1] not in OPTIONS_WITH_NAMES:
                if not any("{" in each for each in arguments):  # one of tox's substitutions
                    found.append((tool, *arguments))
                elif tool in RUNNERS:
                    found.append((tool,))
                break
    return found


def _test(project: Project, files: list[Path], in_tox: list[Words], in_ci: list[Words]) -> Words:
    """The arguments for Python. CI's own are left out, as they often select one shard or report."""
    for words in in_tox:
        if words[0] in (*RUNNERS, "django"):
            return ("-m", *words)
    names_pytest = (
        any(words[0] == "pytest" for words in in_ci)
        or project.has("pytest.ini", "conftest.py", "tests/conftest.py")
        or "pytest" in table(project.toml("pyproject.toml"), "tool")
        or "tool:pytest" in project.ini("setup.cfg")
        or "pytest" in project.ini("tox.ini")
    )
    if project.has("manage.py") and not names_pytest:
        return ("manage.py", "test")
    if project.has("runtests.py") and not names_pytest:  # as in Django apps, which need settings
        return ("runtests.py",)
    # unittest would silently skip tests that are plain functions.
    if names_pytest or any(_needs_pytest(project.text(path)) for path in files[:200]):
        return ("-m", "pytest")
    for folder in ("tests", "test"):
        if project.glob(f"{folder}/test*.py") and not project.has(f"{folder}/__init__.py"):
            return ("-m", "unittest", "discover", "-s", folder)
    return ("-m", "unittest") if files else ()


def _needs_pytest(source: str) -> bool:
    pattern = r"^((async )?def test|(import|from) pytest\b|class Test\w*:)"
    return bool(re.search(pattern, source, re.MULTILINE))


def _is_linter(words: Words) -> bool:
    """And not one that rewrites files."""
    if words[0] in ("black", "isort") or words[:2] == ("ruff", "format"):
        return bool({"--check", "--check-only"}.intersection(words))
    return words[0] in LINTERS and not {"--fix", "--version", "--exit-zero"}.intersection(words)


def _one_for_each_tool(commands: list[Words]) -> list[Words]:
    first: dict[tuple[str, bool], Words] = {}
    for words in commands:
        first.setdefault((words[0], "format" in words), words)  # ruff is two tools
    return list(first.values())


def _chosen(project: Project, environments: list[tox.Environment], *keys: str) -> list[str]:
    """The extras or dependency groups under `keys` that the checks are likely to need."""
    in_tox = {name for each in environments for name in each.extras + each.groups}
    declared = table(project.toml("pyproject.toml"), *keys)
    return [name for name in declared if name in in_tox or FOR_CHECKS.fullmatch(name)]


def _requirement_files(project: Project) -> list[str]:
    names = []
    for path in project.glob("*requirements*.txt", "requirements/*.txt"):
        purpose = path.stem.replace("requirements", "").strip("-_.")
        if purpose in ("", "base") or FOR_CHECKS.fullmatch(purpose):
            names.append(str(path.relative_to(project.path)))
    return names


def _pip_targets(project: Project, environments: list[tox.Environment], used: list[Words]) -> Words:
    pyproject = project.toml("pyproject.toml")
    targets = [word for name in _requirement_files(project) for word in ("-r", name)]
    if {"project", "build-system"} & pyproject.keys() or project.has("setup.py"):
        extras = _chosen(project, environments, "project", "optional-dependencies")
        extras += filter(
            FOR_CHECKS.fullmatch, table(project.ini("setup.cfg"), "options.extras_require")
        )
        extras += [name for each in environments for name in each.extras]
        targets += ["-e", f".[{','.join(dict.fromkeys(extras))}]" if extras else "."]
    for group in _chosen(project, environments, "dependency-groups"):
        targets += ["--group", group]
    listed = [line for each in environments for line in each.requirements if "{" not in line]
    for group in _chosen(project, environments, "tool", "poetry", "group"):
        named = table(pyproject, "tool", "poetry", "group", group, "dependencies")
        # By its name alone, pip would install whatever PyPI has under that name.
        listed += [name for name in named if not table(named, name).keys() & NOT_FROM_PYPI]
    tools = [word for words in used for word in words[:2] if word in ("pytest", *LINTERS)]
    for line in dict.fromkeys(listed + tools):
        targets += line.split(maxsplit=1) if line.startswith("-") else [line]
    return tuple(targets)
