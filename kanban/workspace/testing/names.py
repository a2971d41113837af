"""What a file's path says about it: a test, a hook, a document, or else code."""

import re
from collections.abc import Collection
from posixpath import dirname


def _names(*patterns: str) -> re.Pattern[str]:
    return re.compile(rf"(^|/)({'|'.join(patterns)})$")


# Files that a test runner loads unasked, so that a new one can change what old tests say.
_HOOK = _names(
    r"(conftest|sitecustomize|usercustomize|noxfile)\.py|[^/]+\.pth",
    r"\.?pytest\.(ini|toml)|\.coveragerc|tox\.toml|tests?/(.+/)?__init__\.py",
    r"(jest|vitest|ava|playwright|cypress|karma|wdio)[.-]([\w.-]+\.)?(conf|config|setup|workspace)\.[\w.]+",
    r"\.(mocharc|taprc|nycrc|c8rc)(\.\w+)?|mocha\.opts|jasmine\.json|node\.config\.json|\.npmrc",
    r"(setup[-_.]?[tT]ests?|tests?[-_.]?[sS]etup)\.\w+|__mocks__/.+",
    r"nextest\.toml|\.mvn/(maven|jvm)\.config|junit-platform\.properties|testng\.xml",
    r"src/test/resources/META-INF/services/.+",
    r"\.rspec|(spec|rails|test)_helper\.\w+|phpunit\.(dist\.)?xml(\.dist)?|[^/]+\.runsettings",
)
# `python -m pytest` would run one of these instead of the real thing.
_SHADOW = re.compile(r"(_?pytest|unittest|pluggy)(\.py|/__(init|main)__\.py)")
_SOURCE = r"([cm]?[jt]sx?|py|go|rs|rb|php|exs|erl|dart|lua|cr|coffee|c|cc|cpp|zig|clj|sh|pl|R)"
_TEST = _names(
    rf"(test[_-][^/]*|tests?|[^/]*[._-](tests?|unittest|test-d|tst))\.{_SOURCE}",
    r"[^/]*([.-](spec|cy)\.([cm]?[jt]sx?|coffee)|_spec\.(rb|lua|cr|sh|js))",
    r"[^/]*(Tests?|TestCase|[a-z]IT)\.(java|kt|scala|groovy|cs|fs|php|swift|m|cpp)",
    rf"test(utils?|helpers?|support)\.{_SOURCE}",
    r"[^/]+\.(snap|snapshot|ambr|golden|bats|feature)|mock_[^/]+\.go|[^/]+_mock\.go",
)
_TEST_FOLDER = re.compile(
    r"(^|/)(_?[tT]ests|__(tests?|snapshots|fixtures)__|test[-_]?(data|[fF]ixtures)|[^/]+\.Tests?"
    r"|(unit|integration|e2e|types?|typing)[-_]tests?|test-d|__typetests__"
    r"|src/(\w+Test|it)|spec/(support|fixtures|factories)"
    r"|test[-_]?([uU]tils?|[hH]elpers?|[sS]upport))/"
    r"|^(test|fixtures|e2e|cypress)/"
    r"|/test/(?!.*\.py$)"  # but django/test/client.py is code
)
# Maven and Gradle build all of this into the product, whatever it is called.
_MAIN_SOURCES = re.compile(r"(^|/)src/main/(java|kotlin|scala|groovy)/")
# A product's own module can have such a name, as `ab_test.py` or `speed-test.js` has.
_MAY_BE_PRODUCT = _names(r"(test[_-][^/.]*|tests?|[^/.]*[_-]tests?)\.(py|[cm]?[jt]sx?)")
# Products have such folders too. They are for tests if tests were reported in or beside them.
_MAY_HOLD_TESTS = re.compile(r"(^|/)(test|testing|specs?|e2e|t)/")
_MAY_SERVE_TESTS = re.compile(r"(^|/)(fixtures?|snapshots|mocks?|golden|cassettes)/")
_DOCUMENT = _names(
    r"[^/]+\.(md|markdown|rst|adoc)|docs?/.+\.(txt|png|jpe?g|gif|svg)",
    r"(README|LICEN[CS]E|COPYING|NOTICE|AUTHORS|CHANGES|CHANGELOG|HISTORY|NEWS)(\.txt)?",
)


def is_hook(path: str) -> bool:
    return bool(_HOOK.search(path) or _SHADOW.fullmatch(path))


def is_test(path: str, known: Collection[str] = ()) -> bool:
    """Whether all of the file is for tests. Frameworks have reported tests in the `known` files."""
    is_named_so = _TEST.search(path) and not _MAIN_SOURCES.search(path)
    return bool(is_hook(path) or is_named_so or _is_among_tests(path, known))


def may_be_product(path: str, known: Collection[str]) -> bool:
    """Whether only an ambiguous file name makes it a test."""
    return bool(_MAY_BE_PRODUCT.search(path)) and not (
        is_hook(path) or _is_among_tests(path, known)
    )


def _is_among_tests(path: str, known: Collection[str]) -> bool:
    if _TEST_FOLDER.search(path):
        return True
    folders = [path[: found.end()] for found in _MAY_HOLD_TESTS.finditer(path)]
    parents = [path[: found.start()] for found in _MAY_SERVE_TESTS.finditer(path)]
    return bool(folders or parents) and any(
        (file.startswith(tuple(folders)) or dirname(file) in parents) and _TEST.search(file)
        for file in known
    )


def is_document(path: str) -> bool:
    return bool(_DOCUMENT.search(path))
