"""Getting each test's result from the user's own command."""

from collections.abc import Mapping

from kanban.core.model.proof import Cases
from kanban.suites.protocol import Framework, Session

FRAMEWORKS: tuple[Framework, ...] = ()


def prepare(session: Session, env: Mapping[str, str]) -> dict[str, str]:
    """The command's environment, with which every framework reports to the session."""
    prepared = dict(env)
    for framework in FRAMEWORKS:
        prepared |= framework.prepare(session, prepared)
    return prepared


def read(session: Session) -> Cases:
    return {name: case for framework in FRAMEWORKS for name, case in framework.read(session)}
