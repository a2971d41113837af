"""Runs that earlier releases stored still open whole, and those that had not ended go on."""

import pytest

from kanban.core.model.run import FORMAT
from tests.stored import ROOT, prepare, unpack
from tests.support.world import Run


@pytest.fixture(params=range(1, FORMAT + 1))
def stored(request, world):
    unpack(f"format-{request.param}.tar.gz", world.runs_dir)
    return lambda label: Run(world, world.json("status", label))


def moved_here(world, run):
    journal = run.dir / "journal.jsonl"
    journal.write_text(journal.read_text().replace(str(ROOT), str(world.root)))
    prepare(world)
    return run.do("rebuild")


def test_they_open_as_they_are(world, stored):
    listed = {run["label"]: run["status"] for run in world.json("runs")["runs"]}
    assert listed == {"finished": "judged", "half": "stopped", "gated": "waiting"}
    run = stored("finished")
    assert (run["passed"], run["tokens"], run.endings("A")) == (True, 600, ["failed", "ok"])
    result = run.do("result").answer["result"]
    assert [each["path"] for each in result["changes"]] == ["A.out", "fix.out"]
    assert (result["verdict"]["verdict"], result["checks"][0]["outcome"]) == ("passed", "passed")
    for command, shown in {
        "diff": "+fix",
        "plan": "Do A.",
        "logs": "attempt 2",
        "events": "judge",
    }.items():
        assert shown in world.cli(command, run.id)
    for label in listed:
        before = stored(label).answer["run"]
        (stored(label).dir / "run_state.json").unlink()
        assert stored(label).answer["run"] == before


def test_a_half_finished_run_goes_on_with_its_edits(world, stored):
    run = moved_here(world, stored("half")).do("resume", "--watch")
    assert (run["passed"], world.starts()) == (True, ["B", "C", "judge"])
    changes = run.answer["result"]["changes"]
    assert [each["path"] for each in changes] == ["A.out", "B.out", "C.out", "kept"]


def test_a_half_finished_run_gets_a_baseline_for_its_checks(world, stored):
    run = moved_here(world, stored("half")).do("resume", "--verify", "test -f C.out", "--watch")
    assert run["passed"] and run.task("baseline")["outcome"] == "ran"


def test_a_workflow_goes_on_from_its_gate(world, stored):
    run = (
        moved_here(world, stored("gated")).do("approve", "--watch", code=3).do("approve", "--watch")
    )
    assert (run["status"], world.starts()) == ("completed", ["b"])
