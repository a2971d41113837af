// A place in a diff is `{ path, line, side }`. Without `line`, it is the whole file.

import { h } from "../../dom.js";
import { runLink } from "../../route.js";

export const placeOf = (path, line) =>
  line.new ? { path, line: line.new, side: "new" } : { path, line: line.old, side: "old" };

export const isOn = (place, line) => Boolean(place?.line) && line[place.side] === place.line;

/** Agents read this too, so it is always in English. */
export const placeName = ({ path, line, side }) =>
  line ? `${path}:${line}${side === "old" ? " (removed)" : ""}` : path;

export const fromQuery = ({ file, line, side }) => ({
  path: file,
  line: Number(line) || null,
  side: side === "old" ? "old" : "new",
});

const toQuery = ({ path, line, side }) => ({
  file: path,
  line,
  side: side === "old" ? side : null,
});

/** A link to the address that is open goes there again. */
export const linkProps = (runId, place, query) => ({
  href: runLink(runId, "review", { ...query, ...toQuery(place) }),
  onclick({ currentTarget }) {
    if (currentTarget.href === location.href) dispatchEvent(new HashChangeEvent("hashchange"));
  },
});

export const placeLink = (runId, place, query) =>
  h("a.mono", linkProps(runId, place, query), placeName(place));
