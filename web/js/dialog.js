import { h, patch } from "./dom.js";
import { changePage } from "./guard.js";
import { t } from "./i18n.js";
import { button, errorText } from "./parts.js";

/**
 * Ask before acting, with a text to fill in if there is a `label`. The dialog stays open until
 * `act(text)` has succeeded, so a refusal loses nothing that was typed. Any further `fields` are
 * read from the second argument of `act`, the form's elements.
 */
export function ask({
  title,
  body,
  label,
  value = "",
  required,
  oneLine,
  fields,
  confirm,
  kind = "primary",
  act,
}) {
  const dialog = document.body.appendChild(document.createElement("dialog"));
  dialog.setAttribute("aria-label", title);
  dialog.onclose = close;
  addEventListener("hashchange", close, { once: true });

  function close() {
    changePage(() => (dialog.close(), dialog.remove()));
  }

  async function submit(event) {
    event.preventDefault();
    draw({ isBusy: true });
    try {
      await act(event.target.elements.text?.value ?? "", event.target.elements);
      close();
    } catch (error) {
      draw({ error });
    }
  }

  function draw({ isBusy, error } = {}) {
    const control = {
      name: "text",
      value,
      required,
      autofocus: true,
      rows: 6,
      onkeydown: submitOnCtrlEnter,
    };
    const form = h(
      "form",
      { onsubmit: submit },
      h("h2", title),
      body && h("p", body),
      label && h("label.field", h("span.label", label), h(oneLine ? "input" : "textarea", control)),
      fields,
      error && h("p.problem", { role: "alert" }, errorText(error)),
      h(
        ".buttons.end",
        button(t("button.cancel"), close),
        h("button", { class: kind, disabled: isBusy }, confirm),
      ),
    );
    changePage(() => patch(dialog, [form]));
  }

  draw();
  changePage(() => dialog.showModal());
}

export function submitOnCtrlEnter(event) {
  if (event.key !== "Enter" || !(event.ctrlKey || event.metaKey)) return;
  event.target.form.querySelector("button:not([type=button])").click(); // not if it is disabled
}
