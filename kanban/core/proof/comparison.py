"""Comparing what a check's command did on the final code, the starting code, and mixes of them.

Kept: a test of the starting commit passes on the final code in its original form.
Shown: a new or changed test is evidence only if it fails on the starting code.
"""

import re
from collections import Counter
from collections.abc import Collection, Mapping, Sequence
from functools import cached_property, reduce
from typing import NamedTuple

from kanban.core.model.proof import Breach, BreachKind, Case, Cases, TrialCode
from kanban.core.proof import names
from kanban.core.text import listing


class Outcome(NamedTuple):
    """What one run of the command came to."""

    is_ok: bool
    cases: Cases
    problem: str = ""  # why it did not get to its end, if it did not
    only_tests_failed: bool = False  # the command went on after them, and exited with 0

    @property
    def has_tests(self) -> bool:
        return any(case.status in ("passed", "failed") for case in self.cases.values())

    @property
    def red(self) -> Cases:
        return {name: case for name, case in self.cases.items() if case.is_red}

    @property
    def hiding(self) -> list[str]:
        """The failures that may have kept other tests or steps from running."""
        return [name for name, case in self.cases.items() if case.hides_rest]

    @property
    def exited_with_0(self) -> bool:
        return self.is_ok or self.only_tests_failed

    @property
    def unloaded(self) -> tuple[str, ...]:
        """The files or packages that could not be loaded. Their tests' names start with these."""
        return tuple(name for name, case in self.cases.items() if case.status == "broken")

    def aligned_to(self, other: "Outcome") -> "Outcome":
        return self._replace(cases=names.aligned(self.cases, other.cases))

    def passes(self, name: str) -> bool:
        return name in self.cases and self.cases[name].status == "passed"


class Diff(NamedTuple):
    """What the run has changed."""

    test_files: Collection[str] = ()  # with fixtures and test configuration
    is_only_tests: bool = False
    edited: Collection[str] = ()  # the test files that are not new, and any hooks
    helpers: Collection[str] = ()  # edited code that seems to hold the tests' assertions
    is_shown_already: bool = False  # as in a stack, whose runs have each shown their own tests

    @property
    def mixes(self) -> tuple[TrialCode, ...]:
        """The trials that swap the tests. They add nothing unless both tests and code changed."""
        if not self.test_files or self.is_only_tests:
            return ()
        return ("kept",) if self.is_shown_already else ("kept", "shown")


UNKNOWN = Outcome(False, {})
FLAKY = "This new test passed in one run and failed in another, on the same code."
FAILS_DIFFERENTLY = "It does not fail as it did before. These lines are new:"
LATER_STEP = "The command fails with the original tests, in a step that names no test. See {}."
UNREACHED = "The command, or a test runner in it, stopped after {}."
# Addresses, line numbers and times, which differ between runs that fail in the same way.
_INCIDENTAL = re.compile(r"0x[0-9a-f]+\??|(:|line |goroutine |' \()\d+|[\d.]+ ?m?s\b")


