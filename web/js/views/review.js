// The diff, file by file, with comments on lines that are sent together as one revision.

import * as act from "../actions.js";
import { get, Resource, runPath } from "../api.js";
import { submitOnCtrlEnter } from "../dialog.js";
import { h, redraw } from "../dom.js";
import { button, empty, loaded } from "../parts.js";
import { runLink, setQuery } from "../route.js";
import { language, number, t } from "../words.js";

export function reviewTab(runId) {
  const comments = commentStore(runId);
  let shown = null; // all that belongs to one commit's diff

  function open(version, task) {
    const files = [];
    const listing = new Resource(async () => {
      const page = await get(`${runPath(runId)}/diff`, { task, offset: files.length });
      files.push(...page.files.map((file) => fileDiff(runId, task, file, comments)));
      return page;
    });
    return { version, files, listing, scrolledTo: null };
  }

  function content(run, query, { total, added, removed }) {
    const { files, listing } = shown;
    if (!total) return empty(t("Nothing has changed yet"));
    const wanted = files.find((file) => file.path === query.file);
    if (wanted && shown.scrolledTo !== wanted) requestAnimationFrame(wanted.reveal);
    shown.scrolledTo = wanted;
    const more = () =>
      files.length < total && button(t("Show more"), () => listing.refresh(), "quiet");
    const row = (file) =>
      h(
        "a",
        {
          key: file.path,
          href: runLink(runId, "review", { ...query, file: file.path }),
          title: file.path,
          "aria-current": file === wanted && "true",
          onclick: (event) => (
            event.preventDefault(),
            file.reveal(),
            setQuery({ file: file.path })
          ),
        },
        h("span.grow", file.path),
        counts(file),
      );
    const canRevise = !run.archived && (!run.stage || run.situation?.kind === "escalation");
    const label = t("Send comments ({n})", { n: comments.count() });
    return [
      h(
        ".split",
        h(
          "nav.panel.files",
          h("h2", t("Changed files: {n}", { n: number(total) }), counts({ added, removed })),
          files.map(row),
          more(),
        ),
        h(
          ".stack",
          files.map((file) => file.render()),
          more(),
        ),
      ),
      h(
        ".buttons.end.dock",
        h(
          "span.grow.quiet",
          comments.count() && !canRevise
            ? t("Comments can be sent once the run is at rest.")
            : t("Choose a line's number to comment on it."),
        ),
        canRevise &&
          comments.count() > 0 &&
          act.revise(run, "primary", { label, draft: comments.asFeedback, sent: comments.clear }),
        canRevise && !run.applied && !query.task && act.apply(run),
      ),
    ];
  }

  return {
    render(run, query) {
      if (!run.baseCommit)
        return empty(t("This run edited the workspace in place, so it has no diff"));
      const task = run.tasks.find((each) => each.id === query.task);
      const version = task ? `${task.id} ${task.status} ${task.attempts.length}` : run.commit;
      // New commits wait while a comment is being written.
      if (shown?.version !== version && !(shown && comments.editing))
        shown = open(version, task?.id);
      return [
        task &&
          h(
            "p.notice",
            t("Only the changes of {task}.", { task: task.id }),
            " ",
            h("a", { href: runLink(runId, "review") }, t("Show all")),
          ),
        loaded(shown.listing, (page) => content(run, query, page)),
      ];
    },
  };
}

const counts = ({ added, removed }) =>
  h(
    "small.counts",
    added === null
      ? t("binary")
      : [h("span.added", `+${number(added)}`), " ", h("span.removed", `−${number(removed)}`)],
  );

