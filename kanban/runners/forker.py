"""The process behind `Launcher`."""

import os
import signal
import sys

from kanban.system import posix


def main(descriptor: int, doorbell: str, supervisor_argv: list[str]) -> None:
    posix.leave_parent()

    # Imported once here, and shared by every keeper.
    import gc
    import socket
    from pathlib import Path

    from kanban.runners import keeper, launcher

    def report_deaths(*_: object) -> None:
        if any(code < 0 or code == keeper.UNFINISHED for code in posix.reap()[0].values()):
            posix.ring(Path(doorbell))

    keeper.warm_up()
    gc.freeze()
    signal.signal(signal.SIGCHLD, report_deaths)
    link = socket.socket(fileno=descriptor)
    while isinstance(request := launcher.receive(link), tuple):
        directory, lock = request
        if posix.fork_session():
            link.close()
            keeper.keep(directory)
            os._exit(0)
        os.close(lock)
    link.close()
    if not request:
        posix.become(supervisor_argv)
    os._exit(0)


if __name__ == "__main__":
    main(int(sys.argv[1]), sys.argv[2], sys.argv[3:])
