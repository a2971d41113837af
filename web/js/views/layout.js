// Boxes in columns, left to right, and the lines between them. A line that passes a column gets a
// waypoint in it, and one that leads back runs below the boxes, so none crosses a box.

import { h } from "../dom.js";

const MARGIN = 20;
const GAP_Y = 16;
const BACK_GAP = 18; // between the lines that lead back
const MOST_CENTRED = 8; // a longer column starts at the top, where it is seen without scrolling
const ARROW = "m-6 -4l6 4l-6 4";

const mean = (values) => values.reduce((sum, value) => sum + value, 0) / values.length;
const middle = (box) => box.y + box.height / 2;

/**
 * Each box is `{ id, width, height }`, and each link `{ from, to }`. Gives copies of them:
 * the boxes column by column, with `x` and `y`, and the links with a `path` and a `labelAt`.
 */
export function layOut(givenBoxes, givenLinks, gapX) {
  const boxes = new Map(givenBoxes.map((box) => [box.id, { ...box, column: 0, before: [] }]));
  const links = givenLinks.map((link) => ({
    ...link,
    from: boxes.get(link.from),
    to: boxes.get(link.to),
  }));
  assignColumns([...boxes.values()], links);
  const forward = links.filter((link) => !link.isBack);
  const all = [...boxes.values(), ...addWaypoints(forward)];

  const columns = [];
  for (const box of all) (columns[box.column] ??= []).push(box);
  let right = MARGIN - gapX;
  for (const column of columns) {
    const x = right + gapX;
    const width = Math.max(...column.map((box) => box.width));
    for (const box of column) Object.assign(box, { x, right: x + width });
    stack(column);
    right = x + width;
  }
  const top = all.reduce((least, box) => Math.min(least, box.y), Infinity);
  for (const box of all) box.y += MARGIN - top;
  let bottom = all.reduce((most, box) => Math.max(most, box.y + box.height), 0);

  for (const link of forward) Object.assign(link, forwardLine(link.route));
  const span = (link) => link.from.x - link.to.x;
  for (const link of links.filter((each) => each.isBack).sort((a, b) => span(a) - span(b))) {
    bottom += BACK_GAP;
    Object.assign(link, backLine(link, bottom));
  }
  return {
    boxes: columns.flat().filter((box) => !box.isWaypoint),
    links,
    width: Math.max(right, 0) + MARGIN,
    height: bottom + MARGIN,
  };
}

/** Each box comes right after the last that leads to it. Marks the links that close a loop. */
function assignColumns(boxes, links) {
  const leaving = Map.groupBy(links, (link) => link.from);
  const open = new Set();
  const finished = new Set();
  function walk(box) {
    if (finished.has(box)) return;
    open.add(box);
    for (const link of leaving.get(box) ?? []) {
      link.isBack = open.has(link.to);
      if (!link.isBack) walk(link.to);
    }
    open.delete(box);
    finished.add(box);
  }
  boxes.forEach(walk);
  for (const box of [...finished].reverse())
    for (const { to, isBack } of leaving.get(box) ?? [])
      if (!isBack) to.column = Math.max(to.column, box.column + 1);
}

/** Gives each link a `route`, with a point in every column. Links to one box share waypoints. */
function addWaypoints(links) {
  const waypoints = new Map();
  for (const link of links) {
    link.route = [link.from];
    for (let column = link.from.column + 1; column < link.to.column; column += 1) {
      const key = `${column} ${link.to.id}`;
      if (!waypoints.has(key))
        waypoints.set(key, { isWaypoint: true, column, width: 0, height: 0, before: [] });
      link.route.push(waypoints.get(key));
    }
    link.route.push(link.to);
    link.route.slice(1).forEach((point, index) => point.before.push(link.route[index]));
  }
  return waypoints.values();
}

/** Align with boxes in preference to lines, so that a chain of boxes stays straight. */
function boxesIfAny(points) {
  const boxes = points.filter((point) => !point.isWaypoint);
  return boxes.length ? boxes : points;
}

/** Puts each box level with what leads to it, as far as there is room. */
function stack(column) {
  for (const box of column) {
    const levels = boxesIfAny(box.before).map(middle);
    box.level = levels.length > MOST_CENTRED ? Math.min(...levels) : mean(levels) || 0;
  }
  column.sort((a, b) => a.level - b.level);
  if (column.length > MOST_CENTRED) pushDown(column);
  else centre(column);
}

function pushDown(column) {
  let free = -Infinity;
  for (const box of column) {
    box.y = Math.max(box.level - box.height / 2, free);
    free = box.y + box.height + GAP_Y;
  }
}

/** Boxes that would overlap move as one stack. */
function centre(column) {
  const stacks = [];
  const overlaps = (above, below) => above && above.y + above.height + GAP_Y > below.y;
  for (const box of column) {
    let members = centredStack([box]);
    while (overlaps(stacks.at(-1)?.at(-1), members[0]))
      members = centredStack([...stacks.pop(), ...members]);
    stacks.push(members);
  }
}

function centredStack(members) {
  let y = 0;
  for (const box of members) {
    box.y = y;
    y += box.height + GAP_Y;
  }
  const shift = mean(boxesIfAny(members).map((box) => box.level - middle(box)));
  for (const box of members) box.y += shift;
  return members;
}

/** It bends only between columns. */
function forwardLine(route) {
  const [first, second] = route;
  const curves = route.slice(1).map((point, index) => {
    const last = route[index];
    const x = (last.right + point.x) / 2;
    const y = middle(point);
    return `H${last.right}C${x} ${middle(last)} ${x} ${y} ${point.x} ${y}`;
  });
  const [y1, y2] = [middle(first), middle(second)];
  const arrow = route.at(-1).width ? ARROW : "";
  return {
    path: `M${first.x + first.width} ${y1}${curves.join("")}${arrow}`,
    labelAt: { x: (first.right + second.x) / 2, y: (y1 + y2) / 2 - (y1 === y2 ? 11 : 0) },
  };
}

function backLine({ from, to }, level) {
  const [down, up] = [from.right + 10, to.x - 14];
  const start = `M${from.x + from.width} ${middle(from) + 10}`;
  return {
    path: `${start}H${down}V${level}H${up}V${middle(to) + 10}H${to.x}${ARROW}`,
    labelAt: { x: from.x + from.width / 2, y: level },
  };
}

export const placeOf = ({ x, y, width, height }) =>
  `left: ${x}px; top: ${y}px; width: ${width}px; height: ${height}px`;

/** The lines of a layout, with `content` over them. A link's `tone` is its line's class. */
export const drawing = ({ links, width, height }, props, content) =>
  h(
    ".graph",
    { tabindex: 0, role: "group", ...props },
    h(
      "",
      { style: `width: ${width}px; height: ${height}px` },
      h(
        "svg",
        { width, height, "aria-hidden": "true" },
        links.map((link) => h("path", { d: link.path, class: link.isBack ? "back" : link.tone })),
      ),
      content,
    ),
  );
