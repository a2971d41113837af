"""The process behind `Launcher`."""

import os
import signal
import sys
import time
from contextlib import suppress

from kanban.system import posix


def main(descriptor: int, wake_pipe: str, supervisor_argv: list[str]) -> None:
    posix.leave_parent()

    # Imported once here, and shared by every keeper.
    import gc
    import socket
    from pathlib import Path

    from kanban.runners import keeper, launcher

    def report_deaths(*_: object) -> None:
        if any(code < 0 or code == keeper.UNFINISHED for code in posix.reap()[0].values()):
            posix.wake(Path(wake_pipe))

    keeper.warm_up()
    gc.freeze()
    signal.signal(signal.SIGCHLD, report_deaths)
    link = socket.socket(fileno=descriptor)
    while isinstance(request := launcher.receive(link), tuple):
        directory, lock = request
        if posix.fork_session():
            link.close()
            try:
                keeper.keep(directory)
            except OSError as error:  # such as a full disk: after a pause, another takes it up
                with suppress(OSError):
                    print(f"{directory}: {error}", file=sys.stderr, flush=True)
                time.sleep(1)
                os._exit(keeper.UNFINISHED)
            os._exit(0)
        os.close(lock)
    link.close()
    if not request:
        posix.become(supervisor_argv)
    os._exit(0)


if __name__ == "__main__":
    main(int(sys.argv[1]), sys.argv[2], sys.argv[3:])
