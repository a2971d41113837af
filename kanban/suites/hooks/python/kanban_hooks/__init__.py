"""Runs in the user's Python, from 3.7. It loads nothing until a test framework is imported."""

from __future__ import annotations

import sys

TYPE_CHECKING = False  # importing `typing` would slow down every start of Python
if TYPE_CHECKING:
    from typing import Any

HOOKS = {
    "_pytest.config": ".for_pytest",
    "tox.execute.request": ".for_tox",
    "unittest.suite": ".for_unittest",
}


def install() -> None:
    sys.meta_path.insert(0, _Finder())


class _Finder:
    """Calls a hook's `patch` once its module has been imported."""

    def find_spec(self, name: str, path: Any = None, target: Any = None) -> Any:
        if name not in HOOKS:
            return None
        from importlib import import_module
        from importlib.machinery import PathFinder, SourceFileLoader

        class Loader(SourceFileLoader):
            def exec_module(self, module: Any) -> None:
                super().exec_module(module)
                try:  # noqa: SIM105
                    import_module(HOOKS[name], __name__).patch(module)
                except Exception:  # an unknown version runs without reporting
                    pass

        spec = PathFinder.find_spec(name, path)
        if not (spec and isinstance(spec.loader, SourceFileLoader)):
            return None
        spec.loader = Loader(name, spec.loader.path)
        return spec
