"""Libraries that only some users install."""

from importlib.util import find_spec

from kanban.core.errors import BadInput

MODULES = {"mcp": "mcp", "notify": "apprise", "ray": "ray"}
PACKAGES = {"ray": "ray[client]"}


def require(extra: str, what: str) -> None:
    """Imports nothing. The command names the library, as `kanban` may be another's on an index."""
    import shlex
    import sys

    if not find_spec(module := MODULES[extra]):
        command = shlex.join([sys.executable, "-m", "pip", "install", PACKAGES.get(extra, module)])
        raise BadInput("missing_extra", f"{what} needs the `{extra}` extra: {command}")