/** Read when it comes near the screen, and drawn again only when it has changed. */
function fileDiff(runId, task, file, comments) {
  const lines = [];
  const pages = new Resource(async () => {
    const page = await get(`${runPath(runId)}/diff/file`, {
      task,
      path: file.path,
      renamedFrom: file.renamedFrom,
      offset: lines.length,
    });
    lines.push(...page.lines);
    return page;
  });
  let element, drawn, drawnFor;
  let isNear = false;

  function watch(created) {
    element = created;
    const observer = new IntersectionObserver(
      (entries) => {
        if (!entries.some((entry) => entry.isIntersecting)) return;
        observer.disconnect();
        isNear = true;
        redraw();
      },
      { rootMargin: "800px" },
    );
    observer.observe(element);
  }

  function line(each) {
    if (each.kind === "hunk" || each.kind === "note") return h(".diff-line.hunk", each.text);
    const place = `${file.path}:${each.new ?? each.old}${each.new ? "" : " (removed)"}`;
    const numbers = [h("span", each.old), h("span", each.new)];
    return [
      h(
        ".diff-line",
        { class: each.kind },
        button(numbers, () => comments.edit(place, each.text), "numbers", {
          "aria-label": t("Comment on {place}", { place }),
        }),
        h("code", { html: each.html }),
      ),
      comments.render(place, each.text),
    ];
  }

  function render() {
    const state = [
      isNear,
      lines.length,
      Boolean(pages.data),
      pages.error,
      comments.version,
      language(),
    ].join();
    if (state === drawnFor) return drawn;
    const room = h("", { style: `height: ${Math.min(file.added + file.removed + 4, 60) * 20}px` });
    const body = ({ hasMore }) => [
      lines.map(line),
      hasMore && button(t("Show more"), () => pages.refresh(), "quiet"),
    ];
    if (isNear) pages.use();
    drawnFor = state;
    return (drawn = h(
      "details.diff",
      { key: file.path, open: true, created: watch },
      h(
        "summary",
        h("code.grow", file.renamedFrom && `${file.renamedFrom} → `, file.path),
        counts(file),
      ),
      pages.data || pages.error ? loaded(pages, body) : room,
    ));
  }

  return { ...file, render, reveal: () => element?.scrollIntoView() };
}

/** Kept in the browser until they are sent, so that a reload loses none. */
function commentStore(runId) {
  const key = `comments:${runId}`;
  let all = JSON.parse(localStorage[key] ?? "{}");

  function change(action) {
    action();
    for (const place in all)
      if (!all[place].text.trim() && place !== store.editing) delete all[place];
    store.version += 1;
    keep();
    redraw();
  }

  function keep() {
    if (Object.keys(all).length) localStorage[key] = JSON.stringify(all);
    else delete localStorage[key];
  }

  const written = () => Object.entries(all).filter(([, comment]) => comment.text.trim());

  const editor = (comment) =>
    h(
      "form.remark",
      { onsubmit: (event) => (event.preventDefault(), change(() => (store.editing = null))) },
      h("textarea", {
        rows: 3,
        value: comment.text,
        "aria-label": t("Comment"),
        oninput: (event) => ((comment.text = event.target.value), keep()),
        onkeydown: submitOnCtrlEnter,
        created: (element) => queueMicrotask(() => element.focus()),
      }),
      h(
        ".buttons.end",
        button(t("Remove"), () => change(() => ((comment.text = ""), (store.editing = null)))),
        h("button.primary", t("Save")),
      ),
    );

  const store = {
    version: 0,
    editing: null,
    count: () => written().length,
    clear: () => change(() => ((all = {}), (store.editing = null))),
    edit: (place, code) =>
      change(() => (all[(store.editing = place)] = { code, text: all[place]?.text ?? "" })),
    asFeedback: () =>
      written()
        .map(([place, { code, text }]) => `${place}\n> ${code.trim()}\n${text.trim()}`)
        .join("\n\n"),
    render(place, code) {
      if (all[place]?.code !== code) return null;
      if (store.editing === place) return editor(all[place]);
      return h(
        ".remark.row",
        h("p.grow.verbatim", all[place].text),
        button(t("Edit"), () => store.edit(place, code), "quiet"),
      );
    },
  };
  return store;
}
