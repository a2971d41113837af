"""A plugin for pytest, from version 6.

It is not named in PYTEST_PLUGINS, which would stop a pytest that cannot import it, as when the
command sets its own PYTHONPATH.
"""

from __future__ import annotations

import os
import sys
from collections import defaultdict
from collections.abc import Iterator
from typing import Any

from pluggy import HookimplMarker

from .report import Report, note_going_on

hook = HookimplMarker("pytest")


def patch(module: Any) -> None:
    original = module.get_config

    def get_config(*args: Any, **kwargs: Any) -> Any:
        config = original(*args, **kwargs)
        if not Report.is_open:
            config.pluginmanager.register(Setup())
        return config

    module.get_config = get_config


class Setup:
    @hook(tryfirst=True)
    def pytest_configure(self, config: Any) -> None:
        """One red test or file must not hide the others."""
        config.option.maxfail = 0
        config.option.continue_on_collection_errors = True
        # With xdist, this plugin opens a socket, only to rerun the tests of a crashed worker.
        reruns = sys.modules.get("pytest_rerunfailures")
        if reruns and not _has_loopback():
            vars(reruns)["HAS_PYTEST_HANDLECRASHITEM"] = False

    def pytest_sessionstart(self, session: Any) -> None:
        config = session.config
        # With xdist, the workers report: only they see what a test raised.
        report = None if config.pluginmanager.has_plugin("dsession") else Report.start()
        if report:
            config.pluginmanager.register(Recorder(config, report))
        if not hasattr(config, "workerinput"):
            config.pluginmanager.register(ExitCode())


class ExitCode:
    """Makes pytest exit with 0 if only tests failed, so that the rest of the command runs."""

    def __init__(self) -> None:
        self._failures = 0

    def pytest_runtest_logreport(self, report: Any) -> None:
        self._failures += report.failed

    pytest_collectreport = pytest_runtest_logreport

    @hook(hookwrapper=True, tryfirst=True)
    def pytest_sessionfinish(self, session: Any) -> Iterator[None]:
        yield
        # A plugin can count a failure of its own, as pytest-cov does if coverage is too low.
        only_tests_failed = 0 < session.testsfailed <= self._failures and not session.shouldfail
        if session.exitstatus == 1 and only_tests_failed:
            session.exitstatus = 0
            note_going_on()


class Attempt:
    """One run of one test: its set-up, its call with any subtests, and its teardown."""

    def __init__(self) -> None:
        self.logged: list[Any] = []
        self.raised: list[tuple[Any, str]] = []  # reports, and what each first said

    def result(self) -> tuple[str, str] | None:
        # A hook may turn an exception into a skip, as xfail does, but not into a pass.
        failures = [message for report, message in self.raised if not report.skipped]
        failures = failures or [_message(report) for report in self.logged if report.failed]
        if failures:
            return "failed", "\n\n".join(failures)
        own = [report for report in self.logged if not hasattr(report, "context")]  # no subtests
        if not any(report.when == "teardown" for report in own):
            return None
        if any(report.when == "call" and report.passed for report in own):
            return "passed", ""
        return "skipped", "".join(_message(report) for report in own if report.skipped)


class Recorder:
    def __init__(self, config: Any, report: Report) -> None:
        self._report = report
        self._root = str(getattr(config, "rootpath", None) or config.rootdir)
        self._is_first_worker = getattr(config, "workerinput", {}).get("workerid", "gw0") == "gw0"
        self._attempts: dict[str, Attempt] = defaultdict(Attempt)
        self._skipped: set[str] = set()

    def pytest_collectreport(self, report: Any) -> None:
        if report.failed:
            self._write(report.nodeid, "broken", str(report.longrepr))
        elif report.skipped and self._is_first_worker and report.nodeid not in self._skipped:
            self._skipped.add(report.nodeid)  # a module is collected again for its doctests
            self._write(report.nodeid, "skipped", _message(report))

    @hook(hookwrapper=True)
    def pytest_runtest_protocol(self, item: Any) -> Iterator[None]:
        yield
        self._finish(item.nodeid)

    @hook(hookwrapper=True, tryfirst=True)
    def pytest_runtest_setup(self, item: Any) -> Iterator[None]:
        self._attempts[item.nodeid] = Attempt()  # where a test is retried, the last result counts
        self._write(item.nodeid, "started")
        yield

    @hook(hookwrapper=True, trylast=True)
    def pytest_runtest_makereport(self, item: Any, call: Any) -> Any:
        """The innermost wrapper sees a report before the project's hooks can rewrite it."""
        outcome = yield
        if call.excinfo and not outcome.excinfo:
            report = outcome.get_result()
            message = _message(report) or call.excinfo.exconly()
            self._attempts[item.nodeid].raised.append((report, message))

    def pytest_runtest_logreport(self, report: Any) -> None:
        self._attempts[report.nodeid].logged.append(report)

    def pytest_unconfigure(self) -> None:
        for node in list(self._attempts):  # those that a plugin ran in its own way
            self._finish(node)
        self._report.close()

    def _finish(self, node: str) -> None:
        result = self._attempts.pop(node, Attempt()).result()
        if result:
            self._write(node, *result)

    def _write(self, node: str, status: str, message: str = "") -> None:
        """With whole paths, as pytest's root folder need not be the top of the repository."""
        name = os.path.join(self._root, node or ".")
        self._report.write(name, status, name.partition("::")[0], message)


def _has_loopback() -> bool:
    import socket

    try:
        with socket.socket() as probe:
            probe.bind(("127.0.0.1", 0))
    except OSError:
        return False
    return True


def _message(report: Any) -> str:
    """The error and the lines that led to it, without the source that pytest prints."""
    details = report.longrepr
    if isinstance(details, tuple):  # a skip's file, line and reason
        return str(details[-1])
    if hasattr(report, "wasxfail"):
        return f"Expected to fail. {report.wasxfail}".strip()
    crash = getattr(details, "reprcrash", None)
    if not crash:
        return str(details or "")
    entries = getattr(details.reprtraceback, "reprentries", ())
    places = [each.reprfileloc for each in entries if getattr(each, "reprfileloc", None)]
    return "\n".join([crash.message, *(f"  at {p.path}:{p.lineno}" for p in places or [crash])])
