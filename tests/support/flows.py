"""Workflows for tests, and a pull worker to do their stages."""

import json
from pathlib import Path

from tests.support.world import reply, wait_for

END = {"id": "done"}


def stage(stage_id, then=None, role="worker", **fields):
    on = {"complete": then} if isinstance(then, str) else then or {}
    doer = {} if fields.keys() & {"run", "verify", "workflow"} else {"role": role}
    return {"id": stage_id, **doer, "on": on, **fields}


def flow(*stages, **fields):
    return {"name": "flow", "stages": list(stages), **fields}


def pulled(*stages, role=None, **fields):
    """All of its stages are for pull workers."""
    roles = [{"id": "worker", **(role or {})}]
    return flow(*stages, **{"roles": roles, "providers": [{"id": "desk"}], **fields})


def answer(outcome, summary="Done.", *issues, **more):
    findings = [{"severity": "major", "file": "a.txt", "line": 3, "issue": each} for each in issues]
    return reply({"outcome": outcome, "summary": summary, "findings": findings, **more})


def save(world, definition, name="flow"):
    path = world.root / f"{name}.json"
    path.write_text(json.dumps(definition))
    return path


def start(world, definition, *args, **options):
    return world.submit("--workflow", save(world, definition), *args, **options)


def until(run, **facts):
    wait_for(lambda: all(run.do("status")[key] == value for key, value in facts.items()))
    return run


def path_of(run):
    """Without trials, which run beside the stages."""
    tasks = sorted(run["tasks"] + run["steps"], key=lambda each: each["position"])
    return [each["id"] for each in tasks if each["kind"] != "trial"]


class Claim(dict):
    def __init__(self, world, fields):
        super().__init__(fields)
        self.world, self.workdir = world, Path(fields["workdir"])

    def do(self, command, *args, code=0):
        return self.world.json(command, "--attempt", self["attempt"], *args, code=code)

    def complete(self, *args, files=None):
        self.world.write(files or {}, self.workdir)
        return self.do("complete", *args)["receipt"]


def claim(world, *args, role="worker", member="ann"):
    found = world.json("claim", "--role", role, "--member", member, *args)["claim"]
    return found and Claim(world, found)
