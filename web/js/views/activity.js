// What an agent does, as it happens. It opens at the end, and holds a window of the log.

import { get, Resource } from "../api.js";
import { h } from "../dom.js";
import { t } from "../i18n.js";
import { button, command, icon, loaded, mark, pill } from "../parts.js";

const MOST_PAGES = 400; // while following; more than that is dropped from the top

export function activityFeed(path, attempt) {
  let pages = [];
  let wantsEarlier = false;
  let box = null;
  const read = (query) => get(`${path}/activity`, { attempt, ...query });
  // Scrolling up, which only the reader does, ends the following. Reaching the end starts it again.
  let followsEnd = true;
  let lastTop = 0;
  function onscroll() {
    const isAtEnd = box.scrollHeight - box.scrollTop - box.clientHeight < 4;
    if (isAtEnd || box.scrollTop < lastTop) followsEnd = isAtEnd;
    lastTop = box.scrollTop;
  }
  const isSelecting = () => box?.contains(getSelection().anchorNode) && !getSelection().isCollapsed;
  const isFollowing = () => followsEnd && !isSelecting();
  function scrollToEnd() {
    if (!box || !isFollowing()) return;
    lastTop = box.scrollHeight - box.clientHeight;
    box.scrollTop = lastTop;
  }

  const feed = new Resource(async () => {
    if (wantsEarlier) {
      wantsEarlier = false;
      pages.unshift(await read({ before: pages[0].start }));
      const fromEnd = box.scrollHeight - box.scrollTop;
      requestAnimationFrame(() => (box.scrollTop = box.scrollHeight - fromEnd));
    } else {
      const page = await read({ after: pages.at(-1)?.end });
      if (page.hasLater && pages.length && isFollowing())
        pages = [await read({})]; // far behind
      else if (page.end > page.start || !pages.length) pages.push(page);
      if (isFollowing()) {
        pages = pages.slice(-MOST_PAGES);
        requestAnimationFrame(scrollToEnd);
      }
    }
    return merge(pages);
  });

  function earlier() {
    wantsEarlier = true;
    feed.refresh();
  }

  const view = (items, { ending }, state) =>
    h(
      ".feed",
      {
        key: attempt,
        tabindex: 0,
        role: "log",
        "aria-label": t("tab.activity"),
        onscroll,
        onwheel({ deltaY }) {
          if (deltaY < 0 && box.scrollTop) followsEnd = false;
        },
        onkeydown({ key }) {
          if (["ArrowUp", "PageUp", "Home"].includes(key)) followsEnd = false;
        },
        created(element) {
          box = element;
          followsEnd = true;
          requestAnimationFrame(scrollToEnd);
        },
      },
      pages[0].start > 0 && button(t("button.show_earlier"), earlier, "quiet harmless"),
      items.map(([key, item]) => entry(key, item, ending)),
      pages.at(-1).hasLater &&
        button(t("button.show_more"), () => feed.refresh(), "quiet harmless"),
      ending
        ? h(".ending", pill(state), h("span.verbatim", ending.reason))
        : h(".loading", icon("busy"), t("activity.working")),
    );

  return {
    catchUp: () => feed.refreshIfUsed(),
    render: (shown, state) => loaded(feed, (items) => view(items, shown, state)),
  };
}

/** A step's end takes the place of its start. */
function merge(pages) {
  const items = new Map();
  for (const page of pages) {
    page.items.forEach((item, index) => {
      const key = item.id || `${page.start}+${index}`;
      const begun = items.get(key) ?? { kind: "tool", text: "…", html: null };
      const { state, output, isCut } = item;
      items.set(key, item.kind === "result" ? { ...begun, state, output, isCut } : item);
    });
  }
  return [...items];
}

function entry(key, { kind, state, text, html, output, isCut }, ending) {
  if (html !== null) return h(".prose", { key, class: kind, html });
  if (kind === "edit") {
    const change = (line) => h("", icon("edit"), h("code", line));
    return h(".edits", { key, class: state }, text.split("\n").map(change));
  }
  if (kind !== "command" && kind !== "tool")
    return h("pre.line", { key, class: kind }, text || " ");
  const shown = state === "running" && ending ? "stopped" : state;
  return h(
    "details.step",
    { key },
    h("summary", mark(shown), command(text)),
    isCut && h("p.cut", t("activity.cut")),
    h("pre", output || t("activity.no_output")),
  );
}
