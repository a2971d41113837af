import { get, Resource, runPath } from "../api.js";
import { elapsed, folderName, money, runState, tokens } from "../display.js";
import { h } from "../dom.js";
import { moment, t } from "../i18n.js";
import { button, copyable, empty, facts, loaded, pill, progress, tabs } from "../parts.js";
import { currentRoute, runLink, setQuery, workflowLink } from "../route.js";
import { situation } from "./situation.js";
import { doer, partsOf, workflowGraph } from "./workflow-graph.js";

const PAGE = 20;
const MOST_CARDS = 60;
const COLUMNS = {
  plan: "phase.plan",
  work: "phase.work",
  proof: "phase.proof",
  done: "phase.done",
};

function columnOf(run) {
  if (!run.active || !run.stage) return "done";
  if (run.workflow)
    return ["gate", "external"].includes(run.situation?.kind) || run.status === "judging"
      ? "proof"
      : "work";
  if (run.stage === "plan" || ["approval", "held"].includes(run.situation?.kind)) return "plan";
  return ["check", "judge", "gate"].includes(run.stage) ? "proof" : "work";
}

const stagesOf = (run) =>
  run.places.length ? run.places.map((place) => place.stage) : [run.stage ?? run.lastStage];

/** Of all runs or, with its stages as the columns, of one workflow's. */
export function boardView(workflow) {
  let limit = PAGE;
  let most = MOST_CARDS;
  let frozen = {};
  let asked = location.hash;
  const info = new Resource(() => get("info"));
  const runs = new Resource(async () => {
    const { q, workspace, archived } = currentRoute().query;
    const filter = { search: q, workspace, workflow, includeArchived: archived };
    // In this order, a run that ends in between is in both lists rather than in neither.
    const active = await get("runs", { ...filter, active: true, limit: 0 });
    const done = await get("runs", { ...filter, active: false, limit });
    const byId = new Map([...active.runs, ...done.runs].map((run) => [run.runId, run]));
    // The columns are those of the newest run's own copy, which is there even if the file is not.
    const newest = [...byId.values()].reduce((a, b) => (a.createdAt < b.createdAt ? b : a), {
      createdAt: "",
    });
    if (workflow && newest.workflow && newest.runId !== frozen.runId)
      frozen = (await get(`${runPath(newest.runId)}/status`)).run;
    return {
      all: [...byId.values()],
      hasMore: done.hasMore,
      isFiltered: Boolean(q || workspace || workflow),
    };
  });
  const needy = () => runs.data?.all.filter((run) => run.needsPerson) ?? [];

  function more() {
    limit += 3 * PAGE;
    most += MOST_CARDS;
    runs.refresh();
  }

  function content({ all, hasMore, isFiltered }) {
    if (!all.length) return isFiltered ? empty(t("board.no_match")) : welcome();
    function column(name, title, members, hasRest, subtitle) {
      return h(
        "section.column",
        { key: name, "aria-label": title, class: members.length ? "" : "vacant" },
        h(
          "h2",
          title,
          h("span.count", members.length, hasRest && "+"),
          subtitle && h("small", subtitle),
        ),
        members.slice(0, most).map((run) => card(run, workflow && name)),
        (hasRest || members.length > most) && button(t("button.show_more"), more, "quiet harmless"),
      );
    }
    function phases() {
      const groups = Map.groupBy(all, columnOf);
      const one = ([name, title]) =>
        column(name, t(title), groups.get(name) ?? [], name === "done" && hasMore);
      return h(".columns", Object.entries(COLUMNS).map(one));
    }
    function stages() {
      const parts = new Map(partsOf(frozen.definition).map((part) => [part.id, part]));
      for (const id of all.flatMap(stagesOf)) if (id && !parts.has(id)) parts.set(id, { id });
      const at = (id) => all.filter((run) => stagesOf(run).includes(id));
      const one = (part) => {
        const members = at(part.id);
        const hasRest = hasMore && members.some((run) => !run.active);
        return column(part.id, part.name ?? part.id, members, hasRest, doer(part));
      };
      function note(id) {
        const live = at(id).filter((run) => run.active);
        const tone = live.some((run) => run.needsPerson) ? "wait" : "busy";
        return live.length ? { tone, count: live.length } : null;
      }
      return [
        workflowGraph(frozen.definition, note),
        h(".columns.by-stage", { tabindex: 0 }, [...parts.values()].map(one)),
      ];
    }
    return [
      needy().length > 0 &&
        h(
          "section.needs",
          { "aria-label": t("board.needs_you") },
          h("h2", t("board.needs_you"), h("span.count", needy().length)),
          needy()
            .slice(0, most)
            .map((run) =>
              situation(run, h("a.of", { href: runLink(run.runId) }, run.label || run.runId)),
            ),
        ),
      workflow && frozen.definition ? stages() : phases(),
    ];
  }

  return {
    title: () => (needy().length ? `(${needy().length}) ${t("board.needs_you")}` : ""),
    hear(news) {
      if (news.everything) info.refresh();
      if (news.everything || news.runs.length) runs.refresh();
    },
    render({ query }) {
      if (asked !== location.hash) runs.refresh();
      asked = location.hash;
      const { workspaces = [], workflows = [] } = info.use().data ?? {};
      const boards = workflows.map((name) => [name, name, workflowLink(name)]);
      return [
        filters(query, workspaces),
        boards.length > 0 && tabs([["", t("board.all_runs"), "#/"], ...boards], workflow ?? ""),
        loaded(runs, content),
      ];
    },
  };
}

