// English is the source text. `zh.js` has the Chinese for each phrase.

import ZH from "./zh.js";

export const language = () =>
  localStorage.language ?? (navigator.language.startsWith("zh") ? "zh" : "en");

export function t(phrase, values = {}) {
  if (!(phrase in ZH)) console.warn(`No Chinese for: ${phrase}`);
  const text = language() === "zh" ? (ZH[phrase] ?? phrase) : phrase;
  return text.replace(/{(\w+)}/g, (_, name) => values[name]);
}

const STATES = {
  created: ["Not started", "idle"],
  pending: ["Pending", "idle"],
  planning: ["Planning", "busy"],
  running: ["Running", "busy"],
  batches_completed: ["Checking", "busy"],
  judging: ["Judging", "busy"],
  planned: ["Planned", "wait"],
  waiting: ["Waiting for you", "wait"],
  stalled: ["Stalled", "wait"],
  paused: ["Paused", "wait"],
  partial: ["Partly done", "wait"],
  blocked: ["Blocked", "wait"],
  batch_blocked: ["Blocked", "wait"],
  conflict: ["Merge conflict", "wait"],
  unlanded: ["Not landed", "bad"],
  provider: ["Provider error", "wait"],
  stopped: ["Stopped", "idle"],
  plan_empty: ["Nothing to do", "idle"],
  revised: ["Sent back", "idle"],
  stale: ["No longer counts", "wait"],
  void: ["No longer counts", "idle"],
  queued: ["Queued", "idle"],
  healthy: ["Healthy", "good"],
  parked: ["Parked", "wait"],
  probing: ["Being tried", "wait"],
  passed: ["Passed", "good"],
  completed: ["Completed", "good"],
  approved: ["Approved", "good"],
  ok: ["Succeeded", "good"],
  failed: ["Failed", "bad"],
  rejected: ["Rejected", "bad"],
  plan_failed: ["Planning failed", "bad"],
  judge_failed: ["No verdict", "bad"],
  load_failed: ["Damaged", "bad"],
  unknown: ["Lost", "bad"],
  lost: ["Lost", "bad"],
  timed_out: ["Timed out", "bad"],
  unmet: ["Contract unmet", "bad"],
  invalid: ["Invalid answer", "bad"],
  unresolved: ["Markers left", "bad"],
};

export const stateName = (state) => (STATES[state] ? t(STATES[state][0]) : state);
export const toneOf = (state) => STATES[state]?.[1] ?? "idle";

export function runState(run) {
  if (run.stalled) return "stalled";
  if (["unclaimed", "backoff"].includes(run.situation?.kind) && !run.running) return "queued";
  if (run.situation?.kind === "parked" && run.situation.until && !run.running) return "paused";
  if (run.situation?.kind === "paused" && !run.busy) return "paused";
  return run.status === "judged" ? run.verdict : run.status;
}

export function taskState(task) {
  if (["gate", "permit"].includes(task.kind))
    return task.outcome ?? (task.cause === "you" ? "waiting" : "running");
  if (task.kind === "child" && task.outcome === "failed") return "failed";
  if (task.cause === "blocked") return "blocked";
  return ["check", "judge"].includes(task.kind) && task.outcome ? task.outcome : task.status;
}

const UNSEEN = /(?![ \t\n])[\p{C}\p{Z}\p{Default_Ignorable_Code_Point}\u2800]/gu;

/** Names each character that would be invisible, pass for a space, or reorder those around it. */
export const revealed = (text) =>
  text.replace(
    UNSEEN,
    (found) => `⟨U+${found.codePointAt(0).toString(16).toUpperCase().padStart(4, "0")}⟩`,
  );

/** The engine names its own tasks in English. */
export function taskName(task) {
  if (["check", "permit"].includes(task.kind)) return revealed(task.name);
  const isOurs = task.name !== task.stage && task.name in ZH;
  return isOurs ? t(task.name) : task.name;
}

const WAITS = {
  you: "Waits for you",
  unstarted: "Not started",
  parked: "Waits for a parked lane",
  paused: "Paused",
  budget: "Waits for a higher budget",
  queued: "Waits for a free slot",
  unclaimed: "Waits for a pull worker",
  backoff: "Waits to be tried again",
  start: "Waits for you to start it",
  batch: "Waits for the batch before it",
};

export function waitsFor(blockage) {
  const { kind, name } = blockage ?? {};
  if (kind === "pool" && name !== "global") {
    const [, type, member] = name.match(/(\S+) (.*)/);
    if (type === "key") return t("Waits for another run with the key {name}", { name: member });
    if (type === "workflow")
      return t("Waits for the limit of the workflow {name}", { name: member });
    return type === "lane"
      ? t("Waits for the lane {name}", { name: member })
      : t("Waits for a slot of the role {name}", { name: member });
  }
  if (kind === "pool") return t("Waits for the limit on all runs");
  if (kind === "key") return t("Waits for another run with the key {name}", { name });
  if (kind === "probe" || kind === "parked") return t("Waits for the lane {name}", { name });
  return t(WAITS[kind === "paused_all" ? "paused" : (kind ?? "queued")]);
}

export function taskReason(task) {
  if (task.cause === "tasks") return t("Waits for {tasks}", { tasks: task.reason.slice(10) });
  return task.cause in WAITS ? t(WAITS[task.cause]) : task.reason;
}

export function duration(seconds) {
  const whole = Math.max(Math.round(seconds), 0);
  const [h, m, s] = [Math.floor(whole / 3600), Math.floor(whole / 60) % 60, whole % 60];
  if (h) return t("{h}h {m}m", { h, m });
  if (m) return t("{m}m {s}s", { m, s });
  return t("{s}s", { s: seconds < 0.95 ? Math.max(seconds, 0).toFixed(1) : s });
}

export const number = (value) => value.toLocaleString(language());
export const tokens = (value) =>
  t("{n} tokens", { n: value.toLocaleString("en", { notation: "compact" }) });

export const money = ({ cost, costIsPartial }) =>
  cost != null && `${costIsPartial ? "≥ " : ""}$${cost.toFixed(2)}`;

export function size(bytes) {
  const unit = bytes < 1e3 ? 0 : bytes < 1e6 ? 1 : 2;
  return `${+(bytes / 1000 ** unit).toFixed(1)} ${["B", "kB", "MB"][unit]}`;
}

export function moment(time) {
  const date = new Date(time);
  const isToday = date.toDateString() === new Date().toDateString();
  const day = isToday ? {} : { month: "short", day: "numeric" };
  return date.toLocaleString(language(), { ...day, hour: "numeric", minute: "2-digit" });
}

export const seconds = (from, to) => ((to ? Date.parse(to) : Date.now()) - Date.parse(from)) / 1000;
export const elapsed = (run) => duration(seconds(run.createdAt, run.busy ? null : run.workedUntil));
export const timeSpent = (task) =>
  task.attempts.reduce((sum, a) => sum + seconds(a.startedAt, a.endedAt), 0);
export const folderName = (path) => path.split("/").pop() || path;
