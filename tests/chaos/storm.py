"""Many runs at once, with people racing, while processes are killed and the power is cut.

The seed fixes each thread's choices. The order in which they meet is the machine's.
"""

import glob
import itertools
import random
import signal
import threading
import time
import traceback
from collections import Counter
from contextlib import contextmanager, suppress
from pathlib import Path

from tests.chaos import images, project, victims
from tests.chaos.audit import Audit
from tests.chaos.client import STALENESS, Client
from tests.chaos.people import People

PATIENCE = 120  # seconds in which no journal grows


class Storm:
    def __init__(self, world, seed, disks=()):
        """`disks` can lose power."""
        self._world, self._seed, self._disks = world, seed, disks
        self._dice, self._countdown = random.Random(seed), Path(world.env["SIGNALS"], "countdown")
        self._threads = itertools.count()
        self.blows = Counter()
        project.set_up(world)
        for disk in disks:
            disk.sync()
        self._client = Client(world)
        self._people = People(world, self._client)
        self._audit = Audit(world, self._people.acknowledged)
        self.faults = self._client.faults

    def at_random(self, kills, cuts=0, fills=0):
        """It goes by the journals, so that a slow machine gets as far as a quick one."""
        blows = [self._kill] * kills + [self._cut_power] * cuts + [self._fill_disk] * fills
        self._dice.shuffle(blows)
        people = self._people
        meddlers = people.submit, people.meddle, people.steer, people.update, people.commit
        with self._attended(), self._acting(*meddlers):
            for blow in itertools.takewhile(lambda _: not self.faults, blows):
                self._await_events(self._dice.randrange(2))
                blow()
        if not (kills or fills):  # a killed git or a full disk may cost a retry, and a cut may not
            self.faults += self._audit.failures()

    def at_each_fsync(self):
        """One run for each fsync that a job has until it has landed, in whichever process."""
        with self._attended():
            for name in self._people.jobs:
                for length in itertools.count(1):
                    self._countdown.write_bytes(bytes(length))
                    self._people.submit_job(name)
                    self._await_rest()
                    if self._countdown.stat().st_size or self.faults:
                        break
                    self.blows["after an fsync"] += 1
            self._countdown.write_bytes(b"")

    def report(self):
        def counted(counter):
            return ", ".join(f"{name} {number}" for name, number in counter.most_common())

        return [
            f"{self.blows.total()} blows: {counted(self.blows)}",
            f"Work: {counted(self._audit.work())}",
            f"Refusals: {counted(self._client.refusals)}",
            *self.faults,
            f"{len(self.faults)} faults",
        ]

    @contextmanager
    def _attended(self):
        """When the block has ended, every run is seen through to its end, and then audited."""
        people = self._people
        try:
            with self._acting(people.serve, people.attend, *[people.pull, people.deliver] * 2):
                yield
                self._await_rest()
            self._await_rest()  # a second `land` may have begun a proof that is of no more use
            self._client.stop_serving()
            if not self.faults:
                self.faults += self._audit.at_the_end()
        except Exception:
            self.faults.append(traceback.format_exc())
        finally:
            self._world.kill()

    @contextmanager
    def _acting(self, *steps):
        is_over = threading.Event()

        def repeat(step, dice):
            while not is_over.wait(dice.uniform(0.1, 0.6)):
                try:
                    step(dice)
                except Exception:
                    self.faults.append(traceback.format_exc())

        dice = (random.Random(f"{self._seed} {number}") for number in self._threads)
        threads = [threading.Thread(target=repeat, args=(step, next(dice))) for step in steps]
        for thread in threads:
            thread.start()
        try:
            yield
        except BaseException:
            self.faults.append(traceback.format_exc())
        is_over.set()
        while any(thread.is_alive() for thread in threads):
            self._wait(lambda: not any(thread.is_alive() for thread in threads), pause=0.1)
            if self.faults:
                self._world.kill()

    def _wait(self, condition, pause=0.02):
        """For as long as any run makes progress, and there is no fault."""
        seen, since = None, time.monotonic()
        while not (self.faults or condition()):
            if (size := self._journals_size()) != seen:
                seen, since = size, time.monotonic()
            elif time.monotonic() > since + PATIENCE:
                runs = self._client.cli("runs", "--limit", 2 * len(self._people.unfinished()) + 5)
                self.faults.append(
                    f"Nothing moves: {[(r['runId'], r['reason']) for r in runs['runs']]}"
                )
            time.sleep(pause)

    def _await_rest(self):
        time.sleep(2 * STALENESS)
        self._wait(lambda: not self._people.unfinished(), pause=0.3)

    def _await_events(self, number, cue=lambda: False, pause=0.02):
        """Until the journals have grown by about so many lines, or `cue` holds."""
        goal = self._journals_size() + 400 * number
        self._wait(lambda: cue() or self._journals_size() >= goal, pause)

    def _journals_size(self):
        return sum(path.stat().st_size for path in self._world.runs_dir.glob("run_*/journal.jsonl"))

    def _kill(self):
        chance = self._dice.random()
        if chance < 0.02:
            with self._client.power:
                self._world.kill()
            self.blows["everything"] += 1
        elif chance < 0.15:
            self._countdown.write_bytes(bytes(self._dice.randint(1, 10)))
            self._wait(lambda: not self._countdown.stat().st_size)
            self.blows["after an fsync"] += 1
        else:
            self._wait(self._kill_one)

    def _kill_one(self):
        """Returns whether one of some kind turned up in time."""
        kind, before = self._dice.choice(victims.KINDS), self.blows.total()

        def has_killed():
            if victims.kill_one(self._world, kind, self._dice):
                self.blows[kind] += 1
            return self.blows.total() > before

        self._await_events(6, has_killed, pause=0.03)
        return self.blows.total() > before

    def _fill_disk(self):
        """Take all of the runs' disk, and all that comes free, for a while."""
        ballast = self._world.runs_dir / ".ballast"
        until = time.monotonic() + self._dice.uniform(0.1, 1)
        with open(ballast, "wb", buffering=0) as file:
            while time.monotonic() < until:
                with suppress(OSError):
                    while file.write(bytes(2**20)):
                        pass
                time.sleep(0.01)
        ballast.unlink()
        self.blows["full disk"] += 1

    def _cut_power(self):
        moment = self._await_moment()
        with self._client.power:
            for command in self._client.commands:  # finding all of the others takes longer
                command.send_signal(signal.SIGSTOP)
            self._world.kill()
            self._world.kill()  # again, as one survivor would go on working after the cut
            for disk in self._disks:
                if self._dice.random() < 0.4:
                    disk.commit_metadata()
            images.cut_power(self._disks)
            self.blows[f"power cut {moment}"] += 1
            self.faults += self._audit.after_a_cut()

    def _await_moment(self):
        """Most moments are of work, so wait a while for a rarer one. Returns which it is."""
        self._await_events(self._dice.randrange(12))
        world, done = self._world, self._people.acknowledged
        applied, commits = len(done.applied), len(done.commits)
        second = project.second_checkout(world) / "work"
        folders = len(list(second.glob("*")))
        submitting = {"in a submit": lambda: any(world.runs_dir.glob(".new-*"))}
        delivering = {
            # Path.glob raises if the folder is removed while it looks.
            "in a landing": lambda: bool(
                glob.glob(".git/kanban-landing/*.lock", root_dir=world.repo)
            ),
            "in an apply": lambda: len(list(second.glob("*"))) > folders,
            "after a delivery": lambda: (
                (applied, commits) != (len(done.applied), len(done.commits))
            ),
        }
        if self._dice.random() < 0.3:
            del delivering["in a landing"]  # or it would always come first
        cues, met = self._dice.choice([{}, submitting, delivering, delivering, delivering]), []

        def is_met():
            met.extend(name for name, cue in cues.items() if cue())
            return met

        self._await_events(50 if cues else 0, is_met, pause=0.005)
        if self._dice.random() < 0.3:
            self._dice.choice(self._disks).sync()
        time.sleep(self._dice.choice([0, 0.01, 0.1]) * self._dice.random())
        return met[0] if met else "at work"
