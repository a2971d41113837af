"""The real node:test, Vitest, Jest and Mocha, on projects with the same tests."""

import json
import os
import subprocess
from pathlib import Path
from tempfile import mkdtemp

import pytest

from kanban import suites
from kanban.suites.protocol import Session
from tests.support.machine import missing
from tests.support.world import program

COMMANDS = {"node": "node --test", "vitest": "vitest run", "jest": "jest", "mocha": "mocha"}
# How each runner's tests get `describe`, `it`, `beforeEach` and `require`.
HEADERS = {
    "node": "const { describe, it, beforeEach } = require('node:test');",
    "vitest": "import { describe, it, beforeEach } from 'vitest';",
}
SUMS = """
const assert = require('node:assert');
describe('sums', () => {
  it('is wrong', () => assert.strictEqual(1 + 1, 3));
  describe('small', () => { it('adds', () => {}); it('adds', () => {}); });
  it.skip('later', () => {});
});
"""
SUMS_RESULTS = {
    "test/a.test.js > sums > is wrong": "failed",
    "test/a.test.js > sums > small > adds": "passed",
    "test/a.test.js > sums > small > adds #2": "passed",
    "test/a.test.js > sums > later": "skipped",
}
PASSES = "it('passes', () => {});"


class Project:
    def __init__(self, folder, runner):
        program("npm")
        self.runner = runner
        self.top = folder / "my project"
        self.write("package.json", "{}")
        if runner != "node":
            tool = Path(os.environ.get("KANBAN_TEST_AGENTS", folder), runner).absolute()
            if not tool.exists():
                missing(f"{runner} is not in the folder that KANBAN_TEST_AGENTS names")
            (self.top / "node_modules").symlink_to(tool.parents[1])

    def write(self, name, text):
        (self.top / name).parent.mkdir(parents=True, exist_ok=True)
        (self.top / name).write_text(text)

    def add_test(self, name, text):
        self.write(f"test/{name}.test.js", f"{HEADERS.get(self.runner, '')}\n{text}")

    def run(self, flags="", prefix="", **env):
        """As the `test` script. Returns each test's status, and keeps the rest."""
        script = f"{prefix} {COMMANDS[self.runner]} {flags}"
        self.write("package.json", json.dumps({"scripts": {"test": script}}))
        session = Session(Path(mkdtemp(' a "séance"', dir=self.top.parent)), self.top, self.top)
        env |= {"PATH": os.environ["PATH"], "HOME": str(self.top.parent)}
        self.process = subprocess.run(
            ["npm", "test", "--no-update-notifier"],
            cwd=self.top,
            env=suites.prepare(session, env),
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
            text=True,
        )
        print(self.process.stdout)
        self.cases = suites.read(session._replace(has_failed=bool(self.process.returncode)))
        self.hiding = [name for name, case in self.cases.items() if case.hides_rest]
        return {name: case.status for name, case in self.cases.items()}


@pytest.fixture(params=COMMANDS)
def project(request, tmp_path):
    return Project(tmp_path, request.param)


def test_each_test_is_reported_though_one_fails_and_a_file_cannot_be_loaded(project):
    project.add_test("0", "require('./absent');")
    project.add_test("a", SUMS)
    project.add_test(
        "b",
        "describe('db', () => {"
        "  beforeEach(() => { throw new Error('no database'); }); it('reads', () => {}); });",
    )
    bail = {"node": "", "mocha": "--bail", "jest": "--bail -i", "vitest": "--bail 1"}

    assert project.run(bail[project.runner]) == SUMS_RESULTS | {
        "test/0.test.js": "broken",
        "test/b.test.js > db > reads": "failed",
    }
    assert (project.process.returncode, project.hiding) == (0, [])
    wrong = project.cases["test/a.test.js > sums > is wrong"]
    assert wrong.file == "test/a.test.js"
    assert "test/a.test.js:5" in wrong.message
    assert "./absent" in project.cases["test/0.test.js"].message
    assert "no database" in project.cases["test/b.test.js > db > reads"].message


def test_the_projects_reporter_and_node_options_stay_and_a_tests_own_runs_are_left_out(project):
    project.write("inner.cjs", "require('node:test')('inner', () => {});")
    project.add_test(
        "a",
        """it('starts a runner', () => {
          require('node:assert').strictEqual(process.env.NODE_OPTIONS, '--no-deprecation');
          require('node:child_process').execSync('node --test inner.cjs');
        });""",
    )
    project.write("reporter.cjs", "module.exports = class { constructor() { console.log('OWN') } }")
    flags, output = {
        "node": ("--test-reporter=tap", "TAP version"),
        "jest": ("--reporters ./reporter.cjs", "OWN"),
    }.get(project.runner, ("--reporter ./reporter.cjs", "OWN"))

    results = project.run(flags, prefix="NODE_OPTIONS=--no-deprecation")

    assert results == {"test/a.test.js > starts a runner": "passed"}
    assert project.process.returncode == 0
    assert output in project.process.stdout


@pytest.mark.parametrize(
    ("runner", "flags", "setup"),
    [
        ("mocha", "--retries 1 --parallel --jobs 2", ""),
        ("jest", "--maxWorkers 2", "jest.retryTimes(1);"),
        ("vitest", "--retry 1 --pool threads", ""),
    ],
)
def test_workers_report_the_last_result_of_a_retried_test(tmp_path, runner, flags, setup):
    project = Project(tmp_path, runner)
    project.add_test("a", SUMS)
    project.add_test("b", setup + "let n = 0; it('retried', () => { if (!n++) throw Error(); });")

    assert project.run(flags) == SUMS_RESULTS | {"test/b.test.js > retried": "passed"}


