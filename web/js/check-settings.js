// The fields with which a person changes how a run is checked.

import { h } from "./dom.js";
import { t } from "./i18n.js";
import { checkbox, field } from "./parts.js";

const rowsFor = (text) => text.split("\n").length + Math.floor(text.length / 50);
const area = (label, name, value) =>
  field(label, h("textarea.mono", { name, value, rows: rowsFor(value), spellcheck: "false" }));

/** Each check has a field of its own, as one can have several lines. */
export const checkFields = ({ verify, install, expose, network, sandbox }) => [
  verify.map((text, i) => area(t("dialog.change_checks.verify", { n: i + 1 }), "verify", text)),
  area(t("dialog.change_checks.verify_more"), "verify", ""),
  area(t("dialog.change_checks.install"), "install", install ?? ""),
  area(t("dialog.change_checks.expose"), "expose", expose.join("\n")),
  checkbox(t("form.network"), { name: "network", checked: network }),
  checkbox(t("dialog.change_checks.sandbox"), { name: "sandbox", checked: sandbox }),
];

const filled = (texts) => texts.filter((text) => text.trim());

export const readCheckFields = (elements) => ({
  verify: filled([...elements].filter(({ name }) => name === "verify").map(({ value }) => value)),
  install: elements.install.value,
  expose: filled(elements.expose.value.split("\n")),
  network: elements.network.checked,
  sandbox: elements.sandbox.checked,
});
