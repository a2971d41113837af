"""Go, Cargo, Maven and Gradle report each test, whatever command starts them."""

import os
import re
import subprocess
import tempfile
from pathlib import Path

import pytest

from kanban import suites
from kanban.suites import jvm
from kanban.suites.protocol import Session
from kanban.system.files import tail
from tests.support.machine import missing
from tests.support.world import program, wait_for


class Project:
    def __init__(self, root):
        self.top = root / "the code"

    def write(self, files):
        for name, text in files.items():
            (self.top / name).parent.mkdir(parents=True, exist_ok=True)
            (self.top / name).write_text(text)

    def check(self, command, is_second_run=False, **variables):
        """Returns each test's status, and keeps the rest."""
        session = Session(Path(tempfile.mkdtemp("it's a", dir=self.top.parent)), self.top, self.top)
        session = session._replace(is_second_run=is_second_run)
        env = suites.prepare(session, os.environ | variables)
        self.process = subprocess.run(
            command, shell=True, cwd=self.top, env=env, capture_output=True, text=True, timeout=120
        )
        output, has_failed = self.process.stdout + self.process.stderr, self.process.returncode != 0
        (log := session.folder / "log").write_text(output)
        ended = session._replace(has_failed=has_failed, output=tail(log, 2**24))
        self.cases = suites.read(ended)
        self.hiding = [name for name, case in self.cases.items() if case.hides_rest]
        return {name: case.status for name, case in self.cases.items()}


@pytest.fixture
def project(tmp_path):
    return Project(tmp_path)


GO_TESTS = """package a
import ("fmt"; "os"; "strings"; "testing")
func TestPath(t *testing.T) { t.Log("chatter"); if strings.Contains(os.Getenv("PATH"), "it's a/go") { t.Fail() } }
func TestSub(t *testing.T) {
    t.Run("one", func(t *testing.T) { t.Parallel(); t.Error("want 1") })
    t.Run("two", func(t *testing.T) { t.Skip() })
}
func Example() {
    fmt.Println(1)
    // Output: 1
}
"""
GO_PANIC = """package c
import ("os"; "testing")
func TestWaiting(t *testing.T) { t.Parallel() }
func TestP(t *testing.T) { panic("boom") }
func TestExit(t *testing.T) { os.Exit(3) }
func TestLast(t *testing.T) { t.Fail() }
"""


def test_go_reports_subtests_panics_and_packages_that_do_not_build(project):
    program("go")
    project.write(
        {
            "go.mod": "module m\ngo 1.19\n",
            "Makefile": "test:\n\t@go test -vet=off -failfast ./...\n",
            "a/a_test.go": GO_TESTS,
            "b/b_test.go": "package b\nvar x = absent\n",
            "c/c_test.go": GO_PANIC,
        }
    )
    results = project.check(f"{program('make')} test")
    assert results == {
        "m/a TestPath": "passed",
        "m/a TestSub": "failed",
        "m/a TestSub/one": "failed",
        "m/a TestSub/two": "skipped",
        "m/a Example": "passed",
        "m/b": "broken",
        "m/c TestP": "failed",
        "m/c TestExit": "failed",
        "m/c TestLast": "failed",
        "m/c TestWaiting": "passed",
    }
    assert project.cases["m/a TestSub/one"].file == "a/a_test.go"
    assert "a_test.go:5: want 1" in project.cases["m/a TestSub/one"].message
    assert "boom" in project.cases["m/c TestP"].message
    assert "    --- FAIL: TestSub/one" in project.process.stdout
    assert "chatter" not in project.process.stdout
    assert "absent" in project.process.stderr
    assert (project.process.returncode, project.hiding) == (0, [])

    project.check("go test -vet=off -run 'TestP|TestLast' ./c")
    assert project.hiding == ["m/c TestP"]

    for flag, printed in (("-v", "=== RUN   TestPath\n"), ("-json", '"Action":"pass"')):
        assert project.check(f"go test -vet=off {flag} -run Path ./a") == {"m/a TestPath": "passed"}
        assert printed in project.process.stdout
        assert project.process.returncode == 0


def test_other_commands_and_runs_inside_a_test_reach_the_program_unchanged(project):
    project.write({"bin/go": '#!/bin/sh\necho "$@"; exit 3'})
    (project.top / "bin/go").chmod(0o755)
    command = "go build test; go test -list .; JEST_WORKER_ID=1 go test; cd ..; go test"
    assert project.check(command, PATH=f"{project.top}/bin:{os.environ['PATH']}") == {}
    assert project.process.stdout == "build test\ntest -list .\ntest\ntest\n"
    assert project.process.returncode == 3


RUST_LIBRARY = """
/// ```
/// assert_eq!(a::one(), 1);
/// ```
pub fn one() -> u8 { 1 }
#[test] fn wrong() { print!("chatter"); assert_eq!(one(), 2, "want 2") }
#[test] #[should_panic] fn panics() { panic!() }
#[test] #[ignore] fn later() {}
"""


