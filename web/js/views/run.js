// One run: its heading, its situation, and a tab or a task below.

import { control, hasControl, isDelivery } from "../actions.js";
import { get, Resource, runPath } from "../api.js";
import { pullRequestLink } from "../delivery.js";
import { elapsed, folderName, money, revealed, spending, tokens, toneOf } from "../display.js";
import { h } from "../dom.js";
import { language, moment, say, t } from "../i18n.js";
import { breadcrumbs, copyable, facts, loaded, panel, pill, tabs } from "../parts.js";
import { runLink, workflowLink } from "../route.js";
import { unsentCount } from "../unsent.js";
import { candidates } from "./candidates.js";
import { decisions } from "./decisions.js";
import { graph } from "./graph.js";
import { messageBox, messagePanel } from "./messages.js";
import { landedCommits, landingProgress, withNextSteps } from "./outcome.js";
import { planTab } from "./plan.js";
import { proof } from "./proof.js";
import { reportList } from "./reports.js";
import { reviewTab } from "./review.js";
import { situation } from "./situation.js";
import { taskBoard } from "./task-board.js";
import { taskPage } from "./task.js";
import { timeline } from "./timeline.js";
import { workflowGraph } from "./workflow-graph.js";

const TABS = {
  "": "tab.tasks",
  graph: "tab.graph",
  timeline: "tab.timeline",
  plan: "tab.plan",
  review: "tab.review",
  reports: "tab.reports",
  history: "tab.history",
};

export function runView(runId) {
  const read = (name) => new Resource(() => get(`${runPath(runId)}/${name}`));
  const status = new Resource(async () => {
    const { run } = await get(`${runPath(runId)}/status`);
    return { ...run, all: [...run.steps, ...run.tasks].sort((a, b) => a.position - b.position) };
  });
  const doing = read("doing");
  const result = read("result");
  const history = read("events");
  const job = read("task-text");
  const reports = read("reports");
  const resourcesOf = (tab) =>
    ({ "": [result, reports], reports: [reports], history: [history] })[tab] ?? [];
  const box = messageBox(runId);
  const plan = planTab(runId);
  const review = reviewTab(runId);
  let task = null;
  let shown = "";

  const pages = {
    "": (run) => [
      run.isQuestion && pages.reports(run),
      run.standing === "landed" && result.use().data?.landed && landedCommits(result.data.landed),
      run.steps.some((step) => step.outcome && !["plan", "trial"].includes(step.kind)) &&
        proof(run, result.use().data?.result),
      candidates(run),
      decisions(run),
      messagePanel(run.isQuestion ? unanswered(run) : run.messages, box(run, run.actions)),
      taskBoard(run, new Map(Object.entries(doing.use().data?.wordings ?? {}))),
    ],
    graph,
    timeline,
    plan: (run) => [
      panel(
        t("form.job"),
        loaded(job, (text) => h("p.verbatim", text)),
      ),
      run.definition ? workflowGraph(run.definition, (id) => stageNote(run, id)) : plan.render(run),
    ],
    review: review.render,
    reports: (run) => loaded(reports, (data) => reportList(run, data.reports)),
    history: () => loaded(history, ({ events }) => h("ol.panel.history", events.map(historyRow))),
  };

  function content(run, { parts: [, , tab = "", taskId], query }) {
    if (tab === "tasks" && taskId) {
      if (task?.id !== taskId) task = taskPage(runId, taskId);
      return task.render(run, query);
    }
    task = null;
    tab = Object.hasOwn(pages, tab) ? tab : "";
    // What a hidden tab shows is read again when it is opened, not at each change.
    if (tab !== shown) resourcesOf(tab).forEach((each) => each.refreshIfUsed());
    shown = tab;
    const unsent = unsentCount(run.runId);
    const links = Object.entries(TABS).map(([name, label]) => [
      name,
      [
        t(name === "plan" && run.workflow ? "form.workflow" : label),
        name === "review" && unsent > 0 && h("span.count", t("comment.count", { n: unsent })),
      ],
      runLink(runId, name),
    ]);
    // The review has its own buttons for taking the changes, which act on what it shows.
    const isOffered = (action) => !(tab === "review" && isDelivery(action));
    const offered = withNextSteps({ ...run, actions: run.actions.filter(isOffered) });
    return [
      heading(offered),
      landingProgress(run),
      situation(offered),
      tabs(links, tab),
      h(".tab", { key: tab }, pages[tab](run, query)),
    ];
  }

  return {
    title: () => status.data?.label ?? "",
    onChange(changed) {
      const id = status.data?.runId ?? runId;
      const hasChanged = changed.everything || changed.runs.includes(id);
      if (hasChanged) [status, ...resourcesOf(shown)].forEach((each) => each.refreshIfUsed());
      if (hasChanged && job.error) job.refresh();
      if (!hasChanged && !changed.activity.includes(id)) return;
      doing.refreshIfUsed();
      task?.onChange(hasChanged);
    },
    render: (route) => loaded(status, (run) => content(run, route)),
  };
}

