// The plan: to read, and to edit until a worker has started.

import { allowed } from "../actions.js";
import { get, Resource, runPath, send } from "../api.js";
import { h, redraw } from "../dom.js";
import { say, t } from "../i18n.js";
import { button, command, empty, errorText, facts, field, loaded, toast } from "../parts.js";

const groupsOf = (plan) => plan.batches ?? [plan];

export const draftKey = (runId) => `plan:${runId}`;

export function planTab(runId) {
  const stored = new Resource(() => get(`${runPath(runId)}/plan`));
  let version = null;
  let { draft = null, gate } = JSON.parse(sessionStorage[draftKey(runId)] ?? "{}");
  let problem = null;

  function edit(change) {
    change();
    if (draft) sessionStorage[draftKey(runId)] = JSON.stringify({ draft, gate });
    else delete sessionStorage[draftKey(runId)];
    redraw();
  }

  async function save(event) {
    event.preventDefault();
    try {
      await send(`${runPath(runId)}/plan`, { plan: draft, gate });
      await stored.refresh();
      toast(t("plan.saved"));
      edit(() => (draft = problem = null));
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
      for (const name of ["dependsOn", "optionalDependsOn"])
        other[name] = other[name]?.filter((id) => id !== task.id);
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
        button(t("button.remove"), () => edit(() => removeTask(group, task)), "quiet"),
      ),
      field(t("plan.name"), h("input", text("name"))),
      field(t("tab.prompt"), h("textarea", { ...text("prompt"), rows: 5, required: true })),
      h(
        ".pair",
        field(t("plan.depends_on"), h("input.mono", list("dependsOn"))),
        field(t("plan.artifacts"), h("input.mono", list("expectedArtifacts"))),
      ),
    );
  }

  const editor = () =>
    h(
      "form.stack",
      {
        onsubmit: save,
        oninput: () => edit(() => {}),
        onchange: () => edit(() => {}),
        created: (form) =>
          queueMicrotask(() => form.querySelector("input")?.focus({ preventScroll: true })),
      },
      groupsOf(draft).map((group) => [
        group.id && h("h2", group.name || group.id),
        group.tasks.map((task) => taskEditor(group, task)),
        h(
          ".buttons",
          button(t("plan.add_task"), () => edit(() => addTask(group))),
        ),
      ]),
      problem && h("p.problem", { role: "alert" }, errorText(problem)),
      h(
        ".buttons.end.dock",
        button(t("button.cancel"), () => edit(() => (draft = problem = null))),
        h("button.primary", t("plan.save")),
      ),
    );

  function reader(run, plan) {
    const editing = allowed(run, "edit_plan");
    return h(
      ".stack",
      h(
        ".row",
        h("p.grow.verbatim", plan.summary),
        editing &&
          button(say(editing.label), () =>
            edit(() => ([draft, gate] = [structuredClone(plan), run.situation?.taskId])),
          ),
      ),
      groupsOf(plan).map((group) => [
        group.id && h("h2", group.name || group.id),
        group.tasks?.map(taskReader),
      ]),
    );
  }

  return {
    render(run) {
      if (draft && run.tasks.some((task) => task.attempts.length)) edit(() => (draft = null));
      if (draft) return editor();
      if (run.stage === "plan") return empty(t("plan.none"));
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
      task.role,
      list(t("plan.depends_on"), [...(task.dependsOn ?? []), ...(task.optionalDependsOn ?? [])]),
      list(t("plan.artifacts"), task.expectedArtifacts),
      task.sandbox === "read-only" && t("sandbox.read_only"),
    ),
    task.verify?.length > 0 &&
      h(".field", h("span.label", t("proof.checks")), task.verify.map(command)),
  );
}
