// The server says which actions are allowed. This turns each into a button or a link.
// Nothing here updates the page: the server's next change event does that.

import { change, runPath, send } from "./api.js";
import { checkFields, readCheckFields } from "./check-settings.js";
import * as delivery from "./delivery.js";
import { ask } from "./dialog.js";
import { capitalized, dotted, messageEffect, shortCommit } from "./display.js";
import { h } from "./dom.js";
import { changePage } from "./guard.js";
import { say, t } from "./i18n.js";
import { button, clearProblems, copyable, errorText, toast } from "./parts.js";
import { runLink, taskLink } from "./route.js";
import { unsentWarning } from "./unsent.js";

/** Unlike `change`, this acts even if the run has changed since the user saw it. */
const post = (run, route, body) => send(`${runPath(run.runId)}/${route}`, body);
const changeTask = (run, id, route, body) =>
  change(run, `tasks/${encodeURIComponent(id)}/${route}`, body);
const postToLane = (lane, route, body) => send(`lanes/${encodeURIComponent(lane)}/${route}`, body);
const DECISIONS = [
  "approve",
  "approve_with_note",
  "reject",
  "revise",
  "choose",
  "archive",
  "remove",
];
const BUDGET_FIELDS = { max_tokens: "maxTokens", max_cost: "maxCost", deadline: "deadline" };

// By an action's name. Each gives `href` for a link, `now` for a button that acts at once, or else
// the arguments of `ask`. A dialog with no `body` of its own says where the action leads.
export const HANDLERS = {
  watch: null, // the page is always live
  edit_plan: null, // the plan's tab has the editor
  claim: null, // a situation shows the command

  show_plan: (run) => ({ href: runLink(run.runId, "plan") }),
  show_diff: (run, { target }) => ({ href: runLink(run.runId, "review", { task: target }) }),
  show_task: (run, { target }) => ({ href: taskLink(run.runId, target) }),
  show_run: (run, { target }) => ({ href: runLink(target ?? run.parentId) }),
  show_queue: () => ({ href: "#/team" }),

  start: (run) => ({ now: () => change(run, "dispatch") }),
  pause: (run) => ({ now: () => post(run, "pause") }),
  resume: (run) => ({ now: () => change(run, "resume") }),
  resume_in_shell: (run) => ({ now: () => change(run, "resume") }),
  archive: (run) => ({ now: () => change(run, "archive", { archived: true }) }),
  unarchive: (run) => ({ now: () => post(run, "archive", { archived: false }) }),
  pause_all: () => ({ now: () => send("pause") }),
  resume_all: () => ({ now: () => send("resume") }),
  unpark: (run, { target }) => ({ now: () => postToLane(target, "unpark") }),
  approve: (run, { target }) => ({ now: () => change(run, "approve", { gate: target }) }),

  approve_with_note(run, action) {
    const { commit } = run.situation;
    return {
      body: [
        leadsTo(action),
        commit && t("dialog.approve.commit", { commit: shortCommit(commit) }),
      ],
      label: t("dialog.note"),
      act: (note) => change(run, "approve", { gate: action.target, commit, note }),
    };
  },
  reject: (run, { target }) => ({
    label: t("dialog.note"),
    kind: "danger",
    act: (note) => change(run, "reject", { gate: target, note }),
  }),
  refuse: (run, { target }) => ({
    label: t("dialog.refuse.label"),
    act: (note) => change(run, "reject", { gate: target, note }),
  }),
  replan: (run) => ({
    body: t("dialog.replan"),
    label: t("dialog.feedback"),
    act: (feedback) => change(run, "plan", { feedback }),
  }),
  revise(run, { label }) {
    const isRevision = label.code !== "action.new_candidates";
    return {
      body: isRevision && t(run.workflow ? "dialog.revise.workflow" : "dialog.revise"),
      label: t("dialog.feedback"),
      required: true,
      act: (feedback) => change(run, "revise", { feedback }),
    };
  },
  retry: (run, { target }) => ({
    label: t("dialog.retry.label"),
    act: (reason) => change(run, "retry", { taskId: target, reason }),
  }),
  tell: (run, { target }) => ({
    body: messageEffect(run),
    label: t("dialog.tell.label"),
    required: true,
    takesPictures: true,
    act: (text, form, images) => change(run, "tell", { taskId: target, text, images }),
  }),
  answer: (run, action) => ({
    ...HANDLERS.tell(run, action),
    body: action.question,
    label: t("dialog.answer.label"),
  }),
  skip: (run, { target }) => ({
    body: t("dialog.skip"),
    kind: "danger",
    act: () => changeTask(run, target, "skip"),
  }),
  choose: (run, { target }) => ({ act: () => changeTask(run, target, "choose") }),
  change_checks: (run, { target, settings }) => ({
    body: t("dialog.change_checks"),
    fields: checkFields({ ...run.checkSettings, ...settings }),
    act: (text, form) => change(run, target ? "retry" : "resume", readCheckFields(form)),
  }),
  fail_check: (run, { target }) => ({
    now: () => changeTask(run, target, "mark-completed", { outcome: "failed" }),
  }),
  mark_completed: (run, { target, outcome }) => ({
    body: t("dialog.mark_completed"),
    label: t("dialog.mark_completed.label"),
    act: (resultText) => changeTask(run, target, "mark-completed", { resultText, outcome }),
  }),
  stop: (run) => ({ body: t("dialog.stop"), kind: "danger", act: () => post(run, "stop") }),
  rename: (run) => ({
    label: t("form.label"),
    value: run.label,
    oneLine: true,
    required: true,
    act: (label) => send(`${runPath(run.runId)}/label`, { label }, "PATCH"),
  }),
  park: (run, { target }) => ({
    body: t("dialog.park"),
    label: t("dialog.park.label"),
    oneLine: true,
    act: (duration) => postToLane(target, "park", { duration }),
  }),
  raise: (run, { target }) => ({
    label: t(`dialog.raise.${target}`),
    oneLine: true,
    required: true,
    act: (value) => post(run, "resume", { [BUDGET_FIELDS[target]]: value }),
  }),
  remove: (run) => ({
    body: t("dialog.remove"),
    kind: "danger",
    act: () => send("prune", { runs: [run.runId], force: true, confirm: true }),
  }),
  try: (run, { command }) => ({ body: [t("dialog.try"), copyable(command)] }),
  land: delivery.land,
  land_pr: delivery.openPullRequest,
  update: delivery.update,
  apply: delivery.apply,
  force_apply: delivery.apply,
};

