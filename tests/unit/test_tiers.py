"""A rename must not move a test to another tier unnoticed."""

from pathlib import Path

import pytest

from tests.support.tiers import SLOW

TESTS = Path(__file__).parents[1]


@pytest.mark.parametrize("place", SLOW)
def test_the_table_of_slow_tests_names_only_tests_that_exist(place):
    path, _, function = place.partition("::")
    files = list(TESTS.glob(f"{path}test_*.py" if path.endswith("/") else path))
    assert files
    source = "".join(file.read_text() for file in files)
    for name in [function] if function else SLOW[place]:
        assert f"def {name}(" in source, name
