// The unchanged lines between two hunks, which are read when they are asked for.

import { h, redraw } from "../../dom.js";
import { t } from "../../i18n.js";
import { button, errorText, toast } from "../../parts.js";
import { renderRow, toRows } from "./rows.js";

const STEP = 20;
const AROUND = 3; // a line that something points at
const MOST_AT_ONCE = 1000;

export const isInGap = (place, gap) =>
  place?.side === "new" && place.line >= gap.new && place.line < gap.new + gap.count;

/** `header` is that of the hunk below. The gap at the end of a file has none. */
export function gapOf(file, gap, header) {
  const first = gap.new;
  const last = gap.new + gap.count - 1;
  const lines = new Map();
  const requested = new Set();
  let reading = 0;

  async function show(from, to) {
    from = Math.max(from, first);
    to = Math.min(to, last);
    reading += 1;
    try {
      const page = await file.read("context", { offset: from - 1, limit: to - from + 1 });
      for (const line of page.lines)
        lines.set(line.new, { ...line, old: line.new + gap.old - gap.new });
    } catch (error) {
      toast(errorText(error), "bad");
    }
    reading -= 1;
    file.revision += 1;
    redraw();
  }

  function expander(from, to) {
    const n = to - from + 1;
    async function expand({ currentTarget }, start, end) {
      const diff = currentTarget.closest(".diff");
      await show(start, end);
      if (!currentTarget.isConnected)
        diff.querySelector(`[data-side=new][data-line="${start}"]`)?.focus({ preventScroll: true });
    }
    const offer = (kind, label, start, end) =>
      button(label, (event) => expand(event, start, end), `quiet harmless ${kind}`);
    const hasAbove = from > 1;
    const hasBelow = Boolean(header) || to < last;
    return h(
      ".diff-line.hunk.gap",
      { "aria-busy": reading > 0 && "true" },
      n > STEP &&
        (hasAbove || !hasBelow) &&
        offer("down", t("review.expand_down", { n: STEP }), from, from + STEP - 1),
      n > STEP && hasBelow && offer("up", t("review.expand_up", { n: STEP }), to - STEP + 1, to),
      n <= MOST_AT_ONCE && offer("up down", t("review.expand_all", { n }), from, to),
      to === last && h("span", header),
    );
  }

  return (isSplit) => {
    for (const place of file.places.filter((each) => isInGap(each, gap))) {
      if (lines.has(place.line) || requested.has(place.line)) continue;
      requested.add(place.line);
      show(place.line - AROUND, place.line + AROUND);
    }
    const parts = [];
    let next = first;
    const shown = [...lines.values()].sort((a, b) => a.new - b.new);
    for (const row of toRows(shown, isSplit)) {
      const number = row.lines[0].new;
      if (number > next) parts.push(expander(next, number - 1));
      parts.push(renderRow(file, row));
      next = number + 1;
    }
    return [parts, next <= last && expander(next, last)];
  };
}
