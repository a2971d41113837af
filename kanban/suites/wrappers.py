"""Putting a hook in the place of a program that cannot be told, by variables, to report."""

import os
import shutil
import sys
from collections.abc import Iterator, Mapping
from shlex import quote
from typing import NamedTuple

from kanban.core.model.proof import Case
from kanban.suites import reports
from kanban.suites.protocol import HOOKS, IN_TEST, Session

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


class Wrapper(NamedTuple):
    """Has `PROGRAM test` run `hooks/PROGRAM_test.py`."""

    program: str

    def prepare(self, session: Session, env: Mapping[str, str]) -> dict[str, str]:
        folder, path = session.folder / self.program, env.get("PATH", "")
        if os.pathsep in str(folder) or not shutil.which(self.program, path=path):
            return {}
        folder.mkdir()
        shutil.copyfile(HOOKS / f"{self.program}_test.py", folder / "hook.py")
        script = SCRIPT.format(
            program=self.program,
            folder=quote(str(folder)),
            top=quote(os.path.realpath(session.top)),
            python=quote(os.path.realpath(sys.executable)),  # the sandbox may hide our environment
            in_test=IN_TEST,
            variables="".join(f"${name}" for name in (IN_TEST, *INSIDE_A_TEST)),
            values=quote("".join(env.get(name, "") for name in INSIDE_A_TEST)),
        )
        (folder / self.program).write_bytes(os.fsencode(script))
        (folder / self.program).chmod(0o755)
        return {"PATH": f"{folder}{os.pathsep}{path}"}

    def read(self, session: Session) -> Iterator[tuple[str, Case]]:
        return reports.cases(session, session.folder / self.program)


GO = Wrapper("go")  # a test is named `PACKAGE TestName/subtest`
CARGO = Wrapper("cargo")  # a test is named `PACKAGE[::TARGET] module::name`
