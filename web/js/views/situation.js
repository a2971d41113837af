// Why a run is not moving, with the buttons that move it. On the board and on the run's page.

import { control, hasControl, isLink } from "../actions.js";
import { h } from "../dom.js";
import { say, t } from "../i18n.js";
import { command, copyable } from "../parts.js";
import { draftKey } from "./plan.js";
import { sentences } from "./tests.js";

const TO_TYPE = ["claim", "resume_in_shell"]; // shown as commands, to be run in a terminal

export function situation(run, heading) {
  const all = run.situation ? [run.situation, ...(run.situation.others ?? [])] : [];
  return all.map((it) => row(run, it, heading));
}

function row(run, it, heading) {
  const actions = (it.actions ?? []).map((action) => ({ ...action, question: it.detail }));
  const links = actions.filter(isLink).map((action) => control(run, action));
  const buttons = actions.filter((action) => hasControl(action) && !isLink(action));
  const isPrimary = (action) => action === buttons[0] && action.name !== "remove";
  // The server would start the plan that it has, not the one that is being edited.
  const hasDraft = ["approval", "held"].includes(it.kind) && draftKey(run.runId) in sessionStorage;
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
      it.report && h("p.report", it.report),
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

function quote({ kind, detail, quotesDetail = true }) {
  if (!detail || !quotesDetail) return null;
  return kind === "permission" ? h(".request", command(detail)) : h("blockquote", detail);
}
