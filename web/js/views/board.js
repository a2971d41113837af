// Every run, in columns. How much of each list is shown is in the address, so Back keeps it.

import { get, Resource, runPath } from "../api.js";
import { h } from "../dom.js";
import { t } from "../i18n.js";
import { button, checkbox, column, copyable, empty, loaded } from "../parts.js";
import { currentRoute, setQuery } from "../route.js";
import { card } from "./card.js";
import { globalNotices, watchedLanes } from "./lanes.js";
import { listPage } from "./list-page.js";
import { namedSituation } from "./situation.js";
import { doneBy, partsOf, workflowGraph } from "./workflow-graph.js";

const STEP = 60;
const AT_FIRST = { finished: 20, active: STEP, needs: STEP };
const COLUMNS = {
  plan: "phase.plan",
  work: "phase.work",
  proof: "phase.proof",
  done: "phase.done",
};

const limitOf = (list) => Math.max(parseInt(currentRoute().query[list]) || 0, AT_FIRST[list]);

const showMore = (list, label = t("button.show_more")) =>
  button(label, () => setQuery({ [list]: limitOf(list) + STEP }), "quiet harmless");

function firstOf(list, runs, show) {
  const n = runs.length - limitOf(list);
  return [runs.slice(0, limitOf(list)).map(show), n > 0 && showMore(list, t("board.more", { n }))];
}

/** Of all runs or, with its stages as the columns, of one workflow's. */
export function boardView(workflow) {
  let newest = {}; // the workflow's definition, and the run that it is from
  const lanes = watchedLanes();
  const runs = new Resource(async () => {
    const { q, workspace, archived } = currentRoute().query;
    const filter = { search: q, workspace, workflow, includeArchived: archived };
    // In this order, a run that ends in between is in both lists rather than in neither.
    const active = await get("runs", { ...filter, active: true, limit: 0 });
    const limit = limitOf("finished");
    const done = await get("runs", { ...filter, active: false, order: "ended", limit });
    const ended = new Set(done.runs.map((run) => run.runId));
    const all = [...active.runs.filter((run) => !ended.has(run.runId)), ...done.runs];
    if (workflow && all.length) newest = await newestWorkflow(all, newest);
    return { all, hasMore: done.hasMore, isFiltered: Boolean(q || workspace || workflow) };
  });
  // The pause of everything is said once, above the list.
  const needsYou = (run) => run.needsPerson && !run.situation?.causes?.includes("paused_all");
  const waiting = () => runs.data?.all.filter(needsYou) ?? [];

  function content({ all, hasMore, isFiltered }) {
    if (!all.length) return isFiltered ? empty(t("board.no_match")) : welcome();
    return [
      needsYouList(waiting()),
      newest.definition ? byStage(all, hasMore, newest.definition) : byPhase(all, hasMore),
    ];
  }

  // Wait for everything above the runs too, or Back would scroll to the wrong place.
  const page = listPage(runs, filters, () => [
    lanes.data && globalNotices(lanes.data),
    lanes.data || lanes.error ? loaded(runs, content) : loaded(lanes),
  ]);

  return {
    title: () => (waiting().length ? `(${waiting().length}) ${t("board.needs_you")}` : ""),
    onChange(changed) {
      page.onChange(changed);
      if (changed.everything || changed.shared) lanes.refresh();
    },
    render(route) {
      lanes.use();
      return page.render(route);
    },
  };
}

/** The newest run's own copy of the workflow, which is there even if the file is not. */
async function newestWorkflow(runs, known) {
  const { runId } = runs.reduce((a, b) => (a.createdAt < b.createdAt ? b : a));
  if (runId === known.runId) return known;
  const { definition } = (await get(`${runPath(runId)}/status`)).run;
  // That copy has the run's parameters filled in, and they say nothing about the other runs.
  const values = Object.values(definition.params ?? {}).filter(Boolean);
  const isOwn = (text) => values.some((value) => text?.includes(value));
  for (const part of [...definition.stages, ...(definition.gates ?? [])]) {
    if (isOwn(part.name)) delete part.name;
    if (isOwn(part.adapter)) part.adapter = "";
  }
  return { runId, definition };
}

const needsYouList = (runs) =>
  runs.length > 0 &&
  h(
    "section.needs",
    { "aria-label": t("board.needs_you") },
    h("h2", t("board.needs_you"), h("span.count", runs.length)),
    firstOf("needs", runs, namedSituation),
  );

function runColumn(title, members, { key, stage, subtitle, hasMore }) {
  const { true: active = [], false: ended = [] } = Object.groupBy(members, (run) => run.active);
  const show = (run) => card(run, stage);
  const cards = [firstOf("active", active, show), ended.map(show), hasMore && showMore("finished")];
  return column(title, hasMore ? `${members.length}+` : members.length, cards, { key, subtitle });
}

function phaseOf(run) {
  const kind = run.situation?.kind;
  if (!run.active || !run.stage) return "done";
  if (kind === "external") return "proof";
  if (run.workflow) return kind === "gate" || run.status === "judging" ? "proof" : "work";
  if (run.stage === "plan" || kind === "approval" || kind === "held") return "plan";
  return ["check", "judge", "gate"].includes(run.stage) ? "proof" : "work";
}

function byPhase(runs, hasMore) {
  const groups = Map.groupBy(runs, phaseOf);
  const one = ([key, title]) =>
    runColumn(t(title), groups.get(key) ?? [], { key, hasMore: hasMore && key === "done" });
  return h(".columns", Object.entries(COLUMNS).map(one));
}

const stagesOf = (run) =>
  run.places.length ? run.places.map((place) => place.stage) : [run.stage ?? run.lastStage];

function byStage(runs, hasMore, definition) {
  const parts = new Map(partsOf(definition).map((part) => [part.id, part]));
  for (const id of runs.flatMap(stagesOf)) if (id && !parts.has(id)) parts.set(id, { id });
  const at = (id) => runs.filter((run) => stagesOf(run).includes(id));
  const one = (part) =>
    runColumn(part.name ?? part.id, at(part.id), {
      key: part.id,
      stage: part.id,
      subtitle: doneBy(part),
    });
  function note(id) {
    const live = at(id).filter((run) => run.active);
    const tone = live.some((run) => run.needsPerson) ? "wait" : "busy";
    return live.length ? { tone, count: live.length } : null;
  }
  return [
    workflowGraph(definition, note),
    h(".columns.by-stage", { tabindex: 0 }, [...parts.values()].map(one)),
    hasMore && showMore("finished", t("board.earlier")), // they may be in any column
  ];
}

const filters = (query) => [
  h("input", {
    type: "search",
    placeholder: t("board.search"),
    "aria-label": t("board.search"),
    value: query.q ?? "",
    oninput: (event) => setQuery({ q: event.target.value }),
  }),
  checkbox(t("board.archived"), {
    checked: Boolean(query.archived),
    onchange: (event) => setQuery({ archived: event.target.checked ? 1 : null }),
  }),
];

const welcome = () =>
  empty(
    t("welcome.title"),
    h("p", t("welcome.text")),
    h("a.button.primary", { href: "#/new" }, t("welcome.start")),
    h("p", t("welcome.demo")),
    copyable("kanban demo"),
  );
