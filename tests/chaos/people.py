"""What users and pull workers do in a storm. Each method is one step, which a thread repeats."""

import subprocess
from collections import defaultdict
from contextlib import suppress
from pathlib import Path

from kanban.core import status
from kanban.core.workflow import candidates
from tests.chaos import project

LIVE_RUNS = 5
MOST_ATTEMPTS = 50  # a task that needs more fails by itself, and the storm would never end
MOST_MESSAGES = 2  # to one run, so that it gets to its end


class Acknowledged:
    """What kanban has said that it did."""

    def __init__(self):
        self.words = defaultdict(list)  # by run: what its journal must hold
        self.commits = []  # on the user's branch, the user's own included
        self.applied = set()  # runs


class People:
    def __init__(self, world, client):
        self._world, self._client = world, client
        self.acknowledged = Acknowledged()
        self.jobs = project.jobs(world)
        self._own_commit = None

    def unfinished(self):
        return [run for run in self._client.runs() if _is_unfinished(run)]

    def serve(self, dice):
        self._client.keep_serving()

    def submit(self, dice):
        """Each kind of job in turn, so that a short storm has them all."""
        submitted = sum(map(is_submitted, self._client.runs()))
        name = list(self.jobs)[submitted % len(self.jobs)]
        live = list(filter(is_submitted, self.unfinished()))
        # Two at once would start from each other's half-applied files.
        if len(live) < LIVE_RUNS and not (name == "applied" and any(map(is_for_applying, live))):
            self.submit_job(name, by_http=dice.random() < 0.5)

    def submit_job(self, name, by_http=False):
        if (answer := self._client.submit(name, self.jobs[name], by_http)).get("ok"):
            self.acknowledged.words[answer["run"]["runId"]].append(name)

    def meddle(self, dice):
        if not (runs := [run.run_id for run in self.unfinished()]):
            return
        run, label = dice.choice(runs), f"label {dice.random()}"
        verb = dice.choice(["rename", "status", "result", "auto", "retry", "stop", "pause"])
        if verb == "rename":
            self._note(run, label, self._client.cli("rename", run, label))
        elif verb in ("status", "result", "auto"):
            self._client.cli(verb, run, *["-d"] * (verb == "auto"))
        else:
            self._client.either(dice, verb, run)

    def steer(self, dice):
        """The latest runs may have landed, and are then revised and land again."""
        runs = [run for run in self._client.runs() if not (run.stack or is_for_applying(run))]
        if not (runs := sorted(runs, key=lambda run: run.created_at)[-2 * LIVE_RUNS :]):
            return
        run = dice.choice(runs)
        if "clash-2" in run.tasks and dice.random() < 0.3:
            answer = self._client.http(f"runs/{run.run_id}/tasks/clash-2/skip", {})
            self._note(run.run_id, "TaskSkipped", answer)
        elif len(run.messages) < MOST_MESSAGES and (run.stage or dice.random() < 0.1):
            self._tell(dice, run.run_id)

    def update(self, dice):
        runs = [run for run in self.unfinished() if run.open_gate() or not run.stage]
        if runs := [run for run in runs if not is_for_applying(run)]:
            self._client.either(dice, "update", dice.choice(runs).run_id)

    def commit(self, dice):
        """This git is not among the victims. It fails while `land` holds a lock.

        It waits for a landing before the next commit, or on a slow machine none would get through.
        """
        if self.acknowledged.commits[-1:] == [self._own_commit] or dice.random() > 0.2:
            return
        world = self._world
        options = {"cwd": world.repo, "env": world.env | {"SIGNALS": ""}, "text": True}
        with self._client.power:
            world.write({"theirs": str(dice.random())})
            command = ["git", "-c", "core.abbrev=no", "commit", "-m", "Theirs", "theirs"]
            done = subprocess.run(command, capture_output=True, **options)
            subprocess.run(["sync", "-f", "."], **options)  # git does not, and it is not ours
        if done.returncode == 0:
            self._own_commit = done.stdout.split()[1].removesuffix("]")
            self.acknowledged.commits.append(self._own_commit)

    def attend(self, dice):
        """A person who does only what a run asks for. No one resumes a run that has stalled."""
        for run in self.unfinished():
            if run.stage and (run.stopped or run.paused):
                self._client.either(dice, "resume", run.run_id)
            elif run.open_gate():
                note = f"note {dice.random()}"
                self._note(
                    run.run_id, note, self._client.either(dice, "approve", run.run_id, note=note)
                )
            elif stuck := run.stuck():
                assert len(stuck[0].attempts) < MOST_ATTEMPTS, stuck[0].attempts[-1]
                self._client.either(dice, "retry", run.run_id)
            elif run.best_of and not (run.stage or candidates.chosen(run)):
                self._tell(dice, run.run_id)  # each candidate was killed too often

    def deliver(self, dice):
        if not (runs := [run for run in self.unfinished() if _is_to_deliver(run)]):
            return
        run = dice.choice(runs)
        if is_for_applying(run):
            if self._client.either(dice, "apply", run.run_id).get("ok"):
                self.acknowledged.applied.add(run.run_id)
            return
        if dice.random() < 0.3:
            answer = self._client.http("land", {"all": True, "wait": 1})
        else:
            answer = self._client.cli("land", dice.choice(["--all", "--all", run.run_id]))
        for fate in answer.get("runs", []):
            self.acknowledged.commits += [commit["id"] for commit in fate["commits"]]

    def pull(self, dice):
        """A pull worker. It syncs nothing, and may vanish or report twice."""
        if not any(
            task.role == "hand" for run in self.unfinished() for task in run.current_tasks()
        ):
            return
        member = f"m{dice.randrange(3)}"
        if not (
            claim := self._client.either(dice, "claim", role="hand", member=member).get("claim")
        ):
            return
        attempt, words = claim["attempt"], f"pulled {dice.random()}"
        with suppress(OSError):  # its run was stopped, or the disk is full
            with self._client.power:
                _edit(Path(claim["workdir"]), f"{claim['runId']}.{claim['taskId']}.pulled", words)
            if dice.random() < 0.1:
                return
            news = self._client.either(dice, "heartbeat", attempt=attempt)
            with open(self._world.signals / "heard", "a") as heard:
                print(claim["prompt"], news, file=heard)
            for _ in range(dice.choice([1, 2])):
                answer = self._client.either(dice, "complete", attempt=attempt, result=words)
                if answer.get("ok") and answer["receipt"]["ending"] == "ok":
                    self._note(claim["runId"], words, answer)

    def _tell(self, dice, run_id):
        text = f"message {dice.random()}."
        if dice.random() < 0.3:
            self._note(run_id, text, self._client.cli("tell", run_id, text))
        else:
            self._note(run_id, text, self._client.http(f"runs/{run_id}/tell", {"text": text}))

    def _note(self, run_id, words, answer):
        if answer.get("ok"):
            self.acknowledged.words[run_id].append(words)


def _edit(folder, name, words):
    """As worker.sh does, it resolves an update's conflict by keeping both sides."""
    (folder / name).write_text(words)
    lines = (folder / "shared").read_text().splitlines(keepends=True)
    (folder / "resolved").write_text("".join(sorted({x for x in lines if x[0] not in "<=>|"})))
    (folder / "resolved").replace(folder / "shared")


def is_submitted(run):
    return not (run.parent or run.stack)


def is_for_applying(run):
    return "_applied_" in run.run_id


def _is_to_deliver(run):
    """`land` goes on with a run that it has sent back to work."""
    standing = status.recorded_standing(run)
    return run.is_landing or bool(standing and standing.state == "ready")


def _is_unfinished(run):
    has_failed = is_submitted(run) and not status.succeeded(run)
    return bool(run.stage) or has_failed or status.is_active(run) or _is_to_deliver(run)
