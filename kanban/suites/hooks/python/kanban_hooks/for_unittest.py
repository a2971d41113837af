"""Listens to the result of the outermost `TestSuite`, whichever runner made it."""

from __future__ import annotations

import os
import re
import sys
import traceback
from contextlib import suppress
from functools import partial
from typing import Any

from .report import Report, note_going_on

EVENTS = (
    *("startTest", "stopTest", "addSuccess", "addError", "addFailure", "addSubTest"),
    *("addSkip", "addExpectedFailure", "addUnexpectedSuccess"),
)

# The modules whose exit code says only whether tests failed. A project's own runner may check more.
RUNNERS = ("unittest.main", "django.core.management.commands.test")


def patch(module: Any) -> None:
    original = module.TestSuite.run

    def run(suite: Any, result: Any, *args: Any, **kwargs: Any) -> Any:
        report = Report.start() if hasattr(result, "__dict__") else None
        if not report:
            return original(suite, result, *args, **kwargs)
        listener = Listener(report)
        methods = {event: getattr(result, event) for event in EVENTS if hasattr(result, event)}
        for event, method in methods.items():
            setattr(result, event, partial(_tell_both, getattr(listener, event), method))
        result.failfast = False  # one red test must not hide the others
        try:
            return original(suite, result, *args, **kwargs)
        finally:
            vars(result).update(methods)
            report.close()
            if listener.has_failures and not getattr(result, "shouldStop", False):
                sys.exit = partial(_exit, sys.exit)

    module.TestSuite.run = run


def _exit(real_exit: Any, code: Any = None) -> Any:
    """Makes the runner exit with 0, so that the rest of the command runs."""
    if code == 1 and sys._getframe(1).f_globals.get("__name__") in RUNNERS:
        note_going_on()
        code = 0
    real_exit(code)


def _tell_both(ours: Any, theirs: Any, *args: Any, **kwargs: Any) -> Any:
    with suppress(Exception):
        ours(*args, **kwargs)
    return theirs(*args, **kwargs)


class Listener:
    """It has the methods of a `unittest.TestResult`."""

    def __init__(self, report: Report) -> None:
        self._report = report
        self.has_failures = False
        self._running: tuple[str, str] | None = None  # its name and file
        self._results: list[tuple[str, str]] = []  # of its parts: each status and message

    def startTest(self, test: Any) -> None:
        name, file = self._running = _identify(test)
        self._results = []
        self._report.write(name, "started", file)

    def stopTest(self, test: Any) -> None:
        running, self._running = self._running, None
        for status in ("broken", "failed", "passed", "skipped"):
            messages = [message for each, message in self._results if each == status]
            if running and messages:
                self._report.write(running[0], status, running[1], "\n".join(messages).strip())
                return

    def addSuccess(self, test: Any) -> None:
        self._add(test, "passed", "")

    def addError(self, test: Any, err: Any) -> None:
        hides_tests = type(test).__name__ == "_FailedTest" or test.id().startswith("setUp")
        self._add(test, "broken" if hides_tests else "failed", _traceback(err))

    def addFailure(self, test: Any, err: Any) -> None:
        self._add(test, "failed", _traceback(err))

    def addSubTest(self, test: Any, subtest: Any, err: Any) -> None:
        if err:
            self._add(test, "failed", f"{subtest}\n{_traceback(err)}")
        else:
            self._add(test, "passed", "")

    def addSkip(self, test: Any, reason: str) -> None:
        self._add(test, "skipped", str(reason))

    def addExpectedFailure(self, test: Any, err: Any) -> None:
        self._add(test, "skipped", "Expected to fail.")

    def addUnexpectedSuccess(self, test: Any) -> None:
        self._add(test, "failed", "It is expected to fail, but it passed.")

    def _add(self, test: Any, status: str, message: str) -> None:
        self.has_failures |= status in ("failed", "broken")
        if self._running:
            self._results.append((status, message))
        else:  # the set-up or teardown of a class or a module
            name, file = _identify(test)
            self._report.write(name, status, file, message)


def _identify(test: Any) -> tuple[str, str]:
    """Its name and file. What stands in for tests that cannot run is named after their parent."""
    name = test.id()
    fixture = re.fullmatch(r"(setUp|tearDown)(Class|Module) \((.+)\)", name)
    if fixture:
        name = fixture[3] if fixture[1] == "setUp" else f"{fixture[3]}.tearDown{fixture[2]}"
        module = fixture[3] if fixture[2] == "Module" else fixture[3].rpartition(".")[0]
    elif type(test).__module__ == "unittest.loader":  # a module that failed to load, or is skipped
        name = _whole_name(test._testMethodName)
        paths = (os.path.join(folder, *name.split(".")) + ".py" for folder in sys.path)
        return name, next((os.path.abspath(path) for path in paths if os.path.isfile(path)), "")
    else:
        module = type(test).__module__
    file = getattr(sys.modules.get(module), "__file__", None) or ""
    script = os.path.splitext(os.path.basename(file))[0]
    return (script + name[len(module) :] if name.startswith("__main__") else name), file


def _whole_name(part: str) -> str:
    """Of a module that the command line names, unittest keeps only the part that failed."""
    for argument in sys.argv[1:]:
        parts = re.split(r"[./]", argument.lstrip("./"))
        if part in parts:
            return ".".join(parts[: parts.index(part) + 1])
    return part


def _traceback(error: Any) -> str:
    """Without the frames of unittest itself, which it marks with a global."""
    kind, value, frames = error
    own = [each for each in traceback.walk_tb(frames) if "__unittest" not in each[0].f_globals]
    lines = traceback.StackSummary.extract(iter(own)).format()
    return "".join([*lines, *traceback.format_exception_only(kind, value)])