export const isLink = (action) => action.name.startsWith("show_");
/** Whether it takes the run's changes out of the run. */
export const isDelivery = ({ name }) => ["land", "land_pr", "apply", "force_apply"].includes(name);
export const hasControl = (action) => Boolean(HANDLERS[action.name]);
export const allowed = (run, name) => run.actions.find((action) => action.name === name);

/** Whether it ends the review, so that unsent comments would be left behind. */
const endsReview = (action) => isDelivery(action) || DECISIONS.includes(action.name);

const leadsTo = ({ purpose }) =>
  purpose && t("dialog.leads_to", { purpose: capitalized(say(purpose)) });

/** The link or button for an action. One that has several outcomes gets a button for each. */
export function control(run, action, kind = "") {
  const { name, target, outcomes, purpose } = action;
  if (outcomes?.length > 1)
    return outcomes.map((outcome) => {
      const label = { code: "button.mark_as", params: { outcome } };
      return control(run, { ...action, outcomes: null, outcome, label }, kind);
    });

  const label = say(action.label);
  const handler = () => HANDLERS[name](run, action);
  if (isLink(action)) return h("a.button", { href: handler().href }, label);

  async function click({ currentTarget }) {
    const { now, ...question } = handler();
    const unsent = endsReview(action) && unsentWarning(run.runId);
    if (now && !unsent) return actAtOnce(currentTarget, now);
    const isAboutGate = run?.situation?.routes && target === run.situation.taskId;
    ask({
      act: now,
      ...question,
      // A gate's id is left out, so that a note outlives a refusal because the run had moved on.
      name: [name, run?.runId, isAboutGate ? "" : target].join(":"),
      title: label,
      subject: dotted(run?.label, target),
      body: [unsent, question.body || leadsTo(action)].flat(),
      confirm: label,
    });
  }
  return button(label, click, kind, { key: `${label} ${target}`, title: purpose && say(purpose) });
}

/** While it acts, the button is unarmed and not disabled, which would lose the focus. */
async function actAtOnce(element, act) {
  changePage(() => element.toggleAttribute("data-pending", true));
  await act().then(clearProblems, (error) => toast(errorText(error), "bad"));
  changePage(() => element.toggleAttribute("data-pending", false));
}
