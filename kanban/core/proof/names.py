"""Recognising a test under another name."""

import re
from collections import defaultdict
from collections.abc import Collection

from kanban.core.model.proof import Cases

_VALUE = re.compile(r"\b[0-9a-fx]*\d[0-9a-z]*\b", re.IGNORECASE)


def without_parameters(name: str) -> str:
    return name.partition("[")[0] if name.endswith("]") else name


def aligned(cases: Cases, reference: Cases) -> Cases:
    """`cases`, with the names that `reference` has for them.

    A parameter such as a time, a port or a random value differs from run to run.
    """
    unmatched = defaultdict[str, list[str]](list)
    for name in _red_first(reference, without=cases):
        unmatched[_family(name)].append(name)
    if not unmatched:
        return cases
    free = {family: iter(names) for family, names in unmatched.items()}
    renamed = {
        name: next(free[family], name)
        for name in _red_first(cases, without=reference)
        if (family := _family(name)) in free
    }
    return {renamed.get(name, name): case for name, case in cases.items()}


def moves(gone: Collection[str], new: Collection[str]) -> dict[str, str]:
    """For tests that are gone, the new ones that they have probably become.

    A moved test keeps the end of its name. A renamed one is told only by there being enough new
    tests to account for all the others.
    """
    by_end = defaultdict[str, list[str]](list)
    for name in new:
        by_end[_end(name)].append(name)
    found = {name: by_end[_end(name)].pop() for name in gone if by_end[_end(name)]}
    rest = [name for name in gone if name not in found]
    others = [name for names in by_end.values() for name in names]
    if len(rest) <= len(others):
        found |= zip(rest, others, strict=False)
    return found


def _red_first(cases: Cases, without: Cases) -> list[str]:
    names = (name for name, case in cases.items() if name not in without)
    tests = (name for name in names if cases[name].status != "broken")
    return sorted(tests, key=lambda name: not cases[name].is_red)


def _family(name: str) -> str:
    """The name without its changing values. In JavaScript or Go these can be anywhere in it."""
    stem = without_parameters(name)
    return stem if stem != name else _VALUE.sub("0", name)


def _end(name: str) -> str:
    stem = without_parameters(name)
    return re.split(r"::| > |[./#]", stem)[-1] + name[len(stem) :]
