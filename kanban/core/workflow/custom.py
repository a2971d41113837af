"""Going through a user's workflow.

A visit covers a stage and all that depend on it, and a join looks only at that visit's tasks. So
going back makes them all anew, and no join can mix two rounds.
"""

from collections.abc import Iterator

from kanban.core.errors import BadInput, Refused
from kanban.core.model.run import Run
from kanban.core.model.settings import SANDBOXES, narrower
from kanban.core.model.source import Update
from kanban.core.model.task import STALE, Task, TaskSpec
from kanban.core.model.workflow import COMPLETE, VERDICTS, Stage, Workflow
from kanban.core.proof import rulings
from kanban.core.text import headline, suggestion
from kanban.core.workflow import follow_ups, gates
from kanban.core.workflow.protocol import DONE, FAILED, RESOLVING, Flow, ReportForm, Step, Visit


class CustomFlow(Flow):
    def __init__(self, run: Run, workflow: Workflow) -> None:
        self.run, self.workflow = run, workflow

    def first_stage(self) -> str:
        return self.workflow.entry or ""

    def visit(self, stage: str, causes: list[Task]) -> Visit:
        run, counts = self.run, gates.counts_after(self.run, causes)
        group = [each.id for each in self.workflow.group(stage)]
        counts |= {name: counts.get(name, 0) + 1 for name in group}
        done = {t.stage for t in run.tasks.values() if t.round == run.round and t.kind != "gate"}
        return Visit(stage, run.round + (not done.isdisjoint(group)), counts=counts)

    def unfold(self) -> list[TaskSpec]:
        return self._walk()[1]

    def outcome(self) -> Step:
        outcomes = self._walk()[0]
        causes = self.run.current_tasks() or [self.run.tasks[each] for each in self.run.led_by]
        reached = [(s, outcomes[s.id]) for s in self.workflow.stages if s.id in outcomes]
        # Prefer a failed stage's route, then one that repeats this visit. Never skip a failure.
        failures = [(stage, outcome) for stage, outcome in reached if stage.is_bad(outcome)]
        again = [(s, outcome) for s, outcome in reached if s.route(outcome) == self.run.stage]
        is_unrouted = any(not stage.route(outcome) for stage, outcome in failures)
        candidates = again if is_unrouted else [*failures, *again, *reached]
        for stage, outcome in candidates:
            if target := stage.route(outcome):
                return Step(outcome, target, causes, self.workflow.gates_after(stage.id, outcome))
        if failures:
            return Step("failed", FAILED, causes)
        last = self.workflow.group(self.run.stage or "")[-1]
        target, outcome = DONE if last.result == "completed" else FAILED, outcomes[last.id]
        return Step(outcome, target, causes, self.workflow.gates_after(last.id, outcome))

    def before(self, step: Step) -> Visit | None:
        specs = follow_ups.before(self.run, step)
        if not specs and step.target == DONE and not step.gates:
            specs = list(self._owed_proof())
            if not specs and (gate := rulings.gate(self.run, "(rulings)", DONE, FAILED)):
                specs = [gate]
        if not specs and (gate := gates.before(self.run, self.workflow, step)):
            specs = [gate]
        for spec in specs:
            spec.depends_on = spec.depends_on or tuple(task.id for task in step.causes)
        stage = self.run.stage or self.run.last_stage or ""
        return Visit(stage, self.run.round, specs) if specs else None

    def outdated_proofs(self) -> list[Task]:
        """A `run` stage may have side effects, so it is repeated only if it holds the run up."""
        run = self.run
        at_hand = run.current_tasks()
        if self._is_halted():
            at_hand = [t for t in run.proofs() if t.round == run.round and run.is_about_tip(t)]
        others = (t for t in at_hand if t.kind == "check" or (t.is_proof and not t.result))
        unpassed = {task.id for task in others if task.outcome != "passed"}
        return [t for t in run.tasks.values() if run.is_own_check(t) or t.id in unpassed]

    def way_to_checks(self, failed: list[Task]) -> Visit | Step | None:
        run = self.run
        again = failed if self._is_halted() else run.current_tasks()
        again = [task for task in again if task.is_proof and task.outcome == STALE]
        if run.outcome == "done" or any(task.routes for task in again):
            return Step("passed", DONE, [])  # `before` then adds the checks that have to run again
        if not again:
            return None
        # The visit goes on without them, so `unfold` adds them anew and no worker is repeated.
        root = self._roots()[again[-1].stage]
        group = {stage.id for stage in self.workflow.group(root)}
        visit = [t for t in run.tasks.values() if t.round == run.round and t.stage in group]
        visit = [t for t in visit if t.kind not in ("gate", "permit") and not t.routes]
        kept = tuple(t.id for t in visit if not (t.is_proof and t.outcome == STALE))
        return Visit(root, run.round, planned=kept)

    def can_update(self) -> bool:
        gate = self.run.open_gate()
        return bool(self.run.declared_gate(gate)) if gate else self.run.outcome == "done"

    def after_update(self, conflict: Update | None) -> Visit | Step:
        """An open gate is asked again. The checks and judges run again at the workflow's end."""
        run, step = self.run, Step("passed", DONE, [])
        if (gate := run.open_gate()) and self.workflow.gate(gate.stage):
            step = Step("passed", gate.routes["approved"], [], (gate.stage, *gate.then))
        if not conflict:
            return step
        writers = [task for task in run.of_kind("work") if task.sandbox != "read-only"]
        if not writers:
            raise Refused("cannot_update.no_writer")
        last = writers[-1]
        resolver = TaskSpec(
            "update", "work", RESOLVING, last.stage, role=last.role, update=conflict
        )
        resolver.lanes, resolver.sandbox = last.lanes, last.sandbox
        resolver.routes, resolver.then = {"done": step.target}, step.gates
        return Visit(run.stage or run.last_stage or "", run.round, [resolver])

    def phase(self) -> str:
        kinds = {task.kind for task in self.run.current_tasks() if not task.result}
        return "judge" if kinds == {"judge"} else "work"

    def has_begun(self) -> bool:
        return self.run.attempt_count > 0 or not self.run.hold

    def require_plan(self) -> None:
        raise Refused("no_plan.workflow", workflow=self.workflow.name)

    def is_plan_approval(self, gate: Task) -> bool:
        return False

    def stage_to_revise(self, asked: str | None) -> str:
        """The stage at which the visit to `asked` begins. By default, the last to change files."""
        root_of = self._roots()
        if asked and asked.lower() not in root_of:
            hint = suggestion(asked, root_of)
            raise BadInput("bad_usage.unknown_stage", asked=asked, hint=hint)
        writers = [t.stage for t in self.run.tasks.values() if t.result and t.result.changed_files]
        return root_of[asked.lower() if asked else writers[-1] if writers else self.first_stage()]

    def revision_gate(self, stage: str) -> TaskSpec | None:
        last = self.run.last_completed()
        return TaskSpec(
            "revision", "gate", "Revise the work", stage, depends_on=(last.id,) if last else ()
        )

    def upstream(self, task: Task) -> list[Task]:
        """The tasks that led to this one, and each stage's latest work with its follow-ups."""
        done = [each for each in self.run.tasks.values() if each.result and not each.is_decision]
        latest = {each.stage: each for each in done if each.is_work and not each.is_follow_up}
        return [
            each
            for each in done
            if each.id in task.depends_on
            or each is latest.get(each.stage)
            or (each.is_follow_up and each.round == latest[each.stage].round)
        ]

    def report_form(self, task: Task) -> ReportForm:
        if task.is_follow_up:
            return ReportForm()
        units = self.workflow.gives_units(task.stage)
        return ReportForm(follow_ups=task.sandbox != "read-only", findings=True, units=units)

    def best_outcome(self, task: Task) -> str:
        flow = self.workflow
        if not (stage := flow.stage(task.stage)):
            return "passed"
        steps = {each.id: 0 for each in flow.terminals() if each.result == "completed"}
        for _ in flow.stages:
            for each in flow.stages:
                onward = [
                    *each.on.values(),
                    *(s.id for s in flow.stages if each.id in s.depends_on),
                ]
                if known := [steps[name] + 1 for name in onward if name in steps]:
                    steps[each.id] = min(known)
        good = [each for each in stage.options if not stage.is_bad(each)]
        return min(good, key=lambda o: steps.get(stage.on[o], 10**6) if o in stage.on else -1)

    def _roots(self) -> dict[str, str]:
        """For each stage, the stage at which a visit that includes it begins."""
        roots = [stage.id for stage in self.workflow.stages if not stage.depends_on]
        return {stage.id: root for root in roots for stage in self.workflow.group(root)}

    def _is_halted(self) -> bool:
        """Whether it has failed, or waits at a gate that the workflow did not declare."""
        run, gate = self.run, self.run.open_gate()
        return not run.declared_gate(gate) if gate else not run.stage and run.outcome != "done"

    def _walk(self) -> tuple[dict[str, str], list[TaskSpec]]:
        """The outcome of each stage of the visit that has one, and the tasks that are due."""
        run, outcomes, due = self.run, dict[str, str](), list[TaskSpec]()
        onward: dict[str, tuple[str, ...]] = {}  # the stages that let their dependants start
        for stage in self.workflow.group(run.stage or ""):
            if not all(needed in onward for needed in stage.depends_on):
                continue
            needs = (task_id for needed in stage.depends_on for task_id in onward[needed])
            causes = tuple(dict.fromkeys(needs)) if stage.depends_on else run.led_by
            tasks = [task for task in run.current_tasks() if task.stage == stage.id]
            if missing := self._missing(stage, tasks, causes):
                due += missing
            elif all(task.result for task in tasks):
                outcome = outcomes[stage.id] = _outcome(stage, tasks)
                if not (stage.route(outcome) or stage.is_bad(outcome)):
                    onward[stage.id] = tuple(task.id for task in tasks) or causes
        return outcomes, due

    def _missing(self, stage: Stage, tasks: list[Task], causes: tuple[str, ...]) -> list[TaskSpec]:
        is_stack = stage.kind == "children" and not stage.parallel
        if tasks and not (is_stack and tasks[-1].outcome == COMPLETE):
            return []
        specs = list(self._specs(stage))[len(tasks) :][: 1 if is_stack else None]
        for spec in specs:
            spec.depends_on = (tasks[-1].id,) if tasks else causes
        return specs

    def _specs(self, stage: Stage) -> Iterator[TaskSpec]:
        run, name, sandbox = self.run, stage.name or stage.id, stage.sandbox or "read-only"
        if stage.role:
            widest = run.team.sandbox_of(stage.role, run.settings)
            judges = [each for each in self.workflow.stages if each.kind == "judge"]
            yield TaskSpec(
                stage.id,
                "judge" if stage.kind == "judge" else "work",
                name,
                stage.id,
                role=stage.role,
                lanes=tuple(n for n in stage.providers if n in run.team.roles[stage.role].lanes),
                sandbox=narrower(stage.sandbox or SANDBOXES[-1], widest),
                expected_artifacts=stage.expected_artifacts,
                is_one_of_several=stage.kind == "judge" and len(judges) > 1,
            )
        elif stage.run:
            yield TaskSpec(stage.id, "check", name, stage.id, commands=stage.run, sandbox=sandbox)
        elif stage.verify:
            for command in run.settings.verify:
                yield TaskSpec(
                    stage.id,
                    "check",
                    headline(command),
                    stage.id,
                    commands=(command,),
                    sandbox=sandbox,
                )
        elif stage.workflow:
            tasks = (task for task in reversed(run.tasks.values()) if not task.is_follow_up)
            givers = (task.result for task in tasks if task.stage == stage.units_from)
            units = next((result.units for result in givers if result), stage.units)
            for unit in units or [""]:
                yield TaskSpec(stage.id, "child", headline(unit) or name, stage.id, note=unit)

    def _owed_proof(self) -> Iterator[TaskSpec]:
        """The run's checks, then its judges, if they have not seen the commit that it ends on."""
        run, flow = self.run, self.workflow
        on_tip = [task for task in run.proofs() if run.is_about_tip(task)]
        passed = {task.commands for task in on_tip if task.outcome == "passed"}
        if passed.issuperset((command,) for command in run.settings.verify):
            unaccepted = rulings.unaccepted(run)
            outdated = {
                judge.stage
                for judge in run.judges()
                if not run.is_about_tip(judge)
                or (unaccepted and not rulings.before_judge(run, judge))
            }
            owed = [stage for stage in flow.stages if stage.id in outdated]
        else:
            owed = [next((s for s in flow.stages if s.verify), Stage("verify", verify=True))]
        for stage in owed:
            for spec in self._specs(stage):
                spec.routes = {outcome: stage.route(outcome) or FAILED for outcome in VERDICTS}
                spec.routes["passed"] = DONE
                yield spec


def _outcome(stage: Stage, tasks: list[Task]) -> str:
    """A stage's outcome: a bad one if any task had one, else an unusual one, else the usual."""
    outcomes, usual = (task.outcome for task in tasks if not task.skipped_by), stage.options[0]
    return max(outcomes, key=lambda each: (stage.is_bad(each), each != usual), default=usual)
