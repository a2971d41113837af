"""Maven and Gradle, by the reports that they write anyway. A test is `[MODULE ]Class#name`."""

import os
import re
from collections import defaultdict
from collections.abc import Iterator, Mapping
from contextlib import suppress
from functools import cache
from glob import escape
from pathlib import Path
from shlex import quote

from msgspec.structs import replace

from kanban.core.model.proof import Case
from kanban.suites import junit, reports
from kanban.suites.protocol import Session

# The folders of reports in a module's folder of output.
REPORTS = {"target": ("surefire-reports", "failsafe-reports"), "build": ("test-results",)}
NOT_MODULES = ("node_modules", "site-packages", *REPORTS)
# As Maven prints it, and as javac and Kotlin do under Gradle. The group is the module's folder.
COMPILE_ERROR = re.compile(
    r"(?:\[ERROR\] |e: (?:file://)?|(?=.*: error: ))(/.*)/src/\w+/\S+\.(?:java|kt|scala|groovy):"
)
# Told to ignore failed tests, Surefire 2 ignores a crash too. Only its output tells.
CRASH = re.compile(r"(?<=\.)SurefireBooterForkException.*|There was a timeout.* in the fork")
STOPPED_BY_TESTS = re.compile(r"Failed to execute goal \S*(surefire|failsafe)")


def prepare(session: Session, env: Mapping[str, str]) -> dict[str, str]:
    (session.folder / "jvm-started").touch()
    gradle = [
        "-Dorg.gradle.continue=true",
        # With no history and no cache, Gradle runs the tests even if an earlier command has.
        quote(f"-Dorg.gradle.projectcachedir={session.folder / 'gradle'}"),
        "-Dorg.gradle.caching=false",
    ]
    variables = {
        "GRADLE_OPTS": " ".join([*gradle, env.get("GRADLE_OPTS", "")]).strip(),
        "MAVEN_ARGS": f"--fail-at-end {env.get('MAVEN_ARGS', '')}".strip(),
    }
    # Not on the first run: plugins whose reports are not read here also heed this property.
    if session.is_second_run:
        variables["MAVEN_OPTS"] = f"{env.get('MAVEN_OPTS', '')} -Dmaven.test.failure.ignore=true"
    return variables


def was_stopped(output: str) -> bool:
    """Whether failed tests stopped Maven."""
    return bool(STOPPED_BY_TESTS.search(output))


def read(session: Session) -> Iterator[tuple[str, Case]]:
    @cache
    def source(module: Path, group: str) -> str:
        """By the usual layout, as in `src/test/java/com/example/AppTest.java`."""
        stem = escape(group.partition("$")[0].replace(".", "/"))
        with suppress(OSError, ValueError):
            for path in sorted(module.glob(f"src/*/*/{stem}.*")):
                return str(path.relative_to(session.worktree))
        return ""

    uncompiled = _compile_errors(session) if session.has_failed else {}
    maven_went_on = session.is_second_run and not was_stopped(session.output)
    started = _changed_at(session.folder / "jvm-started")
    for module, folder in _report_folders(session.worktree) if started else ():
        went_on = maven_went_on and folder.parent.name == "target"  # no variable makes Gradle go on
        for path in sorted(reports.find(folder, ".xml")):
            if path.name.startswith("TEST-") and _changed_at(path) > started:
                uncompiled.pop(module, None)  # a test printed those errors
                for group, name, case in junit.cases(path, session.has_failed and not went_on):
                    case = replace(case, file=source(module, group))
                    yield _name(session, module, f"{group}#{name}"), case
    for module, errors in uncompiled.items():
        # The name has to be a prefix of the names of the module's tests.
        if name := _name(session, module, _package_of_tests(module)).strip():
            yield name, Case("broken", message="\n".join(dict.fromkeys(errors)), hides_rest=True)
    if session.is_second_run and (crash := CRASH.search(session.output)):
        yield "Surefire", Case("broken", message=crash[0], hides_rest=True)


def _name(session: Session, module: Path, test: str) -> str:
    return test if module == session.worktree else f"{module.relative_to(session.worktree)} {test}"


def _compile_errors(session: Session) -> dict[Path, list[str]]:
    """By module. One that does not compile writes no report, so this reads the output."""
    errors = defaultdict(list)
    for line in map(str.strip, session.output.splitlines()):
        if (found := COMPILE_ERROR.match(line)) and Path(found[1]).is_relative_to(session.top):
            errors[session.worktree / os.path.relpath(found[1], session.top)].append(line)
    return errors


def _package_of_tests(module: Path) -> str:
    """The innermost package that holds all of them."""
    packages = [
        path.parent.relative_to(module).parts[3:]
        for language in ("java", "kotlin", "scala", "groovy")
        for path in module.glob(f"src/test/{language}/**/*.*")
    ]
    return ".".join(os.path.commonprefix(packages))  # noqa: RUF071 (these are tuples)


def _report_folders(worktree: Path) -> Iterator[tuple[Path, Path]]:
    """Each module and report folder. Builds nested in `target` or `build` are skipped."""
    with suppress(RecursionError):
        for parent, names, _ in os.walk(worktree):
            for output, folders in REPORTS.items():
                if output in names and not Path(parent, output).is_symlink():
                    yield from ((Path(parent), Path(parent, output, name)) for name in folders)
            names[:] = sorted(name for name in names if name[0] != "." and name not in NOT_MODULES)


def _changed_at(path: Path) -> int:
    """Unlike the time of modification, this cannot be set to the future."""
    with suppress(OSError):
        return path.lstat().st_ctime_ns
    return 0
