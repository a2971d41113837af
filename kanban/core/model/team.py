"""Who does the work: lanes and roles, as a run freezes them."""

from typing import Annotated, Literal

from msgspec import Meta, Struct

from kanban.core.model.settings import Sandbox, Settings, narrower

BUILT_IN_ROLES = ("planner", "worker", "judge")

MAX_SIZE = 10_000  # of a pool
Size = Annotated[int, Meta(ge=1, le=MAX_SIZE)]
# What becomes of a request to leave the sandbox. `auto` is the agent's own reviewer.
Policy = Literal["deny", "ask", "auto", "allow"]
Amount = Annotated[float, Meta(ge=0, le=10**6)]
Price = Annotated[float, Meta(ge=0)]


class Prices(Struct, rename="camel"):
    """US dollars for a million tokens."""

    input: Price
    output: Price
    cached_input: Price | None = None


class Lane(Struct, rename="camel"):
    """One agent with its account and model. The account's environment is never stored."""

    agent: str = ""
    """`codex`, `claude`, `opencode`, `gemini` or `command`. With none, it is for pull workers."""
    bin: str | None = None
    """The agent's program, if it is not the usual one on your `PATH`."""
    args: tuple[str, ...] = ()
    """More arguments for the program."""
    model: str | None = None
    """The model to use, instead of the agent's own."""
    effort: str | None = None
    """The model's reasoning effort. Gemini CLI takes none."""
    concurrency: Size | None = None
    """How many attempts may use it at once, over all runs."""
    allow_shell: bool = False
    """Give the workers of any agent but Codex a shell that nothing confines."""
    prices: Prices | None = None
    """`input`, `cached_input` and `output`, in US dollars for a million tokens."""
    backoff_minutes: tuple[Annotated[float, Meta(ge=0, le=10**8)], ...] = ()
    """How long it is parked after each refusal in a row, if the provider names no time."""
    cpus: Amount = 1
    """The CPUs that an attempt takes on a Ray node."""
    memory_gib: Amount = 0
    """The memory that an attempt takes on a Ray node."""
    resources: dict[str, Amount] = {}
    """The custom resources that an attempt takes on a Ray node."""
    has_env: bool = False
    patience: float = 60  # how long its agent may take to report that the provider refuses it

    def program(self, settings: Settings) -> str:
        """The configured program, if any. It has not been looked up on the PATH."""
        return self.bin or (settings.codex_bin if self.agent == "codex" else "")


class Role(Struct, rename="camel"):
    description: str = ""
    """What the planner is told, instead of the first line of its `PROFILE.md` or `AGENTS.md`."""
    lanes: tuple[str, ...] = ()
    """The lanes that it works on. With none, it uses the worker's, or else all."""
    slots: Size | None = None
    """How many of its attempts may run at once, over all runs."""
    capacity: Size = 1
    """How many tasks one pull worker may hold."""
    sandbox: Sandbox | None = None
    """What it may do. This can only narrow the run's `worker_sandbox`."""
    pin_retries: bool = False
    """Keep a task on its first lane when it is tried again."""
    permissions: Policy = "deny"
    """What happens when its agent asks to leave the sandbox."""
    decider: str | None = None
    """A role that answers such a request before you are asked."""

    @property
    def policy(self) -> Policy:
        return "ask" if self.decider else self.permissions


class Team(Struct, rename="camel"):
    lanes: dict[str, Lane]
    roles: dict[str, Role]

    def worker_roles(self) -> list[str]:
        others = {"planner", "judge", *(role.decider for role in self.roles.values())} - {"worker"}
        return [name for name in self.roles if name not in others]

    def sandbox_of(self, role: str, settings: Settings) -> Sandbox:
        if role in ("planner", "judge"):
            return "read-only"
        return narrower(
            self.roles[role].sandbox or settings.worker_sandbox, settings.worker_sandbox
        )
