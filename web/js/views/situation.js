// Why a run is not moving, with the buttons that move it. On the board and on the run's page.

import * as act from "../actions.js";
import { h } from "../dom.js";
import { command, copyable } from "../parts.js";
import { runLink, taskLink } from "../route.js";
import { moment, t, waitsFor } from "../words.js";
import { draftKey } from "./plan.js";

const CAUSES = {
  spent: "The rounds of fixes are spent.",
  same_findings: "The judge's findings are the same as before the last fix.",
  same_checks: "The checks fail just as they did before the last fix.",
  undecided: "The judge cannot decide without you.",
  growing: "A task proposes many follow-ups, so the job is growing.",
  wide: "A fix touched many files.",
  max_tokens: "It has used all of its tokens.",
  max_cost: "It has used all of its money.",
  deadline: "Its deadline has passed.",
  rate: "The provider is limiting the rate of requests.",
  usage: "The usage limit is reached.",
  outage: "The provider is down or overloaded.",
  network: "The provider cannot be reached.",
  login: "It is not logged in. Log in, then try again.",
  billing: "The account is out of quota. Check its billing, then try again.",
  conflicts: "Its edits keep conflicting: say which side should win.",
  unlanded: "Its work is kept. Mend the cause, then mark it completed.",
  setup: "The set-up command has to work before any agent starts.",
  killed: "It keeps being killed: look for a lack of memory.",
  slow: "It always times out: give it longer, or split it up.",
  idle: "It always falls silent: see what it waits for.",
  invalid: "It never gave a valid answer: check the model, and that the agent is current.",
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
  "(end)": "End the run",
};

const GATES = {
  visits: "The stage {name} has had all of its visits",
  dispatch: "The stage {name} starts when you say so",
  stale: "The gate {name} has not passed the work as it now is",
};
const APPROVALS = { visits: "One more round", dispatch: "Start" };

const go = (label, href, kind = "") => h("a.button", { href, class: kind }, label);

function stuck(run, { taskId, kind, detail, outcomes }) {
  return [
    act.retry(run, taskId, kind === "blocked" ? detail : undefined),
    ...act.markCompleted(run, taskId, outcomes),
    run.status === "plan_failed" && act.replan(run),
    go(t("See what happened"), taskLink(run.runId, taskId)),
  ];
}

function lostEnvironment(run, { detail }) {
  // The server's own suggestion names the runs directory, if that is not the usual one.
  const suggested = run.next.find((step) => step.command.startsWith("kanban resume "));
  return [
    t("Its environment was lost, as in a reboot"),
    [act.resume(run, t("Resume with the server's variables"), "")],
    [
      h("p", t("The server does not have the values that the run was submitted with.")),
      detail && h("p", t("Missing or different: {names}", { names: detail })),
      h("p", t("To give it the project's variables, type this in the project's shell:")),
      copyable(suggested?.command ?? `kanban resume ${run.runId}`),
    ],
  ];
}

// Each gives a title, buttons and, if its `detail` is not just to be quoted, a body.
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
  gate: (run, { causes = [], name, reporter }) => [
    t(GATES[causes[0]] ?? "The gate {name} needs your decision", { name }),
    [
      reporter && go(t("Read the report"), taskLink(run.runId, reporter)),
      run.completed > 0 && go(t("See the changes"), runLink(run.runId, "review")),
      act.approveWithNote(run, t(APPROVALS[causes[0]] ?? "Approve"), "primary"),
      act.reject(run, t("Reject")),
    ],
  ],
  permission: (run, { taskId, name, detail }) => [
    t("{task} asks for a permission", { task: name }),
    [act.permit(run, taskId), act.refuse(run, taskId)],
    h(".request", command(detail)),
  ],
  external: (run, { name, until }) => [
    until
      ? t("The gate {name} is open, and is asked again at {time}", { name, time: moment(until) })
      : t("The gate {name} is being asked", { name }),
    [
      act.resume(run, t("Ask now")),
      act.approveWithNote(run, t("Overrule"), ""),
      act.reject(run, t("Reject")),
    ],
  ],
  unclaimed: (run, { taskId, name }) => [
    t("{task} waits for a pull worker", { task: taskId }),
    [copyable(`kanban claim --role ${name} --member NAME`)],
  ],
  claimed: (run, { taskId, name, until }) => [
    t("{name} has {task} until {time}", { name, task: taskId, time: moment(until) }),
    [],
  ],
  children: (run, { taskId, name, causes = [] }) => [
    t(
      causes.length ? "The child run of {task} needs you" : "The child run of {task} is under way",
      { task: taskId },
    ),
    [go(t("Open the child run"), runLink(name))],
  ],
  backoff: (run, { name, until }) => [
    t("{task} is tried again at {time}", { task: name, time: moment(until) }),
    [act.resume(run, t("Try now"))],
  ],
  blocked: (run, it) => [t("{task} has a question", { task: it.taskId }), stuck(run, it)],
  failed: (run, it) => [t("{task} failed", { task: it.taskId }), stuck(run, it)],
  parked: (run, { until, name, causes }) => [
    until
      ? t("The lane {name} is parked until {time}", { name, time: moment(until) })
      : t("The lane {name} is parked", { name }),
    [causes[0] === "manual" ? act.unpark(name) : act.resume(run, t("Try now"))],
  ],
  paused: (run, { causes }) =>
    causes[0] === "paused_all"
      ? [t("Everything is paused"), [act.pauseAll(true)]]
      : [t("Paused"), [act.resume(run)]],
  budget: (run, { name }) => [t("Its budget is spent"), [act.raise(run, name)]],
  queued: (run, { causes, name }) => [
    waitsFor({ kind: causes[0], name }),
    [go(t("See the queue"), "#/team")],
  ],
  stalled: (run, it) =>
    it.causes?.includes("environment")
      ? lostEnvironment(run, it)
      : [t("Nothing is driving this run"), [act.resume(run)]],
  stopped: (run) => [
    t(run.situation.detail ? "Stopped" : "Stopped. Its work is kept"),
    [act.resume(run)],
  ],
  stopping: () => [t("Stopping…"), []],
  archived: () => [t("Archived"), []],
  damaged: (run) => [t("Its files are damaged"), [act.remove(run)]],
  ended: (run) => [t("The run has ended"), [!run.completed && !run.workflow && act.replan(run)]],
};

export function situation(run, heading) {
  const all = run.situation ? [run.situation, ...(run.situation.others ?? [])] : [];
  return all.map((it) => row(run, it, heading));
}

function row(run, it, heading) {
  const [title, buttons, body = it.detail && h("blockquote", it.detail)] = KINDS[it.kind](run, it);
  const causes = (it.causes ?? [])
    .filter((cause) => cause in CAUSES)
    .map((cause) => t(CAUSES[cause]));
  // The server would start the plan that it has, not the one that is being edited.
  const hasDraft = ["approval", "held"].includes(it.kind) && draftKey(run.runId) in sessionStorage;
  if (hasDraft) causes.push(t("You have unsaved edits to the plan. Save or cancel them first."));
  if (hasDraft) buttons.length = 1;
  const isHere = (node) => node?.props.href === location.hash;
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
      h("strong", title),
      body,
      it.report && h("p.report", it.report),
      causes.length > 0 && h("p", causes.join(" ")),
    ),
    h(
      ".buttons",
      buttons.filter((node) => node && !isHere(node)),
    ),
  );
}
