// Comments on lines. They are kept in the browser until they are sent, and shared by its tabs.

import { submitOnCtrlEnter } from "../dialog.js";
import { h, redraw } from "../dom.js";
import { t } from "../i18n.js";
import { button } from "../parts.js";

export function commentStore(runId) {
  const key = `comments:${runId}`;
  const read = () => JSON.parse(localStorage[key] ?? "{}");
  // A comment belongs to a line's text as well as its number, so it never moves to other code.
  const idOf = (place, code) => `${place}\n> ${code.trim()}`;
  let all = read();

  function write(id, text) {
    all = { ...read(), [id]: text };
    if (!text.trim()) delete all[id];
    localStorage[key] = JSON.stringify(all);
  }

  function show(editing) {
    [store.editing, all] = [editing, read()];
    store.version += 1;
    redraw();
  }

  function close(form) {
    form.previousSibling.querySelector("button").focus({ preventScroll: true });
    show(null);
  }

  const editor = (id) =>
    h(
      "form.remark",
      { onsubmit: (event) => (event.preventDefault(), close(event.target)) },
      h("textarea", {
        rows: 3,
        "aria-label": t("comment.label"),
        oninput: (event) => write(id, event.target.value),
        onkeydown: submitOnCtrlEnter,
        created(element) {
          element.value = all[id] ?? "";
          queueMicrotask(() => element.focus());
        },
      }),
      h(
        ".buttons.end",
        button(t("button.remove"), (event) => (write(id, ""), close(event.target.form))),
        h("button.primary.harmless", t("button.save")),
      ),
    );

  const store = {
    version: 0,
    editing: null,
    count: () => Object.keys(all).length,
    clear: () => (delete localStorage[key], show(null)),
    edit: (place, code) => show(idOf(place, code)),
    asFeedback: () =>
      Object.entries(read())
        .map(([id, text]) => `${id}\n${text.trim()}`)
        .join("\n\n"),

    render(place, code) {
      const id = idOf(place, code);
      if (store.editing === id) return editor(id);
      return (
        id in all &&
        h(
          ".remark.row",
          h("p.grow.verbatim", all[id]),
          button(t("button.edit"), () => show(id), "quiet harmless"),
        )
      );
    },

    /** All of them, also those whose line has since changed. */
    renderList() {
      const row = ([id, text]) =>
        h(
          ".row",
          { key: id },
          h("pre.grow", `${id}\n${text}`),
          button(t("button.remove"), () => (write(id, ""), show(null)), "quiet"),
        );
      return h(
        "details.more",
        { class: store.count() ? "" : "unseen" },
        h("summary", t("comment.list")),
        Object.entries(all).map(row),
      );
    },
  };
  onstorage = (event) => event.key === key && show(store.editing);
  return store;
}
