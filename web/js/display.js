// How runs, tasks and their numbers are shown.

import { duration, say, t } from "./i18n.js";

const TONES = {
  busy: "planning running batches_completed judging",
  wait: `planned waiting stalled paused partial blocked batch_blocked conflict provider stale parked
    probing unproved excused stopped`,
  good: "healthy passed completed approved ok survived chosen",
  bad: `failed rejected plan_failed judge_failed load_failed unknown lost timed_out unmet invalid
    unresolved unlanded needs_setting dropped`,
};
const TONE_OF = new Map(
  Object.entries(TONES).flatMap(([tone, states]) =>
    states.split(/\s+/).map((each) => [each, tone]),
  ),
);

/** By the `tone` that the server gives a line of the proof or an annotation. */
export const LINE_TONES = { ok: "good", warning: "wait", failed: "bad", note: "idle" };

export const toneOf = (state) => TONE_OF.get(state) ?? "idle";

/** A check's or a judge's last attempt shows the task's outcome, and not just that it ran. */
export function attemptState(task, attempt) {
  const kind = attempt.ending?.kind ?? "running";
  const state = kind === "ok" && attempt === task.attempts.at(-1) && task.state;
  return state && state !== "completed" ? state : kind;
}

/** Not its `number`, which goes on from an earlier task that had the same directory. */
export const attemptName = (task, attempt) =>
  t("fact.attempt", { n: task.attempts.indexOf(attempt) + 1 });

/** What a message would do to the run now. */
export function messageEffect(run) {
  const kind = run.situation?.kind;
  if (run.isQuestion) return t("message.box.question");
  if (kind === "stopped") return t("message.box.stopped");
  if (kind === "approval" || kind === "held") return t("message.box.plan");
  const isAtRest = !run.stage || ["gate", "escalation", "external"].includes(kind);
  return t(isAtRest ? "message.box.revision" : "message.box");
}

const UNSEEN = /(?![ \t\n])[\p{C}\p{Z}\p{Default_Ignorable_Code_Point}\u2800]/gu;

/** Names each character that would be invisible, pass for a space, or reorder those around it. */
export const revealed = (text) =>
  text.replace(
    UNSEEN,
    (found) => `⟨U+${found.codePointAt(0).toString(16).toUpperCase().padStart(4, "0")}⟩`,
  );

export const taskName = (task) =>
  ["check", "permit"].includes(task.kind) ? revealed(task.name) : say(task.title, task.name);

export const taskSummary = (task) => say(task.summaryWording, task.summary);

export const dotted = (...parts) => parts.filter(Boolean).join(" · ");

export const capitalized = (text) => text.charAt(0).toUpperCase() + text.slice(1);

export const taskReason = (task) => (task.wording ? capitalized(say(task.wording)) : task.reason);

export const tokens = (value) =>
  t("unit.tokens", { n: value.toLocaleString("en", { notation: "compact" }) });

export const money = ({ cost, costIsPartial }) =>
  cost != null && `${costIsPartial ? "≥ " : ""}$${cost.toFixed(2)}`;

/** The tokens and the cost of a run or a task, as far as they are known. */
export const spending = (spender) => [spender.tokens > 0 && tokens(spender.tokens), money(spender)];

export const shortCommit = (commit) => commit.slice(0, 10);

export function size(bytes) {
  const rounded = (value) => Number(value.toFixed(1));
  if (bytes < 1e3) return `${bytes} B`;
  return bytes < 1e6 ? `${rounded(bytes / 1e3)} kB` : `${rounded(bytes / 1e6)} MB`;
}

export const seconds = (from, to) => ((to ? Date.parse(to) : Date.now()) - Date.parse(from)) / 1000;
export const elapsed = (run) => duration(seconds(run.createdAt, run.busy ? null : run.workedUntil));
export const timeSpent = (task) =>
  task.attempts.reduce((sum, a) => sum + seconds(a.startedAt, a.endedAt), 0);
export const folderName = (path) => path.split("/").pop() || path;
