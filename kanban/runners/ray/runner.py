"""What a run needs in order to run its attempts on a cluster."""

import hashlib
import socket
import sys
from collections.abc import Iterator
from contextlib import redirect_stdout
from pathlib import Path
from typing import Any

from kanban import __version__
from kanban.core.errors import BadInput
from kanban.core.messages import say
from kanban.core.model.run import Run
from kanban.core.model.settings import Settings
from kanban.core.model.task import Task
from kanban.core.model.team import Lane, Team
from kanban.core.scheduling import threads
from kanban.core.text import count, listing
from kanban.core.workflow.transitions import flow_of
from kanban.runners import attempt_spec
from kanban.runners.attempt_spec import Remote
from kanban.runners.protocol import Runner
from kanban.runners.ray import connection
from kanban.store import attempt_files, run_files
from kanban.store.layout import RunDir
from kanban.system import files
from kanban.workspace.repository import Repository

INSPECT_SECONDS = 60.0


class Ray(Runner):
    server = "kanban.runners.ray.relay"
    is_local = False

    def check(self, team: Team, settings: Settings) -> list[str]:
        if settings.in_place:
            raise BadInput("bad_setting.ray_in_place")
        if asking := [name for name, role in team.roles.items() if role.policy == "ask"]:
            raise BadInput("bad_policy.ray", role=asking[0])
        connection.check_address(settings.ray_address)
        if settings.copy and not settings.ship_copies:
            return [f"The nodes do not get {listing(settings.copy)}: see --ship-copies."]
        return []

    def check_snapshot(self, directory: RunDir, run: Run) -> None:
        """Refuse submodules and filters: only commits are sent, so their files would be missing."""
        assert run.source
        repository = run_files.repository(directory, run)
        search = ("grep", "-l", "-e", "filter=", run.source.base, "--", "*.gitattributes")
        committed = repository.git(*search, ok=(0, 1))
        has_filters = committed or "filter=" in "".join(_attributes(repository))
        if run.source.has_submodules or has_filters:
            what = say("noun.submodules") if run.source.has_submodules else say("noun.git_filter")
            raise BadInput("bad_workspace.ray", what=what)

    def diagnose(self, team: Team, settings: Settings) -> list[tuple[bool, str]]:
        with redirect_stdout(sys.stderr):  # Ray prints the cluster's troubles, which are not JSON
            ray = connection.connect(settings.ray_address)
            try:
                return list(_examine(ray, team, settings))
            finally:
                ray.shutdown()

    def describe_remote(self, directory: RunDir, run: Run, task: Task) -> Remote:
        def inside(path: Path) -> str:
            return str(path.relative_to(directory.path))

        attempt, settings = task.attempts[-1], run.settings
        # A check has no lane, and builds what the workers built.
        workers = (t.attempts[-1].lane for t in run.tasks.values() if t.is_work and t.attempts)
        roles = run.team.worker_roles() if task.trial else []  # none may have begun yet
        likely = (name for role in roles for name in run.team.roles[role].lanes)
        lane = attempt.lane or next(filter(None, [*workers, *likely]), None)
        repository = run_files.repository(directory, run)
        place = f"{socket.gethostname()} {repository.git_dir}"
        line_ends = repository.git("config", "--get-regexp", r"^core\.(autocrlf|eol)$", ok=(0, 1))
        return Remote(
            address=settings.ray_address,
            name=f"{run.run_id}.{attempt.serial}",
            needs=needs(run.team.lanes[lane] if lane else None),
            patience=settings.ray_patience,
            run_dir=str(directory.path),
            attempt_dir=inside(directory.latest_attempt(task)),
            outputs=inside(directory.outputs(task)),
            files=list(map(inside, _files(directory, run, task))),
            ships_copies=settings.ship_copies,
            repository=hashlib.sha256(place.encode(errors="replace")).hexdigest()[:16],
            earlier_node=_earlier_node(directory, run, task),
            git_config={
                row.split()[0]: row.partition(" ")[2] or "true" for row in line_ends.splitlines()
            },
            attributes=_attributes(repository),
        )


