// A row shows one line, or in two columns an old line and a new one, with what is said about them.

import { h } from "../../dom.js";
import { t } from "../../i18n.js";
import { button } from "../../parts.js";
import { annotation } from "./annotations.js";
import { isOn, placeName, placeOf } from "./places.js";

const isChange = (line) => ["added", "removed"].includes(line?.kind);

/** Each is `{ lines, startsChange }`. Side by side, a line with no counterpart is beside null. */
export function toRows(lines, isSplit) {
  const rows = [];
  let unpaired = []; // the rows of this change that have only a removed line
  let isInChange = false;
  for (const line of lines) {
    const row = { lines: [line], startsChange: isChange(line) && !isInChange };
    if (line.kind !== "note") isInChange = isChange(line);
    if (!isInChange) unpaired = [];
    if (isSplit && line.kind === "added" && unpaired.length) {
      unpaired.shift().lines[1] = line;
      continue;
    }
    if (isSplit && (line.old || line.new)) {
      row.lines = [line.old && line, line.new && line];
      if (!line.new) unpaired.push(row);
    }
    rows.push(row);
  }
  return rows;
}

export function renderRow(file, { lines, startsChange }) {
  const own = [...new Set(lines)].filter(Boolean);
  if (!own[0].old && !own[0].new) return h(".diff-line.hunk", own[0].text);
  const remarks = (line) => [
    file.annotations.filter((it) => isOn(it, line)).map(annotation),
    file.comments.render(placeOf(file.path, line), line.text, file.task),
  ];
  return h(
    "",
    { key: `${own[0].old}:${own[0].new}`, "data-row": true, "data-change": startsChange },
    lines.length === 1
      ? cell(file, lines[0], ["old", "new"])
      : h(".diff-pair", cell(file, lines[0], ["old"]), cell(file, lines[1], ["new"])),
    own.map(remarks),
  );
}

function cell(file, line, sides) {
  if (!line) return h(".diff-line.blank");
  const place = placeOf(file.path, line);
  const numbers = sides.map((side) => h("span", line[side]));
  return h(
    ".diff-line",
    { class: line.kind, "aria-current": isOn(file.wanted, line) && "true" },
    sides.includes(place.side)
      ? button(numbers, () => file.comments.edit(place, line.text), "numbers harmless", {
          "aria-label": t("comment.on", { place: placeName(place) }),
          "data-line": place.line,
          "data-side": place.side,
          tabindex: -1, // a file is one stop for Tab, and the arrow keys move among its lines
        })
      : h("span.numbers", numbers),
    h("code", { html: line.html }),
  );
}
