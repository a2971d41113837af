"""The settings that a run freezes when it is submitted.

A field of `Settings` is the whole declaration of a setting. The config files, `kanban trust`, the
CLI's flags, the API's bodies and the MCP tools' arguments all follow from its type and its `About`.
"""

from datetime import datetime
from typing import Annotated, Any, Literal, NamedTuple, get_args

from msgspec import Meta, Struct

Sandbox = Literal["read-only", "workspace-write", "danger-full-access"]
SANDBOXES: tuple[Sandbox, ...] = get_args(Sandbox)  # narrowest first

RunnerName = Literal["headless", "tmux", "ray"]
Seconds = Annotated[float, Meta(gt=0, le=365 * 86400)]
Priority = Annotated[int, Meta(ge=-1000, le=1000)]
Command = Annotated[str, Meta(pattern=r"\S")]
# Each is a flag: `kanban mcp --allow-RISK`.
Risk = Literal["commands", "sandbox", "apply", "land", "gates"]

MAX_TASK_TEXT = 500_000  # with a task's own prompt, this stays inside Codex's 1,048,576
MAX_PROMPT = 300_000
MAX_NOTE = 20_000
MAX_TASKS = 2_000
VARIABLE = "env:"  # an entry of `expose` that starts with this names a variable, and not a path


class About(NamedTuple):
    help: str
    metavar: str = "N"
    form: Literal["duration", "moment", "amount"] | None = None  # as in 20m, 07:30 and 500k
    variable: str = ""  # an environment variable that sets it
    cli: str = ""  # its flag, if that is not its name with dashes
    # With a risk, a project's config needs trust to set it, and MCP needs the flag of that name.
    risk: Risk | None = None
    harmless: tuple[str, ...] = ()  # values that need no trust
    user_only: bool = False  # never from a project's config, the API or MCP
    config_only: bool = False  # it has no flag or argument
    is_budget: bool = False  # once it is spent, the run waits for a person to raise it
    changed_by: Literal["retry", "resume"] | None = None  # `retry` also takes those of `resume`
    affects_checks: bool = False  # when it is changed, their results no longer count

    @property
    def needs_person(self) -> bool:
        """Whether only a person may change it in a run, so that no agent lifts its own limits."""
        return self.is_budget or (self.affects_checks and self.changed_by == "resume")


def _for_checks(help: str, risk: Risk, metavar: str = "") -> About:
    return About(help, metavar, risk=risk, changed_by="resume", affects_checks=True)


