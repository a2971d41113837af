"""A project with a tiny test runner of its own, which writes JUnit XML and starts at once.

Each line of `tests/*.t` is a test: a name, and a command that passes or fails. The runner exits
with 0 either way, as the frameworks with hooks are made to.
"""

import json

from tests.support.world import reply

RUNNER = r"""
exec 3> "$KANBAN_JUNIT_XML"
echo '<testsuite>' >&3
for file in tests/*.t; do
  while read -r name command; do
    printf '<testcase classname="a" file="%s" name="%s">' "$file" "$name" >&3
    if [ "$command" = skip ]; then echo '<skipped/>' >&3
    elif ! sh -c "$command"; then echo "<failure message=\"$name went wrong\"/>" >&3; fi
    echo '</testcase>' >&3
  done < "$file"
done
echo '</testsuite>' >&3
"""
CHECK = ("--verify", "sh run-tests.sh")
MANY = ("--verify", 'awk -v most=$(cat most) -f make.awk > "$KANBAN_JUNIT_XML"')
TESTS = "one grep -q 1 code.txt\ntwo grep -q 2 code.txt\n"


def add_suite(world, tests=TESTS):
    world.commit({"run-tests.sh": RUNNER, "code.txt": "1\n2\n", "tests/a.t": tests})


def add_many_tests(world):
    """For `MANY`, which reports as many tests as the file `most` says."""
    case = '<testcase classname="m%d" file="tests/m%d.t" name="t%d"/>'
    loop = f'for (n = 0; n < most; n++) printf "{json.dumps(case)[1:-1]}\\n", n / 9, n / 9, n'
    script = f'BEGIN {{ print "<testsuite>"; {loop}; print "</testsuite>" }}'
    world.commit({"make.awk": script, "most": "50000"})


def ruling(word, *names, verdict="passed"):
    rulings = [{"tests": list(names), "ruling": word, "reason": "The job says so."}]
    return reply({"verdict": verdict, "summary": "Done.", "rulings": rulings})
