// A run's tasks. Stages and batches follow one another; `dependsOn` orders the tasks inside each.

import { dotted, taskName, toneOf } from "../display.js";
import { h } from "../dom.js";
import { stateName, t } from "../i18n.js";
import { mark } from "../parts.js";
import { taskLink } from "../route.js";
import { drawing, layOut, placeOf } from "./layout.js";

const BOX = { width: 148, height: 64 };
const GAP = 52;
const LINK_TONES = { running: "busy", pending: "idle" };
const layouts = new WeakMap();

export function graph(run) {
  if (!layouts.has(run)) layouts.set(run, layoutOf(run));
  const layout = layouts.get(run);
  function node(box) {
    const { task } = box;
    const { state } = task;
    const isStoppedOrSkipped = ["stopped", "skipped"].includes(state);
    const note = dotted(isStoppedOrSkipped && stateName(state), task.id !== task.name && task.id);
    return h(
      "a.node",
      {
        key: task.id,
        href: taskLink(run.runId, task.id),
        title: taskName(task),
        class: `${toneOf(state)} ${state === "pending" ? "is-pending" : ""}`,
        style: placeOf(box),
      },
      mark(state),
      h("span", h("strong", taskName(task)), h("small", note)),
    );
  }
  const nodes = layout.boxes.filter((box) => box.task).map(node);
  return drawing(layout, { "aria-label": t("tab.graph") }, nodes);
}

function groupsOf(run) {
  const tasks = run.all.filter((task) => !["permit", "trial"].includes(task.kind));
  const isPlanning = (task) =>
    task.kind === "plan" || (task.kind === "gate" && task.id.startsWith("approval"));
  const ordered = [...tasks.filter(isPlanning), ...tasks.filter((task) => !isPlanning(task))];
  function groupOf(task) {
    if (run.workflow) return "";
    if (task.kind === "work") return `${task.round}/${task.batch}`;
    return task.kind === "child" ? `${task.round} candidates` : `:${task.id}`;
  }
  return Map.groupBy(ordered, groupOf).values();
}

function layoutOf(run) {
  const boxes = [];
  const links = [];
  let ends = [];
  for (const members of groupsOf(run)) {
    const inside = new Map(members.map((task) => [task.id, task]));
    const needsOf = (task) => task.dependsOn.filter((id) => inside.has(id));
    // Many to many goes through one point, or a barrier would be drawn as a mesh.
    if (ends.length > 1 && members.filter((task) => !needsOf(task).length).length > 1) {
      const point = `before ${members[0].id}`;
      boxes.push({ id: point, width: 0, height: 0 });
      links.push(...ends.map((from) => ({ from, to: point })));
      ends = [point];
    }
    for (const task of members) {
      boxes.push({ id: task.id, task, ...BOX });
      // Draw no line for a dependency that another one already implies.
      const indirect = new Set(needsOf(task).flatMap((id) => inside.get(id).dependsOn));
      const needs = needsOf(task).filter((id) => !indirect.has(id));
      for (const from of needs.length ? needs : ends)
        links.push({ from, to: task.id, tone: LINK_TONES[task.status] });
    }
    const needed = new Set(members.flatMap(needsOf));
    ends = [...inside.keys()].filter((id) => !needed.has(id));
  }
  return layOut(boxes, links, GAP);
}