function stageNote(run, id) {
  const last = run.all.findLast((task) => task.stage === id);
  if (!run.stage && id === run.lastStage) return { tone: toneOf(run.state) };
  return (
    last && {
      tone: last.status === "pending" && last.kind !== "gate" ? "busy" : toneOf(last.state),
    }
  );
}

/** An answered follow-up is shown with its answer. */
const unanswered = (run) =>
  run.messages.filter(
    ({ receivedBy }) => !run.tasks.some(({ id, outcome }) => outcome && receivedBy.includes(id)),
  );

function heading(run) {
  const hasEnded = !run.stage && !run.archived;
  // No button is shown twice: the situation and the message box have their own.
  const elsewhere = ["tell", ...(run.situation?.actions ?? []).map(({ name }) => name)];
  const buttons = run.actions.filter((each) => hasControl(each) && !elsewhere.includes(each.name));
  return h(
    "header.heading",
    breadcrumbs(run.workflow && h("a", { href: workflowLink(run.workflow) }, run.workflow)),
    h(
      ".row.wrap",
      h("h1", run.label),
      pill(run.state),
      run.standing === "landed" && h("span.pill.good", t("run.landed")),
      run.applied && h("span.pill.good", t("run.applied")),
      h("span.grow"),
      h(
        ".buttons",
        { "data-subject": hasEnded && run.commit },
        buttons.map((action) => control(run, action)),
      ),
    ),
    facts(
      run.parentId && h("a", { href: runLink(run.parentId) }, t("run.parent")),
      run.after && h("a", { href: runLink(run.after) }, t("run.after")),
      pullRequestLink(run),
      h("span", { title: run.workspacePath }, folderName(run.workspacePath)),
      moment(run.createdAt),
      elapsed(run),
      run.total > 0 && t("fact.progress", { done: run.completed, total: run.total }),
      run.skipped > 0 && t("fact.skipped", { n: run.skipped }),
      run.round > 0 && t("fact.round", { n: run.round }),
      ...spending(run),
      run.maxTokens && t("fact.budget", { limit: tokens(run.maxTokens) }),
      run.maxCost && t("fact.budget", { limit: money({ cost: run.maxCost }) }),
      run.deadline && t("fact.deadline", { time: moment(run.deadline) }),
    ),
    h(
      ".row.wrap",
      run.branch && !run.includesUncommitted && copyable(run.branch),
      run.attachCommand && copyable(run.attachCommand),
    ),
    hasEnded && uncommittedWarning(run),
  );
}

function uncommittedWarning(run) {
  const isPending = run.commit !== run.baseCommit && run.standing !== "landed";
  if (!run.includesUncommitted || !isPending || run.parentId) return null;
  const advice = t(run.applied ? "run.private.commit" : "run.private.apply");
  return h("p.caution", t("run.private"), " ", advice);
}

const historyRow = (event) =>
  h(
    "li",
    h("time", new Date(event.at).toLocaleTimeString(language())),
    h("span.verbatim", revealed(say(event.wording))),
  );
