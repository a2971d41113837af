"""How a user's command is given to a shell, so that any failed line or pipe fails it."""

import shutil
import subprocess

# `set -e` overlooks a failed `a && b` or `! a`. Put before the next line, this fails in their
# place. It keeps `$?` and the line numbers, and `set +e` turns it off too.
_PASS_ON_FAILURE = "(exit $?); "


def argv(command: str, search_path: str | None) -> list[str]:
    if bash := shutil.which("bash", path=search_path):
        shell, prelude = [bash, "--norc", "-e", "-o", "pipefail"], ""
    else:  # not every sh has pipefail
        shell, prelude = ["/bin/sh", "-e"], "command set -o pipefail 2>/dev/null || :; "
    return [*shell, "-c", prelude + _PASS_ON_FAILURE.join(_statements(command, shell[0]))]


def _statements(command: str, shell: str) -> list[str]:
    """Split it after each line that is not inside an `if`, a here-document, a quote or the like."""
    *lines, last = command.removesuffix("\n").split("\n")
    statements = [""]
    for line in lines:
        statements[-1] += f"{line}\n"
        if _is_complete(statements[-1], shell):
            statements.append("")
    statements[-1] += last
    return statements


def _is_complete(text: str, shell: str) -> bool:
    """The shell only parses it. Anything left open swallows the closing brace."""
    parsing = subprocess.run(
        [shell, "-n"], input=f"{{ :\n{text}}}".encode(), capture_output=True, env={}
    )
    return parsing.returncode == 0
