"""JavaScript projects: package scripts and workspaces."""

import re
import shutil
from typing import Any, NamedTuple

from kanban.workspace.detect.project import Project, Proposal, Words, at, join, strings, table


class Manager(NamedTuple):
    program: str
    lock_files: tuple[str, ...]
    install: str
    test_workspaces: str


NPM = Manager(
    "npm",
    ("package-lock.json", "npm-shrinkwrap.json"),
    "npm ci",
    "npm test --workspaces --if-present",
)
YARN = Manager("yarn", ("yarn.lock",), "yarn install --frozen-lockfile", "yarn workspaces run test")
MODERN_YARN = YARN._replace(
    install="yarn install --immutable", test_workspaces="yarn workspaces foreach --all run test"
)
MANAGERS = (
    Manager("pnpm", ("pnpm-lock.yaml",), "pnpm install --frozen-lockfile", "pnpm -r test"),
    YARN,
    Manager(
        "bun", ("bun.lock", "bun.lockb"), "bun install --frozen-lockfile", "bun --filter '*' test"
    ),
    NPM,
)
TEST_SCRIPTS = ("test", "test:unit", "test:ci")
LINT_SCRIPT = re.compile(r"(.+[:-])?(lint|check|type-?check|types|tsc)([:-].+)?")
REWRITES_FILES = re.compile(r"--(fix|write)\b|\s-w\b")
PLACEHOLDER = re.compile(r"\s*((echo\b[^&;|]*|exit \d|true|:)\s*(&&|;)?\s*)*")


def propose(project: Project, afresh: bool) -> Proposal:
    if not (manifest := project.json("package.json")):
        return Proposal()
    manager, scripts = _manager(project, manifest), _scripts(manifest)
    has_dependencies = any(manifest.get(key) for key in ("dependencies", "devDependencies"))
    members = _members(project, manifest)
    is_installed = project.has("node_modules", ".pnp.cjs") and not afresh
    install = ""
    if (has_dependencies or members) and not is_installed:
        install = manager.install if project.has(*manager.lock_files) else _unlocked(manager)
    # Any manager can run the scripts of an installed project.
    program = manager.program if install or shutil.which(manager.program) else "npm"

    def run(script: str) -> str:
        is_built_in = script == "test" and program != "bun"  # `bun test` ignores the script
        return join((program, script) if is_built_in else (program, "run", script))

    in_ci = [name for words in project.ci if (name := _script_of(words)) in scripts]
    tests = [run(name) for name in TEST_SCRIPTS if name in scripts][:1]
    if not tests and any("test" in _scripts(member) for member in members):
        tests = [manager.test_workspaces]
    linters = [
        run(name)
        for name in in_ci or ("lint", "typecheck")
        if name in scripts and LINT_SCRIPT.fullmatch(name)
        if not REWRITES_FILES.search(scripts[name])
        if name not in scripts.get("test", "").split()  # which then runs it already
    ]
    order = [name for name in in_ci if name == "build" or name in TEST_SCRIPTS]
    builds_first = order[:1] == ["build"] and set(order) != {"build"}
    return Proposal(install, run("build") if builds_first else "", tuple(tests), tuple(linters))


def _manager(project: Project, manifest: dict[str, Any]) -> Manager:
    named = str(manifest.get("packageManager")).partition("@")[0]
    found = [each for each in MANAGERS if each.program == named]
    found += [each for each in MANAGERS if project.has(*each.lock_files)]
    manager = found[0] if found else NPM
    return MODERN_YARN if manager is YARN and project.has(".yarnrc.yml") else manager


def _unlocked(manager: Manager) -> str:
    return "npm install --no-package-lock" if manager is NPM else f"{manager.program} install"


def _scripts(manifest: dict[str, Any]) -> dict[str, str]:
    """Without those that only print something, such as the `test` that `npm init` writes."""
    return {
        name: text
        for name, text in table(manifest, "scripts").items()
        if isinstance(text, str) and not PLACEHOLDER.fullmatch(text)
    }


def _members(project: Project, manifest: dict[str, Any]) -> list[dict[str, Any]]:
    """The manifests of a workspace's packages."""
    patterns = strings(at(manifest, "workspaces", "packages") or manifest.get("workspaces"))
    if project.has("pnpm-workspace.yaml"):
        patterns += strings(project.yaml("pnpm-workspace.yaml"), "packages")
    # `**` would search every node_modules.
    paths = project.glob(*(f"{each.replace('**', '*')}/package.json" for each in patterns))
    return [project.json(path) for path in paths]


def _script_of(words: Words) -> str | None:
    """`lint`, for `npm run --silent lint` or `pnpm lint`."""
    if words[0] not in (manager.program for manager in MANAGERS):
        return None
    return next((word for word in words[1:] if word != "run" and not word.startswith("-")), None)
