"""What a project's own files say about installing and testing it."""

import re
from pathlib import Path
from typing import NamedTuple

from kanban.system import files

INSTALLED = ("node_modules", ".venv", "venv", "vendor/bundle")
NODE_MANAGERS = {
    "pnpm-lock.yaml": ("pnpm", "pnpm install --frozen-lockfile"),
    "yarn.lock": ("yarn", "yarn install --frozen-lockfile"),
    "bun.lock": ("bun run", "bun install --frozen-lockfile"),
    "package-lock.json": ("npm", "npm ci"),
    "package.json": ("npm", "npm install --no-package-lock"),
}
OTHERS = {
    "Cargo.toml": ("cargo fetch", "cargo test"),
    "go.mod": ("go mod download", "go test ./..."),
    "pom.xml": ("mvn -q dependency:go-offline", "mvn -q test"),
    "gradlew": ("", "./gradlew test"),
}


class Proposal(NamedTuple):
    setup: str
    verify: list[str]
    copy: list[str]


def installed_dependencies(workspace: Path) -> str | None:
    return next((name for name in INSTALLED if (workspace / name).is_dir()), None)


def propose(workspace: Path) -> Proposal:
    found = [_node(workspace), _python(workspace)]
    found += [pair for name, pair in OTHERS.items() if (workspace / name).exists()]
    verify = [check for _, check in found if check]
    if not verify and re.search(r"^test\s*:", _text(workspace, "Makefile"), re.MULTILINE):
        verify = ["make test"]
    copy = [name for name in (".env", ".env.local", ".env.test") if (workspace / name).is_file()]
    return Proposal(" && ".join(setup for setup, _ in found if setup), verify, copy)


def _node(workspace: Path) -> tuple[str, str]:
    manifest = _text(workspace, "package.json")
    has_tests = re.search(r'"test"\s*:', manifest) and "no test specified" not in manifest
    for name, (runner, install) in NODE_MANAGERS.items():
        if manifest and (workspace / name).exists():
            return install, f"{runner} test" if has_tests else ""
    return "", ""


def _python(workspace: Path) -> tuple[str, str]:
    project = _text(workspace, "pyproject.toml")
    requirements = sorted(p.name for p in workspace.glob("requirements*.txt") if " " not in p.name)
    declared = project + "".join(_text(workspace, name) for name in requirements)
    has_tests = any(workspace.glob("test*/**/*test*.py")) or any(workspace.glob("test_*.py"))
    uses_pytest = "pytest" in declared or (workspace / "pytest.ini").exists()
    test = "python -m pytest" if uses_pytest else "python -m unittest" if has_tests else ""
    if test.endswith("unittest") and (workspace / "tests").is_dir():
        test += " discover -s tests"

    if (workspace / "uv.lock").exists():
        return "uv sync --frozen --all-extras", test and f"uv run --no-sync {test}"
    if (workspace / "poetry.lock").exists():
        return "poetry install", test and f"poetry run {test}"
    targets = [f"-r {name}" for name in requirements]
    if "[project]" in project or (workspace / "setup.py").exists():
        extras = ",".join(
            dict.fromkeys(re.findall(r"^(dev|tests?)\s*=\s*\[", project, re.MULTILINE))
        )
        targets.append(f"-e '.[{extras}]'" if extras else "-e .")
    if not targets:
        return "", test.replace("python", "python3", 1)
    targets += ["pytest"] if uses_pytest else []
    install = f"python3 -m venv .venv && .venv/bin/pip install -q {' '.join(targets)}"
    return install, test and f".venv/bin/{test}"


def _text(workspace: Path, name: str) -> str:
    return files.head(workspace / name, 2**20)