RUNNER = Ray()


def needs(lane: Lane | None) -> dict[str, float]:
    """The lane's resources, by Ray's names."""
    memory = {"memory": round(lane.memory_gib * 2**30)} if lane and lane.memory_gib else {}
    return {"CPU": lane.cpus, **memory, **lane.resources} if lane else {"CPU": 1}


def _examine(ray: Any, team: Team, settings: Settings) -> Iterator[tuple[bool, str]]:
    from kanban.runners.ray import actor

    nodes = connection.nodes(ray)
    yield True, f"{settings.ray_address}, with {count(len(nodes), 'node')}"
    lanes = {name: lane for name, lane in team.lanes.items() if lane.agent}
    for name, lane in lanes.items():
        if shortage := connection.shortage(ray, needs(lane)):
            yield False, f"The lane {name}: {shortage}."
    asked = {}
    for node_id, has in nodes.items():
        fitting = {n: lane for n, lane in lanes.items() if connection.can_meet(has, needs(lane))}
        if programs := {n: (lane.agent, lane.program(settings)) for n, lane in fitting.items()}:
            asked[node_id] = connection.on_node(ray, node_id, actor.inspect, programs)
    for node_id, answer in asked.items():
        try:
            name, version, problems = ray.get(answer, timeout=INSPECT_SECONDS)
        except ray.exceptions.RayError as error:
            said = "has no kanban" if "No module" in str(error) else "does not answer"
            yield False, f"The node {node_id[:6]} {said} ({type(error).__name__})."
            continue
        if version != __version__:
            problems["kanban"] = f"It is {version}, not {__version__}."
        said = " ".join(f"{subject}: {problem}" for subject, problem in problems.items())
        yield not problems, f"The node {name}: {said or 'ready'}"


def _attributes(repository: Repository) -> tuple[str, str]:
    """The rules that are in no commit: the user's, and the repository's."""
    theirs = repository.git.users_file("core.attributesFile", "attributes")
    return files.head(theirs, 2**20), files.head(repository.git_dir / "info/attributes", 2**20)


def _files(directory: RunDir, run: Run, task: Task) -> Iterator[Path]:
    """All that its prompt may point to."""
    attempt_dir = directory.latest_attempt(task)
    prompts = (attempt_files.PROMPT, attempt_files.WHOLE_PROMPT)
    own = (*prompts, attempt_files.SCHEMA, attempt_files.JUDGE_INPUT, "changes.diff")
    yield from (directory.excludes, directory.inputs, directory.attachments)
    yield from (
        directory.outputs(task),
        *(attempt_dir / name for name in (*own, *attempt_files.COMPARED)),
    )
    yield from [directory.role(task.role)] if task.role else []
    causes = [run.tasks[task_id] for task_id in task.depends_on]
    others = run.tasks.values() if task.kind == "judge" else [*flow_of(run).upstream(task), *causes]
    done = [
        each for each in others if each.result and each.attempts and each.kind in ("work", "check")
    ]
    yield from map(directory.outputs, done)
    folders = [directory.attempt(each) for each in done]
    folders += [directory.attempt(task, each.number) for each in task.attempts[-2:-1]]
    yield from (
        folder / name
        for folder in folders
        for name in (attempt_files.ANSWER, attempt_files.CHECK_LOG, attempt_files.PROOF)
    )
    if task.endings and task.endings[-1].may_be_damaged:
        yield folders[-1] / attempt_files.PATCH


def _earlier_node(directory: RunDir, run: Run, task: Task) -> str | None:
    """The node that has the thread to be resumed, or what the previous check built."""
    before: Path | None = None
    if earlier := threads.earlier_attempts(run, task.attempts[-1].resumes):
        before = directory.attempt(earlier[-1][0], earlier[-1][1].number)
    elif task.kind == "check":
        done = [t for t in run.current_tasks() if t.stage == task.stage and t.result]
        before = directory.attempt(done[-1]) if done else None
    placement = attempt_spec.placement(before) if before else None
    return placement.node_id if placement else None
