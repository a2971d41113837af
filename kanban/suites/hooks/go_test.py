"""Stands in for `go`: runs `go test` with -json, and prints what it would have printed without.

Its arguments are the report to write, the top of the repository, and then those of `go`.
"""

import json
import os
import re
import signal
import subprocess
import sys
from collections import defaultdict
from pathlib import Path
from typing import TextIO

STATUSES = {"pass": "passed", "fail": "failed", "skip": "skipped"}
NOT_A_TEST_RUN = ("c", "n", "h", "help", "list", "bench", "fuzz")
PROGRESS = re.compile(r"=== (RUN|PAUSE|CONT|NAME) ")
RESULT = re.compile(r" *--- (PASS|FAIL|SKIP): ")
# Before Go 1.24, this line is not an event.
BUILD_FAILED = re.compile(r"FAIL\t(\S+) \[(build|setup) failed\]")
TEST_FUNCTION = re.compile(r"^func ((?:Test|Example|Fuzz)\w*)\(", re.MULTILINE)


def function_of(test: str) -> str:
    return test.partition("/")[0]


class Package:
    def __init__(self) -> None:
        self.statuses: dict[str, str] = {}
        self.output: list[str] = []
        self.output_by_test: dict[str, list[str]] = defaultdict(list)  # its own is under ""

    def add(self, event: dict[str, str]) -> None:
        test, action = event.get("Test", ""), event["Action"]
        if action == "output":
            self.output.append(event["Output"])
            if not PROGRESS.match(event["Output"]):
                self.output_by_test[test].append(event["Output"])
        elif test and self.statuses.get(test) != "failed":  # -count repeats tests
            if action in ("run", "cont"):
                self.statuses[test] = "running"
            elif action == "pause":  # after another test's panic, it never gets to run
                self.statuses.pop(test, None)
            elif action in STATUSES:
                self.statuses[test] = STATUSES[action]

    def failures(self) -> list[str]:
        """A test that is still running when its package ends has crashed or timed out."""
        return [test for test, status in self.statuses.items() if status in ("failed", "running")]

    def has_crashed(self) -> bool:
        """After a panic, a timeout or an exit, the test program does not print its last word."""
        return not any(line.endswith(("PASS\n", "FAIL\n")) for line in self.output)

    def forget_interrupted(self) -> None:
        """Drops the tests that were running beside one that panicked. They have not failed."""
        failed = [test for test, status in self.statuses.items() if status == "failed"]
        if any(line.startswith("panic: ") for test in failed for line in self.output_by_test[test]):
            ended = {test for test, status in self.statuses.items() if status != "running"}
            self.statuses = {t: s for t, s in self.statuses.items() if function_of(t) in ended}

    def message(self, test: str) -> str:
        return "".join(line for line in self.output_by_test[test] if not RESULT.match(line))

    def summary(self, failed: bool) -> str:
        """What is printed without -v."""
        if not failed:
            return "".join(self.output[-1:])
        lines = []
        for test in self.failures():
            output = sorted(self.output_by_test[test], key=lambda line: not RESULT.match(line))
            lines += ["    " * test.count("/") + line for line in output]
        return "".join(lines + self.output_by_test[""])


def files_of_tests(go: list[str], package: str, top: Path) -> dict[str, str]:
    listing = [*go, "list", "-e", "-find", "-f", "{{.Dir}}", package]
    folder = Path(subprocess.run(listing, capture_output=True, text=True).stdout.strip())
    if not folder.is_absolute() or not folder.resolve().is_relative_to(top):
        return {}
    return {
        name: str(file.relative_to(top))
        for file in sorted(folder.resolve().glob("*_test.go"))
        if file.is_file()
        for name in TEST_FUNCTION.findall(file.read_text(errors="replace"))
    }


