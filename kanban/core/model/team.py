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

    agent: str = ""  # with none, it is for pull workers
    bin: str | None = None
    args: tuple[str, ...] = ()
    model: str | None = None
    effort: str | None = None
    concurrency: Size | None = None
    allow_shell: bool = False
    prices: Prices | None = None
    backoff_minutes: tuple[Annotated[float, Meta(ge=0, le=10**8)], ...] = ()
    cpus: Amount = 1  # these three are what an attempt takes of a Ray node
    memory_gib: Amount = 0
    resources: dict[str, Amount] = {}
    has_env: bool = False
    patience: float = 60  # how long its agent may take to report that the provider refuses it

    def program(self, settings: Settings) -> str:
        """The configured program, if any. It has not been looked up on the PATH."""
        return self.bin or (settings.codex_bin if self.agent == "codex" else "")


class Role(Struct, rename="camel"):
    description: str = ""
    lanes: tuple[str, ...] = ()
    slots: Size | None = None
    capacity: Size = 1  # the tasks that one pull worker may hold
    sandbox: Sandbox | None = None  # it can only narrow the run's
    pin_retries: bool = False
    permissions: Policy = "deny"
    decider: str | None = None  # a role that is asked before a person is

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
