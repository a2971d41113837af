// The plan: to read, and to edit until a worker has started.

import { get, Resource, runPath, send } from "../api.js";
import { h, redraw } from "../dom.js";
import { button, empty, errorText, facts, field, loaded, toast } from "../parts.js";
import { t } from "../words.js";

const groupsOf = (plan) => plan.batches ?? [plan];

export function planTab(runId) {
  const stored = new Resource(() => get(`${runPath(runId)}/plan`));
  let version = null;
  let draft = null;
  let problem = null;

  function edit(change) {
    change();
    redraw();
  }

  async function save(event) {
    event.preventDefault();
    try {
      await send(`${runPath(runId)}/plan`, { plan: draft });
      await stored.refresh();
      toast(t("The plan is saved"));
      draft = problem = null;
    } catch (error) {
      problem = error;
    }
    redraw();
  }

  function addTask(group) {
    const taken = new Set(
      groupsOf(draft)
        .flatMap((each) => each.tasks)
        .map((task) => task.id),
    );
    let number = taken.size + 1;
    while (taken.has(`T-${number}`)) number += 1;
    group.tasks.push({ id: `T-${number}`, prompt: "" });
  }

  function removeTask(group, task) {
    group.tasks.splice(group.tasks.indexOf(task), 1);
    for (const other of groupsOf(draft).flatMap((each) => each.tasks)) {
      other.dependsOn = other.dependsOn?.filter((id) => id !== task.id);
    }
  }

  function taskEditor(group, task) {
    const text = (name) => ({
      value: task[name] ?? "",
      oninput: (event) => (task[name] = event.target.value),
    });
    const list = (name) => ({
      value: task[name]?.join(", ") ?? "",
      onchange: (event) =>
        (task[name] = event.target.value
          .split(/[,，]/)
          .map((each) => each.trim())
          .filter(Boolean)),
    });
    return h(
      "fieldset.panel",
      { key: task.id, "aria-label": task.id },
      h(
        ".row",
        h("code", task.id),
        h("span.grow"),
        button(t("Remove"), () => edit(() => removeTask(group, task)), "quiet"),
      ),
      field(t("Name"), h("input", text("name"))),
      field(t("Prompt"), h("textarea", { ...text("prompt"), rows: 5, required: true })),
      h(
        ".pair",
        field(t("After"), h("input.mono", list("dependsOn"))),
        field(t("Must produce"), h("input.mono", list("expectedArtifacts"))),
      ),
    );
  }

  const editor = () =>
    h(
      "form.stack",
      { onsubmit: save },
      groupsOf(draft).map((group) => [
        group.id && h("h2", group.name || group.id),
        group.tasks.map((task) => taskEditor(group, task)),
        h(
          ".buttons",
          button(t("Add a task"), () => edit(() => addTask(group))),
        ),
      ]),
      problem && h("p.problem", { role: "alert" }, errorText(problem)),
      h(
        ".buttons.end.dock",
        button(t("Cancel"), () => edit(() => (draft = problem = null))),
        h("button.primary", t("Save the plan")),
      ),
    );

  function reader(run, plan) {
    const canEdit = ["approval", "held"].includes(run.situation?.kind);
    return h(
      ".stack",
      h(
        ".row",
        h("p.grow.verbatim", plan.summary),
        canEdit && button(t("Edit the plan"), () => edit(() => (draft = structuredClone(plan)))),
      ),
      groupsOf(plan).map((group) => [
        group.id && h("h2", group.name || group.id),
        group.tasks?.map(taskReader),
      ]),
    );
  }

  return {
    render(run) {
      if (draft) return editor();
      if (run.stage === "plan") return empty(t("There is no plan yet"));
      // Once a worker has started, the plan stands.
      const now = run.tasks.some((task) => task.attempts.length) ? "final" : run.updatedAt;
      if (version !== now) stored.refresh();
      version = now;
      return loaded(stored, ({ plan }) => reader(run, plan));
    },
  };
}

function taskReader(task) {
  const list = (label, items) => items?.length > 0 && `${label}: ${items.join(", ")}`;
  return h(
    "article.panel.planned",
    { key: task.id },
    h("h2", h("code", task.id), task.name),
    h("p.verbatim", task.prompt),
    facts(
      list(t("After"), task.dependsOn),
      list(t("Must produce"), task.expectedArtifacts),
      list(t("Checks"), task.verify),
      task.sandbox === "read-only" && t("Read only"),
    ),
  );
}
