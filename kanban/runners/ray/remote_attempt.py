"""One attempt, from the submitting machine: sending it out, following it, and bringing it back.

The attempt's directory says how far this has got, so another relay can take it up at any point.
"""

import os
import time
from contextlib import suppress
from pathlib import Path
from typing import Any

from kanban import __version__
from kanban.agents.protocol import Digest
from kanban.core.errors import KanbanError
from kanban.core.messages import quoted
from kanban.core.model.attempt import ProviderError
from kanban.core.text import clip, storable
from kanban.locales import explain
from kanban.runners import attempt_spec
from kanban.runners.attempt_spec import Exit, Observation, Placement
from kanban.runners.ray import actor, connection, transfer
from kanban.store import attempt_files
from kanban.system import files, log
from kanban.workspace import local_files, packs
from kanban.workspace.git import Git

RESULT = "result.json"  # the observation, until the actor is gone
POLL_SECONDS = 0.25  # seconds between looks for a `stop`
RECONNECT_SECONDS = 5.0
STOP_SECONDS = 30.0


class _Stopped(Exception):
    pass


class RemoteAttempt:
    def __init__(self, attempt_dir: Path) -> None:
        self._attempt_dir = attempt_dir
        self._encoded = (attempt_dir / attempt_files.SPEC).read_bytes()
        self._spec = attempt_spec.decode(self._encoded)
        assert self._spec.remote and self._spec.checkout
        self._remote, self._checkout = self._spec.remote, self._spec.checkout
        self._run_dir = Path(self._remote.run_dir)
        self._git = Git(attempt_dir, Path(self._checkout.repository))
        self._placement = attempt_spec.placement(attempt_dir) or Placement()
        self._stopping_since: float | None = None
        self._ray: Any = None
        self._actor: Any = None

    def finish(self) -> None:
        if not (self._attempt_dir / RESULT).exists():
            seen = self._observe()
            attempt_spec.sync_files(self._attempt_dir, self._spec.outputs)
            files.write_json(self._attempt_dir / RESULT, seen)
        with log.logged(f"Ending the actor {self._remote.name}", KanbanError):
            self._ray = self._ray or connection.connect(self._remote.address)
            if found := self._actor or self._find():
                self._ray.kill(found, no_restart=True)
        self._set_state("")
        (self._attempt_dir / RESULT).rename(self._attempt_dir / attempt_files.OBSERVATION)

    def _observe(self) -> Observation:
        try:
            self._connect()
            self._actor = self._find() or (None if self._placement.is_sent else self._create())
            if not self._actor:
                return self._lost()
            if not (self._placement.is_sent and self._call("has_begun")):
                self._send()
            self._follow()
            return self._fetch()
        except _Stopped:
            seen = Observation(exit=Exit(None, "stopped"))
            if self._placement.is_sent:
                seen.error = "Its node did not answer, so its edits could not be fetched"
            return seen
        except connection.Unreachable as error:
            if not self._spec.agent:
                return Observation(error=explain(error))
            digest = Digest(error=explain(error), provider_error=ProviderError("network"))
            return Observation(exit=Exit(None), digest=digest)  # its lane is tried again later
        except Exception as error:  # whatever it was, the attempt must end, and say why
            log.error(f"The attempt {self._remote.name} failed on the cluster")
            return self._failure(error)

    def _failure(self, error: Exception) -> Observation:
        if self._placement.is_sent and not connection.is_open(self._ray):
            os._exit(1)  # as Ray ends a driver that loses its cluster. The next relay reconnects
        where = f"On the node {self._placement.node}: " if self._placement.node else ""
        kinds = self._ray.exceptions if self._ray else None
        if kinds and isinstance(error, kinds.ActorDiedError):
            if "No module named" not in str(error):
                return self._lost()
            return Observation(
                error="kanban is not installed in the Python that Ray runs on a node"
            )
        cause = error.cause if kinds and isinstance(error, kinds.RayTaskError) else error
        return Observation(error=storable(clip(f"{where}{explain(cause)}", 2000)))

    def _lost(self) -> Observation:
        where = f"Its node {self._placement.node}" if self._placement.node else "Its node"
        return Observation(exit=Exit(None, "lost"), lost=f"{where}, or its actor there, was lost")

    def _connect(self) -> None:
        self._set_state(self._placement.state or "connecting to the cluster")
        while not self._ray:
            try:
                self._ray = connection.connect(self._remote.address)
            except KanbanError as error:
                if not self._placement.is_sent:
                    raise
                # Its agent may still be working, so keep trying rather than start it elsewhere.
                self._set_state(f"out of touch. {explain(error)}")
                for _ in range(int(RECONNECT_SECONDS / POLL_SECONDS)):
                    if self._should_stop():
                        raise _Stopped from None
                    time.sleep(POLL_SECONDS)

    def _find(self) -> Any:
        with suppress(ValueError):
            return self._ray.get_actor(self._remote.name)
        return None

    def _create(self) -> Any:
        from ray.util.scheduling_strategies import NodeAffinitySchedulingStrategy

        needs, place = dict(self._remote.needs), self._remote.earlier_node
        strategy: Any = "DEFAULT"
        if place and place in connection.nodes(self._ray):
            strategy = NodeAffinitySchedulingStrategy(place, soft=True)
        return (
            self._ray.remote(actor.Attempt)
            .options(
                name=self._remote.name,
                lifetime="detached",
                max_restarts=0,
                max_task_retries=0,
                num_cpus=needs.pop("CPU"),
                num_gpus=needs.pop("GPU", None),
                memory=needs.pop("memory", None),
                resources=needs,
                scheduling_strategy=strategy,
            )
            .remote()
        )

    def _send(self) -> None:
        node: actor.NodeState = self._await_node(self._actor.accept.remote(self._encoded))
        self._placement = Placement(node.name, node.node_id, node.mirror)
        if node.version != __version__:
            raise KanbanError("version", version=node.version, ours=__version__)
        self._set_state("sending its files")
        with open(self._run_dir / attempt_files.NODES, "a") as known:
            known.write(f"{node.node_id}\n")

        ours = transfer.stamps(self._run_dir, self._remote.files)
        sources = {n: self._run_dir / n for n in ours if node.stamps.get(n) != ours[n]}
        original, names = Path(self._checkout.original), self._checkout.copied
        if not self._remote.ships_copies:  # the others may hold secrets
            names = tuple(filter(local_files.is_always_copied, names))
        copied = transfer.stamps(original, names, follows_links=True)
        sources |= {f"copies/{name}": original / name for name in copied}
        wanted = [each for each in (self._checkout.commit, self._checkout.carried) if each]
        refs = None if node.knows_run else packs.users_refs(self._git)
        wanted += packs.tags_below(self._git, self._checkout.commit) if refs else []
        if not set(wanted).issubset(node.commits):
            packs.write(self._git, wanted, node.commits, self._attempt_dir / actor.PACK)
            sources[f"{self._remote.attempt_dir}/{actor.PACK}"] = self._attempt_dir / actor.PACK
            if (shallow := Path(self._checkout.repository, "shallow")).exists():
                sources[f"{self._remote.attempt_dir}/shallow"] = shallow
        archive_path, offset = self._attempt_dir / actor.ARCHIVE, 0
        try:
            transfer.pack(archive_path, sources)
            while len(data := transfer.chunk(archive_path, offset)) == transfer.CHUNK:
                self._call("put", offset, data)
                offset += len(data)
                if self._should_stop():
                    raise _Stopped
        finally:
            for name in (actor.ARCHIVE, actor.PACK):
                (self._attempt_dir / name).unlink(missing_ok=True)
        self._placement.is_sent = True
        self._set_state("")
        self._call("begin", (offset, data), list(node.stamps.keys() - ours), refs)

    def _await_node(self, answer: Any) -> Any:
        """Wait a while even if no node fits, because an autoscaler may add one."""
        needs, short_since = self._remote.needs, None
        while not self._ray.wait([answer], timeout=POLL_SECONDS)[0]:
            if self._should_stop():
                raise _Stopped
            shortage = connection.shortage(self._ray, needs)
            short_since = (short_since or time.monotonic()) if shortage else None
            if short_since and time.monotonic() - short_since > self._remote.patience:
                raise KanbanError("no_node", quoted(shortage or ""))
            self._set_state(
                shortage or f"waiting for a node with {connection.in_words(needs)} free"
            )
        return self._ray.get(answer)

    def _follow(self) -> None:
        logs = {name: self._attempt_dir / name for name in actor.STREAMED}
        offsets = {name: path.stat().st_size if path.exists() else 0 for name, path in logs.items()}
        while True:
            progress: actor.Progress = self._call("follow", offsets, self._should_stop())
            for name, data in progress.logs.items():
                transfer.append(logs[name], offsets[name], data)
                offsets[name] += len(data)
            if progress.is_over:
                return

    def _fetch(self) -> Observation:
        archive_path, offset = self._attempt_dir / actor.ARCHIVE, 0
        while True:
            transfer.append(archive_path, offset, data := self._call("result", offset))
            offset += len(data)
            if len(data) < transfer.CHUNK:
                break
        # Unpacked aside, as an observation in the attempt's directory would mean that all is there.
        arrived = self._attempt_dir / ".arrived"
        files.remove_tree(arrived)
        transfer.unpack(archive_path, arrived, [self._remote.attempt_dir, self._remote.outputs])
        theirs = arrived / self._remote.attempt_dir
        seen = attempt_spec.observation(theirs)
        (theirs / attempt_files.OBSERVATION).unlink()
        if (theirs / actor.PACK).exists():
            packs.read(self._git, theirs / actor.PACK)
        if seen.edits:
            self._git.sync_changes(self._checkout.commit, seen.edits.tree)
            if seen.edits.own_commit:
                self._git.sync_commits(self._checkout.commit, seen.edits.own_commit)
        transfer.rewrite_paths(theirs, self._placement.mirror, str(self._run_dir))
        files.remove_tree(self._run_dir / self._remote.outputs)  # the node had all of them
        (self._run_dir / self._remote.outputs).mkdir(parents=True)
        for name in transfer.stamps(arrived, [""]):
            (self._run_dir / name).parent.mkdir(parents=True, exist_ok=True)
            (arrived / name).replace(self._run_dir / name)
        files.remove_tree(arrived)
        if seen.agent_started:  # an empty log was never streamed
            for name in (attempt_files.EVENTS, attempt_files.TIMED_EVENTS, attempt_files.STDERR):
                (self._attempt_dir / name).touch()
        return seen

    def _call(self, method: str, *arguments: object) -> Any:
        """Only the actor's death ends the wait, or a `stop` that cannot reach it."""
        while True:
            answer, began = getattr(self._actor, method).remote(*arguments), time.monotonic()
            while not self._ray.wait([answer], timeout=2 * actor.LONGEST_POLL)[0]:
                if time.monotonic() - began > RECONNECT_SECONDS and method == "follow":
                    self._set_state("its node does not answer")
                self._give_up_if_stopped(began)
            try:
                result = self._ray.get(answer)
            except self._ray.exceptions.ActorUnavailableError:
                self._set_state("its node does not answer")
                self._give_up_if_stopped(0)
                time.sleep(POLL_SECONDS)
                if method == "begin" and self._call("has_begun"):
                    return None
            else:
                if method == "follow":
                    self._set_state("")
                return result

    def _should_stop(self) -> bool:
        if (self._attempt_dir / attempt_files.STOP).exists() or not self._attempt_dir.exists():
            self._stopping_since = self._stopping_since or time.monotonic()
        return self._stopping_since is not None

    def _give_up_if_stopped(self, since: float) -> None:
        asked = self._should_stop() and self._stopping_since
        if asked and time.monotonic() - max(since, asked) > STOP_SECONDS:
            raise _Stopped

    def _set_state(self, state: str) -> None:
        """Saves the placement, if it has changed."""
        self._placement.state = state
        if self._placement != attempt_spec.placement(self._attempt_dir):
            files.write_json(self._attempt_dir / attempt_files.PLACEMENT, self._placement)
