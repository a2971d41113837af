"""Power cuts while runs are submitted, while they work, and while one is applied or landed.

Each round has new images, so that one fault does not spoil the rounds after it.
"""

import json
import math
import random
import shutil
import signal
import subprocess
import tempfile
import time
import traceback
from collections import Counter, defaultdict
from itertools import count
from pathlib import Path

from kanban.core import status
from kanban.store import journal
from kanban.store.layout import RunDir
from tests.chaos import audit, images, power_audit, storm
from tests.support.flows import save
from tests.support.world import World, reply

PLAN = [each | {"expectedArtifacts": [f"new/{each['id']}/artifact"]} for each in storm.PLAN]
WORKERS = ["build", *(each["id"] for each in PLAN)]
TEXT = "".join(f"line {n}\n" for n in range(600))  # more than one block
FILES = {f"src/{name}/{n}": f"{name} {n}\n{TEXT}" for name in WORKERS for n in range(3)}
FILES |= {f"old/{name}": f"{name}\n" for name in WORKERS} | {"shared": "first\n"}
CHECK = "test -s shared && echo checked"
DELAYS = [0, 0.01, 0.1, 10]  # the longest outlasts a command
PATIENCE = 90  # seconds


def main(file_systems, cuts, seed):
    """Returns the exit code."""
    has_failed = False
    for file_system in file_systems:
        if obstacle := images.obstacle(file_system):
            print(f"Power cuts on {file_system} are skipped: {obstacle}")
            continue
        made, faulty = Counter(), 0
        for number in count(seed):
            world = World(tempfile.mkdtemp(prefix="kanban-power-"))
            places = [world.root / f"disk-{n}" for n in range(1 + number % 2)]
            with images.mounted(file_system, *places) as disks:
                current = Round(world, disks, random.Random(f"{file_system} {number}"))
                current.play()
            made.update(current.cuts)
            if current.faults:
                faulty += 1
                print(f"{file_system}, --seed {number}: the files are in {world.root}")
                print(*(f"  {when}: {fault}" for fault, when in current.faults.items()), sep="\n")
            else:
                shutil.rmtree(world.root)
            if made.total() >= cuts or not current.cuts:
                break
        rounds = f"faults in {faulty} of {number - seed + 1} rounds"
        print(f"{file_system}: {made.total()} cuts, {rounds}: {dict(made)}", flush=True)
        has_failed |= bool(faulty)
    return int(has_failed)


class PowerCut(Exception):
    """The moment has come."""


