// One diff: the list of its files, the files themselves, and going to a place among them.

import { get, Resource, runPath } from "../../api.js";
import { revealed } from "../../display.js";
import { h, redraw } from "../../dom.js";
import { draft } from "../../drafts.js";
import { language, number, t } from "../../i18n.js";
import { inBlocksOf, lazy, seek } from "../../lazy.js";
import { icon } from "../../parts.js";
import { counts, fileOf } from "./file.js";
import { linkProps } from "./places.js";

const ALL_FILES = 10 ** 9;
const FILES_PER_BLOCK = 25;
const ENTRY_HEIGHT = 30;
// A small diff is drawn whole, so that the browser's own search finds every line.
const SMALL = { files: 25, lines: 2000 };

/** `source` is the query that names it: `task`, `attempt`, `live` and `since`. */
export function diffOf(runId, source, comments) {
  const read = (route, query) => get(`${runPath(runId)}/${route}`, { ...source, ...query });
  let files = new Map();
  let unchanged = null; // a file outside the diff, which a link has led to
  let filter = "";
  let listed = []; // the files that match the filter
  let blocks = [];

  // What its files are drawn from. `render` brings it up to date.
  let commit;
  const view = {
    comments,
    task: source.task,
    viewed: viewedFiles(runId, source.task),
    wanted: null,
    read: (route, query) =>
      read(`diff/${route}`, { commit: source.live ? null : commit, ...query }),
  };

  const listing = new Resource(async () => {
    const changes = await read("diff", { limit: ALL_FILES });
    const before = files;
    commit = changes.commit;
    changes.files.forEach((stat) => before.get(stat.path)?.update(stat));
    files = new Map(changes.files.map((it) => [it.path, before.get(it.path) ?? fileOf(view, it)]));
    if (files.has(unchanged?.path)) unchanged = null;
    list(filter);
    return changes;
  });

  function list(words) {
    filter = words;
    const matches = (file) => file.path.toLowerCase().includes(words.trim().toLowerCase());
    listed = [...files.values()].filter(matches);
    // A block keeps its boxes, so that a file that appears in a live diff moves nothing else.
    blocks = inBlocksOf(FILES_PER_BLOCK, listed).map((members, index) =>
      Object.assign(blocks[index] ?? newBlock(), { members }),
    );
    redraw();
  }

  function newBlock() {
    const block = {
      entries: lazy(() => block.members.length * ENTRY_HEIGHT),
      files: lazy(() => block.members.reduce((sum, file) => sum + file.height(), 0)),
    };
    return block;
  }

  function setFilter(words) {
    blocks = [];
    list(words);
  }

  /** A link may have a judge's own spelling of a path: in full, or from a folder below the top. */
  function find(given) {
    const path = given.replace(/^\.\//, "");
    const isNear = (file) => file.path.endsWith(`/${path}`) || path.endsWith(`/${file.path}`);
    const isKnown = view.annotations.some((it) => it.path === path);
    const found = files.get(path) ?? (!isKnown && [...files.values()].find(isNear));
    if (!found && unchanged?.path !== path) unchanged = fileOf(view, { path });
    return found || unchanged;
  }

  function goTo(place) {
    const file = find(place.path);
    if (file !== unchanged && !listed.includes(file)) setFilter("");
    if (place.line) file.setOpen(true);
    view.wanted = { line: place.line, side: place.side, path: file.path };
    seek(() => {
      const box = document.querySelector(`.diff[data-path="${CSS.escape(file.path)}"]`);
      return box?.querySelector("[aria-current] [data-line]") ?? box?.querySelector("summary");
    }, bringIntoView);
    queueMicrotask(revealEntry);
  }

  const entry = (query) => (file) =>
    h(
      "a",
      {
        ...linkProps(runId, { path: file.path }, query),
        key: file.path,
        title: file.path,
        class: file.isViewed() ? "viewed" : "",
        "aria-current": file.path === view.wanted?.path && "true",
      },
      file.isViewed() && icon("good"),
      h("span.grow.path", h("bdi", revealed(file.path))),
      file.counts(),
    );

  function render(changes, query) {
    const { total, added, removed } = changes;
    view.isDrawnWhole = total <= SMALL.files && added + removed <= SMALL.lines;
    view.viewed.refresh();
    const viewed = [...files.values()].filter((file) => file.isViewed()).length;
    const isNeeded = ({ members }) =>
      blocks.length === 1 || members.some((file) => file.path === view.wanted?.path);
    return h(
      ".split",
      h(
        "nav.panel.files",
        h("h2", t("review.changed_files", { n: number(total) }), counts(changes)),
        h("small", t("review.viewed_count", { n: viewed, total })),
        h("input", {
          type: "search",
          value: filter,
          placeholder: t("review.filter"),
          "aria-label": t("review.filter"),
          oninput: (event) => setFilter(event.target.value),
          onkeydown({ key }) {
            if (key === "Enter" && listed.length) requestAnimationFrame(() => goTo(listed[0]));
          },
        }),
        h(
          ".entries",
          blocks.map((it) => it.entries(() => it.members.map(entry(query)), isNeeded(it))),
        ),
      ),
      h(
        ".diffs",
        unchanged?.render(),
        blocks.map((it) => it.files(() => it.members.map((file) => file.render()), isNeeded(it))),
        total > 0 && !listed.length && h("p.empty", t("review.no_match")),
      ),
    );
  }

  return {
    source,
    listing,
    render,
    goTo,
    files: () => (unchanged ? [unchanged, ...listed] : listed),
    annotations: () => view.annotations,
    wanted: () => view.wanted,

    /** Call it before rendering. */
    configure(isSplit, annotations) {
      const state = JSON.stringify([isSplit, language(), comments.refresh()]);
      Object.assign(view, { isSplit, annotations, state });
    },
  };
}

export function bringIntoView(target) {
  if (target.matches("summary")) target.parentElement.scrollIntoView();
  else target.scrollIntoView({ block: "center" });
}

/** Only the list scrolls, and not the page as well. */
function revealEntry() {
  const entry = document.querySelector(".entries [aria-current]");
  if (!entry) return;
  const list = entry.closest(".entries");
  const top = entry.getBoundingClientRect().top - list.getBoundingClientRect().top;
  if (top < 0 || top > list.clientHeight - ENTRY_HEIGHT)
    list.scrollTop += top - list.clientHeight / 2;
}

/** The version of each file that was marked as viewed. */
function viewedFiles(runId, task) {
  const stored = draft(`viewed:${runId}:${task ?? ""}`);
  let versions = new Map(stored.read([]));
  const refresh = () => (versions = new Map(stored.read([])));
  return {
    refresh,
    of: (path) => versions.get(path),
    set: (path, version) => stored.write([...refresh().set(path, version)].filter(([, it]) => it)),
  };
}
