"""A project with a tiny test runner of its own, which writes JUnit XML and starts at once.

Each line of `tests/*.t` is a test: a name, and a command that passes or fails.
"""

from tests.support.world import reply

RUNNER = r"""
exec 3> "$KANBAN_JUNIT_XML"; code=0
echo '<testsuite>' >&3
for file in tests/*.t; do
  while read -r name command; do
    printf '<testcase classname="a" file="%s" name="%s">' "$file" "$name" >&3
    if [ "$command" = skip ]; then echo '<skipped/>' >&3
    elif ! sh -c "$command"; then code=1; echo "<failure message=\"$name went wrong\"/>" >&3; fi
    echo '</testcase>' >&3
  done < "$file"
done
echo '</testsuite>' >&3; exit $code
"""
CHECK = ("--verify", "sh run-tests.sh")
TESTS = "one grep -q 1 code.txt\ntwo grep -q 2 code.txt\n"


def add_suite(world, tests=TESTS):
    world.commit({"run-tests.sh": RUNNER, "code.txt": "1\n2\n", "tests/a.t": tests})


def ruling(word, *names, verdict="passed"):
    rulings = [{"tests": list(names), "ruling": word, "reason": "The job says so."}]
    return reply({"verdict": verdict, "summary": "Done.", "rulings": rulings})
