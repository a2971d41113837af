"""Why a run is waiting or has ended, as data that the page and the CLI both show."""

from collections.abc import Sequence
from datetime import datetime
from typing import Literal, NamedTuple

from kanban.core.messages import Message
from kanban.core.model.record import Record
from kanban.core.model.task import Finding
from kanban.engine.evidence import proof_lines
from kanban.locales import english
from kanban.views.actions import Action

SituationKind = Literal[
    "damaged",
    "stalled",
    "archived",
    "stopping",
    "stopped",
    "unstarted",
    "held",
    "approval",
    "escalation",
    "gate",
    "permission",
    "external",
    "unclaimed",
    "claimed",
    "children",
    "after",
    "backoff",
    "paused",
    "parked",
    "budget",
    "queued",
    "blocked",
    "failed",
    "ended",
    "outdated",
]

MOST_SITUATIONS = 10


class Situation(Record, omit_defaults=True):
    """The page shows its title, detail and hint, and the CLI joins them into `reason`."""

    kind: SituationKind
    title: Message
    actions: Sequence[Action] = ()
    hint: Message | None = None
    causes: tuple[str, ...] = ()
    task_id: str | None = None
    detail: str = ""  # in the words of an agent or a provider
    quotes_detail: bool = True  # False if the title or the hint already has it
    name: str = ""  # of a lane, pool or key
    until: datetime | None = None
    routes: dict[str, str] = {}  # a gate's
    commit: str | None = None  # that a gate is about
    reporter: str | None = None  # the last task to report before a gate
    report: str = ""  # the start of what it said
    findings: list[Finding] = []  # the first few that led to a gate, such as failed tests
    more_findings: int = 0
    outcomes: tuple[str, ...] = ()  # that a stuck task can be marked completed with
    breaches: list[proof_lines.Line] = []  # that a gate asks about
    others: list["Situation"] = []  # the rest of the tasks that are stuck


class Advice(NamedTuple):
    situation: Situation | None
    reason: str
    steps: Sequence[Action]


def advise(situation: Situation, reason: Message | None = None) -> Advice:
    """Unless it is given, the reason is "Title: detail. Hint." """
    text = english(situation.title)
    if situation.detail and situation.quotes_detail:
        text += f": {situation.detail}"
    if not text.endswith((".", "?", "!")):
        text += "."
    text = f"{text} {english(situation.hint)}".strip()
    return Advice(situation, english(reason) or text, situation.actions)
