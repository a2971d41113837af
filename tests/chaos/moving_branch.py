"""Runs that are updated and landed while the user commits, and processes are killed at random."""

import subprocess
from collections import Counter
from itertools import count, pairwise

from tests.chaos.storm import LIVE_RUNS, Storm

# Every other run adds a line to the same file, so that some updates conflict.
WORKER = """
echo "$KANBAN_RUN_ID" > "$KANBAN_RUN_ID.out" || exit 1
case $KANBAN_RUN_ID in *[0-7]) grep -q "$KANBAN_RUN_ID" shared || echo "$KANBAN_RUN_ID" >> shared ;; esac
"""
RESOLVER = """lines=$(sed '/^[<=>|]\\{7\\}/d' shared) && echo "$lines" > "$here/both" && mv "$here/both" shared || exit 1"""
JUDGE = """reply '{"verdict": "passed", "commitMessage": "'"$KANBAN_RUN_ID"'"}'"""
DIRTY = {"a.txt": "An edit of the user's.\n", "untracked": "Theirs.\n"}


class MovingBranch(Storm):
    def __init__(self, world, seed):
        super().__init__(world, seed)
        world.script(worker=WORKER, update=RESOLVER, judge=JUDGE)
        world.commit({"theirs": ""})
        self._check = f"git rev-parse HEAD^{{tree}} >> {world.signals}/proved"
        self._start, self._numbers = world.git("rev-parse", "main"), count()
        world.write(DIRTY)

    def at_random(self, kills, more=()):
        super().at_random(kills, [self._land, self._land, self._commit])
        for _ in range(3):  # a worker may have been lost too often just before the end
            for run in self._runs():
                self._cli("retry" if run["needsPerson"] else "status", run["runId"], "--watch")
            landed = self._cli("land", "--all")
        if not landed["ok"]:
            self.faults.append(f"they do not land: {landed}")

    def audit(self):
        """Each move of the branch was to a proved tree, and brought each run once."""
        git, runs = self.world.git, [run["runId"] for run in self._runs()]
        proved = (self.world.signals / "proved").read_text().split()
        log = git("reflog", "--format=%H %T %gs", "main").split("\n")
        for (commit, tree, why), (before, *_) in pairwise(row.split(" ", 2) for row in log):
            if why == "kanban land" and tree not in proved:
                yield f"{commit} was never proved"
            if git("rev-list", f"{commit}..{before}"):
                yield f"{commit} drops commits"
        subjects = Counter(git("log", "--format=%s", f"{self._start}..main").split("\n"))
        shared = git("show", "main:shared").split("\n")
        for run in runs:
            if subjects[run] != 1 or shared.count(run) != (run[-1] in "01234567"):
                yield f"{run} has {subjects[run]} commits and {shared.count(run)} shared lines"
        yield from (f"{run} is gone" for run in self.acknowledged.keys() - set(runs))
        if (changed := git("status", "--porcelain")) != " M a.txt\n?? untracked":
            yield f"the checkout has: {changed}"
        if any((self.world.repo / name).read_text() != text for name, text in DIRTY.items()):
            yield "the user's uncommitted work was changed"
        for pattern in ("*.lock", "refs/heads/main.lock", "kanban-*", "worktrees/*"):
            yield from (f"{path} is left" for path in (self.world.repo / ".git").glob(pattern))
        git("fsck", "--no-dangling")

    def _runs(self):
        """Without those that only prove a stack."""
        return [
            run for run in self._cli("runs", "--limit", 0).get("runs", []) if run["label"] == "x"
        ]

    def _submit(self, dice):
        waiting = [
            run for run in self._runs() if not (self.world.repo / f"{run['runId']}.out").exists()
        ]
        if self.is_raging and len(waiting) < LIVE_RUNS:
            job = ("--task", "x", "--solo", "--base", "main", "--verify", self._check)
            if (answer := self._cli("submit", "-d", *job)).get("ok"):
                self.acknowledged[answer["run"]["runId"]].append("x")

    def _meddle(self, dice):
        if self.is_raging and (runs := self._runs()[:LIVE_RUNS]):
            self._do(dice, "update", dice.choice(runs)["runId"])

    def _steer(self, dice):
        """A message would start a revision of a run that is about to land."""

    def _land(self, dice):
        if self.is_raging and (runs := self._runs()[:LIVE_RUNS]):
            self._cli("land", dice.choice(["--all", dice.choice(runs)["runId"]]))

    def _commit(self, dice):
        """This git is not among the victims. It fails while `land` holds a lock."""
        if self.is_raging and dice.random() < 0.1:
            self.world.write({"theirs": str(next(self._numbers))})
            env = self.world.env | {"SIGNALS": ""}
            for words in (["commit", "-m", "Theirs"], ["restore"]):
                subprocess.run(
                    ["git", *words, "theirs"], cwd=self.world.repo, env=env, capture_output=True
                )
