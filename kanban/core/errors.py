"""Every error that a user can meet has a stable code and a message that names the way out."""

from kanban.core.messages import Message, say


class KanbanError(Exception):
    """Something could not be done.

    `Refused("no_gate.child_waits", child=run_id)` has the code `no_gate`, which programs rely on.
    Its words are under `error.no_gate.child_waits` in the catalogue, unless `wording` gives others.
    `kanban.locales.explain` turns it into English.
    """

    exit_code = 1

    def __init__(self, name: str, wording: Message | None = None, /, **params: object) -> None:
        self.code = name.partition(".")[0]
        self.wording = wording or say(f"error.{name}", **params)
        super().__init__(self.wording)

    def __reduce__(self) -> tuple[type["KanbanError"], tuple[str, Message]]:
        """Ray pickles an error that is raised on a node."""
        return KanbanError, (self.code, self.wording)


class Refused(KanbanError):
    """The request makes sense, but not in the state that the run is in."""


class BadInput(KanbanError):
    """The request itself is wrong."""

    exit_code = 2


class Waiting(KanbanError):
    """The run cannot go on without a person."""

    exit_code = 3
