// Why a run is not moving, with the buttons that move it. On the board and on the run's page.

import * as act from "../actions.js";
import { h } from "../dom.js";
import { runLink, taskLink } from "../route.js";
import { moment, t } from "../words.js";

const CAUSES = {
  spent: "The rounds of fixes are spent.",
  same_findings: "The judge's findings are the same as before the last fix.",
  same_checks: "The checks fail just as they did before the last fix.",
  undecided: "The judge cannot decide without you.",
  growing: "A task proposes many follow-ups, so the job is growing.",
  wide: "A fix touched many files.",
  rate: "The provider is limiting the rate of requests.",
  usage: "The usage limit is reached.",
  outage: "The provider is down or overloaded.",
  network: "The provider cannot be reached.",
  login: "Codex is not logged in. Run “codex login”, then resume.",
  billing: "The account is out of quota. Check its billing, then resume.",
  conflicts: "Its edits keep conflicting: say which side should win.",
  unlanded: "Its work is kept. Mend the cause, then mark it completed.",
  setup: "The set-up command has to work before any agent starts.",
  killed: "It keeps being killed: look for a lack of memory.",
  slow: "It always times out: give it longer, or split it up.",
  idle: "It always falls silent: see what it waits for.",
  invalid: "It never gave a valid answer: check the model, and that Codex is current.",
  unmet: "It never meets its contract: tell it what is missing.",
  crash: "It crashed the same way twice: the cause is likely outside it.",
  rejected: "You rejected it.",
  empty: "The plan has no tasks.",
  unapplied: "It passed, but could not be applied.",
  checks: "A check failed.",
  verdict: "The judge did not pass it.",
};
const ROUTES = {
  fix: "One more round",
  "follow-up": "Do the follow-ups",
  check: "Go on to the checks",
  end: "End the run",
};

const go = (label, href, kind = "") => h("a.button", { href, class: kind }, label);

function stuck(run, { taskId, kind, detail }) {
  return [
    act.retry(run, taskId, kind === "blocked" ? detail : undefined),
    !["plan", "check", "judge"].includes(run.stage) && act.markCompleted(run, taskId),
    run.stage === "plan" && act.replan(run),
    go(t("See what happened"), taskLink(run.runId, taskId)),
  ];
}

const KINDS = {
  approval: (run) => [
    t("The plan needs your approval"),
    [
      go(t("Read the plan"), runLink(run.runId, "plan")),
      act.approve(run, t("Approve"), "primary"),
      act.replan(run),
      act.reject(run, t("Reject")),
    ],
  ],
  held: (run) => [
    t("Planned, and held"),
    [go(t("Read the plan"), runLink(run.runId, "plan")), act.start(run), act.replan(run)],
  ],
  unstarted: (run) => [t("Created, and not started"), [act.start(run)]],
  escalation: (run, { routes }) => [
    t("It needs your decision"),
    [
      act.revise(run, "primary"),
      act.approve(run, t(ROUTES[routes.approved])),
      act.reject(run, t(ROUTES[routes.rejected])),
    ],
  ],
  blocked: (run, it) => [t("{task} has a question", { task: it.taskId }), stuck(run, it)],
  failed: (run, it) => [t("{task} failed", { task: it.taskId }), stuck(run, it)],
  paused: (run, { until }) => [
    until ? t("Paused until {time}", { time: moment(until) }) : t("Paused until you resume it"),
    [act.resume(run, until ? t("Try now") : t("Resume"))],
  ],
  stalled: (run) => [t("Nothing is driving this run"), [act.resume(run)]],
  stopped: (run) => [t("Stopped. Its work is kept"), [act.resume(run)]],
  stopping: () => [t("Stopping…"), []],
  archived: () => [t("Archived"), []],
  damaged: () => [t("Its files are damaged"), []],
  ended: (run) => [t("The run has ended"), [!run.completed && act.replan(run)]],
};

export function situation(run, heading) {
  const all = run.situation ? [run.situation, ...(run.situation.others ?? [])] : [];
  return all.map((it) => row(run, it, heading));
}

function row(run, it, heading) {
  const [title, buttons] = KINDS[it.kind](run, it);
  const causes = (it.causes ?? [])
    .filter((cause) => cause in CAUSES)
    .map((cause) => t(CAUSES[cause]));
  const isHere = (node) => node?.props.href === location.hash;
  return h(
    "article.situation",
    { key: `${run.runId} ${it.taskId}`, class: run.needsPerson ? "urgent" : "" },
    h(
      ".text",
      heading,
      h("strong", title),
      it.detail && h("blockquote", it.detail),
      causes.length > 0 && h("p", causes.join(" ")),
    ),
    h(
      ".buttons",
      buttons.filter((node) => node && !isHere(node)),
    ),
  );
}
