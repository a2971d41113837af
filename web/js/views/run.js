// One run: its heading, its situation, and a tab or a task below.

import * as act from "../actions.js";
import { get, Resource, runPath } from "../api.js";
import { h } from "../dom.js";
import { copyable, facts, loaded, pill, tabs } from "../parts.js";
import { runLink, workflowLink } from "../route.js";
import {
  elapsed,
  language,
  moment,
  money,
  revealed,
  runState,
  t,
  taskState,
  tokens,
  toneOf,
} from "../words.js";
import { decisions } from "./decisions.js";
import { graph } from "./graph.js";
import { planTab } from "./plan.js";
import { proof } from "./proof.js";
import { reviewTab } from "./review.js";
import { situation } from "./situation.js";
import { taskBoard } from "./task-board.js";
import { taskPage } from "./task.js";
import { timeline } from "./timeline.js";
import { workflowGraph } from "./workflow-graph.js";

const TABS = {
  "": "Tasks",
  graph: "Graph",
  timeline: "Timeline",
  plan: "Plan",
  review: "Review",
  history: "History",
};

export function runView(runId) {
  const read = (name) => new Resource(() => get(`${runPath(runId)}/${name}`));
  const status = new Resource(async () => {
    const { run } = await get(`${runPath(runId)}/status`);
    return { ...run, all: [...run.steps, ...run.tasks].sort((a, b) => a.position - b.position) };
  });
  const [doing, result, history, job] = ["doing", "result", "events", "task-text"].map(read);
  const [plan, review] = [planTab(runId), reviewTab(runId)];
  let task = null;
  let shown = "";

  const pages = {
    "": (run) => [
      run.steps.some((step) => step.outcome && step.kind !== "plan") &&
        proof(run, result.use().data?.result),
      decisions(run),
      taskBoard(run, doing.use().data?.actions ?? {}),
    ],
    graph,
    timeline,
    plan: (run) => [
      h(
        "section.panel",
        h("h2", t("The job")),
        loaded(job, (text) => h("p.verbatim", text)),
      ),
      run.definition ? workflowGraph(run.definition, (id) => stageNote(run, id)) : plan.render(run),
    ],
    review: (run, query) => review.render(run, query),
    history: () => loaded(history, ({ events }) => h("ol.panel.history", events.map(historyRow))),
  };

  function content(run, { parts: [, , tab = "", taskId], query }) {
    if (tab === "tasks" && taskId) {
      if (task?.id !== taskId) task = taskPage(runId, taskId);
      return task.render(run, query);
    }
    task = null;
    tab = tab in pages ? tab : "";
    // What a hidden tab shows is read again when it is opened, not at each change.
    if (tab !== shown) ({ "": result, history })[tab]?.refreshIfUsed();
    shown = tab;
    const links = Object.entries(TABS).map(([name, label]) => [
      name,
      t(name === "plan" && run.workflow ? "Workflow" : label),
      runLink(runId, name),
    ]);
    return [
      heading(run, tab),
      situation(run),
      tabs(links, tab),
      h(".tab", { key: tab }, pages[tab](run, query)),
    ];
  }

  return {
    title: () => status.data?.label ?? "",
    hear(news) {
      const id = status.data?.runId ?? runId;
      const hasChanged = news.everything || news.runs.includes(id);
      if (hasChanged)
        [status, job.error && job, { "": result, history }[shown]].forEach((each) =>
          each?.refreshIfUsed(),
        );
      if (!hasChanged && !news.activity.includes(id)) return;
      doing.refreshIfUsed();
      task?.hear(hasChanged);
    },
    render: (route) => loaded(status, (run) => content(run, route)),
  };
}

function stageNote(run, id) {
  const last = run.all.findLast((task) => task.stage === id);
  if (!run.stage && id === run.lastStage) return { tone: toneOf(runState(run)) };
  return (
    last && {
      tone: last.status === "pending" && last.kind !== "gate" ? "busy" : toneOf(taskState(last)),
    }
  );
}

function heading(run, tab) {
  const hasChanges = run.commit !== run.baseCommit;
  const hasEnded = !run.stage && !run.archived;
  return h(
    "header.heading",
    h(
      "nav.crumbs",
      h("a", { href: "#/" }, t("Runs")),
      run.workflow && h("a", { href: workflowLink(run.workflow) }, run.workflow),
    ),
    h(
      ".row.wrap",
      h("h1", run.label),
      pill(runState(run)),
      run.applied && h("span.pill.good", t("Applied")),
      h("span.grow"),
      h(
        ".buttons",
        { "data-subject": hasEnded && run.commit },
        act.rename(run),
        run.busy && !run.paused && act.pause(run),
        (run.busy || run.stalled || run.status === "waiting") && act.stop(run),
        !run.busy && !run.stalled && !run.running && act.archive(run),
        ((hasEnded && run.completed > 0) || run.situation?.kind === "gate") && act.revise(run),
        hasEnded &&
          hasChanges &&
          !run.parentId &&
          !run.applied &&
          tab !== "review" &&
          act.apply(run),
      ),
    ),
    facts(
      run.parentId && h("a", { href: runLink(run.parentId) }, t("Its parent run")),
      run.workspacePath,
      moment(run.createdAt),
      elapsed(run),
      run.total > 0 && t("{done}/{total} tasks", { done: run.completed, total: run.total }),
      run.round > 0 && t("Round {n}", { n: run.round }),
      run.tokens > 0 && tokens(run.tokens),
      money(run),
      run.maxTokens && t("Budget: {limit}", { limit: tokens(run.maxTokens) }),
      run.maxCost && t("Budget: {limit}", { limit: money({ cost: run.maxCost }) }),
      run.deadline && t("Deadline: {time}", { time: moment(run.deadline) }),
    ),
    h(
      ".row.wrap",
      run.branch && !run.includesUncommitted && copyable(run.branch),
      run.attachCommand && copyable(run.attachCommand),
    ),
    run.includesUncommitted &&
      hasEnded &&
      hasChanges &&
      !run.parentId &&
      h(
        "p.caution",
        t("The run's branch holds your uncommitted and untracked files, so keep it private."),
        " ",
        t(
          run.applied
            ? "Commit the applied changes yourself."
            : "To use its work, apply it and commit.",
        ),
      ),
  );
}

const historyRow = (event) =>
  h(
    "li",
    h("time", new Date(event.at).toLocaleTimeString(language())),
    h("span.verbatim", revealed(event.text)),
  );
