// Why a run is not moving, with the buttons that move it. On the board and on the run's page.

import { control, hasControl, isLink } from "../actions.js";
import { h } from "../dom.js";
import { say, t } from "../i18n.js";
import { command, copyable } from "../parts.js";
import { runLink } from "../route.js";
import { planDraft } from "./plan.js";
import { findingList } from "./proof.js";
import { sentences } from "./tests.js";

const TO_TYPE = ["claim", "resume_in_shell"]; // shown as commands, to be run in a terminal
const NEVER_PRIMARY = ["remove", "force_apply"];

export const situationsOf = (run) =>
  run.situation ? [run.situation, ...(run.situation.others ?? [])] : [];

export const situation = (run) => situationsOf(run).map((it) => situationRow(run, it));

/** For a list of runs, where each row must say which run it is about. */
export function namedSituation(run) {
  const heading = h("a.of", { href: runLink(run.runId) }, run.label || run.runId);
  return situationsOf(run).map((it) => situationRow(run, it, heading));
}

export function situationRow(run, it, heading) {
  const actions = (it.actions ?? []).map((action) => ({ ...action, question: it.detail }));
  const links = actions.filter(isLink).map((action) => control(run, action));
  // A candidate is chosen on its own card, where it can be compared.
  const buttons = actions.filter(
    (action) => hasControl(action) && !isLink(action) && action.name !== "choose",
  );
  // Once the work has passed, a revision is possible but is not the next step.
  const isPrimary = (action) =>
    action === buttons[0] &&
    !NEVER_PRIMARY.includes(action.name) &&
    !(action.name === "revise" && run.standing);
  // The server would start the plan that it has, not the one that is being edited.
  const hasDraft = ["approval", "held"].includes(it.kind) && planDraft(run.runId).read() !== null;
  return h(
    "article.situation",
    {
      key: `${run.runId} ${it.taskId}`,
      class: run.needsPerson ? "urgent" : "",
      // A run at rest changes only if someone changes it, as by replacing its plan.
      "data-subject": JSON.stringify([{ ...it, others: null }, run.busy || run.updatedAt]),
    },
    h(
      ".text",
      heading,
      h("strong", say(it.title)),
      quote(it),
      it.breaches ? sentences(it.breaches, !heading) : it.hint && h("p.verbatim", say(it.hint)),
      it.report && h("p.report", it.reporter && h("code", `${it.reporter}: `), it.report),
      it.findings && h(".evidence", findingList(run, it.findings)),
      it.moreFindings && h("p", t("proof.more_tests", { n: it.moreFindings })),
      hasDraft && h("p", t("plan.unsaved")),
      actions
        .filter(({ name }) => TO_TYPE.includes(name))
        .map((action) => h("p", copyable(action.command), " ", say(action.purpose))),
    ),
    h(
      ".buttons",
      links.filter((link) => link.props.href !== location.hash),
      !hasDraft &&
        buttons.map((action) => control(run, action, isPrimary(action) ? "primary" : "")),
    ),
  );
}

function quote({ kind, causes, detail, quotesDetail = true }) {
  if (!detail || !quotesDetail) return null;
  if (causes?.includes("pull_request")) return null; // the heading links to it
  return kind === "permission" ? h(".request", command(detail)) : h("blockquote", detail);
}
