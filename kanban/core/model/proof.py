"""What named tests say about a run's work, compared with the commit that it started from."""

from typing import Literal

from msgspec import Struct

from kanban.core.model.attempt import Obstacle

MOST_NAMES = 10  # in a `Sample`

# `broken` stands for a file or package that could not be loaded, so that its tests are unknown.
CaseStatus = Literal["passed", "failed", "skipped", "broken"]
# The code that a trial runs a check on.
TrialCode = Literal[
    "base",  # the starting commit
    "again",  # the checked commit, a second time
    "kept",  # the checked commit, with the original tests
    "shown",  # the starting commit, with the checked commit's tests
    "cross",  # one candidate's code, with another's tests
]
BreachKind = Literal[
    "edited",  # it passes now, but not in its original form
    "unrunnable",  # it passes now, and its original no longer loads, compiles or runs
    "removed",  # deleted, deselected or never reported
    "skipped",
    "helper",  # a file of code that seems to hold the tests' assertions was edited
    "still_failing",
    "unreached",  # a failure that is excused may have kept other tests or steps from running
    "unproved",  # the check could not be run on the starting commit
]


class Case(Struct, array_like=True, frozen=True, gc=False):
    """One test's result."""

    status: CaseStatus
    file: str = ""  # from the top of the repository, where the framework tells it
    message: str = ""  # why it failed or was skipped
    hides_rest: bool = False  # it failed, and later tests or steps may not have run because of that

    @property
    def is_red(self) -> bool:
        return self.status in ("failed", "broken")


Cases = dict[str, Case]  # by name. A broken file's name is a prefix of its tests' names


class _Part(Struct, frozen=True, rename="camel"):
    pass


class Trial(_Part, frozen=True):
    """A check's command, run on other code to compare the check with."""

    code: TrialCode
    commit: str | None  # None in place
    settings_version: int = 0  # how many times the checks' settings had been changed


class Sample(_Part, frozen=True):
    """Some tests: how many, and the first few names."""

    count: int = 0
    names: tuple[str, ...] = ()


class Breach(_Part, frozen=True):
    """Something that has to be ruled on before the run can pass."""

    name: str  # of a test, of a check, or of a file or folder that groups many tests
    kind: BreachKind
    count: int = 1
    file: str = ""
    message: str = ""  # what the original test says on the final code
    failed_before: bool = False


class Ruling(_Part, frozen=True):
    name: str  # a breach's
    kind: BreachKind
    accepted: bool
    reason: str


class Proof(_Part, frozen=True, kw_only=True):
    """The summary of one check's comparison. The full lists are in the check's `proof.json`."""

    by_name: bool  # if not, there were no results for single tests, and the check counts as one
    has_baseline: bool  # false for a run in place
    changes_code: bool = False  # the run changed more than tests and documents
    passed: int = 0
    failed: int = 0  # not counting those that failed before the run
    kept: int = 0
    moved: int = 0  # how many of the kept tests have another name now
    shown: Sample = Sample()  # new or changed, and they fail on the starting code
    unshown: int = 0  # new, and not seen to fail there
    fixed: Sample = Sample()  # they failed before the run, and now pass in their original form
    flaky: Sample = Sample()  # they failed, and passed when they were run again
    breaches: tuple[Breach, ...] = ()
    obstacle: Obstacle | None = None  # the sandbox may be why its excused tests fail


class Details(Struct, rename="camel"):
    """What `proof.json` holds: the whole of each list that a `Proof` has only the start of."""

    failing: Cases = {}
    breaches: list[Breach] = []
    shown: list[str] = []
    fixed: list[str] = []
    flaky: list[str] = []
    test_files: list[str] = []  # that the run changed
