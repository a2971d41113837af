// For a run that has ended: its outcome, the next steps, and the progress of its landing.

import { landings, undoCommands } from "../delivery.js";
import { h } from "../dom.js";
import { t } from "../i18n.js";
import { commitId, errorText, icon } from "../parts.js";

// The most usual first.
const NEXT_STEPS = ["land", "land_pr", "update", "apply", "revise", "force_apply"];

function titleOf(run) {
  if (run.standing === "landed") return "outcome.landed";
  if (run.applied) return "outcome.applied";
  if (run.commit && run.commit === run.baseCommit) return "outcome.no_changes";
  return run.passed && run.standing ? "outcome.passed" : "outcome.completed";
}

/** Once the run has ended, its situation has the next steps among its actions. */
export function withNextSteps(run) {
  if (run.stage || run.archived || run.isQuestion) return run;
  const situation = run.situation ?? { kind: "ended", title: { code: titleOf(run) } };
  const own = situation.actions ?? [];
  const steps = NEXT_STEPS.filter((name) => !own.some((action) => action.name === name)).flatMap(
    (name) => run.actions.filter((action) => action.name === name),
  );
  return { ...run, situation: { ...situation, actions: [...own, ...steps] } };
}

export function landingProgress(run) {
  const { branch, error } = landings.get(run.runId) ?? {};
  if (error && run.standing !== "landed")
    return h("p.problem.landing", { role: "alert" }, `${t("land.failed")} ${errorText(error)}`);
  return (
    branch &&
    h("p.caution.row.landing", { role: "status" }, icon("busy"), t("land.proving", { branch }))
  );
}

export const landedCommits = ({ branch, commits, undo }) =>
  h(
    "section.panel.landed",
    h("h2", t("land.commits", { branch })),
    commits.map(({ id, subject }) => h("p", commitId(id), " ", subject)),
    undoCommands([undo]),
  );
