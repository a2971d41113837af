"""The ways of changing a run, in the order of one run's life, through each interface."""

import json
import statistics
import subprocess
import time
from collections import defaultdict
from functools import partial
from typing import NamedTuple

from kanban.store import journal
from kanban.store.layout import RunDir
from tests.benchmarks.bench import filled, use_tool

CONFIG = "max_retries = 0\n[lanes.desk]\n"


class Step(NamedTuple):
    """Words in capitals are filled in. An interface that has no way to take a step skips it."""

    command: str | None
    route: str | None
    tool: str | None
    body: dict = {}


def life(path):
    plan = json.loads(path.read_text())
    job = {"plan": plan, "planApproval": True, "lane": ["desk"]}
    flags = f"--task x --plan {path} --plan-approval --lane desk -d"
    submit = (
        Step(f"submit {flags}", "runs", None, job | {"taskText": "x"}),
        Step(None, None, "submit", job | {"task": "x"}),
    )
    who, attempt = {"role": "worker", "member": "m"}, {"attempt": "ATTEMPT"}
    claim = Step("claim --role worker --member m", "claim", "claim", who)
    fail = Step("fail --attempt ATTEMPT --error x", "fail", "fail", attempt | {"error": "x"})
    stop = Step("stop NEW", "runs/NEW/stop", "stop NEW")
    return [
        *submit,
        Step(f"plan NEW --file {path}", "runs/NEW/plan", None, {"plan": plan}),
        Step("approve NEW", "runs/NEW/approve", "approve NEW", {"gate": "GATE"}),
        Step("tell NEW x", "runs/NEW/tell", "tell NEW", {"text": "x"}),
        Step("pause NEW", "runs/NEW/pause", None),
        stop,
        Step("resume NEW", "runs/NEW/resume", "resume NEW"),
        claim,
        Step("heartbeat --attempt ATTEMPT", "heartbeat", "heartbeat", attempt),
        Step("complete --attempt ATTEMPT", "complete", "complete", attempt),
        claim,
        fail,
        Step("retry NEW", "runs/NEW/retry", "retry NEW"),
        claim,
        fail,
        Step("mark-completed NEW TASK", "runs/NEW/tasks/TASK/mark-completed", None),
        claim,
        fail,
        Step("skip NEW TASK", "runs/NEW/tasks/TASK/skip", "skip NEW TASK"),
        Step("lanes park desk", "lanes/desk/park", None),
        Step("lanes unpark desk", "lanes/desk/unpark", None),
        stop,
        Step("archive NEW", "runs/NEW/archive", None),
        *submit,
        Step("reject NEW", "runs/NEW/reject", "reject NEW", {"gate": "GATE"}),
        Step("revise RUN x", "runs/RUN/revise", "revise RUN", {"feedback": "x"}),
        Step("choose BEST OTHER", "runs/BEST/tasks/OTHER/choose", "choose BEST OTHER"),
        Step("update PROVED", "runs/PROVED/update", "update PROVED"),
        Step("land READY --branch BRANCH", "land", "land", {"runs": ["READY"], "branch": "BRANCH"}),
    ]


def measure(bench, served, call, path, finished):
    """By name, the median seconds in three lives of a NEW run with the plan at `path`.
    `finished` has the ids of RUN, PROVED, READY and BEST."""

    def by_command(words, body):
        argv = [*bench.command, "--json", *words.split()]
        return json.loads(subprocess.check_output(argv, env=bench.env, cwd=bench.repo))

    def by_route(route, body):
        return served.post(route, body)[1]

    times, names = defaultdict(list), dict(finished)
    steps, fill, by_tool = life(path), partial(filled, names), partial(use_tool, call)
    ways = [("kanban --json ", by_command), ("POST /api/", by_route), ("MCP ", by_tool)]
    for number, (place, (prefix, ask)) in enumerate(list(enumerate(ways)) * 3):
        bench.git("commit", "--allow-empty", "-qm", "Give `update` something to merge")
        candidates = by_command(fill("status BEST"), {})["run"]["candidates"]
        names["OTHER"] = next(each["taskId"] for each in candidates if each["standing"] != "chosen")
        names["BRANCH"] = f"landed-{number}"
        for step in steps:
            if words := step[place]:
                body, began = json.loads(fill(json.dumps(step.body))), time.perf_counter()
                answer = ask(fill(words), body)
                times[prefix + words.replace(str(path), "FILE")].append(time.perf_counter() - began)
                names |= _learned(bench, answer)
        for run_id in finished.values():
            by_command(f"wait {run_id}", {})
    return {name: (statistics.median(seen), None) for name, seen in times.items()}


def _learned(bench, answer):
    if "claim" in answer:
        return {"ATTEMPT": answer["claim"]["attempt"], "TASK": answer["claim"]["taskId"]}
    if run_id := answer.get("run", answer).get("runId"):
        gate = journal.load(RunDir(bench.runs / run_id)).open_gate()
        return {"NEW": run_id, "GATE": gate.id if gate else ""}
    return {}
