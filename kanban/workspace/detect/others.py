"""Projects whose one build tool has a standard command, and those with a Makefile or scripts."""

import re

from kanban.workspace.detect.project import Project, Proposal, Words, join

LINT_NAME = re.compile(r"lint|check|vet|type-?check|mypy|(fmt|format)-check|check-(fmt|format)")


def cargo(project: Project, afresh: bool) -> Proposal:
    if not project.has("Cargo.toml"):
        return Proposal()
    is_workspace = "workspace" in project.toml("Cargo.toml")
    formats = [words for words in _in_ci(project, "cargo", "fmt") if "--check" in words]
    return Proposal(
        install="cargo fetch" if afresh else "",
        tests=("cargo test --workspace" if is_workspace else "cargo test",),
        linters=tuple(map(join, formats[:1] + _in_ci(project, "cargo", "clippy")[:1])),
    )


def go(project: Project, afresh: bool) -> Proposal:
    if not project.has("go.mod"):
        return Proposal()
    tools = ("go", "vet"), ("golangci-lint", "run"), ("staticcheck",)
    return Proposal(
        install="go mod download" if afresh and not project.has("vendor") else "",
        tests=("go test ./...",),
        linters=tuple(join(words) for tool in tools for words in _in_ci(project, *tool)[:1]),
    )


def java(project: Project, afresh: bool) -> Proposal:
    if project.has("gradlew"):
        return Proposal("./gradlew testClasses" if afresh else "", tests=("./gradlew test",))
    if not project.has("pom.xml"):
        return Proposal()
    maven = "./mvnw -B" if project.has("mvnw") else "mvn -B"
    return Proposal(f"{maven} dependency:go-offline" if afresh else "", tests=(f"{maven} test",))


def scripts(project: Project, launcher: str, with_tests: bool) -> Proposal:
    """Targets of make, and scripts such as scripts/lint."""
    makefile = project.text("GNUmakefile") or project.text("Makefile") or project.text("makefile")
    rules = re.findall(r"^([\w -]+):(?!:?=)", makefile, re.MULTILINE)
    targets = {name for rule in rules for name in rule.split()}
    tests = [f"make {name}" for name in ("test", "tests", "check") if name in targets]
    tests += [name for name in ("script/test", "scripts/test") if project.text(name)]
    linters = [
        f"make {name}"
        for words in _in_ci(project, "make")
        for name in words[1:]
        if name in targets and LINT_NAME.fullmatch(name)
    ]
    for words in project.ci:
        folder, _, name = words[0].removeprefix("./").partition("/")
        if folder in ("script", "scripts") and LINT_NAME.fullmatch(name.removesuffix(".sh")):
            linters.append(join(words))
    chosen = tests[:1] if with_tests else []
    return Proposal(
        tests=tuple(launcher + command for command in chosen),
        linters=tuple(launcher + command for command in linters if command not in chosen),
    )


def _in_ci(project: Project, *start: str) -> list[Words]:
    return [words for words in project.ci if words[: len(start)] == start]