function filters(query, known) {
  const workspaces = [...new Set([...known, query.workspace].filter(Boolean))];
  const option = (path) => h("option", { key: path, value: path }, `${folderName(path)} — ${path}`);
  return h(
    ".filters",
    h("h1", t("board.title")),
    h("input", {
      type: "search",
      placeholder: t("board.search"),
      "aria-label": t("board.search"),
      value: query.q ?? "",
      oninput: (event) => setQuery({ q: event.target.value }),
    }),
    h(
      "select",
      {
        "aria-label": t("form.workspace"),
        value: query.workspace ?? "",
        onchange: (event) => setQuery({ workspace: event.target.value }),
      },
      h("option", { value: "" }, t("board.all_workspaces")),
      workspaces.map(option),
    ),
    h(
      "label.check",
      h("input", {
        type: "checkbox",
        checked: Boolean(query.archived),
        onchange: (event) => setQuery({ archived: event.target.checked ? 1 : null }),
      }),
      t("board.archived"),
    ),
  );
}

const place = ({ member, lane, attempts }) =>
  (lane || attempts > 1) &&
  facts(member && h("strong", member), lane, attempts > 0 && t("fact.attempt", { n: attempts }));

const card = (run, stage) =>
  h(
    "a.card",
    { key: run.runId, href: runLink(run.runId), class: run.archived ? "faded" : "" },
    h(".row", pill(runState(run)), h("span.grow"), h("time", moment(run.createdAt))),
    h("h3", run.label || run.runId),
    run.total > 0 && !run.workflow && progress(run),
    run.places
      .filter((each) => !stage || each.stage === stage)
      .slice(0, 4)
      .map(place),
    facts(
      folderName(run.workspacePath),
      !stage && run.workflow && `${run.workflow}: ${run.stage ?? run.lastStage}`,
      run.parentId && t("fact.child_run"),
      run.round > 0 && run.workflow && t("fact.round", { n: run.round }),
      run.total > 0 &&
        !run.workflow &&
        t("fact.progress", { done: run.completed, total: run.total }),
      run.status !== "load_failed" && elapsed(run),
      run.tokens > 0 && tokens(run.tokens),
      money(run),
      run.priority !== 0 && t("fact.priority", { n: run.priority }),
    ),
  );

const welcome = () =>
  empty(
    t("welcome.title"),
    h("p", t("welcome.text")),
    h("a.button.primary", { href: "#/new" }, t("welcome.start")),
    h("p", t("welcome.demo")),
    copyable("kanban demo"),
  );
