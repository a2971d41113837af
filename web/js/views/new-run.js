import { get, Resource, send } from "../api.js";
import { submitOnCtrlEnter } from "../dialog.js";
import { h, redraw } from "../dom.js";
import { errorText, field, loaded } from "../parts.js";
import { runLink } from "../route.js";
import { t } from "../words.js";

const SANDBOXES = {
  "workspace-write": "Edit their own copy",
  "read-only": "Read only",
  "danger-full-access": "Do anything, with no sandbox",
};

export function newRunView() {
  // Only what the user has changed. All else is left to the workspace's configuration.
  const draft = JSON.parse(sessionStorage.draft ?? "{}");
  let problem = null;
  let isBusy = false;
  const info = new Resource(() => get("info"));
  const team = new Resource(() => get("lanes"));
  const catalog = new Resource(() => get("workflows", { path: draft.workspace }));
  const defaults = new Resource(() => get("defaults", { path: draft.workspace }));

  function bind(name, fallback = "", property = "value") {
    function oninput(event) {
      draft[name] = event.target[property];
      sessionStorage.draft = JSON.stringify(draft);
      redraw();
    }
    return { name, [property]: draft[name] ?? fallback, oninput };
  }

  const usable = () => catalog.use().data?.workflows.filter((each) => each.definition) ?? [];
  const chosen = () => usable().find((each) => each.name === draft.workflow)?.definition;

  async function submit(event) {
    event.preventDefault();
    [isBusy, problem] = [true, null];
    redraw();
    try {
      const given = Object.entries(draft).filter(([, value]) => value !== "");
      const params = Object.keys(chosen()?.params ?? {}).map((name) => [
        name,
        draft[`param ${name}`],
      ]);
      const { runId } = await send("runs", {
        ...Object.fromEntries(given.filter(([name]) => !name.startsWith("param "))),
        params: Object.fromEntries(params),
        planApproval: draft.workflow ? null : draft.planApproval,
        taskText: draft.taskText ?? "",
        verify: draft.verify?.split("\n").filter((line) => line.trim()),
        inputs: draft.inputs?.split("\n").filter((line) => line.trim()),
        lane: draft.lane ? [draft.lane] : null,
        priority: draft.priority ? Number(draft.priority) : null,
        workspaceConfig: !draft.ignoreConfig,
        ignoreConfig: undefined,
        maxParallel: draft.maxParallel ? Number(draft.maxParallel) : null,
      });
      delete sessionStorage.draft;
      location.hash = runLink(runId);
    } catch (error) {
      [isBusy, problem] = [false, error];
      redraw();
    }
  }

  function form({ defaultWorkspace, workspaces }) {
    const { settings = {}, warnings = [] } = defaults.use().data ?? {};
    const check = (name, label) =>
      h(
        "label.check",
        h("input", { type: "checkbox", ...bind(name, settings[name] ?? false, "checked") }),
        label,
      );
    const trouble = problem ?? (!draft.ignoreConfig && defaults.error);
    const { lanes: known = [], agents = [] } = team.use().data ?? {};
    const names = [
      ...new Set([...known.filter((lane) => lane.agent).map((lane) => lane.name), ...agents]),
    ];
    const lanes = (name) =>
      h(
        "select",
        bind(name),
        h("option", { value: "" }, t("As configured")),
        names.map((value) => h("option", { value }, value)),
      );
    return h(
      "form.sheet",
      { onsubmit: submit, onkeydown: submitOnCtrlEnter },
      h("h1", t("New run")),
      field(
        t("The job"),
        h("textarea", {
          ...bind("taskText"),
          rows: 8,
          required: true,
          placeholder: t("What should be done, and how will you know that it is?"),
          created: (element) => queueMicrotask(() => element.focus()),
        }),
      ),
      field(
        t("Workspace"),
        h("input.mono", {
          ...bind("workspace", defaultWorkspace),
          list: "workspaces",
          required: true,
          onchange: () => [defaults, catalog].forEach((each) => each.refresh()),
        }),
        t("Agents work on a copy. Your files change only when you apply the result."),
      ),
      h(
        "datalist",
        { id: "workspaces" },
        workspaces.map((value) => h("option", { value })),
      ),
      field(
        t("Workflow"),
        h(
          "select",
          { ...bind("workflow"), key: usable().length },
          h("option", { value: "" }, t("Plan, work, check and judge")),
          usable().map(({ name }) => h("option", { value: name }, name)),
        ),
        chosen()?.description,
      ),
      Object.entries(chosen()?.params ?? {}).map(([name, usual]) =>
        field(
          name,
          h("input", { ...bind(`param ${name}`, usual ?? ""), required: usual === null }),
        ),
      ),
      field(
        t("Checks"),
        h("textarea.mono", {
          ...bind("verify", settings.verify?.join("\n")),
          rows: 2,
          placeholder: "npm test",
        }),
        t(
          "One command on each line. All must pass on the final commit. They run outside the sandbox.",
        ),
      ),
      h(
        ".pair",
        field(
          t("Set-up command"),
          h("input.mono", { ...bind("setup", settings.setup ?? ""), placeholder: "npm ci" }),
        ),
        field(
          t("Label"),
          h("input", { ...bind("label"), maxlength: 200, placeholder: t("The job's first line") }),
        ),
        field(
          t("Workers may"),
          h(
            "select",
            bind("workerSandbox", settings.workerSandbox ?? "workspace-write"),
            Object.entries(SANDBOXES).map(([value, label]) => h("option", { value }, t(label))),
          ),
        ),
        field(
          t("Agents at once"),
          h("input", {
            type: "number",
            min: 1,
            max: 256,
            ...bind("maxParallel", String(settings.maxParallel ?? "")),
          }),
        ),
      ),
      h(
        "details.more",
        h("summary", t("Agents, budgets and inputs")),
        h(
          ".pair",
          field(t("Lane"), lanes("lane")),
          field(t("The judge's lane"), lanes("judgeLane")),
          field(t("Most tokens"), h("input", { ...bind("maxTokens"), placeholder: "2m" })),
          field(t("Most dollars"), h("input", { ...bind("maxCost"), placeholder: "10" })),
          field(t("Deadline"), h("input", { ...bind("deadline"), placeholder: "07:30" })),
          field(
            t("Priority"),
            h("input", { type: "number", ...bind("priority"), placeholder: "0" }),
          ),
        ),
        field(
          t("Files for every task to read"),
          h("textarea.mono", { ...bind("inputs"), rows: 2 }),
          t("One path on each line."),
        ),
      ),
      defaults.error?.code === "untrusted_config" &&
        check("ignoreConfig", t("Ignore the project's config")),
      !draft.workflow && check("planApproval", t("Let me approve the plan before work starts")),
      check("network", t("Let workers use the network")),
      !draft.setup && warnings.map((warning) => h("p.caution", warning)),
      trouble && h("p.problem", { role: "alert" }, errorText(trouble)),
      h(
        ".buttons.end",
        h("a.button", { href: "#/" }, t("Cancel")),
        h("button.primary", { disabled: isBusy }, t("Start the run")),
      ),
    );
  }

  return {
    title: () => t("New run"),
    hear: () => [info, defaults].forEach((each) => each.error && each.refresh()),
    render: () => loaded(info, form),
  };
}
