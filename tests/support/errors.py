import re
from contextlib import contextmanager

import pytest

from kanban.locales import explain


@contextmanager
def refused(kind, pattern):
    """Like `pytest.raises(kind, match=pattern)`, for the error's English."""
    with pytest.raises(kind) as caught:
        yield
    assert re.search(pattern, explain(caught.value))
