"""Every Python that a check starts imports this, so it keeps to syntax that all versions take."""

import os
import sys

if sys.version_info >= (3, 7) and "KANBAN_IN_TEST" not in os.environ:
    __import__("kanban_hooks").install()

# Make way for the user's own sitecustomize. If there is none, Python ignores the ImportError.
sys.path[:] = [path for path in sys.path if path != os.path.dirname(__file__)]
this_module = sys.modules.pop("sitecustomize")  # Python 2 empties a module that nothing refers to
__import__("sitecustomize")
