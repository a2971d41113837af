"""A command fails if any of its lines or pipes does, and is otherwise run as it is written."""

import os
import shutil
import subprocess

import pytest

from kanban.runners import shell


def run(command, search_path=None):
    done = subprocess.run(shell.argv(command, search_path), capture_output=True, text=True)
    return done.returncode, done.stdout


@pytest.mark.parametrize("search_path", [None, os.devnull], ids=["bash", "sh"])
@pytest.mark.parametrize(
    ("command", "code", "output"),
    [
        ("false\necho late", 1, ""),
        ("false; echo late", 1, ""),
        ("(exit 3) && echo built\necho late", 3, ""),
        ("false && echo built # why\n\n# more\necho late\n", 1, ""),
        ("! true\necho late", 1, ""),
        ("false || echo mended\necho late", 0, "mended\nlate\n"),
        ("true &&\n  echo one |\n  cat\necho two \\\n  three", 0, "one\ntwo three\n"),
        ("if false\nthen\n  echo no\nfi\nfor n in 1 2\ndo\n  echo $n\ndone", 0, "1\n2\n"),
        ("cat <<'END'\nfalse\n}\nEND\ncat <<END\nlast\nEND\n", 0, "false\n}\nlast\n"),
        ("echo 'one\ntwo'\nx=$(\necho three\n)\necho $x", 0, "one\ntwo\nthree\n"),
        ("f()\n{\n  echo in\n}\ncase a in\na) f ;;\nesac\ncd /\npwd", 0, "in\n/\n"),
        ("true &\nwait $!\necho done\n\n", 0, "done\n"),
        ("set +e\n(exit 4)\necho $?", 0, "4\n"),
    ],
)
def test_lines(command, code, output, search_path):
    assert run(command, search_path) == (code, output)


@pytest.mark.skipif(not shutil.which("bash"), reason="bash is not installed")
@pytest.mark.parametrize(
    ("command", "code", "output"),
    [
        ("(exit 2) | cat", 2, ""),
        ("echo x | grep -q x && [[ a == a ]]", 0, ""),
        ("yes | head -1", 141, "y\n"),
        ("set +o pipefail; yes | head -1", 0, "y\n"),
    ],
)
def test_pipes(command, code, output):
    assert run(command) == (code, output)
