"""Libraries that only some users install."""

from importlib.util import find_spec

from kanban.core.errors import BadInput
from kanban.core.messages import Message

MODULES = {"mcp": "mcp", "notify": "apprise", "ray": "ray"}
PACKAGES = {"ray": "ray[client]"}


def require(extra: str, what: Message | str) -> None:
    """Refuse if it is missing.

    The advice names the library, as an index's `kanban` may not be ours.
    """
    import shlex
    import sys

    if not find_spec(module := MODULES[extra]):
        command = shlex.join([sys.executable, "-m", "pip", "install", PACKAGES.get(extra, module)])
        raise BadInput("missing_extra", what=what, extra=extra, command=command)
