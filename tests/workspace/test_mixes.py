"""Which changes are to tests, and the commits that have one side's code and the other's tests."""

import json
import tomllib

import pytest

from kanban.workspace.git import Git
from kanban.workspace.testing.mixes import mix
from kanban.workspace.testing.names import is_test

TESTS = """
    tests/data/a.json test/a.js pkg/test/util.js pkg/tests/util.py src/a.test.tsx src/a.spec.js
    a_test.go pkg/testdata/in.txt src/test/java/A.java src/FooTest.kt src/tests.rs conftest.py
    x.pth pytest.py jest.config.js vitest.setup.ts .mocharc.yml src/__mocks__/fs.js spec/a_spec.rb
    src/__snapshots__/a.snap testing/util.py app/fixtures/a.json .npmrc
    internal/testutil/db.go src/test-utils/render.tsx app/testutils.py types/a.tst.ts test-d/a.ts
    pkg/_tests/util.py
"""
CODE = """
    src/testing/tools.py spec/openapi.yaml api.spec.yaml django/test/client.py src/latest.py
    .github/workflows/test.yml shop/fixtures/countries.json src/Contest.java setup.py
    src/main/java/app/LoadTest.java
"""


def test_paths():
    known = ["testing/test_a.py", "app/a.test.js", "src/testing/tools.py"]
    assert [path for path in TESTS.split() if not is_test(path, known)] == []
    assert [path for path in CODE.split() if is_test(path, known)] == []


class Mixed:
    def __init__(self, world, before, after, command="true", known=(), folder="."):
        self.git = Git(world.repo, world.repo / ".git")
        world.commit(before)
        self.base = world.git("rev-parse", "HEAD")
        for path in [path for path, text in after.items() if text is None]:
            world.git("rm", "-q", path)
        world.commit({path: text for path, text in after.items() if text is not None})
        self.tip = world.git("rev-parse", "HEAD")
        self.again = lambda: mix(self.git, self.base, self.tip, [command], folder, known)
        self.mixes = self.again()

    def kept(self, path):
        return self.git("show", f"{self.mixes.kept}:{path}")

    def shown(self, path):
        return self.git("show", f"{self.mixes.shown}:{path}")

    def differences(self, old, new):
        return [f"{change.status} {change.path}" for change in self.git.changes(old, new)]


def test_whole_files_are_restored_and_removed(world):
    before = {"a.py": "1", "tests/edited": "1", "tests/gone": "1", "tests/x": "a file"}
    after = {"a.py": "2", "tests/edited": "2", "tests/gone": None, "tests/x": None}
    mixed = Mixed(world, before, after | {"tests/x/新 one": "2"})
    kept, shown, changed, edited, _, changes_code = mixed.mixes
    assert mixed.differences(mixed.base, kept) == mixed.differences(shown, mixed.tip) == ["M a.py"]
    assert changed == ["tests/edited", "tests/gone", "tests/x", "tests/x/新 one"]
    assert edited == changed[:3] and changes_code
    assert world.git("rev-parse", f"{kept}^", f"{shown}^").split() == [mixed.tip, mixed.base]
    assert mixed.again() == mixed.mixes
    assert world.git("status", "--porcelain") == ""


@pytest.mark.parametrize(("path", "is_hook"), [("test_new.py", False), ("conftest.py", True)])
def test_only_tests_and_documents(world, path, is_hook):
    mixed = Mixed(world, {"a.py": "1"}, {path: "2", "README.md": "2"})
    assert mixed.mixes == (mixed.base, mixed.tip, [path], [path] if is_hook else [], [], False)


def package(version="1", **scripts):
    return json.dumps({"version": version, "scripts": scripts})


# A file, with CODE and TEST where a change is to the one or the other.
BOTH = {
    "pyproject.toml": '[project]\nversion = "CODE"\n[tool.pytest.ini_options]\naddopts = "TEST"\n',
    "setup.cfg": "[metadata]\nversion = CODE\n[tool:pytest]\naddopts =\n  -q\n  TEST\n",
    "tox.ini": "[testenv]\ndeps = CODE\ncommands = pytest TEST\n",
    "package.json": package(test="npm run build && npm run unit", build="CODE", unit="TEST"),
    "Cargo.toml": '[dev-dependencies]\na = "CODE"\n[[test]]\nname = "TEST"\n',
    "Makefile": "FLAGS = CODE\ntest: app unit\nunit:\n\t./unit \\\n  TEST\napp.o:\n\tcc CODE\n",
    "GNUmakefile": "RUN = TEST\nLIBS = CODE\ntest:\n\t$(RUN) $(LIBS)\n",
    "pom.xml": "<plugin><artifactId>maven-surefire-plugin</artifactId><version>CODE</version><configuration>TEST</configuration></plugin>",
    "build.gradle": "version = 'CODE'\ntasks.named('test') {\n  filter { exclude '}TEST' }\n}\n",
    "vite.config.ts": "export default {\n  test: { a: { b: '}' }, exclude: ['TEST'] },\n  base: 'CODE',\n}\n",
    "src/lib.rs": "#[cfg(test)]\nmod tests {\n    // }\n    fn a() { f(r#\"}\"#, '}', TEST); }\n}\nfn f() { CODE }\n",
    "src/inner.rs": "mod a {\n    struct S {\n        #[cfg(test)]\n        a: u8,\n    }\n    fn f() { CODE }\n    #[cfg(test)]\n    mod tests {\n        fn t() { TEST }\n    }\n}\n",
    "src/doc.rs": "/// CODE\n/// ```\n/// TEST\n/// ```\npub fn f() { CODE }\n",
    "src/known.py": 'def f():\n    """CODE\n\n    >>> f()\n    TEST\n    """\n    return CODE\n',
    "src/known.ts": "export const a = CODE\nif (import.meta.vitest) {\n  it('a', () => { TEST })\n}\n",
}


