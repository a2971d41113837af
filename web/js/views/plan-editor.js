// The fields of a plan. `edits` is a plan whose lists are the texts that were typed for them.

import { h } from "../dom.js";
import { t } from "../i18n.js";
import { button, field, toast } from "../parts.js";

const LISTS = ["dependsOn", "optionalDependsOn", "expectedArtifacts"];

export const groupsOf = (plan) => plan.batches ?? [plan];
const tasksOf = (plan) => groupsOf(plan).flatMap((group) => group.tasks ?? []);

const joined = (items = []) => [...new Set(items)].join(", ");
const split = (text = "") => text.split(/[,，]/).flatMap((each) => each.trim() || []);

/** A name that only repeats its prompt is left empty, so that it follows the prompt. */
export function toEdits(plan, namedByPrompt) {
  const edits = structuredClone(plan);
  for (const task of tasksOf(edits)) {
    if (namedByPrompt.includes(task.id)) task.name = "";
    for (const name of LISTS) task[name] = joined(task[name]);
  }
  return edits;
}

export function toPlan(edits) {
  const plan = structuredClone(edits);
  for (const task of tasksOf(plan)) for (const name of LISTS) task[name] = split(task[name]);
  return plan;
}

function addTask(edits, group) {
  const taken = new Set(tasksOf(edits).map((task) => task.id));
  let number = taken.size + 1;
  while (taken.has(`T-${number}`)) number += 1;
  (group.tasks ??= []).push({ id: `T-${number}`, prompt: "" });
}

/** The tasks that depended on it inherit its dependencies. */
function removeTask(edits, removed) {
  const [required, optional] = [split(removed.dependsOn), split(removed.optionalDependsOn)];
  const changes = [];
  for (const group of groupsOf(edits)) {
    group.tasks = group.tasks.filter((task) => task !== removed);
    const inGroup = new Set(group.tasks.map((task) => task.id));
    for (const task of group.tasks) {
      const [needs, wants] = [split(task.dependsOn), split(task.optionalDependsOn)];
      if (needs.includes(removed.id)) needs.push(...required);
      else if (wants.includes(removed.id)) wants.push(...required.filter((id) => inGroup.has(id)));
      else continue;
      wants.push(...optional.filter((id) => inGroup.has(id))); // it cannot cross batches
      task.dependsOn = joined(needs.filter((id) => id !== removed.id));
      task.optionalDependsOn = joined(
        wants.filter((id) => id !== removed.id && !needs.includes(id)),
      );
      const tasks = split(`${task.dependsOn},${task.optionalDependsOn}`);
      changes.push(t(tasks.length ? "plan.now_after" : "plan.now_first", { task: task.id, tasks }));
    }
  }
  if (changes.length) toast(changes.join(t("list.between_sentences")));
}

/** They change `edits` in place, and then call `changed`. */
export function planFields(edits, changed) {
  const edit = (change) => (event) => {
    change(event);
    changed();
  };
  function fieldsOf(task) {
    const text = (name, props) => ({
      value: task[name] ?? "",
      oninput: edit((event) => (task[name] = event.target.value)),
      ...props,
    });
    const remove = edit(() => removeTask(edits, task));
    return h(
      "fieldset.panel",
      { key: task.id, "aria-label": task.id },
      h(".row", h("code.grow", task.id), button(t("button.remove"), remove, "quiet")),
      field(t("plan.name"), h("input", text("name", { placeholder: t("plan.name.hint") }))),
      field(t("tab.prompt"), h("textarea", text("prompt", { rows: 5, required: true }))),
      h(
        ".triple",
        field(t("plan.depends_on"), h("input.mono", text("dependsOn"))),
        field(t("plan.optional"), h("input.mono", text("optionalDependsOn"))),
        field(t("plan.artifacts"), h("input.mono", text("expectedArtifacts"))),
      ),
    );
  }
  return groupsOf(edits).map((group) => {
    const add = edit(() => addTask(edits, group));
    return [
      group.id && h("h2", group.name || group.id),
      group.tasks?.map(fieldsOf),
      h(".buttons", button(t("plan.add_task"), add)),
    ];
  });
}
