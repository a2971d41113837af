// The server says which actions are allowed. This turns each into a button or a link.
// Nothing here updates the page: the server's next change event does that.

import { runPath, send, taskPath } from "./api.js";
import { checkFields, readCheckFields } from "./check-settings.js";
import { ask } from "./dialog.js";
import { h } from "./dom.js";
import { say, t } from "./i18n.js";
import { button, errorText, toast } from "./parts.js";
import { runLink, taskLink } from "./route.js";

const post = (run, route, body) => send(`${runPath(run.runId)}/${route}`, body);
const postToLane = (lane, route, body) => send(`lanes/${encodeURIComponent(lane)}/${route}`, body);
const BUDGET_FIELDS = { max_tokens: "maxTokens", max_cost: "maxCost", deadline: "deadline" };

// By an action's name. Each gives `href` for a link, `now` for a button that acts at once, or else
// the arguments of `ask`. An action that is not here, such as `watch`, is only for a terminal.
const HANDLERS = {
  show_plan: (run) => ({ href: runLink(run.runId, "plan") }),
  show_diff: (run) => ({ href: runLink(run.runId, "review") }),
  show_task: (run, { target }) => ({ href: taskLink(run.runId, target) }),
  show_run: (run, { target }) => ({ href: runLink(target) }),
  show_queue: () => ({ href: "#/team" }),

  start: (run) => ({ now: () => post(run, "dispatch") }),
  pause: (run) => ({ now: () => post(run, "pause") }),
  resume: (run) => ({ now: () => post(run, "resume") }),
  resume_in_shell: (run) => HANDLERS.resume(run),
  archive: (run) => ({ now: () => post(run, "archive", { archived: true }) }),
  unarchive: (run) => ({ now: () => post(run, "archive", { archived: false }) }),
  pause_all: () => ({ now: () => send("pause") }),
  resume_all: () => ({ now: () => send("resume") }),
  unpark: (run, { target }) => ({ now: () => postToLane(target, "unpark") }),
  approve: (run, { target }) => ({ now: () => post(run, "approve", { gate: target }) }),

  approve_with_note(run, { target }) {
    const { commit } = run.situation;
    return {
      body: commit && t("dialog.approve.commit", { commit: commit.slice(0, 10) }),
      label: t("dialog.note"),
      act: (note) => post(run, "approve", { gate: target, commit, note }),
    };
  },
  reject: (run, { target }) => ({
    label: t("dialog.note"),
    kind: "danger",
    act: (note) => post(run, "reject", { gate: target, note }),
  }),
  refuse: (run, { target }) => ({
    label: t("dialog.refuse.label"),
    act: (note) => post(run, "reject", { gate: target, note }),
  }),
  replan: (run) => ({
    body: t("dialog.replan"),
    label: t("dialog.feedback"),
    act: (feedback) => post(run, "plan", { feedback }),
  }),
  revise: (run, { comments }) => ({
    body: t(run.workflow ? "dialog.revise.workflow" : "dialog.revise"),
    label: t("dialog.feedback"),
    value: comments?.asFeedback(),
    required: true,
    act: (feedback) => post(run, "revise", { feedback }).then(comments?.clear),
  }),
  retry: (run, { target }) => ({
    label: t("dialog.retry.label"),
    act: (reason) => post(run, "retry", { taskId: target, reason }),
  }),
  answer: (run, action) => ({
    ...HANDLERS.retry(run, action),
    body: action.question,
    label: t("dialog.answer.label"),
  }),
  change_checks: (run, { target, settings }) => ({
    body: t("dialog.change_checks"),
    fields: checkFields({ ...run.checkSettings, ...settings }),
    act: (text, form) => post(run, target ? "retry" : "resume", readCheckFields(form)),
  }),
  fail_check: (run, { target }) => ({
    now: () => send(`${taskPath(run.runId, target)}/mark-completed`, { outcome: "failed" }),
  }),
  mark_completed: (run, { target, outcome }) => ({
    body: t("dialog.mark_completed"),
    label: t("dialog.mark_completed.label"),
    act: (resultText) =>
      send(`${taskPath(run.runId, target)}/mark-completed`, { resultText, outcome }),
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
  apply: (run, { commit = run.commit }, force = false) => ({
    body: t(force ? "dialog.force_apply" : "dialog.apply", { path: run.workspacePath }),
    kind: force ? "danger" : "primary",
    async act() {
      const { files } = await post(run, "apply", { force, commit });
      toast(t("dialog.apply.done", { n: files.length }));
    },
  }),
  force_apply: (run, action) => HANDLERS.apply(run, action, true),
};

export const isLink = (action) => action.name.startsWith("show_");
export const isApply = (action) => ["apply", "force_apply"].includes(action.name);
export const hasControl = (action) => action.name in HANDLERS;
export const allowed = (run, name) => run.actions.find((action) => action.name === name);

/** The link or button for an action. One that has several outcomes gets a button for each. */
export function control(run, action, kind = "") {
  const { name, outcomes, purpose } = action;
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
    if (!now) return ask({ title: label, confirm: label, ...question });
    currentTarget.disabled = true;
    await now().catch((error) => toast(errorText(error), "bad"));
    currentTarget.disabled = false;
  }
  return button(label, click, kind, { key: label, title: purpose && say(purpose) });
}
