"""The judge's prompt. It holds what every verdict needs, so the judge's file is only for detail."""

import textwrap

from kanban.core.model.run import Run
from kanban.core.model.task import STALE, Task
from kanban.core.text import clip
from kanban.core.workflow import candidates
from kanban.engine.evidence import flags, proof_lines
from kanban.engine.prompts import given, tests, upstream, workers
from kanban.engine.prompts.templates import fill, joined, section
from kanban.locales import english
from kanban.store import attempt_files, run_files
from kanban.store.layout import RunDir

_PROOF = "What the tests prove (an old test is kept if it still passes in its original form):"
_SKIPPED = (
    "The user dropped these tasks, so what only they would have done is no longer a part of the "
    "job. Judge the rest, and say in your summary what was left out:"
)


def prompt(directory: RunDir, run: Run, task: Task) -> str:
    skipped = [f"{each.id}: {each.name}" for each in run.tasks.values() if each.is_left_out]
    flagged = [flag.message for flag in flags.of(directory, run) if flag.kind != "skipped"]
    changes = "It was done in place, so there is no diff."
    if run.source:
        changes = f"See the changes with `git diff {run.source.base[:12]} HEAD`."
    return fill(
        "judge",
        job=run_files.task_text(directory),
        added=joined(
            given.feedback(run, task),
            upstream.pull_request_findings(directory, run),
            section(_SKIPPED, skipped),
        ),
        changes=changes,
        facts=joined(
            _checks(run),
            section(_PROOF, list(map(english, proof_lines.for_run(run)))),
            tests.red_before(directory, run),
            section("Look closely at these:", flagged),
            _last_findings(directory, run),
            _reports(directory, run, task),
        ),
        input_path=directory.latest_attempt(task) / attempt_files.JUDGE_INPUT,
        rulings=tests.to_rule_on(directory, run, task),
        commit_message=workers.commit_message(run, task, "the whole diff"),
    )


def _checks(run: Run) -> str:
    lines = []
    for check in run.proofs():
        if check.kind == "check" and run.is_about_tip(check):
            excuse = proof_lines.excuse(check)
            outcome = f"it fails. {english(excuse)}" if excuse else check.outcome
            lines.append(f"`{clip(' && '.join(check.commands), 200)}`: {outcome}")
    listed = section("These checks have run on the finished work:", lines)
    return listed or "No checks have run, so nothing has tested this work."


def _last_findings(directory: RunDir, run: Run) -> str:
    judged = [each for each in run.of_kind("judge") if each.outcome not in ("", STALE)]
    if not judged or judged[-1].outcome == "passed":
        return ""
    found = run_files.report(directory, run, judged[-1]).findings
    title = "The last judge sent the work back for these. See whether each still holds:"
    return section(title, list(map(upstream.finding, found)))


def _reports(directory: RunDir, run: Run, judge: Task) -> str:
    """Indented, so that a worker's words cannot pass for a part of the prompt."""
    set_aside = candidates.set_aside(run)
    done = [t for t in run.of_kind("work") if t.status == "completed" and t.id not in set_aside]
    text = textwrap.indent(upstream.accounts(directory, run, judge, done), "    ")
    return f"What the workers report:\n\n{text}" if done else ""
