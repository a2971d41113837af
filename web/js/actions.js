// What a person can do to a run, as buttons. The server's news brings the result to the page.

import { runPath, send, taskPath } from "./api.js";
import { ask } from "./dialog.js";
import { button, errorText, toast } from "./parts.js";
import { t } from "./words.js";

const post = (run, action, body) => send(`${runPath(run.runId)}/${action}`, body);

function atOnce(label, act, kind) {
  async function click({ currentTarget }) {
    currentTarget.disabled = true;
    await act().catch((error) => toast(errorText(error), "bad"));
    currentTarget.disabled = false;
  }
  return button(label, click, kind, { key: label });
}

const asking = (label, kind, question) =>
  button(label, () => ask({ title: label, confirm: label, ...question() }), kind, { key: label });

export const resume = (run, label = t("Resume"), kind = "primary") =>
  atOnce(label, () => post(run, "resume"), kind);

export const start = (run) => atOnce(t("Start"), () => post(run, "dispatch"), "primary");

const shown = ({ situation }) => ({ gate: situation.taskId, commit: situation.commit });

export const approve = (run, label, kind) =>
  atOnce(label, () => post(run, "approve", shown(run)), kind);

export const approveWithNote = (run, label, kind) =>
  asking(label, kind, () => ({
    body:
      run.situation.commit &&
      t("Your approval is for the commit {commit}, and no other.", {
        commit: run.situation.commit.slice(0, 10),
      }),
    label: t("Note (optional)"),
    act: (note) => post(run, "approve", { ...shown(run), note }),
  }));

export const reject = (run, label) =>
  asking(label, "", () => ({
    label: t("Note (optional)"),
    kind: "danger",
    act: (note) => post(run, "reject", { gate: run.situation.taskId, note }),
  }));

export const permit = (run, gate) =>
  atOnce(t("Allow"), () => post(run, "approve", { gate }), "primary");

export const refuse = (run, gate) =>
  asking(t("Refuse"), "", () => ({
    label: t("What it should do instead (optional)"),
    act: (note) => post(run, "reject", { gate, note }),
  }));

export const replan = (run) =>
  asking(t("Send back"), "", () => ({
    body: t("The planner sees its plan and your feedback, and plans again."),
    label: t("What should be different?"),
    act: (feedback) => post(run, "plan", { feedback }),
  }));

export const revise = (run, kind, { label = t("Ask for changes"), draft = () => "", sent } = {}) =>
  asking(label, kind, () => ({
    body: run.workflow
      ? t("The run goes back to the stage that last changed files.")
      : t("A worker makes the changes, and then the checks and the judge run again."),
    label: t("What should be different?"),
    value: draft(),
    required: true,
    act: (feedback) => post(run, "revise", { feedback }).then(sent),
  }));

export const retry = (run, taskId, question) =>
  asking(question ? t("Answer") : t("Retry"), "primary", () => ({
    body: question,
    label: question ? t("Your answer") : t("Guidance for the next attempt (optional)"),
    act: (reason) => post(run, "retry", { taskId, reason }),
  }));

export const markCompleted = (run, taskId, outcomes = []) =>
  outcomes.map((outcome) =>
    asking(outcomes[1] ? t("Mark as {outcome}", { outcome }) : t("Mark completed"), "", () => ({
      body: t("The edits of its last attempt land as they are, and the judge is told."),
      label: t("Your account, for the judge (optional)"),
      act: (resultText) =>
        send(`${taskPath(run.runId, taskId)}/mark-completed`, { resultText, outcome }),
    })),
  );

export const stop = (run) =>
  asking(t("Stop"), "", () => ({
    body: t("The agents are ended. Their work is kept, and you can resume later."),
    kind: "danger",
    act: () => post(run, "stop"),
  }));

export const rename = (run) =>
  asking(t("Rename"), "", () => ({
    label: t("Label"),
    value: run.label,
    oneLine: true,
    required: true,
    act: (label) => send(`${runPath(run.runId)}/label`, { label }, "PATCH"),
  }));

export const pause = (run) => atOnce(t("Pause"), () => post(run, "pause"));

export const pauseAll = (paused) =>
  atOnce(
    paused ? t("Resume everything") : t("Pause everything"),
    () => send(paused ? "resume" : "pause"),
    paused ? "primary" : "",
  );

export const unpark = (lane) =>
  atOnce(t("Unpark"), () => send(`lanes/${encodeURIComponent(lane)}/unpark`), "primary");

export const park = (lane) =>
  asking(t("Park"), "", () => ({
    body: t("No new attempt starts on it. Those that are running go on."),
    label: t("For how long, such as 2h (optional)"),
    oneLine: true,
    act: (duration) => send(`lanes/${encodeURIComponent(lane)}/park`, { duration }),
  }));

const BUDGETS = {
  max_tokens: ["maxTokens", "Tokens in all, such as 2m"],
  max_cost: ["maxCost", "Dollars in all"],
  deadline: ["deadline", "A new deadline, such as 2h or 07:30"],
};

export const raise = (run, budget) =>
  asking(t("Raise it"), "primary", () => ({
    label: t(BUDGETS[budget][1]),
    oneLine: true,
    required: true,
    act: (value) => post(run, "resume", { [BUDGETS[budget][0]]: value }),
  }));

export const remove = (run) =>
  asking(t("Remove"), "", () => ({
    body: t("Its directory is deleted for good, with all its logs."),
    kind: "danger",
    act: () => send("prune", { runs: [run.runId], force: true, confirm: true }),
  }));

export const archive = (run) =>
  atOnce(run.archived ? t("Unarchive") : t("Archive"), () =>
    post(run, "archive", { archived: !run.archived }),
  );

export function apply(run, commit = run.commit) {
  const force = !run.passed && run.status !== "completed";
  const what = t(
    "The changes are merged into your working tree in {path}. Nothing is staged or committed.",
    {
      path: run.workspacePath,
    },
  );
  return asking(force ? t("Apply anyway") : t("Apply"), force ? "" : "primary", () => ({
    body: force ? `${t("This run has not passed.")} ${what}` : what,
    kind: force ? "danger" : "primary",
    async act() {
      const { files } = await post(run, "apply", { force, commit });
      toast(t("Files changed in your working tree: {n}", { n: files.length }));
    },
  }));
}
