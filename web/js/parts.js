// Small pieces that several views use.

import { revealed, shortCommit, toneOf } from "./display.js";
import { h } from "./dom.js";
import { number, say, stateName, t } from "./i18n.js";

const ICONS = {
  good: "M3.5 8.5l3 3 6-7",
  bad: "M4.5 4.5l7 7m0-7l-7 7",
  wait: "M8 3.5v5.5m0 3.2v.1",
  idle: "M5 8h6",
  busy: "M8 2.75A5.25 5.25 0 1 1 2.75 8",
  stopped: "M5 5h6v6H5z",
  paused: "M6 4.5v7m4-7v7",
  skipped: "M4 4.5L8.5 8 4 11.5m7.5-7v7",
  plus: "M8 3v10M3 8h10",
  copy: "M6 6h7.5v7.5H6zM3.5 10h-1V2.5H10v1",
  theme: "M8 2a6 6 0 1 0 0 12A6 6 0 0 0 8 2zm0 0v12M8 5.2l2.5-2.5M8 8.7l4.7-4.4M8 12l5.9-5",
  bell: "M3 11.5h10l-1.2-2V6.5a3.8 3.8 0 0 0-7.6 0v3zM6.7 13.7h2.6",
  edit: "M3 13l.6-3L11 2.6 13.4 5 6 12.4z",
  command: "M3 4.5l3.5 3.5L3 11.5M8.5 12H13",
};

export const icon = (name) =>
  h(
    "svg.icon",
    { viewBox: "0 0 16 16", class: `icon-${name}`, "aria-hidden": "true" },
    h("path", { d: ICONS[name] }),
  );

const stateIcon = (state) =>
  icon(["stopped", "paused", "skipped"].includes(state) ? state : toneOf(state));

export const pill = (state) =>
  h("span.pill", { class: toneOf(state) }, stateIcon(state), stateName(state));

export const mark = (state) =>
  h(
    "span.mark",
    { class: toneOf(state), role: "img", "aria-label": stateName(state), title: stateName(state) },
    stateIcon(state),
  );

export const button = (label, onclick, kind = "", props = {}) =>
  h("button", { type: "button", class: kind, onclick, ...props }, label);

export const facts = (...items) =>
  h(
    ".facts",
    items.map((item) => item && h("span", item)),
  );

export const field = (label, control, hint) =>
  h("label.field", h("span.label", label), control, hint && h("span.hint", hint));

export const checkbox = (label, props) =>
  h("label.check", h("input", { type: "checkbox", ...props }), label);

export const lineCounts = ({ added, removed }) => [
  h("span.added", `+${number(added)}`),
  " ",
  h("span.removed", `−${number(removed)}`),
];

export const panel = (title, ...content) => h("section.panel", h("h2", title), content);

export const folded = (title, ...content) => h("details.more", h("summary", title), content);

export const problem = (text) => h("p.problem", { role: "alert" }, text);

export const commitId = (commit) => h("code.quiet", shortCommit(commit));

/** Of a board. `total` is the number in its heading. */
export const column = (title, total, content, { key, subtitle } = {}) =>
  h(
    "section.column",
    { key, "aria-label": title, class: total ? "" : "vacant" },
    h("h2", title, h("span.count", total), subtitle && h("small", subtitle)),
    content,
  );

export const breadcrumbs = (parent) =>
  h("nav.crumbs", h("a", { href: "#/" }, t("board.title")), parent);

export const empty = (title, ...rest) => h(".empty", h("h2", title), rest);

export function progress(run) {
  const part = (count, tone) => h("span", { class: tone, style: `flex-grow: ${count}` });
  const rest = run.total - run.completed - run.failed - run.running;
  return h(
    ".progress",
    { "aria-hidden": "true" },
    part(run.completed, "good"),
    part(run.running, "busy"),
    part(run.failed, "bad"),
    part(rest, ""),
  );
}

export function tabs(items, current) {
  const tab = ([name, label, href]) =>
    h("a", { href, "aria-current": name === current && "page" }, label);
  return h("nav.tabs", items.map(tab));
}

/** A command or a request for permission, with every character shown and in its own order. */
export const command = (text) => h("code.command", revealed(text));

export function copyable(text) {
  async function copy(event) {
    const code = event.currentTarget.previousSibling;
    try {
      await navigator.clipboard.writeText(text);
      toast(t("app.copied"));
    } catch {
      getSelection().selectAllChildren(code); // there is no clipboard API without HTTPS or loopback
    }
  }
  return h(
    "span.copyable",
    command(text),
    button(icon("copy"), copy, "quiet harmless", { "aria-label": t("button.copy") }),
  );
}

/** The loading and error states of a resource, around `show(data)`. */
export function loaded(resource, show) {
  const { data, error } = resource.use();
  if (data !== null) return show(data);
  if (!error) return h(".loading", { role: "status" }, icon("busy"), t("app.loading"));
  return h(
    ".empty",
    { role: "alert" },
    h("h2", t("app.load_failed")),
    h("p", errorText(error)),
    button(t("button.try_again"), () => resource.refresh(), "harmless"),
  );
}

export const errorText = (error) =>
  error.code ? say(error.wording, error.message) : t("app.unreachable");

export const clearProblems = () =>
  document.querySelectorAll(".toast.bad").forEach((element) => element.remove());

export function toast(text, tone = "") {
  const element = Object.assign(document.createElement("div"), {
    className: `toast ${tone}`,
    textContent: text,
  });
  const shown = document.getElementById("toasts");
  [...shown.children].find((other) => other.textContent === text)?.remove();
  shown.append(element);
  element.onclick = () => element.remove();
  setTimeout(element.onclick, tone ? 12000 : 3000);
}
