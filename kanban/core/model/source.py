"""Where a run's code comes from, and where its work goes."""

from kanban.core.model.proof import Ruling
from kanban.core.model.record import Record


class Source(Record):
    """Where an isolated run's commits are kept."""

    git_dir: str | None  # None for a plain folder: the repository is in the run directory
    root: str  # the top of the user's working tree
    base: str  # the commit or the snapshot that the run started from, or was last updated to
    was_dirty: bool = False  # whether its history has a commit of the user's uncommitted work
    has_submodules: bool = False
    copied: tuple[str, ...] = ()  # from `root`: what `copy` matched, and agents' instructions
    is_sparse: bool = False
    head: str | None = None  # the user's commit under `base`. Earlier releases did not store it
    branch: str | None = None  # the user's, which the run is updated from and lands on
    subjects: tuple[str, ...] = ()  # of the project's recent commits, as examples of its style


class Update(Record):
    """A new base that conflicts with the run's work. The run moves there once that is resolved."""

    source: Source
    start: str  # a commit of its files, into which git can merge the run's tip


class Landing(Record):
    """The commits that a person's `land` made of the run's work."""

    tip: str  # the run's tip when it landed
    branch: str
    before: str | None  # where that branch was. None if it is new, or if GitHub merged the work
    commits: tuple[str, ...]
    proved_by: str | None = None  # the run that proved it with others, or on a newer base
    base: str | None = None  # the run's base when it landed


class Stack(Record):
    """Several runs' work together, which `land` proves in a run of its own."""

    runs: tuple[str, ...]
    trees: tuple[str, str]  # without their work, and with it
    rulings: tuple[Ruling, ...]  # the breaches that were accepted in those runs
    fixes_tests: bool  # one of them made an old test pass


class PullRequest(Record):
    """The pull request that `land --pr` opened. It is recorded before the first push."""

    remote: str
    branch: str
    base_remote: str
    base: str  # the branch that it is to be merged into
    head: str  # of `branch`, when the run last pushed it or took it in
    signoff: bool = False
    url: str | None = None
    reviews: tuple[str, ...] = ()  # the ids of those that have been acted on
    earlier_gates: int = 0  # how many gates the run had when it was last told to follow
    described: str | None = None  # the run's tip that its description is about
