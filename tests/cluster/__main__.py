"""Runs the cluster's tests, or `bench`, or `storm KILLS`, in namespaces of their own.

Ray probes an outside address when it starts, so it gets a private network. With private process
ids too, the tests can end only what they started, and nothing outlives them.
"""

import os
import sys

match sys.argv[1:]:
    case ["bench" | "storm" as name, *rest]:
        module = [f"tests.cluster.{name}", *rest]
    case rest:
        module = ["pytest", "-n0", os.path.dirname(__file__), *rest]
private = ["--map-root-user", "--net", "--pid", "--mount-proc", "--kill-child"]
first = ["sh", "-c", 'ip link set lo up && "$@"; exit $?', "sh"]  # it stays, to reap orphans
os.execvpe(
    "unshare",
    ["unshare", *private, *first, sys.executable, "-m", *module],
    os.environ | {"PATH": f"{os.environ['PATH']}:/usr/sbin:/sbin"},
)
