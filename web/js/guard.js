// A button works only once it has been in the same place, about the same thing, for a moment.
// Otherwise a click that was meant for one thing could decide whatever has taken its place.
//
// This covers every button of a view or a dialog, unless it has the class `harmless`.
// `data-subject`, on a button or around it, says what the button would act on.
// `data-pending` on a button keeps it unarmed, while what it would act on is not yet known.

import { keepFocus } from "./focus.js";
import { t } from "./i18n.js";
import { toast } from "./parts.js";

const GUARDED = ":is(main, dialog) button:not(.harmless)";
const DELAY_MS = 500;
const TOLERANCE_PX = 2;

const states = new WeakMap();
let height = 0; // of the page, when its buttons were last compared
let press = null; // the key or pointer that is down

const buttons = () => [...document.querySelectorAll(GUARDED)];

const subjectOf = (button) =>
  JSON.stringify([
    button.textContent,
    button.dataset.pending,
    button.closest("[data-subject]")?.dataset.subject,
    document.querySelectorAll("dialog").length, // one that closes uncovers the page's buttons
  ]);

/** Every change to the page goes through here. */
export function changePage(change) {
  recordPositions();
  change();
  keepFocus();
  disarmChanged();
}

/** Scrolling does not count as a move, unless it happened because the page's height changed. */
function recordPositions() {
  if (height !== document.body.offsetHeight) return disarmChanged();
  for (const button of buttons())
    if (states.has(button)) states.get(button).box = button.getBoundingClientRect();
}

function disarmChanged() {
  height = document.body.offsetHeight;
  const changed = buttons().filter((button) => {
    const before = states.get(button);
    const now = { box: button.getBoundingClientRect(), subject: subjectOf(button) };
    states.set(button, { ...before, ...now });
    const hasMoved = (side) => Math.abs(before.box[side] - now.box[side]) > TOLERANCE_PX;
    return before?.subject !== now.subject || hasMoved("x") || hasMoved("y");
  });
  changed.forEach(disarm); // only now, as each write would make the next measurement lay out again
}

function disarm(button) {
  const state = states.get(button);
  clearTimeout(state.timer);
  state.armedAt = Infinity;
  button.setAttribute("aria-disabled", "true");
  if ("pending" in button.dataset) return;
  state.timer = setTimeout(() => {
    states.get(button).armedAt = performance.now();
    button.removeAttribute("aria-disabled");
  }, DELAY_MS);
}

/** An unarmed button takes no pointer events, so a click on it arrives at an element around it. */
function unarmedAt({ target, clientX: x, clientY: y }) {
  return [...target.querySelectorAll("button[aria-disabled]")].find((button) => {
    const { left, right, top, bottom } = button.getBoundingClientRect();
    return x >= left && x <= right && y >= top && y <= bottom;
  });
}

function onClick(event) {
  const button = event.target.closest(GUARDED) ?? (event.detail > 0 && unarmedAt(event));
  if (!states.has(button)) return;
  const isRepeat = press?.isUsed || event.detail > 1;
  const wasArmed = states.get(button).armedAt <= (press?.at ?? event.timeStamp);
  if (isRepeat || !wasArmed) {
    event.preventDefault();
    event.stopPropagation();
    if (!press?.isUsed) toast(t("button.not_ready"));
  }
  if (press) press.isUsed = true;
  disarm(button); // also after a refusal, so that rapid clicks never get through
}

function onPress(event) {
  if (!event.repeat) press = { at: event.timeStamp };
  else press ??= { isUsed: true }; // it went down in another window
}

function onRelease() {
  const ended = press;
  // Not at once, as its click comes after this event.
  setTimeout(() => {
    if (press === ended) press = null;
  });
}

const listen = (types, listener) =>
  types.forEach((type) => document.addEventListener(type, listener, { capture: true }));

listen(["click"], onClick);
listen(["pointerdown", "keydown"], onPress);
listen(["pointerup", "pointercancel", "keyup"], onRelease);
listen(["scroll"], recordPositions);
new ResizeObserver(disarmChanged).observe(document.body); // as when a section is folded