class Run:
    """One `go test`. If a package crashes, the tests that it did not get to are run after it."""

    def __init__(self, go: list[str], flags: set[str], report: TextIO, top: Path) -> None:
        self.go, self.flags, self.report, self.top = go, flags, report, top
        self.has_tests = self.has_failures = False
        self.started: dict[str, set[str]] = defaultdict(set)  # test functions, by package
        self.left: dict[str, set[str]] = {}  # those that a crash cut off

    def all(self, arguments: list[str]) -> int:
        # Go's cache of results does not notice a change in what a test's own subprocesses read.
        uncached = [] if "count" in self.flags else ["-count=1"]
        code = self.once([*uncached, *arguments])
        while self.left:
            package, tests = self.left.popitem()
            # Of two equal flags, the last counts.
            again = [f"-run=^({'|'.join(sorted(tests))})$"]
            again += [f"-coverprofile={os.devnull}"] if "coverprofile" in self.flags else []
            self.once([*uncached, *arguments, *again], only=package)
        return code

    def once(self, arguments: list[str], only: str = "") -> int:
        packages: dict[str, Package] = defaultdict(Package)
        build_output: dict[str, str] = defaultdict(str)
        process = subprocess.Popen(
            [*self.go, "test", "-json", *arguments],
            stdout=subprocess.PIPE,
            errors="replace",
            close_fds=False,
        )
        for line in process.stdout or ():
            is_event = line.startswith(('{"Time":', '{"ImportPath":'))
            event = json.loads(line) if is_event else {}
            name = event.get("Package", "")
            if only and name != only:
                continue
            if "json" in self.flags or not is_event:
                sys.stdout.write(line)
            if name:
                packages[name].add(event)
                if "Test" not in event and event["Action"] in STATUSES:
                    errors = build_output[event.get("FailedBuild", "")]
                    self.finish(name, packages.pop(name), event["Action"] == "fail", errors)
            elif event.get("Action") == "build-output":
                build_output[event["ImportPath"]] += event["Output"]
                if "json" not in self.flags:
                    sys.stderr.write(event["Output"])
            elif match := BUILD_FAILED.match(line):
                self.record(match[1], "broken", "", line)
            sys.stdout.flush()
        return process.wait()

    def finish(self, name: str, package: Package, failed: bool, build_errors: str) -> None:
        files = files_of_tests(self.go, name, self.top) if package.statuses else {}
        self.has_tests |= bool(package.statuses)
        hides_rest = False
        if failed and package.statuses and package.has_crashed():
            hides_rest = not self.run_rest_later(name, package, set(files))
        for test, status in package.statuses.items():
            if status == "running":
                # Before Go 1.20, a result is lost if the test's output ends in mid-line.
                status = "passed" if "PASS\n" in package.output_by_test[""] else "failed"
            message = "" if status == "passed" else package.message(test)
            file = files.get(function_of(test), "")
            self.record(f"{name} {test}", status, file, message, hides_rest)
        if failed and not package.failures():
            self.record(name, "broken", "", build_errors + package.message(""), hides_rest)
        if "json" not in self.flags:
            text = "".join(package.output) if "v" in self.flags else package.summary(failed)
            sys.stdout.write(text)

    def run_rest_later(self, name: str, package: Package, functions: set[str]) -> bool:
        """Returns whether that reaches every test that the crash cut off."""
        if not functions or self.flags.intersection(("run", "args")):
            return False
        package.forget_interrupted()
        started = set(map(function_of, package.statuses))
        if started <= self.started[name]:  # this run got no further than the one before
            return False
        self.started[name] |= started
        if left := functions - self.started[name] - {"TestMain"}:
            self.left[name] = left
        # Subtests are known only once they start, so those after the crash cannot be asked for.
        last = list(package.statuses)[-1]
        return not ("/" in last and last in package.failures())

    def record(
        self, name: str, status: str, file: str, message: str, hides_rest: bool = False
    ) -> None:
        self.has_failures |= status in ("failed", "broken")
        row = {"name": name, "status": status, "file": file, "message": message}
        print(json.dumps(row | {"hides_rest": hides_rest}), file=self.report, flush=True)


def main(report: str, top: str, *given: str) -> int:
    signal.signal(signal.SIGPIPE, signal.SIG_DFL)  # Python ignores it, unlike the real program
    go, arguments = ["go"], list(given)
    if arguments[:1] == ["-C"]:
        go, arguments = go + arguments[:2], arguments[2:]
    elif arguments[1:2] == ["-C"]:
        go, arguments = go + arguments[1:3], arguments[:1] + arguments[3:]
    words = os.environ.get("GOFLAGS", "").split() + arguments
    flags = {
        word.lstrip("-").removeprefix("test.").partition("=")[0]
        for word in words
        if word.startswith("-") and not word.endswith("=false")
    }
    if arguments[:1] != ["test"] or flags.intersection(NOT_A_TEST_RUN):
        os.execvp("go", ["go", *given])
    arguments = [word for word in arguments[1:] if word not in ("-failfast", "--failfast")]
    with open(report, "a") as file:
        run = Run(go, flags, file, Path(top).resolve())
        code = run.all(arguments)
    if code in (1, 2) and run.has_tests and run.has_failures:
        Path(report).with_name("went-on").touch()
        return 0  # so that the rest of the command runs
    return code if code >= 0 else 128 - code


if __name__ == "__main__":
    sys.exit(main(*sys.argv[1:]))
