// Tasks in layers, left to right. Stages and batches follow one another; `dependsOn` orders the
// tasks inside each.

import { taskName, taskState, toneOf } from "../display.js";
import { h } from "../dom.js";
import { t } from "../i18n.js";
import { mark } from "../parts.js";
import { taskLink } from "../route.js";

const [WIDTH, HEIGHT, GAP_X, GAP_Y, MARGIN] = [148, 64, 32, 14, 20];
const layouts = new WeakMap();

export function graph(run) {
  if (!layouts.has(run))
    layouts.set(
      run,
      layOut(
        run.all.filter((task) => !["permit", "trial"].includes(task.kind)),
        run.workflow,
      ),
    );
  const { nodes, edges, width, height } = layouts.get(run);
  const node = ({ task, x, y }) =>
    h(
      "a.node",
      {
        key: task.id,
        href: taskLink(run.runId, task.id),
        title: taskName(task),
        class: toneOf(taskState(task)),
        style: `left: ${x}px; top: ${y}px; width: ${WIDTH}px; height: ${HEIGHT}px`,
      },
      mark(taskState(task)),
      h("span", h("strong", taskName(task)), task.id !== task.name && h("small", task.id)),
    );
  const edge = ({ from, to, tone }) => {
    const middle = (from.x + to.x) / 2;
    return h("path", {
      class: tone,
      d: `M${from.x} ${from.y}C${middle} ${from.y} ${middle} ${to.y} ${to.x} ${to.y}`,
    });
  };
  return h(
    ".graph",
    { tabindex: 0, role: "group", "aria-label": t("tab.graph") },
    h(
      "",
      { style: `width: ${width}px; height: ${height}px` },
      h("svg", { width, height, "aria-hidden": "true" }, edges.map(edge)),
      nodes.map(node),
    ),
  );
}

function layOut(tasks, isOwnWorkflow) {
  const isPreamble = (task) =>
    task.kind === "plan" || (task.kind === "gate" && task.id.startsWith("approval"));
  const ordered = [...tasks.filter(isPreamble), ...tasks.filter((task) => !isPreamble(task))];
  const groups = Map.groupBy(ordered, (task) =>
    isOwnWorkflow ? "" : task.kind === "work" ? `${task.round}/${task.batch}` : `:${task.id}`,
  );
  const stages = [...groups.values()].map(layersOf);
  const layers = stages.flat();
  const tallest = Math.max(1, ...layers.map((layer) => layer.length));

  const nodes = new Map();
  layers.forEach((layer, column) => {
    // Beside what it depends on, so that few lines cross.
    const pull = (task) =>
      task.dependsOn.reduce((sum, id) => sum + (nodes.get(id)?.y ?? 0), 0) /
      (task.dependsOn.length || 1);
    const top = tallest <= 8 ? (tallest - layer.length) / 2 : 0;
    layer.sort((a, b) => pull(a) - pull(b));
    layer.forEach((task, row) => {
      nodes.set(task.id, {
        task,
        x: MARGIN + column * (WIDTH + GAP_X),
        y: MARGIN + (top + row) * (HEIGHT + GAP_Y),
      });
    });
  });

  const edges = [];
  const side = (id, offset) => ({ x: nodes.get(id).x + offset, y: nodes.get(id).y + HEIGHT / 2 });
  const toneInto = (task) =>
    task.status === "running" ? "busy" : task.status === "pending" ? "idle" : "";
  let ends = [];
  for (const members of stages.map((stage) => stage.flat())) {
    const inside = new Set(members.map((task) => task.id));
    // Many to many goes through one point, or a barrier would be drawn as a mesh.
    const starts = members.filter((task) => !task.dependsOn.some((id) => inside.has(id)));
    const hub = ends.length > 1 && starts.length > 1 ? side(starts[0].id, -GAP_X / 2) : null;
    if (hub) edges.push(...ends.map((id) => ({ from: side(id, WIDTH), to: hub })));
    for (const task of members) {
      // What it needs only through another of its needs gets no line of its own.
      const indirect = new Set(task.dependsOn.flatMap((id) => nodes.get(id)?.task.dependsOn ?? []));
      const needs = task.dependsOn.filter((id) => inside.has(id) && !indirect.has(id));
      const sources =
        !needs.length && hub ? [hub] : (needs.length ? needs : ends).map((id) => side(id, WIDTH));
      edges.push(...sources.map((from) => ({ from, to: side(task.id, 0), tone: toneInto(task) })));
    }
    const needed = new Set(members.flatMap((task) => task.dependsOn));
    ends = [...inside].filter((id) => !needed.has(id));
  }
  const [width, height] = [
    layers.length * (WIDTH + GAP_X) - GAP_X,
    tallest * (HEIGHT + GAP_Y) - GAP_Y,
  ];
  return {
    nodes: [...nodes.values()],
    edges,
    width: width + 2 * MARGIN,
    height: height + 2 * MARGIN,
  };
}

function layersOf(tasks) {
  const byId = new Map(tasks.map((task) => [task.id, task]));
  const depths = new Map();
  function depth(task) {
    if (!depths.has(task)) {
      let deepest = -1;
      for (const id of task.dependsOn)
        if (byId.has(id)) deepest = Math.max(deepest, depth(byId.get(id)));
      depths.set(task, deepest + 1);
    }
    return depths.get(task);
  }
  const layers = [];
  for (const task of tasks) (layers[depth(task)] ??= []).push(task);
  return layers;
}
