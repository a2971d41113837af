"""A gate that an adapter decides. The adapter runs without the run's lock."""

import os
import subprocess
from pathlib import Path

from kanban.config import adapters
from kanban.core.errors import KanbanError
from kanban.core.model.run import Run
from kanban.core.model.task import Result, Task
from kanban.core.model.workflow import Gate
from kanban.core.parsing import replies
from kanban.core.text import clip, duration, storable
from kanban.core.workflow import gates, pull_request
from kanban.engine import transactions
from kanban.engine.executors import pull_request_gate
from kanban.engine.executors.protocol import Executor
from kanban.engine.executors.pull_request_gate import Answer
from kanban.locales import explain
from kanban.runners import attempt_spec
from kanban.store import attempt_files, journal, run_files
from kanban.store.layout import RunDir
from kanban.system import clock, files, locks

REQUEST = "request.json"


class ExternalGate(Executor):
    def poll(self, directory: RunDir, run: Run, task: Task) -> bool:
        if not _is_due(run):
            return False
        gate_dir = directory.latest_attempt(task)
        gate_dir.mkdir(parents=True, exist_ok=True)
        with locks.locked(gate_dir):
            if not _is_due(journal.load(directory, run)) or run.external_gate() is not task:
                return True  # another process has just asked
            try:
                answer = _answer(directory, run, task)
            except (KanbanError, OSError) as error:
                answer = Answer(Result("error", clip(storable(explain(error)).strip(), 1000)))
            with transactions.transaction(directory) as draft:
                still_open = draft.run.external_gate()
                if still_open and still_open.id == task.id and not draft.run.stopped:
                    for event in answer.events:
                        draft.emit(event)
                    gates.observe(draft, still_open, answer.result)
        return True

    def stop(self, directory: RunDir, run: Run, task: Task) -> None:
        _end_adapter(directory.latest_attempt(task))


def _end_adapter(gate_dir: Path) -> None:
    """Kill the adapter and all that it started, even if its supervisor is gone."""
    from kanban.runners import process_tree

    process_tree.kill_marked(str(gate_dir))


def _is_due(run: Run) -> bool:
    due = gates.next_poll(run)
    return due is not None and due <= clock.now()


def _answer(directory: RunDir, run: Run, gate: Task) -> Answer:
    declared = run.declared_gate(gate)
    assert declared and declared.adapter
    name, gate_dir = declared.adapter, directory.latest_attempt(gate)
    request = _request(run, declared)
    if run.pull_request and pull_request.is_gate(gate):
        request |= pull_request_gate.question(directory, run.pull_request)
        signal = _ask(run, name, adapters.shipped(name), request, gate_dir)
        return pull_request_gate.answer(directory, run, gate, signal, _result(declared, signal))
    return Answer(_result(declared, _ask(run, name, adapters.load(name), request, gate_dir)))


def _request(run: Run, declared: Gate) -> dict[str, object]:
    assert run.source
    return {
        "version": 1,
        "runId": run.run_id,
        "gate": declared.id,
        "workspace": run.workspace_path,
        "branch": run.branch,
        "baseCommit": run.source.base,
        "commit": run.tip,
        "includesUncommitted": run.source.was_dirty,
        "params": run.params,
        "input": declared.input,
    }


def _ask(
    run: Run, name: str, adapter: adapters.Manifest, request: dict[str, object], gate_dir: Path
) -> replies.Signal:
    files.write_json(gate_dir / REQUEST, request)
    env = os.environ | {"KANBAN_RUN_ID": run.run_id, attempt_spec.MARK: str(gate_dir)}
    env.pop("KANBAN_TOKEN", None)
    _end_adapter(gate_dir)
    with (
        open(gate_dir / REQUEST, "rb") as stdin,
        open(gate_dir / attempt_files.GATE_ANSWER, "wb") as stdout,
        open(gate_dir / attempt_files.STDERR, "wb") as stderr,
        subprocess.Popen(
            [adapter.executable, *adapter.args],
            cwd=run.workspace_path,
            env=env,
            stdin=stdin,
            stdout=stdout,
            stderr=stderr,
            start_new_session=True,
        ) as process,
    ):
        try:
            code = process.wait(adapter.timeout_seconds)
        except subprocess.TimeoutExpired:
            limit = duration(adapter.timeout_seconds)
            raise KanbanError("adapter_failed.slow", name=name, limit=limit) from None
        finally:
            _end_adapter(gate_dir)
            process.kill()
    if code:
        said = " ".join(files.tail(gate_dir / attempt_files.STDERR, 600).split())
        raise KanbanError("adapter_failed", name=name, status=str(code), said=said)
    return run_files.signal(gate_dir)


def _result(declared: Gate, signal: replies.Signal) -> Result:
    # An adapter's own outcome for a failure is used only if the gate has a route for it.
    is_routed = signal.outcome in declared.on and signal.outcome not in gates.RESERVED
    outcome = signal.outcome if signal.status == "failed" and is_routed else signal.status
    findings, by = replies.clipped(signal.findings), f"adapter {declared.adapter}"
    return Result(outcome, clip(signal.summary, 1000), signal.commit, findings=findings, by=by)


EXECUTOR = ExternalGate()