def test_cargo_reports_a_workspace_past_its_first_failure(project):
    program("cargo")
    project.write(
        {
            "Cargo.toml": '[package]\nname = "a"\nversion = "1.0.0"\n[workspace]\nmembers = ["b"]',
            "src/lib.rs": RUST_LIBRARY,
            "b/Cargo.toml": '[package]\nname = "b"\nversion = "1.0.0"',
            "b/tests/it.rs": "#[test] fn first() {} #[test] fn quits() { std::process::exit(0) }",
        }
    )
    for flags in ("--", "-q -- --nocapture"):
        assert project.check(f"cargo test --offline --workspace {flags} --test-threads=1") == {
            "a wrong": "failed",
            "a panics": "passed",
            "a later": "skipped",
            "a::doc src/lib.rs - one [1]": "passed",
            "b::it first": "passed",
            "b::it quits": "failed",
            "b::it": "broken",
        }
        assert "want 2" in project.cases["a wrong"].message
        assert project.cases["b::it first"].file == "b/tests/it.rs"
        assert ("test first ... ok" in project.process.stdout) == (flags == "--")
        assert project.process.returncode == 0 and project.hiding == ["b::it"]

    project.write({"src/lib.rs": "pub fn one() -> u8 { absent }"})
    assert project.check("cargo test --offline") == {"a": "broken"}
    assert "absent" in project.cases["a"].message


POM = """<project>
  <modelVersion>4.0.0</modelVersion><groupId>x</groupId><artifactId>a</artifactId><version>1</version>
  <properties><maven.compiler.source>8</maven.compiler.source><maven.compiler.target>8</maven.compiler.target></properties>
  <dependencies><dependency><groupId>junit</groupId><artifactId>junit</artifactId><version>4.x</version></dependency></dependencies>
</project>"""
JAVA_TESTS = """package x;
import org.junit.*;
public class AppTest {
    @Test public void right() {}
    @Test public void wrong() { Assert.fail("want 2"); }
}"""


def debians_plugin(name):
    """Its newest version, which works with no network."""
    plugin = f"maven-{name}-plugin"
    jars = Path("/usr/share/maven-repo/org/apache/maven/plugins", plugin).glob("[0-9]*/*.jar")
    if not (versions := [jar.parent.name for jar in jars]):
        missing(f"Debian's {plugin} is not installed")
    newest = max(versions, key=lambda version: [int(part) for part in re.findall(r"\d+", version)])
    return f"org.apache.maven.plugins:{plugin}:{newest}"


def maven_command():
    goals = f"{debians_plugin('compiler')}:testCompile {debians_plugin('surefire')}:test"
    return f"{program('mvn')} -o -Dmaven.repo.local=/usr/share/maven-repo {goals}"


def test_a_check_goes_on_after_a_failed_test_has_stopped_maven(world):
    files = {"pom.xml": POM, "src/test/java/x/AppTest.java": JAVA_TESTS, ".gitignore": "target"}
    world.commit(files)
    check = f'{maven_command()} && touch "$SIGNALS/reached"'
    run = world.submit("--verify", check, "--in-place", "-d")
    wait_for((world.signals / "reached").exists, 120)
    run.do("stop")


def test_maven_reports_through_surefire(project):
    project.write({"pom.xml": POM, "src/test/java/x/AppTest.java": JAVA_TESTS})
    command = maven_command()
    assert project.check(command) == {"x.AppTest#right": "passed", "x.AppTest#wrong": "failed"}
    assert project.cases["x.AppTest#wrong"].file == "src/test/java/x/AppTest.java"
    assert "want 2" in project.cases["x.AppTest#wrong"].message
    assert project.hiding == ["x.AppTest#wrong"] and jvm.was_stopped(project.process.stdout)

    crashing = JAVA_TESTS.replace('Assert.fail("want 2")', "Runtime.getRuntime().halt(1)")
    project.write({"src/test/java/x/AppTest.java": crashing})
    assert project.check(command, is_second_run=True) == {"Surefire": "broken"}

    project.write({"src/test/java/x/AppTest.java": JAVA_TESTS.replace("Assert.fail", "absent")})
    assert project.check(command) == {"x": "broken"}
    assert "cannot find symbol" in project.cases["x"].message


def test_only_reports_that_this_command_wrote_count(project):
    report = '<testsuite><testcase classname="x.T" name="t"/></testsuite>'
    folders = ["a/target/failsafe-reports", "b/build/test-results/test", "target/surefire-reports"]
    nested = "target/it/sample/target/surefire-reports"
    project.write({f"{folder}/TEST-x.T.xml": report for folder in [*folders, nested]})
    os.utime(project.top / folders[2] / "TEST-x.T.xml", (2**32, 2**32))
    assert project.check("true") == {}
    # A file's times are only as fine as the kernel's tick.
    results = project.check(f"sleep 0.05; touch {folders[0]}/* {folders[1]}/* {nested}/*")
    assert results == {"a x.T#t": "passed", "b x.T#t": "passed"}
