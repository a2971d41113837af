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


def run(go: list[str], arguments: list[str], flags: set[str], report: TextIO, top: Path) -> int:
    def record(name: str, status: str, file: str, message: str) -> None:
        row = {"name": name, "status": status, "file": file, "message": message}
        print(json.dumps(row), file=report, flush=True)

    def finish(name: str, event: dict[str, str]) -> None:
        package, failed = packages.pop(name), event["Action"] == "fail"
        files = files_of_tests(go, name, top) if package.statuses else {}
        for test, status in package.statuses.items():
            if status == "running":
                # Before Go 1.20, a result is lost if the test's output ends in mid-line.
                status = "passed" if "PASS\n" in package.output_by_test[""] else "failed"
            message = "" if status == "passed" else package.message(test)
            record(f"{name} {test}", status, files.get(test.split("/")[0], ""), message)
        if failed and not package.failures():
            errors = build_output[event.get("FailedBuild", "")]
            record(name, "broken", "", errors + package.message(""))
        if "json" not in flags:
            sys.stdout.write("".join(package.output) if "v" in flags else package.summary(failed))

    packages: dict[str, Package] = defaultdict(Package)
    build_output: dict[str, str] = defaultdict(str)
    # Go's cache of results does not notice a change in what a test's own subprocesses read.
    uncached = [] if "count" in flags else ["-count=1"]
    process = subprocess.Popen(
        [*go, "test", "-json", *uncached, *arguments],
        stdout=subprocess.PIPE,
        errors="replace",
        close_fds=False,
    )
    for line in process.stdout or ():
        is_event = line.startswith(('{"Time":', '{"ImportPath":'))
        if "json" in flags or not is_event:
            sys.stdout.write(line)
        if is_event:
            event = json.loads(line)
            if event["Action"] == "build-output":
                build_output[event["ImportPath"]] += event["Output"]
                if "json" not in flags:
                    sys.stderr.write(event["Output"])
            elif "Package" in event:
                packages[event["Package"]].add(event)
                if "Test" not in event and event["Action"] in STATUSES:
                    finish(event["Package"], event)
        elif match := BUILD_FAILED.match(line):
            record(match[1], "broken", "", line)
        sys.stdout.flush()
    return process.wait()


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
        code = run(go, arguments, flags, file, Path(top).resolve())
    return code if code >= 0 else 128 - code


if __name__ == "__main__":
    sys.exit(main(*sys.argv[1:]))
