"""Libraries that only some users install."""

import shlex
import sys
from importlib.util import find_spec

from kanban.core.errors import BadInput
from kanban.core.messages import Message

MODULES = {"mcp": "mcp", "notify": "apprise", "ray": "ray"}
PACKAGES = {"ray": "ray[client]"}


def require(extra: str, what: Message | str) -> None:
    """If it is missing, say to install the library itself: an index's `kanban` may not be ours."""
    if not find_spec(module := MODULES[extra]):
        command = shlex.join([sys.executable, "-m", "pip", "install", PACKAGES.get(extra, module)])
        raise BadInput("missing_extra", what=what, extra=extra, command=command)
