// Every attempt on one axis, and where the time went.

import { attemptName, attemptState, dotted, seconds, taskName, toneOf } from "../display.js";
import { h } from "../dom.js";
import { duration, stateName, t } from "../i18n.js";
import { empty, facts, panel } from "../parts.js";
import { taskLink } from "../route.js";

const PHASES = {
  plan: "phase.plan",
  work: "phase.work",
  check: "phase.check",
  judge: "phase.judge",
  child: "phase.child",
  none: "phase.none",
};
const WIDEST_GAP = 0.08; // of the working time: a night's wait must not squeeze the work to a line

const phaseOf = ({ kind }) => (kind === "compare" ? "judge" : kind);
const isRoutine = (state) => ["ok", "passed", "ran", "running"].includes(state);

function caption({ task, attempt, from, to }) {
  const state = attemptState(task, attempt);
  return `${isRoutine(state) ? "" : `${stateName(state)} `}${duration(to - from)}`;
}

export function timeline(run) {
  const at = (time) => seconds(run.createdAt, time);
  const rows = run.all
    .filter((task) => task.attempts.length && task.kind !== "permit")
    .map((task) => ({
      task,
      bars: task.attempts.map((attempt) => ({
        task,
        attempt,
        from: at(attempt.startedAt),
        to: at(attempt.endedAt),
      })),
    }))
    .sort((a, b) => a.bars[0].from - b.bars[0].from);
  if (!rows.length) return empty(t("timeline.empty"));

  const all = rows.flatMap((row) => row.bars).sort((a, b) => a.from - b.from);
  // A trial takes no time of its own: it runs beside an agent, or while a check waits for it.
  const bars = all.filter(({ task }) => task.kind !== "trial");
  const last = all.reduce((latest, { to }) => Math.max(latest, to), 0);
  const { spent, gaps, end } = timeByPhase(bars, run.busy ? at(null) : last);
  const place = scale(gaps, end, end - spent.none);
  const span = ({ from, to }) => `left: ${place(from)}%; width: ${place(to) - place(from)}%`;

  function bar(each) {
    const { task, attempt, from, to } = each;
    const state = attemptState(task, attempt);
    const took = duration(to - from);
    const label = dotted(task.id, attemptName(task, attempt), stateName(state), took);
    const href = taskLink(run.runId, task.id, { attempt: attempt.number });
    const tone = isRoutine(state) ? `phase-${phaseOf(task)} ${state}` : toneOf(state);
    return h(
      "a.span",
      { href, title: label, "aria-label": label, class: tone, style: span(each) },
      place(to) - place(from) > 5 && caption(each),
    );
  }

  const gap = (each) =>
    h("span", { style: span(each), title: `${t("phase.none")} ${duration(each.to - each.from)}` });
  const lane = ({ task, bars }) =>
    h(
      ".lane",
      { key: task.id },
      h("a", { href: taskLink(run.runId, task.id), title: taskName(task) }, task.id),
      h("small", dotted(...bars.map(caption))),
      h(".track", bars.map(bar)),
    );
  const longGaps = gaps.filter(({ from, to }) => to - from > end / 50);
  return [
    breakdown(spent, end, bars),
    h(".panel.timeline", h(".gaps", longGaps.map(gap)), rows.map(lane)),
  ];
}

function breakdown(spent, end, bars) {
  const phases = Object.keys(PHASES).filter((phase) => spent[phase] > end / 500);
  const share = (phase) =>
    h("span", { class: `phase-${phase}`, style: `flex-grow: ${spent[phase] / end}` });
  const label = (phase) =>
    h("span", h("i", { class: `phase-${phase}` }), `${t(PHASES[phase])} ${duration(spent[phase])}`);
  const wasted = bars.filter(({ attempt }) => attempt.ending && attempt.ending.kind !== "ok");
  const lost = wasted.reduce((sum, { from, to }) => sum + to - from, 0);
  return panel(
    [t("timeline.title"), h("span.quiet", duration(end))],
    h(".breakdown", phases.map(share)),
    h(".legend", phases.map(label)),
    wasted.length > 0 && facts(t("timeline.wasted", { n: wasted.length }), duration(lost)),
  );
}

/** Wall-clock time by phase, counting tasks that ran side by side once. */
function timeByPhase(bars, now) {
  const spent = Object.fromEntries(Object.keys(PHASES).map((phase) => [phase, 0]));
  const gaps = [];
  let end = 0;
  for (const { task, from, to } of [...bars, { task: { kind: "none" }, from: now, to: now }]) {
    if (from > end) gaps.push({ from: end, to: from });
    spent.none += Math.max(from - end, 0);
    spent[phaseOf(task)] += Math.max(to - Math.max(from, end), 0);
    end = Math.max(end, to);
  }
  return { spent, gaps, end };
}

function scale(gaps, end, working) {
  const cuts = gaps
    .map(({ from, to }) => ({ to, cut: to - from - working * WIDEST_GAP }))
    .filter(({ cut }) => cut > 0);
  const shrunk = (time) =>
    cuts.reduce((rest, { to, cut }) => (time >= to ? rest - cut : rest), time);
  return (time) => (100 * shrunk(time)) / shrunk(end);
}
