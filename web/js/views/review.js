// The diff, file by file, with comments on lines that are sent together as one revision.

import { allowed, control, isApply } from "../actions.js";
import { get, Resource, runPath } from "../api.js";
import { h, redraw } from "../dom.js";
import { language, number, t } from "../i18n.js";
import { button, empty, loaded } from "../parts.js";
import { runLink, setQuery } from "../route.js";
import { commentStore } from "./comments.js";

export function reviewTab(runId) {
  const comments = commentStore(runId);
  let shown = null; // all that belongs to one commit's diff

  function open(version, task) {
    const files = [];
    const listing = new Resource(async () => {
      const page = await get(`${runPath(runId)}/diff`, {
        task,
        commit: listing.data?.commit,
        offset: files.length,
      });
      files.push(
        ...page.files.map((file) => fileDiff(runId, { task, commit: page.commit }, file, comments)),
      );
      return page;
    });
    return { task, version, files, listing, scrolledTo: null };
  }

  function content(run, query, { commit, total, added, removed }) {
    const { files, listing } = shown;
    if (!total) return empty(t("review.no_changes"));
    const wanted = files.find((file) => file.path === query.file);
    if (wanted && shown.scrolledTo !== wanted) requestAnimationFrame(wanted.reveal);
    if (query.file && !wanted && files.length < total && shown.soughtAt !== files.length) {
      shown.soughtAt = files.length;
      listing.refresh();
    }
    shown.scrolledTo = wanted;
    const more = () =>
      files.length < total &&
      button(t("button.show_more"), () => listing.refresh(), "quiet harmless");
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
    const [revise, apply] = [allowed(run, "revise"), run.actions.find(isApply)];
    const label = { code: "review.send_comments", params: { n: comments.count() } };
    const reload = () => ((shown = null), redraw());
    return [
      comments.renderList(),
      h(
        ".split",
        h(
          "nav.panel.files",
          h("h2", t("review.changed_files", { n: number(total) }), counts({ added, removed })),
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
          comments.count() && !revise ? t("review.not_at_rest") : t("review.how_to_comment"),
        ),
        revise && comments.count() > 0 && control(run, { ...revise, label, comments }, "primary"),
        shown.isOutdated && button(t("review.show_newer"), reload, "primary"),
        apply &&
          !query.task &&
          !shown.isOutdated &&
          control(run, { ...apply, commit }, apply.name === "apply" ? "primary" : ""),
      ),
    ];
  }

  return {
    render(run, query) {
      if (!run.baseCommit) return empty(t("review.in_place"));
      const task = run.tasks.find((each) => each.id === query.task);
      const version = task ? `${task.id} ${task.status} ${task.attempts.length}` : run.commit;
      // A diff that is being read stays until the reader asks for the newer one.
      const isBeingRead =
        shown?.files.length > 0 && (scrollY > 0 || comments.editing || shown.isOutdated);
      if (!shown || shown.task !== task?.id || (shown.version !== version && !isBeingRead))
        shown = open(version, task?.id);
      shown.isOutdated = shown.version !== version;
      return [
        task &&
          h(
            "p.caution",
            t("review.only_task", { task: task.id }),
            " ",
            h("a", { href: runLink(runId, "review") }, t("review.show_all")),
          ),
        loaded(shown.listing, (page) => content(run, query, page)),
      ];
    },
  };
}

/** A file is one stop for Tab, and the arrow keys move among its lines. */
function moveByArrows(event) {
  const step = { ArrowDown: 1, ArrowUp: -1 }[event.key];
  if (!step || !event.target.matches(".numbers")) return;
  const all = [...event.currentTarget.querySelectorAll(".numbers")];
  all[all.indexOf(event.target) + step]?.focus();
  event.preventDefault();
}

const counts = ({ added, removed }) =>
  h(
    "small.counts",
    added === null
      ? t("review.binary")
      : [h("span.added", `+${number(added)}`), " ", h("span.removed", `−${number(removed)}`)],
  );

/** Read when it comes near the screen, and drawn again only when it has changed. */
function fileDiff(runId, source, file, comments) {
  const lines = [];
  const pages = new Resource(async () => {
    const page = await get(`${runPath(runId)}/diff/file`, {
      ...source,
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

  const firstLine = () => lines.find((each) => each.old || each.new);

  function line(each) {
    if (each.kind === "hunk" || each.kind === "note") return h(".diff-line.hunk", each.text);
    const place = `${file.path}:${each.new ?? each.old}${each.new ? "" : " (removed)"}`;
    const numbers = [h("span", each.old), h("span", each.new)];
    return [
      h(
        ".diff-line",
        { class: each.kind },
        button(numbers, () => comments.edit(place, each.text), "numbers harmless", {
          "aria-label": t("comment.on", { place }),
          tabindex: each === firstLine() ? 0 : -1,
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
      hasMore && button(t("button.show_more"), () => pages.refresh(), "quiet harmless"),
    ];
    if (isNear) pages.use();
    drawnFor = state;
    return (drawn = h(
      "details.diff",
      { key: file.path, open: true, created: watch, onkeydown: moveByArrows },
      h(
        "summary",
        h("code.grow", file.renamedFrom && `${file.renamedFrom} → `, file.path),
        counts(file),
      ),
      pages.data || pages.error ? loaded(pages, body) : room,
    ));
  }

  return {
    ...file,
    render,
    reveal() {
      element?.scrollIntoView();
      element?.querySelector("summary").focus({ preventScroll: true });
    },
  };
}
