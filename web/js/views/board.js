import { get, Resource } from "../api.js";
import { h } from "../dom.js";
import { button, copyable, empty, facts, loaded, pill, progress } from "../parts.js";
import { currentRoute, runLink, setQuery } from "../route.js";
import { elapsed, folderName, moment, money, runState, t, tokens } from "../words.js";
import { situation } from "./situation.js";

const PAGE = 20;
const COLUMNS = { plan: "Planning", work: "Working", proof: "Proving", done: "Finished" };

function columnOf(run) {
  if (!run.active || !run.stage) return "done";
  if (run.stage === "plan" || ["approval", "held"].includes(run.situation?.kind)) return "plan";
  return ["check", "judge", "gate"].includes(run.stage) ? "proof" : "work";
}

export function boardView() {
  let limit = PAGE;
  let asked = location.hash;
  const info = new Resource(() => get("info"));
  const runs = new Resource(async () => {
    const { q, workspace, archived } = currentRoute().query;
    const filter = { search: q, workspace, includeArchived: archived };
    // In this order, a run that ends in between is in both lists rather than in neither.
    const active = await get("runs", { ...filter, active: true, limit: 0 });
    const done = await get("runs", { ...filter, active: false, limit });
    const byId = new Map([...active.runs, ...done.runs].map((run) => [run.runId, run]));
    return { all: [...byId.values()], hasMore: done.hasMore, isFiltered: Boolean(q || workspace) };
  });
  const needy = () => runs.data?.all.filter((run) => run.needsPerson) ?? [];

  function more() {
    limit += 3 * PAGE;
    runs.refresh();
  }

  function content({ all, hasMore, isFiltered }) {
    if (!all.length) return isFiltered ? empty(t("No run matches")) : welcome();
    const column = ([name, title]) => {
      const members = all.filter((run) => columnOf(run) === name);
      const hasRest = name === "done" && hasMore;
      return h(
        "section.column",
        { "aria-label": t(title), class: members.length ? "" : "vacant" },
        h("h2", t(title), h("span.count", members.length, hasRest && "+")),
        members.map(card),
        hasRest && button(t("Show more"), more, "quiet"),
      );
    };
    return [
      needy().length > 0 &&
        h(
          "section.needs",
          { "aria-label": t("Needs you") },
          h("h2", t("Needs you"), h("span.count", needy().length)),
          needy().map((run) =>
            situation(run, h("a.of", { href: runLink(run.runId) }, run.label || run.runId)),
          ),
        ),
      h(".columns", Object.entries(COLUMNS).map(column)),
    ];
  }

  return {
    title: () => (needy().length ? `(${needy().length}) ${t("Needs you")}` : ""),
    hear(news) {
      if (news.everything) info.refresh();
      if (news.everything || news.runs.length) runs.refresh();
    },
    render({ query }) {
      if (asked !== location.hash) runs.refresh();
      asked = location.hash;
      return [filters(query, info.use().data?.workspaces ?? []), loaded(runs, content)];
    },
  };
}

function filters(query, known) {
  const workspaces = [...new Set([...known, query.workspace].filter(Boolean))];
  const option = (path) => h("option", { key: path, value: path }, `${folderName(path)} — ${path}`);
  return h(
    ".filters",
    h("h1", t("Runs")),
    h("input", {
      type: "search",
      placeholder: t("Search runs"),
      "aria-label": t("Search runs"),
      value: query.q ?? "",
      oninput: (event) => setQuery({ q: event.target.value }),
    }),
    h(
      "select",
      {
        "aria-label": t("Workspace"),
        value: query.workspace ?? "",
        onchange: (event) => setQuery({ workspace: event.target.value }),
      },
      h("option", { value: "" }, t("All workspaces")),
      workspaces.map(option),
    ),
    h(
      "label.check",
      h("input", {
        type: "checkbox",
        checked: Boolean(query.archived),
        onchange: (event) => setQuery({ archived: event.target.checked ? 1 : null }),
      }),
      t("Archived"),
    ),
  );
}

const card = (run) =>
  h(
    "a.card",
    { key: run.runId, href: runLink(run.runId), class: run.archived ? "faded" : "" },
    h(".row", pill(runState(run)), h("span.grow"), h("time", moment(run.createdAt))),
    h("h3", run.label || run.runId),
    run.total > 0 && progress(run),
    facts(
      folderName(run.workspacePath),
      run.total > 0 && t("{done}/{total} tasks", { done: run.completed, total: run.total }),
      run.status !== "load_failed" && elapsed(run),
      run.tokens > 0 && tokens(run.tokens),
      money(run),
      run.priority !== 0 && t("Priority {n}", { n: run.priority }),
    ),
  );

const welcome = () =>
  empty(
    t("No runs yet"),
    h(
      "p",
      t(
        "Describe a job, and agents plan it, do it and prove it on a branch. Your files stay as they are.",
      ),
    ),
    h("a.button.primary", { href: "#/new" }, t("Start the first run")),
    h("p", t("Or see one with a scripted agent:")),
    copyable("kanban demo"),
  );
