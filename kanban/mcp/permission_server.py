"""The permission prompt tool that Claude Code starts for one attempt."""

import sys
import threading
from pathlib import Path
from typing import Any

import msgspec

from kanban.mcp.server import Tool, serve
from kanban.operations import permissions
from kanban.store.layout import RunDir

DESCRIPTION = "Answers Claude Code's own permission prompts. It is not for the model to call."


class Prompt(msgspec.Struct):
    tool_name: str
    input: dict[str, Any]


def main(directory: RunDir, task_id: str) -> None:
    def ask(given: Prompt, cancelled: threading.Event) -> dict[str, Any]:
        answer = permissions.ask(directory, task_id, given.tool_name, given.input)
        if answer.is_allowed:
            return {"behavior": "allow", "updatedInput": given.input}
        return {"behavior": "deny", "message": answer.reason}

    serve("kanban-permissions", "", [Tool("ask", DESCRIPTION, Prompt, dict, ask)])


if __name__ == "__main__":
    main(RunDir(Path(sys.argv[1])), sys.argv[2])
