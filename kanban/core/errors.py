"""Every error that a user can meet has a stable code and a message that names the way out."""


class KanbanError(Exception):
    """Something could not be done."""

    exit_code = 1

    def __init__(self, code: str, message: str) -> None:
        super().__init__(message)
        self.code = code
        self.message = message


class Refused(KanbanError):
    """The request makes sense, but not in the state that the run is in."""


class BadInput(KanbanError):
    """The request itself is wrong."""

    exit_code = 2


class Waiting(KanbanError):
    """The run cannot go on without a person."""

    exit_code = 3