@pytest.mark.parametrize("path", BOTH)
def test_only_the_test_part_of_a_file_is_swapped(world, path):
    def version(code, test):
        return {path: BOTH[path].replace("CODE", f"code{code}").replace("TEST", f"case{test}")}

    options = {"command": "npm test && make test", "known": ["src/known.py", "src/known.ts"]}
    mixed = Mixed(world, version(1, 1), version(2, 2), **options)
    for text, wanted in (mixed.kept(path), "code2 case1"), (mixed.shown(path), "code1 case2"):
        assert " ".join(w for w in ("code1", "code2", "case1", "case2") if w in text) == wanted
    mixed = Mixed(world, version(3, 3), version(4, 3), **options)
    assert mixed.mixes == (mixed.tip, mixed.base, [], [], [], True)
    mixed = Mixed(world, version(5, 5), version(5, 6), **options)
    assert mixed.mixes == (mixed.base, mixed.tip, [path], [path], [], False)


def test_settings_that_move_to_another_file_move_back(world):
    before = {"setup.cfg": "[metadata]\nname = a\n[tool:pytest]\naddopts = -q\n"}
    after = {"setup.cfg": None, "pyproject.toml": '[project]\nname = "a"\n[tool.pytest]\nx = 1\n'}
    mixed = Mixed(world, before, after)
    assert mixed.kept("setup.cfg").split() == ["[tool:pytest]", "addopts", "=", "-q"]
    assert tomllib.loads(mixed.kept("pyproject.toml")) == {"project": {"name": "a"}}


def test_a_deleted_rust_test_module_is_restored_but_not_a_deleted_file(world):
    tests = "#[cfg(test)]\nmod tests {\n    #[test]\n    fn a() {}\n}"
    before = {"lib.rs": f"fn old() {{}}\n{tests}\n", "gone.rs": f"fn b() {{}}\n{tests}\n"}
    mixed = Mixed(world, before, {"lib.rs": "fn new() {}\n", "gone.rs": None})
    assert mixed.kept("lib.rs") == f"fn new() {{}}\n\n{tests}"
    assert mixed.differences(mixed.tip, mixed.mixes.kept) == ["M lib.rs"]


def test_a_doctest_stays_with_its_method_when_another_of_that_name_is_added(world):
    kind = 'class {0}:\n    def run():\n        """{1}\n        """\n'
    old, example = kind.format("Old", "\n        >>> Old"), "\n        >>> New"
    mixed = Mixed(world, {"a.py": old}, {"a.py": kind.format("New", example) + old}, known=["a.py"])
    assert mixed.kept("a.py") + "\n" == kind.format("New", "") + old


def test_a_new_source_in_a_test_rule_and_a_malformed_file_are_code(world):
    rule = "test: a.c {0}\n\tcc a.c {0} tests/a.c && ./a.out\n"
    before = {"Makefile": rule.format(""), "package.json": "{"}
    after = {"Makefile": rule.format("b.c"), "b.c": "", "package.json": package(test="x")}
    assert Mixed(world, before, after, "make test").mixes.changed == []


@pytest.mark.parametrize(
    ("command", "tests"),
    [
        ("./check.sh", ["check.sh", "scripts/inner.py"]),
        ("sh go.sh", ["go.sh"]),
        ("sh go.sh | grep hello", []),
        ("CI=1 make quick", ["scripts/inner.py"]),
        ("npm run unit", ["check.sh", "scripts/inner.py"]),
        ("node --require ./src/setup.js app.js", ["src/setup.js"]),
        ("python app.py && ruff check scripts/inner.py", []),
    ],
)
def test_scripts_that_the_checks_run(world, command, tests):
    files = dict.fromkeys(["app.py", "go.sh", "scripts/inner.py", "scripts/build.js"], "")
    files |= {"check.sh": 'python3 -u "$ROOT/scripts/inner.py"\n', "src/setup.js": ""}
    files |= {"src/mocks.js": ""}
    unchanged = {
        "package.json": package(unit="node scripts/build.js && sh check.sh"),
        "Makefile": "quick:\n\t@./scripts/inner.py\n",
        "jest.config.js": "module.exports = {setupFiles: ['<rootDir>/src/mocks.js']}",
    }
    edited = {path: text + "# edited\n" for path, text in files.items()}
    changed = Mixed(world, files | unchanged, edited, command).mixes.changed
    assert changed == sorted([*tests, "src/mocks.js"])


