// A run on the board.

import { elapsed, folderName, spending } from "../display.js";
import { h } from "../dom.js";
import { moment, say, t } from "../i18n.js";
import { facts, pill, progress } from "../parts.js";
import { runLink } from "../route.js";

const MOST_PLACES = 4;
const STANDINGS = {
  ready: ["good", "standing.ready"],
  outdated: ["wait", "standing.outdated"],
  pull_request: ["busy", "standing.pull_request"],
  landed: ["idle", "standing.landed"],
  applied: ["idle", "standing.applied"],
};

const tag = (tone, code) => h("span.pill.tag", { class: tone }, t(code));

function standing(run) {
  // Outside a git repository, work can only be applied.
  if (run.standing === "ready" && !run.branch) return tag("good", "standing.to_apply");
  return run.standing && tag(...STANDINGS[run.standing]);
}

/** A run that has agents at work is not waiting, even if its other tasks queue. */
export function whyWaiting({ stage, situation, running, needsPerson }) {
  const isAtWork = running > 0 && situation?.kind === "queued";
  return (stage || needsPerson) && situation && !isAtWork ? say(situation.title) : "";
}

const place = ({ member, lane, attempts }) =>
  (lane || attempts > 1) &&
  facts(member && h("strong", member), lane, attempts > 0 && t("fact.attempt", { n: attempts }));

/** On a workflow's board, `stage` is the column that it is in. */
export const card = (run, stage) =>
  h(
    "a.card",
    { key: run.runId, href: runLink(run.runId), class: run.archived ? "faded" : "" },
    h(".row.apart", pill(run.state), h("time", moment(run.endedAt ?? run.createdAt))),
    h("h3", run.label || run.runId),
    (run.standing || run.archived) &&
      h(".row.wrap", standing(run), run.archived && tag("idle", "board.archived")),
    whyWaiting(run) && h("p.detail", whyWaiting(run)),
    run.total > 0 && !run.workflow && progress(run),
    run.places
      .filter((each) => !stage || each.stage === stage)
      .slice(0, MOST_PLACES)
      .map(place),
    facts(
      folderName(run.workspacePath),
      !stage && run.workflow && `${run.workflow}: ${run.stage ?? run.lastStage}`,
      run.parentId && t("fact.child_run"),
      run.round > 0 && run.workflow && t("fact.round", { n: run.round }),
      run.total > 0 &&
        !run.workflow &&
        t("fact.progress", { done: run.completed, total: run.total }),
      run.status !== "load_failed" && elapsed(run),
      ...spending(run),
      run.priority !== 0 && t("fact.priority", { n: run.priority }),
    ),
  );
