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

    from kanban.runners import keeper
    from kanban.runners.launcher import GOODBYE, MESSAGE_SIZE

    def report_deaths(*_: object) -> None:
        if any(code < 0 or code == keeper.UNFINISHED for code in posix.reap()[0].values()):
            posix.ring(Path(doorbell))

    keeper.warm_up()
    gc.freeze()
    signal.signal(signal.SIGCHLD, report_deaths)
    link = socket.socket(fileno=descriptor)
    while True:
        message, locks, *_ = socket.recv_fds(link, MESSAGE_SIZE, 1)
        if message == GOODBYE:
            os._exit(0)
        if not locks:
            link.close()
            posix.become(supervisor_argv)
        if len(message) < MESSAGE_SIZE:
            message += link.recv(MESSAGE_SIZE - len(message), socket.MSG_WAITALL)
        os.set_inheritable(locks[0], False)
        if posix.fork_session():
            link.close()
            keeper.keep(Path(os.fsdecode(message.rstrip(b"\0"))))
            os._exit(0)
        os.close(locks[0])


if __name__ == "__main__":
    main(int(sys.argv[1]), sys.argv[2], sys.argv[3:])