@pytest.mark.parametrize("flags", ["", "--parallel --jobs 2"])
def test_mocha_goes_on_after_a_broken_file(tmp_path, flags):
    project = Project(tmp_path, "mocha")
    project.add_test("a", "syntax error")
    project.write("test/b.mjs", f"import 'node:fs'; {PASSES}")

    assert project.run(flags) == {"test/a.test.js": "broken", "test/b.mjs > passes": "passed"}
    assert "SyntaxError" in project.process.stdout


def test_a_mocha_test_that_ends_the_process_has_failed(tmp_path):
    project = Project(tmp_path, "mocha")
    project.add_test("a", PASSES + "it('exits', () => process.exit(0));")

    assert project.run() == {
        "test/a.test.js > passes": "passed",
        "test/a.test.js > exits": "failed",
    }


def test_a_node_file_is_broken_only_by_an_error_that_no_test_answers_for(tmp_path):
    project = Project(tmp_path, "node")
    project.add_test("a", PASSES + "throw new Error('while loading');")
    project.add_test("b", "it('throws', (t, done) => { setTimeout(() => { throw Error(); }); });")

    assert project.run() == {"test/a.test.js": "broken", "test/b.test.js > throws": "failed"}
    assert "while loading" in project.cases["test/a.test.js"].message


@pytest.mark.parametrize(
    ("runner", "flags", "crash"),
    [
        ("node", "", "process.kill(process.pid, 'SIGKILL')"),
        ("node", "", "process.exit(1)"),
        ("jest", "-i", "process.exit(0)"),
        ("jest", "--maxWorkers 2", "process.exit(1)"),
        ("vitest", "", "process.kill(process.pid, 'SIGKILL')"),
        ("mocha", "", "setImmediate(() => { done(); throw Error(); })"),
    ],
)
def test_a_crash_beside_a_failed_test_is_said_to_hide_the_rest(tmp_path, runner, flags, crash):
    project = Project(tmp_path, runner)
    project.add_test("a", SUMS)  # Jest starts with the larger file
    done = "done" if runner == "mocha" else ""
    project.add_test("b", f"it('crashes', ({done}) => {{ {crash} }}); {PASSES}")

    assert project.run(flags).get("test/b.test.js > passes") != "passed"
    assert project.hiding


def test_jest_keeps_its_exit_code_if_coverage_is_too_low(tmp_path):
    project = Project(tmp_path, "jest")
    project.write("sum.js", "exports.unused = () => 1;")
    project.add_test("a", SUMS + "require('../sum');")

    project.run("""--coverage --coverageThreshold '{"global": {"functions": 100}}'""")

    assert project.process.returncode and project.hiding


def test_files_outside_the_project_are_left_out(tmp_path):
    project = Project(tmp_path, "node")
    project.add_test("a", PASSES)
    (tmp_path / "other.js").write_text("require('node:test')('other', () => {});")

    assert project.run("test/a.test.js ../other.js") == {"test/a.test.js > passes": "passed"}


def test_a_failure_that_is_left_out_still_fails_the_check(tmp_path):
    project = Project(tmp_path, "node")
    (tmp_path / "other.js").write_text("require('node:test')('other', () => { throw Error(); });")

    assert list(project.run("../other.js").values()) == ["failed"]


def test_node_reports_subtests_todos_and_plain_scripts_and_covers_no_hook(tmp_path):
    project = Project(tmp_path, "node")
    project.write("test/plain.js", "require('node:assert').ok(true);")
    project.write(
        "test/a.mjs",
        """import test from 'node:test';
        test('parent', (t) => t.test('child', () => {}));
        test('known', { todo: true }, () => { throw new Error(); });""",
    )

    assert project.run("--experimental-test-coverage") == {
        "test/plain.js": "passed",
        "test/a.mjs > parent": "passed",
        "test/a.mjs > parent > child": "passed",
        "test/a.mjs > known": "skipped",
    }
    assert "preload" not in project.process.stdout


def test_a_command_may_replace_node_options_or_restrict_what_node_reads(tmp_path):
    project = Project(tmp_path, "node")
    project.add_test("a", PASSES)
    restricted = "node --experimental-permission -e 0"  # from Node 24 on, the flag is refused
    command = f"NODE_OPTIONS=--no-deprecation node --test && {restricted}"
    session = Session(Path(mkdtemp(dir=tmp_path)), project.top, project.top, command)

    done = subprocess.run(
        command, shell=True, cwd=project.top, env=suites.prepare(session, os.environ)
    )

    assert done.returncode == subprocess.run(restricted, shell=True).returncode
    assert list(suites.read(session)) == ["test/a.test.js > passes"]


def test_a_run_waits_for_a_ruling_when_its_worker_skips_a_test(world):
    program("npm")
    tests = dict.fromkeys(("a.test.js", "b.test.js"), f"{HEADERS['node']}\n{PASSES}")
    world.commit({"package.json": '{"scripts": {"test": "node --test"}}', **tests})
    world.script(worker="sed -i.old 's/^it/it.skip/' a.test.js; rm a.test.js.old")

    run = world.submit("--verify", "npm test", code=3)

    assert "a.test.js > passes" in run["reason"]
