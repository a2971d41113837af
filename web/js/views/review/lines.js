// A file's lines. Each page of them is read, and each block drawn, when it comes near the screen.

import { Resource } from "../../api.js";
import { inBlocksOf, lazy } from "../../lazy.js";
import { loaded } from "../../parts.js";
import { gapOf, isInGap } from "./gap.js";
import { isOn } from "./places.js";
import { renderRow, toRows } from "./rows.js";

export const LINE_HEIGHT = 20;
const ROWS_PER_BLOCK = 60;
const MOST_READS = 3; // at once, so that what has been scrolled past is never asked for

let reads = 0;

/** A resource that is read only while few others are. It renders nothing until then. */
export function throttledResource(load) {
  const resource = new Resource(() => {
    reads += 1;
    return load().finally(() => (reads -= 1));
  });
  return {
    refresh: () => resource.refreshIfUsed(),
    render(isUrgent) {
      if (isUrgent || reads < MOST_READS) resource.use();
      return (resource.data || resource.error) && loaded(resource, (render) => render());
    },
  };
}

/** Gives the function that renders them. */
export async function readLines(file) {
  const { lines, outline } = await file.read("file");
  const hasBothSides = outline.pages.at(-1)?.old > 0 && outline.pages.at(-1).new > 0;
  const isSplit = () => file.isSplit && hasBothSides;
  const later = outline.pages.slice(1).map((page, index) => {
    const block = lazy(() => page.count * LINE_HEIGHT);
    const content = throttledResource(async () =>
      pageOf(file, (await file.read("file", { offset: page.offset })).lines, isSplit),
    );
    return () => {
      const { line, side } = file.wanted ?? {};
      const isWanted = line > outline.pages[index][side] && line <= page[side];
      return block(() => content.render(isWanted), isWanted || file.isDrawnWhole);
    };
  });
  const rest = gapOf(file, outline.rest);
  const parts = [pageOf(file, lines, isSplit), ...later, memoized(file, () => rest(isSplit()))];
  return () => parts.map((render) => render());
}

function pageOf(file, lines, isSplit) {
  const gaps = new Map(
    lines.filter((line) => line.gap).map((line) => [line, gapOf(file, line.gap, line.text)]),
  );
  const layouts = {};

  function blockOf(rows, _, all) {
    const block = lazy(() => rows.length * LINE_HEIGHT);
    const content = memoized(file, () =>
      rows.map((row) => gaps.get(row.lines[0])?.(isSplit()) ?? renderRow(file, row)),
    );
    const isWanted = (line) =>
      line && (line.gap ? isInGap(file.wanted, line.gap) : isOn(file.wanted, line));
    return () =>
      block(
        content,
        all.length === 1 || file.isDrawnWhole || rows.some((row) => row.lines.some(isWanted)),
      );
  }

  return () => {
    layouts[isSplit()] ??= inBlocksOf(ROWS_PER_BLOCK, toRows(lines, isSplit())).map(blockOf);
    return layouts[isSplit()].map((render) => render());
  };
}

/** Until something that it shows has changed, it gives the same nodes, which `patch` passes over. */
function memoized(file, render) {
  let drawn, drawnFor;
  return () => {
    const state = `${file.revision} ${file.state}`;
    if (state !== drawnFor) drawn = render();
    drawnFor = state;
    return drawn;
  };
}
