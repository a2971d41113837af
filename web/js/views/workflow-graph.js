// A workflow's stages and gates, left to right, with the ways back drawn below them.

import { revealed } from "../display.js";
import { h } from "../dom.js";
import { t } from "../i18n.js";

const [WIDTH, HEIGHT, GAP_X, GAP_Y, MARGIN, ARC] = [124, 48, 66, 22, 16, 18];
const layouts = new WeakMap();

export function doer(part) {
  if (part.after) return part.adapter ?? t("graph.you_decide");
  if (part.workflow) return t("graph.runs_of", { name: part.workflow });
  return part.verify ? t("proof.checks") : (part.role ?? revealed(part.run?.join(" && ") ?? ""));
}

/** Stages and gates, in the order in which a run meets them. */
export function partsOf(definition) {
  const { nodes } = layoutOf(definition);
  return nodes.toSorted((a, b) => a.isEnd - b.isEnd).map((node) => node.part);
}

/** `note(id)` may give a `tone` and a `count` for each stage or gate. */
export function workflowGraph(definition, note) {
  const { nodes, edges, width, height } = layoutOf(definition);
  function node({ part, x, y }) {
    const { tone = "idle", count } = note(part.id) ?? {};
    return h(
      ".step-node",
      {
        key: part.id,
        class: `${tone} ${part.after ? "is-gate" : ""}`,
        title: [part.name ?? part.id, doer(part)].filter(Boolean).join(": "),
        style: `left: ${x}px; top: ${y}px; width: ${WIDTH}px; height: ${HEIGHT}px`,
      },
      h("strong", part.name ?? part.id),
      h("small", doer(part)),
      count > 0 && h("span.count", count),
    );
  }
  const label = ({ label, at }) =>
    label && h("small.way", { title: label, style: `left: ${at.x}px; top: ${at.y}px` }, label);
  return h(
    ".graph.stages",
    { tabindex: 0, role: "group", "aria-label": t("form.workflow") },
    h(
      "",
      { style: `width: ${width}px; height: ${height}px` },
      h(
        "svg",
        { width, height, "aria-hidden": "true" },
        edges.map(({ d, isBack }) => h("path", { d, class: isBack ? "back" : "" })),
      ),
      nodes.map(node),
      edges.map(label),
    ),
  );
}

function layoutOf(definition) {
  if (!layouts.has(definition)) layouts.set(definition, layOut(definition));
  return layouts.get(definition);
}

function linksOf({ stages, gates = [] }) {
  const links = new Map();
  function link(from, to, label = "") {
    const key = `${from} ${to}`;
    const labels = new Set([...(links.get(key)?.labels ?? []), label].filter(Boolean));
    links.set(key, { from, to, labels });
  }
  for (const stage of stages) {
    stage.dependsOn?.forEach((needed) => link(needed, stage.id));
    for (const [outcome, target] of Object.entries(stage.on ?? { "": null })) {
      const between = gates.filter(
        (gate) => gate.after === stage.id && (!outcome || (gate.outcome ?? outcome) === outcome),
      );
      const way = [stage.id, ...between.map((gate) => gate.id), target].filter(Boolean);
      const label = outcome === "complete" ? "" : outcome;
      way.slice(1).forEach((to, index) => link(way[index], to, index ? "" : label));
    }
  }
  for (const gate of gates)
    for (const [outcome, target] of Object.entries(gate.on ?? {})) link(gate.id, target, outcome);
  return [...links.values()];
}

function layOut(definition) {
  const parts = new Map([...definition.stages, ...(definition.gates ?? [])].map((p) => [p.id, p]));
  const links = linksOf(definition);
  const leaving = Map.groupBy(links, (link) => link.from);

  // A link to a node that the walk is still inside of leads back.
  const [open, order] = [new Set(), []];
  (function walk(id) {
    open.add(id);
    for (const link of (leaving.get(id) ?? []).toReversed()) {
      link.isBack = open.has(link.to);
      if (!link.isBack && !order.includes(link.to)) walk(link.to);
    }
    open.delete(id);
    order.unshift(id);
  })(definition.entry);

  const columns = new Map();
  const layers = [];
  for (const id of order) {
    const column = columns.get(id) ?? 0;
    (layers[column] ??= []).push(id);
    for (const { to, isBack } of leaving.get(id) ?? [])
      if (!isBack) columns.set(to, Math.max(columns.get(to) ?? 0, column + 1));
  }
  const skips = links.filter(
    (l) => !l.isBack && columns.get(l.to) - (columns.get(l.from) ?? 0) > 1,
  );
  const top = MARGIN + skips.length * ARC;
  const nodes = new Map();
  layers.forEach((layer, column) =>
    layer.forEach((id, row) => {
      const [x, y] = [MARGIN + column * (WIDTH + GAP_X), top + row * (HEIGHT + GAP_Y)];
      nodes.set(id, { part: parts.get(id), x, y, isEnd: !leaving.has(id) });
    }),
  );

  const bottom = top + Math.max(...layers.map((layer) => layer.length)) * (HEIGHT + GAP_Y) - GAP_Y;
  const span = (link) => Math.abs(nodes.get(link.from).x - nodes.get(link.to).x);
  const backs = links.filter((link) => link.isBack).sort((a, b) => span(a) - span(b));
  const edges = links.map((link) => {
    const [from, to] = [nodes.get(link.from), nodes.get(link.to)];
    const label = [...link.labels].join(", ");
    const [out, end] = [from.x + WIDTH, to.x];
    const [y1, y2] = [from.y + HEIGHT / 2, to.y + HEIGHT / 2];
    const arrow = `M${end - 6} ${y2 - 4}l6 4l-6 4`;
    if (!link.isBack && !skips.includes(link)) {
      const middle = (out + end) / 2;
      const d = `M${out} ${y1}C${middle} ${y1} ${middle} ${y2} ${end} ${y2}${arrow}`;
      return { d, label, at: { x: middle, y: (y1 + y2) / 2 - (y1 === y2 ? 11 : 0) } };
    }
    // Through the gaps between columns, so that it crosses no node.
    const level = link.isBack
      ? bottom + (backs.indexOf(link) + 1) * ARC
      : top - (skips.indexOf(link) + 1) * ARC;
    const [x1, x2] = [out + 10, end - 14];
    const d = `M${out} ${y1 + 10}H${x1}V${level}H${x2}V${y2 + 10}H${end}m-6 -4l6 4l-6 4`;
    const x = link.isBack ? x1 - WIDTH / 2 : (x1 + x2) / 2;
    return { d, label, isBack: link.isBack, at: { x, y: level } };
  });
  return {
    nodes: [...nodes.values()],
    edges,
    width: layers.length * (WIDTH + GAP_X) - GAP_X + 2 * MARGIN,
    height: bottom + backs.length * ARC + MARGIN,
  };
}
