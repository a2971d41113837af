"""What must hold of the whole world: after each power cut, and once a storm is over."""

import json
import time
from collections import Counter

from kanban.core import status
from kanban.store import journal
from kanban.store.layout import RunDir
from tests.chaos import project, run_audit, trees
from tests.chaos.people import is_for_applying, is_submitted


class Audit:
    def __init__(self, world, acknowledged):
        self._world, self._acknowledged = world, acknowledged
        self._start = world.git("rev-parse", "main")
        self._heads = set()  # where the user's branch was found
        self._read = set()  # the states of runs whose files were whole after an earlier cut
        self._cut_short = set()  # attempts

    def after_a_cut(self):
        """These hold before any recovery."""
        for _, run in self._runs():
            for task in run.running():
                self._cut_short.add(run_audit.name(run, task, task.attempts[-1]))
        return list(self._of_disk())

    def at_the_end(self):
        self._read.clear()
        parts = self._of_processes, self._of_disk, self._of_runs, self._of_branch, self._of_checkout
        return [fault for part in parts for fault in part()]

    def failures(self):
        return [failure for _, run in self._runs() for failure in run_audit.failures(run)]

    def work(self):
        """What the storm got done."""
        runs = [run for _, run in self._runs()]
        tasks = [task for run in runs for task in run.tasks.values()]
        history = "".join(directory.journal.read_text() for directory, _ in self._runs())
        counts = {
            "runs": len(runs),
            "attempts": sum(len(task.attempts) for task in tasks),
            "failures": len(self.failures()),
            "trials": sum(task.kind == "trial" for task in tasks),
            "candidates": sum(run.is_candidate for run in runs),
            "messages": len({message.text for run in runs for message in run.messages}),
            "skips": sum(task.is_left_out for task in tasks),
            "updates": history.count('"BaseMoved"'),
            "conflicts in updates": sum(bool(task.update) for task in tasks),
            "stacks": sum(bool(run.stack) for run in runs),
            "failed stacks": sum(bool(run.stack) and not status.succeeded(run) for run in runs),
            "landings": sum(subject != "Theirs" for _, subject in self._log("%s")),
            "applied": sum(bool(run.applied) for run in runs),
        }
        sandboxes = (task.result.sandbox for task in tasks if task.kind == "check" and task.result)
        return Counter(counts) + Counter(f"checks in {each.kind}" for each in sandboxes if each)

    def _of_processes(self):
        yield from self._lines("faults")
        starts = Counter(self._lines("attempts"))
        yield from (f"{each} was started twice" for each, times in starts.items() if times > 1)
        recorded = {
            run_audit.name(run, task, attempt)
            for _, run in self._runs()
            for task in run.tasks.values()
            for attempt in task.attempts
        }
        yield from (f"{each} ran, and is in no journal" for each in starts.keys() - recorded)
        deadline = time.monotonic() + 60
        while (left := self._world.command_lines()) and time.monotonic() < deadline:
            time.sleep(0.1)
        yield from (f"an orphan: {words}" for words in left)

    def _of_disk(self):
        world, runs = self._world, {run.run_id: (folder, run) for folder, run in self._runs()}
        second = project.second_checkout(world)
        for repo in (world.repo, second):
            world.git("fsck", "--no-dangling", cwd=repo)
        for run_id, words in list(self._acknowledged.words.items()):
            history = runs[run_id][0].journal.read_text() if run_id in runs else ""
            lost = [each for each in words if each not in history]
            yield from (f"{run_id}: {each!r} was acknowledged, and lost" for each in lost)
        self._heads.add(world.git("rev-parse", "main"))
        on_branch = world.git("rev-list", "main").split()
        for commit in {*self._acknowledged.commits, *self._heads}.difference(on_branch):
            yield f"{commit} was on the user's branch, and is lost"

        # `land` writes the files before it moves the branch, and `apply` before it says so.
        found, landed = trees.in_folder(world.repo), trees.at(world.repo, "main")
        landed = {
            name: text for name, text in landed.items() if name.startswith(("work/", "tests/"))
        }
        yield from (
            f"in the checkout, {each}"
            for each in trees.lacking(found, landed | project.UNCOMMITTED)
        )
        found = trees.in_folder(second)
        for directory, run in runs.values():
            if is_for_applying(run):
                wanted = trees.at(second, run.tip)
                if not (run.applied or run.run_id in self._acknowledged.applied):
                    wanted = {name: text for name, text in wanted.items() if name in found}
                wanted = {name: text for name, text in wanted.items() if run.run_id in name}
                yield from (f"after apply, {each}" for each in trees.lacking(found, wanted))
            if (run.run_id, run.seq) not in self._read:
                self._read.add((run.run_id, run.seq))
                yield from (f"{run.run_id}: {each}" for each in run_audit.of_files(directory, run))

    def _of_runs(self):
        heard, edits = "\n".join(self._lines("heard")), self._lines("edits")
        # Only the task `last` syncs its edits.
        edits = [each for each in edits if each not in self._cut_short or " last " in each]
        for directory, run in self._runs():
            own = [line for line in edits if line.startswith(run.run_id)]
            faults = run_audit.of_ending(directory, run, own, heard)
            yield from (f"{run.run_id}: {each}" for each in faults)
            snapshot = json.loads(directory.state.read_bytes())
            rebuilt = journal.rebuild(directory)
            # A command killed after its journal line leaves the new snapshot under another name.
            unrenamed = (path.read_bytes() for path in directory.path.glob(".run_state.json.*"))
            was_killed = snapshot["seq"] == rebuilt.seq - 1 and (
                directory.state.read_bytes() in unrenamed
            )
            if json.loads(directory.state.read_bytes()) != snapshot and not was_killed:
                yield f"{run.run_id}: its journal does not replay to its snapshot"
        for pattern in ("*/supervisor.log", ".scheduler/log"):
            logs = (path.read_text() for path in self._world.runs_dir.glob(pattern))
            yield from (text for text in logs if "Traceback" in text)

    def _of_branch(self):
        """The commits inside a stack are not proved, so this goes by where the branch has been."""
        world, log = self._world, dict(self._log("%T %P %s"))
        heads = self._heads.union(world.git("reflog", "--format=%H", "main").split())
        heads |= {facts.split()[1] for facts in log.values() if facts.endswith(" Theirs")}
        proved = self._lines("proved")
        for commit, facts in log.items():
            tree, parent, subject = facts.split(" ", 2)
            if subject != "Theirs" and commit in heads and tree not in proved:
                yield f"{commit} has landed, and no check passed on it"
            if log.get(parent, "").startswith(tree):
                yield f"{commit} has landed, and changes nothing"
        wanted = trees.at(world.repo, self._start)
        for directory, run in self._runs():
            if is_submitted(run) and not is_for_applying(run):
                wanted = run_audit.with_its_work(directory, run, wanted)
        found = trees.at(world.repo, "main")
        yield from (f"on the user's branch, {each}" for each in trees.differences(found, wanted))

    def _of_checkout(self):
        world = self._world
        changed = world.git("status", "--porcelain", "--", ":!theirs")  # its commit may have failed
        if changed != " M a.txt\n?? untracked":
            yield f"the checkout has: {changed}"
        for pattern in ("*.lock", "refs/heads/main.lock", "kanban-*", "worktrees/*"):
            yield from (f"{path} is left" for path in (world.repo / ".git").glob(pattern))
        yield from (f"{path} is left" for path in world.runs_dir.glob("run_*/worktrees/*"))
        world.git("gc", "--quiet")

    def _runs(self):
        directories = map(RunDir, sorted(self._world.runs_dir.glob("run_*")))
        return [(directory, journal.load(directory)) for directory in directories]

    def _log(self, fields):
        rows = self._world.git("log", f"--format=%H {fields}", f"{self._start}..main")
        return [row.split(" ", 1) for row in rows.splitlines()]

    def _lines(self, name):
        path = self._world.signals / name
        return path.read_text().splitlines() if path.exists() else []
