"""Putting a hook in the place of a program that cannot be told, by variables, to report."""

import os
import shutil
import sys
from collections.abc import Mapping
from pathlib import Path
from shlex import quote

from kanban.suites.protocol import IN_TEST, Session

# Other frameworks set these while a test runs. A runner that such a test starts must not report.
INSIDE_A_TEST = ("PYTEST_CURRENT_TEST", "JEST_WORKER_ID", "VITEST_WORKER_ID", "NODE_TEST_CONTEXT")

# It takes itself off PATH, so that the hook finds the real program and tests see only that.
SCRIPT = """\
#!/bin/sh
folder={folder} top={top} python={python}
rest=$PATH: PATH=
while [ -n "$rest" ]; do
  [ "${{rest%%:*}}" = "$folder" ] || PATH=$PATH${{rest%%:*}}:
  rest=${{rest#*:}}
done
PATH=${{PATH%:}}
case "$(pwd -P)/ $* " in "$top"/*" test "* | "$top"/*" t "*)
  if [ "{variables}" = {values} ] && [ -x "$python" ]; then
    export {in_test}=1
    exec "$python" -I -S "$folder/hook.py" "$folder/$$.jsonl" "$top" "$@"
  fi
esac
exec {program} "$@"
"""


def install(program: str, hook: str, session: Session, env: Mapping[str, str]) -> dict[str, str]:
    """Has `PROGRAM test` run the hook, which reports to the session's folder of the same name."""
    folder, path = session.folder / program, env.get("PATH", "")
    if os.pathsep in str(folder) or not shutil.which(program, path=path):
        return {}
    folder.mkdir()
    shutil.copyfile(Path(__file__).parent / "hooks" / hook, folder / "hook.py")
    script = SCRIPT.format(
        program=program,
        folder=quote(str(folder)),
        top=quote(os.path.realpath(session.top)),
        python=quote(os.path.realpath(sys.executable)),  # the sandbox may hide our environment
        in_test=IN_TEST,
        variables="".join(f"${name}" for name in (IN_TEST, *INSIDE_A_TEST)),
        values=quote("".join(env.get(name, "") for name in INSIDE_A_TEST)),
    )
    (folder / program).write_bytes(os.fsencode(script))
    (folder / program).chmod(0o755)
    return {"PATH": f"{folder}{os.pathsep}{path}"}