class Comparison:
    """Compares one check with its trials. Read the results only once `trials_needed` is empty."""

    def __init__(
        self,
        command: str,
        first: Outcome,
        trials: Mapping[TrialCode, Sequence[Outcome]],
        diff: Diff | None,
    ) -> None:
        """A run in place has no `diff`, and no starting commit to compare with."""
        self._command, self._trials, self._diff = command, trials, diff
        self.base = next(iter(trials.get("base", ())), UNKNOWN)
        reported = (first, *trials.get("again", ()))
        self._runs = [each.aligned_to(self.base) for each in reported]
        self._names_now = {
            old: name
            for run, own in zip(self._runs, reported, strict=True)
            for old, name in zip(run.cases, own.cases, strict=True)
            if old != name
        }

    def trials_needed(self) -> list[TrialCode]:
        trials = self._trials
        if self._diff and not trials.get("base"):
            return ["base"]
        if self.has_failed:
            return [] if trials.get("again") or self.final.problem else ["again"]
        if not self._diff or not self._diff.mixes or self.base.problem:
            return []
        if missing := [code for code in self._diff.mixes if not trials.get(code)]:
            return missing
        return ["kept"] if len(trials["kept"]) == 1 and self._may_accuse_a_flaky_test() else []

    @cached_property
    def final(self) -> Outcome:
        """The last run on the final code. A test counts as passed if it passed in either.

        But if only new tests were flaky, the work is to blame, and they count as failed.
        """
        best = reduce(_best_of, self._runs)
        flaky = {n: case for run in self._runs for n, case in run.red.items() if best.passes(n)}
        if not (flaky and self._are_new(flaky)):
            return best
        for name, case in flaky.items():
            flaky[name] = Case("failed", case.file, f"{FLAKY}\n{case.message}")
        return best._replace(cases=best.cases | flaky)

    @cached_property
    def flaky(self) -> list[str]:
        if self.final.has_tests and (red := [name for run in self._runs for name in run.red]):
            return list(filter(self.final.passes, dict.fromkeys(red)))
        return [self._command] if self.final.is_ok and not self._runs[0].is_ok else []

    @cached_property
    def failing(self) -> Cases:
        """The tests that fail now, and did not before. With no tests before, there is no excuse."""
        excused = self.base.red if self.base.has_tests else {}
        red = self.final.red.items()
        return {self._names_now.get(name, name): case for name, case in red if name not in excused}

    @property
    def ran_no_test(self) -> bool:
        return self.base.has_tests and not self.final.has_tests

    @cached_property
    def has_failed(self) -> bool:
        if self.failing or self.ran_no_test or self.final.problem:
            return True
        if self.final.exited_with_0:
            return False
        # Only a test that stopped the command can account for its exit code. It has to be flaky,
        # or to have stopped it before the run too.
        return not any(name in self.flaky or self.base.hiding for name in self._runs[-1].hiding)

    @cached_property
    def kept(self) -> list[str]:
        return [name for name in self._holding if self.base.passes(name)]

    @cached_property
    def fixed(self) -> list[str]:
        """What failed before the run and passes now, in its original form."""
        if self.base.has_tests:
            return [name for name in self._holding if not self.base.passes(name)] + self._loaded
        was_goal = self._diff and not (self.base.is_ok or self.base.problem)
        return (self._loaded or [self._command]) if was_goal and not self.breaches else []

    @cached_property
    def moves(self) -> dict[str, str]:
        """Tests that have another name now, and still pass under the old one."""
        gone = (name for name in self.base.cases if name not in self.final.cases)
        # One that fails on the starting code is no old test under a new name.
        red_before = self._without.red
        appeared = [name for name in self._appeared if name not in red_before]
        return names.moves(list(filter(self._originals.passes, gone)), appeared)

    @cached_property
    def new(self) -> list[str]:
        old = set(self.moves.values())
        return [name for name in self._appeared if name not in old] if self._diff else []

    @cached_property
    def shown(self) -> list[str]:
        if not self._trials.get("shown"):
            return []
        without = self._without
        if not self.final.has_tests:
            is_shown = self.base.is_ok and not (without.is_ok or without.problem)
            return [self._command] if is_shown else []
        red = without.red
        # A test that cannot even be loaded or compiled without the change has failed.
        unloaded = without.unloaded
        if not (without.is_ok or without.cases or without.problem):
            unloaded = ("",)
        changed = (name for name in red if self.base.passes(name) and self.final.passes(name))
        return [self._names_now.get(name, name) for name in changed] + [
            name
            for name in self.new
            if name in red or (name not in without.cases and name.startswith(unloaded))
        ]

    @cached_property
    def breaches(self) -> list[Breach]:
        base, originals = self.base, self._originals
        if not self._diff:
            return []
        if base.problem:
            return [Breach(self._command, "unproved", message=base.problem)]
        before = base.cases if base.has_tests else {}
        # Those of a file that could not be loaded before are old tests too.
        revealed = (name for name, case in originals.red.items() if case.status == "failed")
        found = [
            self._breach(name, kind)
            for name in dict.fromkeys([*before, *revealed])
            if (kind := self._kind_of_breach(name))
        ]
        if (base.has_tests or not found) and (breach := self._breach_by_exit_code()):
            found.append(breach)
        found += [Breach(path, "helper", file=path) for path in self._diff.helpers]
        if hiding := self._runs[-1].hiding:
            message = UNREACHED.format(listing(hiding))
            found.append(Breach(self._command, "unreached", message=message))
        return found

    @cached_property
    def _originals(self) -> Outcome:
        """The original tests, on the final code."""
        if kept := self._trials.get("kept"):
            return reduce(_best_of, (each.aligned_to(self.base) for each in kept))
        return self.base if self._diff and self._diff.test_files else self.final

    @cached_property
    def _without(self) -> Outcome:
        """The final tests, on the starting code."""
        return next(iter(self._trials.get("shown", ())), UNKNOWN).aligned_to(self.final)

    @cached_property
    def _holding(self) -> list[str]:
        present = (n for n in self.base.cases if self.final.passes(n) or n in self.moves)
        return list(filter(self._originals.passes, present))

    @cached_property
    def _appeared(self) -> list[str]:
        old = self.base.cases.keys() | self._loaded
        return [name for name in self.final.cases if name not in old and self.final.passes(name)]

    @cached_property
    def _loaded(self) -> list[str]:
        """Old tests that pass now. The starting commit could not load them, so it names none."""
        base, originals = self.base, self._originals
        unloaded = base.unloaded if base.has_tests or base.is_ok else ("",)
        unseen = (n for n in originals.cases if n not in base.cases and n.startswith(unloaded))
        return [name for name in unseen if originals.passes(name) and self.final.passes(name)]

    def _are_new(self, tests: Collection[str]) -> bool:
        """Whether the starting commit is known to have none of these."""
        base, unloaded = self.base, self.base.unloaded
        is_known = base.has_tests and not base.problem
        return is_known and not any(n in base.cases or n.startswith(unloaded) for n in tests)

    def _breach_by_exit_code(self) -> Breach | None:
        """For tests with no results of their own, as in a script that runs after pytest."""
        assert self._diff
        base, originals, edited = self.base, self._originals, self._diff.edited
        if not base.has_tests:
            # A goal such as `pytest test_new.py` needs the new file that `kept` leaves out.
            is_breach = not originals.is_ok and self._diff.test_files and (base.is_ok or edited)
            message = originals.problem
        else:
            # New code lowers the old tests' coverage. That alone must not count as a breach.
            reported = {case.file for case in base.cases.values()}
            others = [path for path in edited if path not in reported]
            is_breach = others and not (originals.exited_with_0 or originals.hiding)
            message = originals.problem or LATER_STEP.format(listing(others))
        breach = Breach(self._command, "edited", 1, "", message, not base.exited_with_0)
        return breach if is_breach else None

    def _kind_of_breach(self, name: str) -> BreachKind | None:
        before, now = self.base.cases.get(name), self.final.cases.get(name)
        if before and before.status == "skipped":
            return None
        if now and now.is_red:
            return "still_failing"
        if before and before.status == "broken":
            if not any(each.startswith(name) for each in self.final.cases):
                return "removed"
            return "edited" if name in self._originals.cases else None
        if not now:
            return None if name in self.moves else "removed"
        if now.status == "skipped":
            return "skipped"
        if name not in self._originals.cases:
            return "unrunnable"
        return None if self._originals.passes(name) else "edited"

    def _breach(self, name: str, kind: BreachKind) -> Breach:
        before = self.base.cases.get(name)
        run = self.final if kind == "still_failing" else self._originals
        case = run.cases.get(name) or self._unloaded_with(name) or Case("skipped")
        file, was_red = case.file or (before.file if before else ""), not self.base.passes(name)
        message = case.message or run.problem
        # One test can hold many cases, so an old failure in it could hide a new one.
        if kind == "still_failing" and before and (added := _new_lines(before.message, message)):
            message = "\n".join([FAILS_DIFFERENTLY, *added, "In full:", message])
        return Breach(name, kind, 1, file, message, was_red)

    def _unloaded_with(self, name: str) -> Case | None:
        return next((case for start, case in self._unloaded if name.startswith(start)), None)

    @cached_property
    def _unloaded(self) -> list[tuple[str, Case]]:
        return [each for each in self._originals.cases.items() if each[1].status == "broken"]

    def _may_accuse_a_flaky_test(self) -> bool:
        """A test that may itself have been edited needs no second run to explain its failure."""
        assert self._diff
        if not self.base.has_tests:
            return any(each.kind != "helper" for each in self.breaches)
        edited, red = set(self._diff.test_files), self._originals.red
        edited |= {""} if self._diff.edited else set()  # not every framework names files
        return bool(self._breach_by_exit_code()) or any(
            each.kind == "edited" and each.name in red and each.file not in edited
            for each in self.breaches
        )


def _new_lines(before: str, now: str) -> list[str]:
    known, added = Counter(_INCIDENTAL.sub("", before).splitlines()), []
    for line in now.splitlines():
        known[plain := _INCIDENTAL.sub("", line)] -= 1
        if known[plain] < 0 and not line.endswith("…"):  # a long message is cut anywhere
            added.append(line)
    return added


def _best_of(first: Outcome, second: Outcome) -> Outcome:
    """A pass in either run counts. A failure stands if the second run left the test out."""
    second = second.aligned_to(first)
    red = second.red
    standing = {
        name: case
        for name, case in first.cases.items()
        if case.status == "passed"
        or (case.status == "failed" and not (second.passes(name) or name in red))
    }
    return second._replace(cases=second.cases | standing)
