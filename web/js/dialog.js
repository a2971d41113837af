import { h, patch } from "./dom.js";
import { draft } from "./drafts.js";
import { changePage } from "./guard.js";
import { t } from "./i18n.js";
import { button, clearProblems, errorText, field, toast } from "./parts.js";
import { pictures } from "./pictures.js";

/**
 * Ask before acting, with a text to fill in if there is a `label`. The dialog stays open until
 * `act(text, elements, images)` has succeeded, and until then what was typed is kept under `name`.
 * `subject` is what it is about. `alternatives(error)` gives `{ label, act }` for more buttons.
 */
export function ask({
  name,
  title,
  subject,
  body,
  label,
  value = "",
  required,
  oneLine,
  takesPictures,
  fields,
  confirm,
  kind = "primary",
  act,
  alternatives = () => [],
}) {
  const dialog = document.body.appendChild(document.createElement("dialog"));
  const attached = takesPictures && pictures(name, () => draw(state));
  let state = {};
  dialog.setAttribute("aria-label", title);
  dialog.onclose = close;
  addEventListener("hashchange", close, { once: true });

  function close() {
    changePage(() => {
      dialog.close();
      dialog.remove();
    });
  }

  async function submit(chosen) {
    const { elements } = dialog.firstChild;
    draw({ isBusy: true });
    clearProblems();
    try {
      await chosen(elements.text?.value ?? "", elements, attached && (await attached.encoded()));
      typed.clear();
      if (attached) attached.clear();
      close();
    } catch (error) {
      if (!dialog.open) return toast(errorText(error), "bad");
      draw({ error });
      if (!dialog.contains(document.activeElement)) dialog.querySelector(".problem").focus();
    }
  }

  function oninput() {
    typed.save();
    if (state.error) draw({});
  }

  function draw(next) {
    state = next;
    const { isBusy, error } = state;
    const control = {
      name: "text",
      value,
      required,
      autofocus: true,
      rows: 6,
      onkeydown: submitOnCtrlEnter,
      ...attached?.events,
    };
    const form = h(
      "form",
      { onsubmit: () => submit(act), oninput },
      h("header", h("h2", title), subject && h("p.quiet", subject)),
      [body].flat().map((paragraph) => paragraph && h("p", paragraph)),
      label && field(label, h(oneLine ? "input" : "textarea", control)),
      attached && attached.render(),
      fields,
      error && h("p.problem", { role: "alert", tabindex: -1 }, errorText(error)),
      h(
        ".buttons.end",
        button(t(act ? "button.cancel" : "button.close"), close),
        error && alternatives(error).map((other) => button(other.label, () => submit(other.act))),
        act && h("button", { class: kind, disabled: isBusy }, confirm),
      ),
    );
    changePage(() => patch(dialog, [form]));
  }

  draw({});
  const typed = formDraft(name, dialog.firstChild);
  changePage(() => dialog.showModal());
}

/** Restores what was typed earlier, except in a field whose initial value has changed since. */
function formDraft(name, form) {
  const kept = draft(name);
  const inputs = [...form.querySelectorAll("input, textarea")];
  const property = (input) => (input.type === "checkbox" ? "checked" : "value");
  const values = () => inputs.map((input) => input[property(input)]);
  const start = values();
  const old = kept.read({ start: [] });
  old.start.forEach((from, index) => {
    if (from === start[index]) inputs[index][property(inputs[index])] = old.values[index];
  });
  return { save: () => kept.write({ start, values: values() }), clear: () => kept.clear() };
}

export function submitOnCtrlEnter(event) {
  if (event.key !== "Enter" || !(event.ctrlKey || event.metaKey)) return;
  event.target.form.querySelector("button:not([type=button])").click(); // not if it is disabled
}
