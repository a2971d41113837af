"""Passes the hooks on to the commands of tox 4, which drops or replaces PYTHONPATH."""

from __future__ import annotations

from typing import Any

from .report import FOLDER, Report


def patch(module: Any) -> None:
    original = module.ExecuteRequest.__init__

    def init(request: Any, *args: Any, **kwargs: Any) -> None:
        original(request, *args, **kwargs)
        if not Report.is_open:  # otherwise a test has started this tox
            paths = filter(None, [FOLDER, request.env.get("PYTHONPATH")])
            request.env = {**request.env, "PYTHONPATH": ":".join(paths)}

    module.ExecuteRequest.__init__ = init
