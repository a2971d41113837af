"""Runs the cluster's tests, or with `bench` its benchmark, in namespaces of their own.

Ray probes an outside address when it starts, so it gets a private network. With private process
ids too, the tests can end only what they started, and nothing outlives them.
"""

import os
import sys

is_bench = sys.argv[1:] == ["bench"]
tests = ["pytest", "-n0", os.path.dirname(__file__), *sys.argv[1:]]
private = ["--map-root-user", "--net", "--pid", "--mount-proc", "--kill-child"]
first = ["sh", "-c", 'ip link set lo up && "$@"; exit $?', "sh"]  # it stays, to reap orphans
os.execvpe(
    "unshare",
    ["unshare", *private, *first, sys.executable, "-m"]
    + (["tests.cluster.bench"] if is_bench else tests),
    os.environ | {"PATH": f"{os.environ['PATH']}:/usr/sbin:/sbin"},
)