class Settings(Struct, frozen=True, kw_only=True, rename="camel"):
    verify: Annotated[
        tuple[Command, ...],
        _for_checks(
            "A check: a shell command that must pass on the final commit.", "commands", "CMD"
        ),
    ] = ()
    install: Annotated[
        Command | None,
        _for_checks(
            "A command that installs dependencies. It is cached by lock files.", "commands", "CMD"
        ),
    ] = None
    setup: Annotated[
        Command | None,
        About(
            "A command that prepares the code in each worktree, such as a build.",
            "CMD",
            risk="commands",
            changed_by="retry",
            affects_checks=True,
        ),
    ] = None
    copy: Annotated[
        tuple[Command, ...],
        About(
            "An untracked file, folder or glob, such as .env, to copy into worktrees.",
            "PATH",
            risk="sandbox",
        ),
    ] = ()
    apply: Annotated[
        bool, About("Write the changes into your working tree if the run passes.", risk="apply")
    ] = False
    plan_approval: Annotated[
        bool, About("Wait for the plan to be approved before work starts.")
    ] = False

    agent: Annotated[
        str | None,
        About(
            "The agent to use: codex (the default), claude, opencode or gemini.",
            "NAME",
            risk="sandbox",
        ),
    ] = None
    lane: Annotated[
        tuple[str, ...], About("Use only the lanes that you name.", "NAME", risk="sandbox")
    ] = ()
    judge_lane: Annotated[
        str | None, About("The lane or agent that judges the work.", "NAME", risk="sandbox")
    ] = None
    model: Annotated[
        str | None, About("The model to use, instead of the lane's.", "NAME", changed_by="retry")
    ] = None
    codex_bin: Annotated[
        str, About("The Codex program.", "PATH", variable="KANBAN_CODEX_BIN", user_only=True)
    ] = "codex"

    max_tokens: Annotated[
        Annotated[int, Meta(ge=1, le=10**15)] | None,
        About(
            "The run's budget in tokens, such as 500k or 2m.",
            form="amount",
            is_budget=True,
            changed_by="resume",
        ),
    ] = None
    max_cost: Annotated[
        Annotated[float, Meta(gt=0, le=10**9)] | None,
        About(
            "The run's budget in US dollars.",
            "DOLLARS",
            "amount",
            is_budget=True,
            changed_by="resume",
        ),
    ] = None
    deadline: Annotated[
        Annotated[datetime, Meta(tz=True)] | None,
        About(
            "When the run's time is up, such as 8h from now or 07:30.",
            "TIME",
            "moment",
            is_budget=True,
            changed_by="resume",
        ),
    ] = None
    priority: Annotated[
        Priority, About("Runs with a higher priority get free slots first.", changed_by="resume")
    ] = 0
    key: Annotated[
        Annotated[str, Meta(max_length=200)] | None,
        About("Runs that have the same key go one at a time.", "NAME"),
    ] = None

    max_parallel: Annotated[
        int, Meta(ge=1, le=256), About("How many agents may work at once in a run.")
    ] = 3
    global_limit: Annotated[
        int,
        Meta(ge=1, le=10_000),
        About("How many agents may work at once over all runs.", user_only=True, config_only=True),
    ] = 8
    max_rounds: Annotated[
        int,
        Meta(ge=0, le=100),
        About("How many rounds of fixes a run may have; 0 for none.", is_budget=True),
    ] = 3
    max_retries: Annotated[
        int,
        Meta(ge=0, le=100),
        About(
            "How often a failed task is tried again automatically.",
            variable="KANBAN_AUTO_MAX_RETRIES",
            changed_by="retry",
        ),
    ] = 1
    timeout: Annotated[
        Seconds, About("The time limit for one attempt.", "TIME", "duration", changed_by="retry")
    ] = 7200
    idle_timeout: Annotated[
        Seconds,
        About(
            "End an attempt after this long with no output or CPU use.",
            "TIME",
            "duration",
            changed_by="retry",
        ),
    ] = 1200
    verify_timeout: Annotated[
        Seconds, About("The time limit for a check, an install or a set-up.", "TIME", "duration")
    ] = 1800

    worker_sandbox: Annotated[
        Sandbox,
        About(
            "What workers may do. The planner and the judge only read.",
            "MODE",
            risk="sandbox",
            harmless=("read-only",),
        ),
    ] = "workspace-write"
    network: Annotated[bool, _for_checks("Let workers and checks use the network.", "sandbox")] = (
        False
    )
    expose: Annotated[
        tuple[Command, ...],
        _for_checks("A path that commands may use, or env:NAME for a variable.", "sandbox", "PATH"),
    ] = ()
    sandbox: Annotated[
        bool, _for_checks("Run the install, the set-up and the checks in a sandbox.", "sandbox")
    ] = True
    in_place: Annotated[
        bool,
        About(
            "Let agents edit the project directly, with no worktrees.",
            cli="--in-place/--isolated",
            risk="sandbox",
        ),
    ] = False

    runner: Annotated[
        RunnerName,
        About(
            "Where attempts run.",
            "NAME",
            variable="KANBAN_RUNNER",
            risk="sandbox",
            harmless=("headless", "tmux"),
        ),
    ] = "headless"
    ship_copies: Annotated[bool, About("Send `copy` files to Ray nodes.", risk="sandbox")] = False
    ray_address: Annotated[
        str | None,
        About(
            "The address of the Ray cluster.",
            variable="RAY_ADDRESS",
            user_only=True,
            config_only=True,
        ),
    ] = None
    ray_patience: Annotated[
        Seconds,
        About(
            "How long to wait for a Ray node that is large enough.",
            form="duration",
            config_only=True,
        ),
    ] = 10

    escalate_overlap: Annotated[
        float,
        Meta(gt=0, le=1),
        About("Ask you when this share of the findings repeats after a fix.", config_only=True),
    ] = 0.8
    escalate_follow_ups: Annotated[
        int,
        Meta(ge=1),
        About("Ask you when one task proposes this many follow-ups.", config_only=True),
    ] = 3
    escalate_files: Annotated[
        int, Meta(ge=1), About("Ask you when one fix changes this many files.", config_only=True)
    ] = 10


HINTS: dict[str, Any] = Settings.__annotations__
ABOUT: dict[str, About] = {name: hint.__metadata__[-1] for name, hint in HINTS.items()}
CHECK_SETTINGS = tuple(name for name, about in ABOUT.items() if about.affects_checks)
PERSONS_CHECK_SETTINGS = tuple(name for name in CHECK_SETTINGS if ABOUT[name].needs_person)


def narrower(first: Sandbox, second: Sandbox) -> Sandbox:
    return min(first, second, key=SANDBOXES.index)
