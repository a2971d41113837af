// The review's keys, and the help that lists them. They act where the focus is, if that is on the
// screen, and otherwise on the first thing that is.

import { h } from "../../dom.js";
import { t } from "../../i18n.js";
import { seek } from "../../lazy.js";
import { bringIntoView } from "./diff.js";

const TOP = 100; // below the bar, and a file's heading

const all = (selector, within = document) => [...within.querySelectorAll(selector)];
const click = (selector) => document.querySelector(selector)?.click();

const KEYS = [
  [["j", "k"], "review.key.file", stepFile],
  [["]", "["], "review.key.change", (_, step) => stepTo("[data-change], .placeholder", step)],
  [["ArrowDown", "ArrowUp"], "review.key.line", (_, step) => stepLine(step)],
  [[".", ","], "review.key.annotation", stepAnnotation],
  [["c"], "review.key.comment", () => currentLine()?.click()],
  [["r"], "review.key.send", () => click(".review .send")],
  [["v"], "review.key.viewed", toggleViewed],
  [["x"], "review.key.fold", toggleOpen],
  [["e"], "review.key.expand", expand],
  [["s"], "review.key.layout", () => click(".review .layout")],
  [["d"], "review.key.since", () => click(".review .since")],
  [["/"], "review.key.filter"], // as on every page
  [["?"], "review.key.help", () => document.getElementById("keys").togglePopover()],
];

export function handleKey(event, diff) {
  const isElsewhere = event.target.closest("input:not([type=checkbox]), textarea, select, dialog");
  if (isElsewhere || event.ctrlKey || event.metaKey || event.altKey) return;
  // Outside a file, the arrow keys scroll.
  if (event.key.startsWith("Arrow") && !event.target.closest(".diff")) return;
  const [keys, , act] = KEYS.find(([names]) => names.includes(event.key)) ?? [];
  if (!act) return;
  event.preventDefault();
  act(diff, event.key === keys[0] ? 1 : -1);
}

export const keysHelp = () =>
  h(
    ".keys",
    { id: "keys", popover: true, role: "note", "aria-label": t("review.keys") },
    h("h2", t("review.keys")),
    h(
      "dl.settings",
      KEYS.map(([keys, label]) => [
        h(
          "dt",
          keys.map((key) => h("kbd", { ArrowDown: "↓", ArrowUp: "↑" }[key] ?? key)),
        ),
        h("dd", t(label)),
      ]),
    ),
  );

function focused() {
  const element = document.activeElement;
  const { top, bottom } = element.getBoundingClientRect();
  return element.closest(".diff") && bottom > 0 && top < innerHeight ? element : null;
}

const firstOnScreen = (selector, within) =>
  all(selector, within).find((element) => element.getBoundingClientRect().bottom > TOP);

const currentBox = () => focused()?.closest(".diff") ?? firstOnScreen(".diff");
const currentFile = (diff) => diff.files().find(({ path }) => path === currentBox()?.dataset.path);

function currentLine() {
  if (focused()?.matches(".numbers")) return focused();
  return currentBox() && firstOnScreen("[data-line]", currentBox());
}

/** Where the reader is, if they have begun to read. */
export function currentPlace() {
  const line = (focused() || currentBox()?.getBoundingClientRect().top < TOP) && currentLine();
  if (!line) return null;
  return { ...line.dataset, line: Number(line.dataset.line), path: currentBox().dataset.path };
}

function stepFile(diff, step) {
  const files = diff.files();
  const hasBegun = focused() || currentBox()?.getBoundingClientRect().top < TOP;
  const file = files[files.indexOf(currentFile(diff)) + (hasBegun ? step : 0)];
  if (file) diff.goTo(file);
}

function stepAnnotation(diff, step) {
  const { path, line } = diff.wanted() ?? {};
  const places = step > 0 ? diff.annotations() : diff.annotations().toReversed();
  const next = places[places.findLastIndex((it) => it.path === path && it.line === line) + 1];
  if (places.length) diff.goTo(next ?? places[0]);
}

function toggleViewed(diff) {
  const file = currentFile(diff);
  if (!file) return;
  const after = diff.files().slice(diff.files().indexOf(file) + 1);
  file.setViewed(!file.isViewed());
  diff.goTo((file.isViewed() && after.find((each) => !each.isViewed())) || file);
}

function toggleOpen(diff) {
  const file = currentFile(diff);
  if (!file) return;
  file.setOpen(!file.isOpen());
  diff.goTo(file);
}

/** The nearest of those after `origin`, or before it. */
function neighbour(elements, origin, step) {
  const { DOCUMENT_POSITION_FOLLOWING: after, DOCUMENT_POSITION_PRECEDING: before } = Node;
  const isOnTheWay = (it) =>
    !it.contains(origin) && origin.compareDocumentPosition(it) & (step > 0 ? after : before);
  return step > 0 ? elements.find(isOnTheWay) : elements.findLast(isOnTheWay);
}

function stepLine(step) {
  const stops = all(".diff > summary, .diff [data-line]");
  neighbour(stops, document.activeElement, step)?.focus();
}

/** A block that has yet to be drawn is looked into once it has been. */
function stepTo(selector, step) {
  const origin = focused() ?? (currentPlace() && currentLine()) ?? currentBox()?.firstChild;
  let next = origin && neighbour(all(selector, document.querySelector(".diffs")), origin, step);
  if (!next) return;
  const end = step > 0 ? 0 : -1;
  seek(() => {
    next = all(selector, next).at(end) ?? next;
    return next.isConnected && (next.querySelector("[data-line]") ?? next);
  }, bringIntoView);
}

function expand() {
  const [box, line] = [currentBox(), currentLine()];
  if (!box) return;
  const gaps = all(".gap", box);
  const nearest = (step) => (line ? neighbour(gaps, line, step) : step > 0 && gaps[0]) || null;
  nearest(-1)?.querySelector(".up")?.click();
  nearest(1)?.querySelector(".down")?.click();
}
