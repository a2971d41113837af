// Comments on lines. They are kept in the browser until they are sent, and shared by its tabs.

import { change } from "../../api.js";
import { ask, submitOnCtrlEnter } from "../../dialog.js";
import { h, redraw } from "../../dom.js";
import { t } from "../../i18n.js";
import { button, toast } from "../../parts.js";
import { commentDraft, unsentCount } from "../../unsent.js";
import { placeLink, placeName } from "./places.js";

const reviewed = new Set(); // the runs whose comments this tab has shown

addEventListener(
  "beforeunload",
  (event) => [...reviewed].some(unsentCount) && event.preventDefault(),
);

// A comment belongs to a line's text as well as its number, so it never moves to other code.
const idOf = (place, code) => JSON.stringify([placeName(place), code.trim()]);

function asText({ task, code, text, ...place }) {
  const where = task ? ` (in the changes of ${task})` : "";
  return `${placeName(place)}${where}\n> ${code.trim()}\n${text.trim()}`;
}

export function commentStore(runId) {
  const stored = commentDraft(runId);
  const read = () => stored.read({});
  let all = {};
  let editing = null; // the id of the comment whose editor is open

  function write(id, comment) {
    const { [id]: _, ...others } = read();
    if (comment?.text.trim()) stored.write({ ...read(), [id]: comment });
    else if (Object.keys(others).length) stored.write(others);
    else stored.clear();
    redraw();
  }

  function edit(id) {
    editing = id;
    redraw();
    queueMicrotask(() => id && document.querySelector("form.remark textarea")?.focus());
  }

  function close({ target }) {
    target.closest("[data-row]").querySelector("[data-line]").focus({ preventScroll: true });
    edit(null);
  }

  function remove(id, event) {
    write(id, null);
    close(event);
  }

  const editor = (id, about) =>
    h(
      "form.remark",
      {
        onsubmit: close,
        onkeydown(event) {
          if (event.key === "Escape" && !event.isComposing) close(event);
        },
      },
      h("textarea", {
        rows: 3,
        "aria-label": t("comment.label"),
        oninput: (event) => write(id, { ...about, text: event.target.value }),
        onkeydown: submitOnCtrlEnter,
        created: (element) => (element.value = all[id]?.text ?? ""),
      }),
      h(
        ".buttons.end",
        button(t("button.remove"), (event) => remove(id, event)),
        h("button.primary.harmless", t("button.save")),
      ),
    );

  /** As a revision if the run is at rest, and otherwise as a message. */
  function askToSend(run, action) {
    const sending = read();
    const texts = Object.values(sending).map(asText);
    const title = t("review.send_comments", { n: texts.length });
    const revision = run.workflow ? "dialog.revise.workflow" : "dialog.revise";
    const message = action.target ? "comment.to_task" : "comment.to_run";
    ask({
      name: `send-comments:${runId}`,
      title,
      subject: run.label,
      confirm: title,
      body: t(action.name === "revise" ? revision : message, { task: action.target }),
      label: t("comment.more"),
      fields: h("pre.request.sending", texts.join("\n\n")),
      async act(more) {
        const text = [more.trim(), ...texts].filter(Boolean).join("\n\n");
        if (action.name === "revise") await change(run, "revise", { feedback: text });
        else await change(run, "tell", { text, taskId: action.target });
        // Another tab may have added or edited some since the dialog opened.
        for (const [id, now] of Object.entries(read()))
          if (now.text === sending[id]?.text) write(id, null);
        edit(null);
        toast(t("comment.sent", { n: texts.length }));
      },
    });
  }

  return {
    askToSend,
    all: () => Object.values(all),
    isEditing: () => editing !== null,
    edit: (place, code) => edit(idOf(place, code)),

    /** Call it before rendering. What it returns changes whenever a line's comment does. */
    refresh() {
      reviewed.add(runId);
      all = read();
      // An open editor has its own text, so typing in it need not draw the lines again.
      return JSON.stringify([editing, { ...all, [editing]: undefined }]);
    },

    render(place, code, task) {
      const id = idOf(place, code);
      if (editing === id) return editor(id, { ...place, code, task });
      return (
        id in all &&
        h(
          ".remark.row",
          h("p.grow.verbatim", all[id].text),
          button(t("button.edit"), () => edit(id), "quiet harmless"),
        )
      );
    },

    /** All of them, also those whose line has since changed. */
    renderList() {
      const row = ([id, comment]) =>
        h(
          ".row",
          { key: id },
          h(
            ".grow",
            placeLink(runId, comment, { task: comment.task }),
            h("pre.quiet", `> ${comment.code.trim()}`),
            h("p.verbatim", comment.text),
          ),
          button(t("button.remove"), () => write(id, null), "quiet"),
        );
      const rows = Object.entries(all).map(row);
      return h(
        "details.more",
        { class: rows.length ? "" : "unseen" },
        h("summary", t("comment.list"), " ", h("span.count", rows.length)),
        rows,
      );
    },
  };
}
