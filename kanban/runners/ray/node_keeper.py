"""A keeper on a node. It ends with its actor, because Ray does not end an actor's descendants."""

import os
import signal
import sys
import threading
from pathlib import Path

from kanban.system import posix


def main(attempt_dir: Path, lifeline: int) -> None:
    posix.leave_parent()  # or Ray would kill this process outright and leave the agent running
    for name in [name for name in os.environ if name.startswith("RAY_")]:
        del os.environ[name]  # among them is the cluster's token

    def end_with_actor() -> None:
        os.read(lifeline, 1)
        os.kill(os.getpid(), signal.SIGTERM)

    from kanban.runners import keeper

    threading.Thread(target=end_with_actor, daemon=True).start()
    keeper.finish(attempt_dir)


if __name__ == "__main__":
    main(Path(sys.argv[1]), int(sys.argv[2]))