@pytest.mark.parametrize(
    ("path", "importer", "line"),
    [
        ("app/ab_test.py", "app/views.py", "from app.ab_test import split\n"),
        ("app/test_mode.py", "app/views.py", "from . import other, test_mode\n"),
        ("src/speed-test.ts", "src/index.ts", "import { run } from './speed-test.js'\n"),
    ],
)
def test_a_file_that_is_named_like_a_test_is_code_if_the_product_imports_it(
    world, path, importer, line
):
    in_tests = {f"tests/{importer}": line}
    assert Mixed(world, {path: "1", **in_tests}, {path: "2"}).mixes.changed == [path]
    # An import that the work itself adds does not let it change a test's helper.
    assert Mixed(world, {path: "3"}, {path: "4", importer: line}).mixes.changed == [path]
    assert Mixed(world, {path: "5"}, {path: "6"}).mixes.changed == []
    assert Mixed(world, {path: "def test_a(): 7"}, {path: "8"}).mixes.changed == [path]


def test_a_file_that_was_reported_on_is_a_test_if_it_defines_some(world):
    before = {"checks.py": "def test_a(): 1\n", "linted.py": "a = 1\n", "README.md": ">>> 1\n"}
    after = {path: text.replace("1", "2") for path, text in before.items()}
    assert Mixed(world, before, after, known=before).mixes.changed == ["README.md", "checks.py"]


ASSERTS = "def same(a, b):\n    assert a == b\n"
USES_CHECKS = {"tests/test_a.py": "from pkg.checks import same\n"}
USES_JS = {"test/a.js": "const { sum } = require('../lib/sums')\n"}


@pytest.mark.parametrize(
    ("is_helper", "path", "text", "others"),
    [
        (True, "src/pkg/checks.py", ASSERTS, USES_CHECKS),
        (True, "pkg/checks.py", ASSERTS, {"test_a.py": "from pkg import (\n    checks,\n)\n"}),
        (True, "pkg/checks.py", "def verify(a):\n    assert a\n    return a\n", USES_CHECKS),
        (True, "pkg/checks.py", "class Mixin:\n  def a(self): self.assertTrue(1)\n", USES_CHECKS),
        (True, "pkg/checks.py", ASSERTS, USES_CHECKS | {"app.py": "from django import checks\n"}),
        (True, "pkg/inner.py", ASSERTS, USES_CHECKS | {"pkg/checks.py": f"from . import inner\n{ASSERTS}"}),
        (True, "pkg/testing/a.py", ASSERTS, {"pkg/testing/__init__.py": "from .a import same\n", "test_a.py": "import pkg.testing\n"}),
        (True, "lib/sums.js", "exports.sum = (a) => assert.equal(a, 2)\n", USES_JS),
        (True, "lib/sums/index.ts", "export const sum = (a) => expect(a).toBe(2)\n", USES_JS),
        (True, "lib/sums.js", "function expectSum(a) { if (a !== 2) throw a }\n", USES_JS),
        (True, "internal/must/must.go", "func Equal(t testing.TB, a, b int) {}\n", {}),
        (True, "src/same.rs", "pub fn same() {}\n", {"src/lib.rs": "#[cfg(test)]\nmod same;\n"}),
        (True, "data/report.expected.txt", "3\n", {}),
        (True, "run.py", "import app\nassert app.answer == 42\n", {}),
        (False, "plot_expected_value.py", "1\n", {}),
        (False, "lib/sums.js", "function assertId() {}\n" + "function f() {}\n" * 3, USES_JS),
        (True, "all.sh", "./app | diff - wanted\n", {}),
        (False, "all.sh", "echo hello\n", {}),
        pytest.param(False, "lib/sums.js", "a = (b) " * 50_000, USES_JS, id="minified"),
        (False, "run.py", "print(42)\n", {}),
        (False, "pkg/checks.py", "def half(a):\n    assert a\n    return a / 2\n", USES_CHECKS),
        (False, "pkg/checks.py", "def check_age(a):\n    raise ValueError\n", USES_CHECKS),
        (False, "pkg/checks.py", ASSERTS, USES_CHECKS | {"pkg/__init__.py": "from .checks import *\n"}),
        (False, "pkg/checks.py", ASSERTS, USES_CHECKS | {"app.py": "from pkg import checks\n"}),
        (False, "pkg/checks.py", ASSERTS, {}),
        (False, "lib/sums.js", "exports.sum = (a) => { assert(a); return a }\n", USES_JS),
        (False, "src/same.rs", "pub fn same() {}\n", {"src/lib.rs": "mod same;\n"}),
    ],
)  # fmt: skip
def test_code_that_seems_to_hold_the_tests_assertions(world, is_helper, path, text, others):
    # An import that the work itself adds does not make it part of the product.
    after = {path: "weakened\n", "pkg/new.py": "from pkg import checks\n"}
    mixes = Mixed(world, {path: text, **others}, after, "python run.py && ./all.sh").mixes
    assert (mixes.helpers, mixes.changed) == ([path] if is_helper else [], [])
