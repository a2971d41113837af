// The plan: to read, and to edit until a worker has started.

import { allowed } from "../actions.js";
import { change, get, Resource, runPath } from "../api.js";
import { h, redraw } from "../dom.js";
import { draft } from "../drafts.js";
import { say, t } from "../i18n.js";
import { button, command, empty, errorText, facts, loaded, problem, toast } from "../parts.js";
import { groupsOf, planFields, toEdits, toPlan } from "./plan-editor.js";

/** It holds the `edits`, and the `base`: the plan that they began from. */
export const planDraft = (runId) => draft(`plan:${runId}`);

export function planTab(runId) {
  const unsaved = planDraft(runId);
  let seen = {};
  let saveError = null;
  // Take the version before reading the plan, so that it is never newer than the plan on show.
  const stored = new Resource(async () => {
    const { version } = seen;
    return { ...(await get(`${runPath(runId)}/plan`)), version };
  });

  function keep(value) {
    if (value) unsaved.write(value);
    else unsaved.clear();
    saveError = null;
    redraw();
  }

  async function save(sent, version) {
    try {
      await change({ runId, version }, "plan", { plan: toPlan(sent.edits) });
      unsaved.clear(sent);
      await stored.refresh();
      toast(t("plan.saved"));
    } catch (error) {
      saveError = error;
    }
    redraw();
  }

  function editor(kept, current, isOpen) {
    const isReplaced = isOpen && JSON.stringify(current.plan) !== JSON.stringify(kept.base);
    return h(
      "form.stack",
      {
        onsubmit: () => save(kept, current.version),
        created: (form) =>
          queueMicrotask(() => form.querySelector("input")?.focus({ preventScroll: true })),
      },
      !isOpen && h("p.caution", t("plan.closed")),
      isReplaced && h("p.caution", t("plan.overtaken")),
      planFields(kept.edits, () => keep(kept)),
      saveError && !isReplaced && problem(errorText(saveError)),
      h(
        ".buttons.end.dock",
        button(t(isOpen ? "button.cancel" : "plan.discard"), () => keep(null)),
        isOpen &&
          h(
            "button.primary",
            { "data-subject": current.version },
            t(isReplaced ? "plan.replace" : "plan.save"),
          ),
      ),
      current && (isReplaced || !isOpen) && [h("h2", t("plan.current")), taskList(current.plan)],
    );
  }

  function reader(editing, { plan, namedByPrompt }) {
    const edit = () => keep({ base: plan, edits: toEdits(plan, namedByPrompt) });
    return h(
      ".stack",
      h(".row", h("p.grow.verbatim", plan.summary), editing && button(say(editing.label), edit)),
      taskList(plan),
    );
  }

  return {
    render(run) {
      const kept = unsaved.read();
      const editing = allowed(run, "edit_plan");
      if (run.stage === "plan") return kept ? editor(kept, null, false) : empty(t("plan.none"));
      // Once a worker has started, the plan cannot change.
      const hasStarted = run.tasks.some((task) => task.attempts.length);
      const before = seen;
      seen = { version: run.version, at: hasStarted ? "final" : run.updatedAt };
      if (seen.at !== before.at) stored.refresh();
      return loaded(stored, (current) =>
        kept ? editor(kept, current, Boolean(editing)) : reader(editing, current),
      );
    },
  };
}

const taskList = (plan) =>
  groupsOf(plan).map((group) => [
    group.id && h("h2", group.name || group.id),
    group.tasks?.map(taskReader),
  ]);

function taskReader(task) {
  const list = (label, items) => items?.length > 0 && `${label}: ${items.join(", ")}`;
  return h(
    "article.panel.planned",
    { key: task.id },
    h("h2", h("code", task.id), task.name),
    h("p.verbatim", task.prompt),
    facts(
      task.role,
      list(t("plan.depends_on"), task.dependsOn),
      list(t("plan.optional"), task.optionalDependsOn),
      list(t("plan.artifacts"), task.expectedArtifacts),
      task.sandbox === "read-only" && t("sandbox.read_only"),
    ),
    task.verify?.length > 0 &&
      h(".field", h("span.label", t("proof.checks")), task.verify.map(command)),
  );
}
