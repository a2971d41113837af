// A workflow's stages and gates, left to right, with the loops drawn below them.

import { revealed } from "../display.js";
import { h } from "../dom.js";
import { t } from "../i18n.js";
import { drawing, layOut, placeOf } from "./layout.js";

const BOX = { width: 124, height: 48 };
const GAP = 66;
const layouts = new WeakMap();

export function doneBy(part) {
  if (part.after) return part.adapter ?? t("graph.you_decide");
  if (part.workflow) return t("graph.runs_of", { name: part.workflow });
  return part.verify ? t("proof.checks") : (part.role ?? revealed(part.run?.join(" && ") ?? ""));
}

/** Stages and gates, in the order in which a run meets them. */
export function partsOf(definition) {
  const { boxes, links } = layoutOf(definition);
  const isEnd = (box) => !links.some((link) => link.from === box);
  return boxes.toSorted((a, b) => isEnd(a) - isEnd(b)).map((box) => box.part);
}

/** `note(id)` may give a `tone` and a `count` for each stage or gate. */
export function workflowGraph(definition, note) {
  const layout = layoutOf(definition);
  function node(box) {
    const { part } = box;
    const { tone = "idle", count } = note(part.id) ?? {};
    return h(
      ".step-node",
      {
        key: part.id,
        class: `${tone} ${part.after ? "is-gate" : ""}`,
        title: [part.name ?? part.id, doneBy(part)].filter(Boolean).join(": "),
        style: placeOf(box),
      },
      h("strong", part.name ?? part.id),
      h("small", doneBy(part)),
      count > 0 && h("span.count", count),
    );
  }
  function label({ labels, labelAt: { x, y } }) {
    const text = [...labels].join(", ");
    return text && h("small.link-label", { title: text, style: `left: ${x}px; top: ${y}px` }, text);
  }
  return drawing(layout, { class: "stages", "aria-label": t("form.workflow") }, [
    layout.boxes.map(node),
    layout.links.map(label),
  ]);
}

function layoutOf(definition) {
  if (!layouts.has(definition)) {
    const { stages, gates = [], entry } = definition;
    const boxes = [...stages, ...gates]
      .toSorted((a, b) => (b.id === entry) - (a.id === entry))
      .map((part) => ({ id: part.id, part, ...BOX }));
    layouts.set(definition, layOut(boxes, linksOf(definition), GAP));
  }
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
      const route = [stage.id, ...between.map((gate) => gate.id), target].filter(Boolean);
      const label = outcome === "complete" ? "" : outcome;
      route.slice(1).forEach((to, index) => link(route[index], to, index ? "" : label));
    }
  }
  for (const gate of gates)
    for (const [outcome, target] of Object.entries(gate.on ?? {})) link(gate.id, target, outcome);
  return [...links.values()];
}
