"""The process that stands in for a run's keepers: one connection, and a thread for each attempt.

Like a keeper it holds each attempt's lock, and outlives the supervisor that started it.
"""

import os
import socket
import sys
import threading
import time
from pathlib import Path

from kanban.core import status
from kanban.core.errors import KanbanError
from kanban.runners import forkserver
from kanban.runners.ray import actor, connection
from kanban.runners.ray.remote_attempt import RemoteAttempt
from kanban.store import attempt_files, journal
from kanban.store.layout import RunDir
from kanban.system import files, log, posix

CLEAN_UP_SECONDS = 30.0


def main(descriptor: int, directory: RunDir, supervisor_argv: list[str]) -> None:
    def tell_supervisor() -> None:
        if not posix.wake(directory.wake_pipe) and directory.path.is_dir():
            posix.start_detached(supervisor_argv, directory.supervisor_log)

    def finish(attempt_dir: Path, lock: int) -> None:
        try:
            RemoteAttempt(attempt_dir).finish()
        except OSError:  # such as a full disk: the supervisor sends it again
            log.error(f"Relaying {attempt_dir} failed")
            if attempt_dir.exists():
                time.sleep(5)
        finally:
            os.close(lock)
        tell_supervisor()

    log.write_to(directory.path.parent)
    posix.leave_parent()
    if child := os.fork():  # Ray ends a driver that loses its cluster
        os.close(descriptor)
        if os.waitpid(child, 0)[1]:
            tell_supervisor()
        return
    link, threads = socket.socket(fileno=descriptor), []
    while isinstance(request := forkserver.receive(link), tuple):
        threads.append(threading.Thread(target=finish, args=request))
        threads[-1].start()
    for thread in threads:
        thread.join()
    with log.logged("Removing the run's files from its nodes", KanbanError, OSError):
        _clean_up(directory)


def _clean_up(directory: RunDir) -> None:
    """A mirror that this misses is removed by its node after a week."""
    if status.is_busy(run := journal.load(directory)):
        return
    used = set(files.head(directory / attempt_files.NODES, 2**24).split())
    if not used:
        return
    ray = connection.connect(run.settings.ray_address)
    removals = [
        connection.on_node(ray, node_id, actor.remove_mirror, directory.id)
        for node_id in used.intersection(connection.nodes(ray))
    ]
    if removals:
        ray.wait(removals, num_returns=len(removals), timeout=CLEAN_UP_SECONDS)


if __name__ == "__main__":
    main(int(sys.argv[1]), RunDir(Path(sys.argv[2]).parent), sys.argv[3:])