class Round:
    """One person and one pull worker, who take turns, so nothing starts during a cut."""

    def __init__(self, world, disks, dice):
        self.world, self._disks, self._dice = world, disks, dice
        self.cuts, self.faults = [], {}
        self._acknowledged = defaultdict(list)  # by run: words that its journal must hold
        self._claim = None
        self._cue, self._delay, self._cut_at = None, 0, math.inf
        world.configure(storm.CONFIG)
        world.commit(FILES)
        world.write({"a.txt": "An edit from before the runs.\n"})
        worker = Path(__file__).with_name("power_worker.sh").read_text()
        world.script(planner=reply({"tasks": PLAN}), worker=worker)
        world.repo = Path(shutil.move(world.repo, disks[0].folder))
        world.home = Path(shutil.move(world.home, disks[-1].folder))
        world.env["HOME"], world.runs_dir = str(world.home), world.home / ".kanban/runs"
        self._base = power_audit.files_in(world.repo)
        self._sync()

    def play(self):
        try:
            self._submit_all()
            for _ in range(3):
                self._cut_at_work()
            self._attend()
            self._report("at the end", audit.faults(self.world, self._acknowledged, " M a.txt"))
            self._audit_disk("at the end")
            self._apply()
            self._land()
        except Exception:
            self._report("it could not go on", [traceback.format_exc(limit=-2)])
        finally:
            self.world.kill()
            self._keep_files("end")

    def _submit_all(self):
        built_in, workflow = ["--verify", CHECK], ["--workflow", save(self.world, storm.WORKFLOW)]
        kinds, unlucky = self._dice.sample([built_in, workflow], 2), self._dice.randrange(2)
        for number, how in enumerate(kinds):
            if number != unlucky:
                self._submit(how)
                continue
            runs = len(self._runs())
            is_submitted = self._cut_near("submit", self._is_creating, DELAYS, self._submit, how)
            self._resume()
            if not is_submitted and len(self._runs()) == runs:
                self._submit(how)

    def _is_creating(self):
        return any(self.world.runs_dir.glob(".new-*"))

    def _submit(self, how):
        answer = self._cli("submit", "-d", "--task", "Do the job.", *how)
        assert answer["ok"], answer
        self._acknowledged[answer["run"]["runId"]] = []

    def _cut_at_work(self):
        """The moment goes by the journals, so that a slow machine gets as far as a quick one."""

        def lines():
            journals = self.world.runs_dir.glob("run_*/journal.jsonl")
            return sum(path.read_bytes().count(b"\n") for path in journals)

        goal = lines() + self._dice.randrange(16)
        self._cut_near("work", lambda: lines() >= goal, [0.02, 0.1, 0.3], self._attend)
        self._resume()

    def _attend(self):
        """Until no run is active."""
        deadline = time.monotonic() + PATIENCE
        while runs := [run for run in self._runs() if status.is_active(run)]:
            if time.monotonic() > deadline or any(map(_has_failed, runs)):
                raise AssertionError([each["reason"] for each in self._cli("runs")["runs"]])
            for run in runs:
                words = f"words {self._dice.random()}"
                if run.open_gate():
                    self._tell(run.run_id, words, "approve", run.run_id, "--note", words)
                elif run.stuck():  # its attempts were lost too often
                    self._cli("retry", run.run_id)
                elif run.stage == "review":
                    self._pull(words)
                elif self._dice.random() < 0.03:
                    self._tell(run.run_id, words, "rename", run.run_id, words)
            for _ in range(25):
                self._pause()

    def _pull(self, words):
        """It syncs nothing, and after a cut it still reports on the claim that it had."""
        if self._claim:
            claim, words = self._claim
            report = ["--attempt", claim["attempt"], "--result", words]
            self._tell(claim["runId"], words, "complete", *report)
            self._claim = None
        elif claim := self._cli("claim", "--role", "hand", "--member", "ann")["claim"]:
            Path(claim["workdir"], "pulled").write_text(words)
            self._claim = claim, words

    def _tell(self, run_id, words, *command):
        if self._cli(*command)["ok"]:
            self._acknowledged[run_id].append(words)

    def _apply(self):
        repo, run = self.world.repo, self._dice.choice([r for r in self._runs() if not r.parent])
        name, edit = "src/last/0", "An edit of the user's, in a file that the run changes too.\n"
        new = power_audit.expected_files(RunDir(self.world.runs_dir / run.run_id), self._base)
        new[name] = edit + new[name]
        self.world.write({name: edit + self._base[name]})
        self._sync()
        old, watched = (
            power_audit.files_in(repo),
            repo / self._dice.choice(["old/last", "last.log"]),
        )
        existed = watched.exists()

        def apply():
            answer = self._cli("apply", run.run_id)
            assert answer["ok"], answer

        has_returned = self._cut_near("apply", lambda: watched.exists() != existed, DELAYS, apply)
        allowed = [new] if has_returned else [old, new]
        self._report(self.cuts[-1], power_audit.differences(power_audit.files_in(repo), *allowed))
        apply()
        self._report("applied again", power_audit.differences(power_audit.files_in(repo), new))

    def _land(self):
        world, run = self.world, self._dice.choice([r for r in self._runs() if not r.parent])
        for words in (["commit", "-qm", "Theirs", "a.txt"], ["reset", "--hard"], ["clean", "-fd"]):
            world.git(*words)
        self._sync()
        before, watched = world.git("rev-parse", "main"), world.repo / "old/last"
        new = power_audit.expected_files(RunDir(world.runs_dir / run.run_id), self._base)

        def land():
            answer = self._cli("land", run.run_id)
            assert answer["ok"], answer

        def faults():
            yield from power_audit.differences(power_audit.files_in(world.repo), new)
            if world.git("rev-parse", "main^@") != before or world.git("diff", "main", run.tip):
                yield "the branch does not have the run's work in one commit"
            if changed := world.git("status", "--porcelain"):
                yield f"the checkout has: {changed}"

        has_returned = self._cut_near("land", lambda: not watched.exists(), DELAYS, land)
        if has_returned or world.git("rev-parse", "main") != before:
            self._report(self.cuts[-1], faults())
        land()
        self._report("landed again", faults())

    def _cut_near(self, name, cue, delays, action, *args):
        """Cut within one of `delays` after `cue` holds, or once the action returns: True then."""
        self._cue, self._delay = cue, self._dice.choice(delays) * self._dice.random()
        try:
            action(*args)
        except PowerCut:
            self._cut(f"during {name}")
            return False
        self._cut(f"after {name}")
        return True

    def _cut(self, when):
        self.world.kill()
        self.world.kill()  # again, as one survivor would go on working after the cut
        self._cue, self._cut_at = None, math.inf
        for disk in self._disks:
            if self._dice.random() < 0.4:
                disk.commit_metadata()
        images.cut_power(self._disks)
        self.cuts.append(when)
        self._keep_files(f"cut-{len(self.cuts)}")
        self._audit_disk(f"cut {len(self.cuts)}, {when}")

    def _resume(self):
        for run in self._runs():
            if not run.parent:
                self._cli("resume", run.run_id)

    def _audit_disk(self, when):
        is_cut = when.startswith("cut")
        self._report(when, power_audit.faults(self.world, self._acknowledged, self._base, is_cut))
        self._sync()  # what `git gc` wrote is not ours to lose

    def _report(self, when, faults):
        for fault in faults:
            self.faults.setdefault(fault, when)

    def _keep_files(self, name):
        folders = [disk.folder for disk in self._disks]
        subprocess.run(
            ["tar", "-cf", self.world.root / f"{name}.tar", *folders], capture_output=True
        )

    def _runs(self):
        return [journal.load(RunDir(path)) for path in sorted(self.world.runs_dir.glob("run_*"))]

    def _sync(self):
        for disk in self._disks:
            disk.sync()

    def _cli(self, *args):
        with self.world.start("--json", *args) as process:
            deadline = time.monotonic() + PATIENCE
            try:
                while process.poll() is None:
                    assert time.monotonic() < deadline, f"{args} does not return"
                    self._pause()
            except PowerCut:
                process.send_signal(signal.SIGSTOP)  # finding all of the others takes longer
                self.world.kill()
                raise
            finally:
                process.kill()
            said, complaint = process.communicate()
        assert "Traceback" not in complaint, complaint
        return json.loads(said)

    def _pause(self):
        if self._cue and self._cue():
            self._cue, self._cut_at = None, time.monotonic() + self._delay
            if self._dice.random() < 0.3:
                self._dice.choice(self._disks).sync()
        if time.monotonic() >= self._cut_at:
            raise PowerCut
        time.sleep(0.002)


def _has_failed(run):
    return any(task.status == "failed" for task in run.stuck())
