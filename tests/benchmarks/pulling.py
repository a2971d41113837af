"""Many runs that wait for pull workers."""

import json
import os
import statistics
from unittest import mock

import psutil

from kanban.operations import submit
from kanban.operations.caller import Caller
from kanban.store.index import Index
from tests.benchmarks.served import Served

WORKFLOW = {
    "name": "queue",
    "roles": [{"id": "worker", "instances": 4, "providers": ["desk"]}],
    "stages": [
        {"id": "first", "role": "worker", "on": {"complete": "second"}},
        {"id": "second", "role": "worker", "on": {"complete": "done"}},
        {"id": "done"},
    ],
}


def queue_up(bench, count):
    """Real runs, made in this process to save a thousand interpreter starts."""
    (path := bench.root / "queue.json").write_text(json.dumps(WORKFLOW))
    request = submit.NewRun(task="x", workspace=str(bench.repo), workflow=str(path))
    with mock.patch.dict(os.environ, bench.env, clear=True):
        for _ in range(count):
            submit.submit(Caller("cli", Index(bench.runs)), request)


def processes_of(bench):
    everyone = psutil.process_iter(["environ"])
    return sum((each.info["environ"] or {}).get("BENCH") == str(bench.root) for each in everyone)


def claim_times(bench, times=30):
    """The medians of a claim, with its workdir, and of a report that lands one file."""
    claims, reports = [], []
    with Served(bench, bench.runs) as served:
        for number in range(times):
            took, answer = served.post("claim", {"role": "worker", "member": "m"})
            claims.append(took)
            with open(f"{answer['claim']['workdir']}/{number}", "w") as file:
                file.write("x")
            reports.append(served.post("complete", {"attempt": answer["claim"]["attempt"]})[0])
    return statistics.median(claims), statistics.median(reports)
