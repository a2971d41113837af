// What the user has told a run or one of its tasks, who got it, and the box for saying more.

import { change } from "../api.js";
import { submitOnCtrlEnter } from "../dialog.js";
import { messageEffect } from "../display.js";
import { h, redraw } from "../dom.js";
import { draft } from "../drafts.js";
import { moment, say, t } from "../i18n.js";
import { errorText, facts, problem } from "../parts.js";
import { pictures } from "../pictures.js";

export function messageBox(runId, taskId = null) {
  const name = `message:${runId}:${taskId ?? ""}`;
  const typed = draft(name);
  const attached = pictures(name);
  let state = {};

  function show(next) {
    state = next;
    redraw();
  }

  async function submit(run) {
    const text = typed.read("");
    show({ isBusy: true });
    try {
      await change(run, "tell", { text, taskId, images: await attached.encoded() });
      typed.clear(text);
      attached.clear();
      show({});
    } catch (error) {
      show({ error });
    }
  }

  /** Nothing, unless `actions` allow a message. */
  return (run, actions) => {
    const action = actions.find((each) => each.name === "tell");
    if (!action) return null;
    return h(
      "form.message-box",
      { key: name, onsubmit: () => submit(run) },
      h("textarea", {
        rows: 2,
        required: true,
        value: typed.read(""),
        "aria-label": say(action.label),
        placeholder: messageEffect(run),
        oninput({ target }) {
          typed.write(target.value);
          show({ ...state, error: null });
        },
        onkeydown: submitOnCtrlEnter,
        ...attached.events,
      }),
      state.error && problem(errorText(state.error)),
      h(
        ".row",
        h(".grow", attached.render()),
        h("button", { "data-pending": state.isBusy }, say(action.label)),
      ),
    );
  };
}

const row = ({ text, by, at, taskId, files, wording }) =>
  h(
    "li",
    h("p.verbatim", text),
    facts(
      by,
      moment(at),
      taskId && t("message.only_for", { task: taskId }),
      ...files,
      say(wording),
    ),
  );

export const messagePanel = (messages, box) =>
  (messages.length > 0 || box) &&
  h(
    "section.panel",
    { "aria-label": t("message.title") },
    messages.length > 0 && [h("h2", t("message.title")), h("ol.messages", messages.map(row))],
    box,
  );
