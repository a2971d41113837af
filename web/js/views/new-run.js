// The form shows the settings that the server resolves for it, and starts a run only with those.

import { get, Resource, send } from "../api.js";
import { submitOnCtrlEnter } from "../dialog.js";
import { h, redraw } from "../dom.js";
import { moment, t } from "../i18n.js";
import { button, command, errorText, facts, field, loaded } from "../parts.js";
import { runLink } from "../route.js";

const SANDBOXES = {
  "workspace-write": "sandbox.own_copy",
  "read-only": "sandbox.read_only",
  "danger-full-access": "sandbox.none",
};
const FOLDED = ["lane", "judgeLane", "maxTokens", "maxCost", "deadline", "priority", "inputs"];
const NOT_SETTINGS = ["taskText", "label", "inputs"];
const TYPING_PAUSE_MS = 200;

const lines = (text) => text?.split("\n").filter((line) => line.trim());
const definitionOf = (name, workflows) => workflows.find((each) => each.name === name)?.definition;

/** What is null or left out is as configured. An empty command means none. */
function requestFor(choices, workflows) {
  const params = Object.entries(definitionOf(choices.workflow, workflows)?.params ?? {});
  return {
    workspace: choices.workspace,
    workspaceConfig: !choices.ignoreConfig,
    workflow: choices.workflow || null,
    params: Object.fromEntries(
      params.map(([name, usual]) => [name, choices[`param ${name}`] ?? usual ?? ""]),
    ),
    verify: lines(choices.verify),
    install: choices.install,
    setup: choices.setup,
    workerSandbox: choices.workerSandbox,
    network: choices.network,
    planApproval: choices.workflow ? false : choices.planApproval,
    lane: choices.lane ? [choices.lane] : null,
    judgeLane: choices.judgeLane || null,
    maxTokens: choices.maxTokens || null,
    maxCost: choices.maxCost || null,
    deadline: choices.deadline || null,
    priority: choices.priority ? Number(choices.priority) : null,
    maxParallel: choices.maxParallel ? Number(choices.maxParallel) : null,
  };
}

export function newRunView() {
  // Only what the user has changed. All else is left to the workspace's configuration.
  const draft = JSON.parse(sessionStorage.draft ?? "{}");
  let problem = null;
  let isBusy = false;
  let isUnfolded = false; // once a folded field has a value
  let typing;
  const info = new Resource(() => get("info"));
  const team = new Resource(() => get("lanes"));

  function choicesNow() {
    const choices = { workspace: info.data.defaultWorkspace, ...draft };
    NOT_SETTINGS.forEach((name) => delete choices[name]);
    return choices;
  }

  // An answer names the choices that it is for, so a late one is never taken for the current one.
  const resolved = new Resource(async () => {
    const choices = choicesNow();
    const before = resolved.data?.choices.workspace === choices.workspace ? resolved.data : {};
    const answer = { choices, workflows: before.workflows ?? [], preview: before.preview };
    try {
      if (!before.workflows || before.error) {
        const { workflows } = await get("workflows", { path: choices.workspace });
        answer.workflows = workflows.filter((each) => each.definition);
      }
      answer.request = requestFor(choices, answer.workflows);
      answer.preview = await send("preview", answer.request);
    } catch (error) {
      if (!error.code) throw error;
      answer.error = error; // the last preview stays on show, but nothing can be started with it
    }
    return answer;
  });
  const isCurrent = () => JSON.stringify(resolved.data?.choices) === JSON.stringify(choicesNow());

  function bind(name, fallback = "", property = "value") {
    function oninput(event) {
      draft[name] = event.target[property];
      if (name === "workspace") delete draft.ignoreConfig; // it was about another project
      sessionStorage.draft = JSON.stringify(draft);
      problem = null;
      if (!NOT_SETTINGS.includes(name)) {
        clearTimeout(typing);
        typing = setTimeout(() => resolved.refresh(), TYPING_PAUSE_MS);
      }
      redraw();
    }
    return { name, [property]: draft[name] ?? fallback, oninput };
  }

  function leave(hash) {
    delete sessionStorage.draft;
    location.hash = hash;
  }

  async function submit(event) {
    event.preventDefault();
    if (isBusy || !isCurrent() || resolved.data.error) return;
    const { request, preview } = resolved.data;
    [isBusy, problem] = [true, null];
    redraw();
    try {
      const { runId } = await send("runs", {
        ...request,
        taskText: draft.taskText ?? "",
        label: draft.label || null,
        inputs: lines(draft.inputs),
        deadline: preview.settings.deadline, // the time that was shown, where "2h" would move on
        settingsDigest: preview.settingsDigest,
      });
      leave(runLink(runId));
    } catch (error) {
      problem = error;
      await resolved.refresh();
      isBusy = false;
      redraw();
    }
  }

  function form({ defaultWorkspace, workspaces }) {
    const { workflows = [], preview, error } = resolved.use().data ?? {};
    const { settings = {}, warnings = [] } = preview ?? {};
    const chosen = definitionOf(draft.workflow, workflows);
    const sandboxes = { ...SANDBOXES };
    if (settings.inPlace) sandboxes["workspace-write"] = "sandbox.in_place";
    const failure = resolved.error ?? (isCurrent() && error);
    const trouble = failure || problem;
    const isPending = !failure && !isCurrent();
    const { lanes: known = [], agents = [] } = team.use().data ?? {};
    const laneNames = [...known.filter((lane) => lane.agent).map((lane) => lane.name), ...agents];

    const check = (name, label) =>
      h(
        "label.check",
        h("input", { type: "checkbox", ...bind(name, settings[name] ?? false, "checked") }),
        label,
      );
    // What was chosen is always among the options, or the box would show another.
    const choice = (name, usual, values) =>
      h(
        "select",
        bind(name),
        h("option", { value: "" }, usual),
        [...new Set([...values, draft[name]])].map(
          (value) =>
            value && h("option", { key: value, value, selected: value === draft[name] }, value),
        ),
      );
    function lanes(name, role) {
      const value = !draft[name] && preview?.roles.find((each) => each.name === role)?.lanes;
      const usual = value ? t("form.configured_as", { value }) : t("form.configured");
      return choice(name, usual, laneNames);
    }
    // An empty box shows the value that then applies.
    function limit(name, props, value = settings[name]) {
      const placeholder = value == null ? t("form.no_limit") : t("form.configured_as", { value });
      return h("input", { ...bind(name), placeholder: preview && placeholder, ...props });
    }
    const commands = (name, configured) =>
      h("textarea.mono", {
        ...bind(name, configured ?? ""),
        rows: Math.max((draft[name] ?? configured ?? "").split("\n").length, 2),
        placeholder: t("form.none"),
      });

    return h(
      "form.sheet",
      { onsubmit: submit, onkeydown: submitOnCtrlEnter },
      h("h1", t("form.title")),
      field(
        t("form.job"),
        h("textarea", {
          ...bind("taskText"),
          rows: 8,
          required: true,
          placeholder: t("form.job.hint"),
          created: (element) => queueMicrotask(() => element.focus()),
        }),
      ),
      field(
        t("form.workspace"),
        h("input.mono", {
          ...bind("workspace", defaultWorkspace),
          list: "workspaces",
          required: true,
        }),
        preview && effectOnFiles(settings),
      ),
      h(
        "datalist",
        { id: "workspaces" },
        workspaces.map((value) => h("option", { value })),
      ),
      field(
        t("form.workflow"),
        choice(
          "workflow",
          t("form.workflow.built_in"),
          workflows.map(({ name }) => name),
        ),
        chosen?.description,
      ),
      Object.entries(chosen?.params ?? {}).map(([name, usual]) =>
        field(
          name,
          h("input", { ...bind(`param ${name}`, usual ?? ""), required: usual === null }),
        ),
      ),
      field(
        t("proof.checks"),
        commands("verify", settings.verify?.join("\n")),
        t("form.checks.hint"),
      ),
      h(
        ".pair",
        field(t("form.install"), commands("install", settings.install)),
        field(t("form.setup"), commands("setup", settings.setup)),
        field(
          t("form.label"),
          h("input", { ...bind("label"), maxlength: 200, placeholder: t("form.label.hint") }),
        ),
        field(
          t("form.sandbox"),
          h(
            "select",
            bind("workerSandbox", settings.workerSandbox ?? "workspace-write"),
            Object.entries(sandboxes).map(([value, label]) => h("option", { value }, t(label))),
          ),
        ),
        field(t("form.max_parallel"), limit("maxParallel", { type: "number", min: 1, max: 256 })),
      ),
      h(
        "details.more",
        { open: (isUnfolded ||= FOLDED.some((name) => draft[name] || isSet(settings[name]))) },
        h("summary", t("form.more")),
        h(
          ".pair",
          field(t("form.lane"), lanes("lane", "worker")),
          field(t("form.judge_lane"), lanes("judgeLane", "judge")),
          field(t("form.max_tokens"), limit("maxTokens")),
          field(t("form.max_cost"), limit("maxCost")),
          field(
            t("form.deadline"),
            limit("deadline", {}, settings.deadline && moment(settings.deadline)),
            draft.deadline && settings.deadline
              ? moment(settings.deadline)
              : t("form.deadline.hint"),
          ),
          field(t("form.priority"), limit("priority", { type: "number" })),
        ),
        field(
          t("form.inputs"),
          h("textarea.mono", { ...bind("inputs"), rows: 2 }),
          t("form.inputs.hint"),
        ),
      ),
      h("details.more", h("summary", t("form.all_settings")), preview && allSettings(preview)),
      (draft.ignoreConfig || error?.code === "untrusted_config") &&
        check("ignoreConfig", t("form.ignore_config")),
      !draft.workflow && check("planApproval", t("form.plan_approval")),
      check("network", t("form.network")),
      settings.sandbox === false && h("p.caution", t("form.no_sandbox")),
      warnings.map((warning) => h("p.caution", warning)),
      trouble && h("p.problem", { role: "alert" }, troubleText(trouble)),
      h(
        ".buttons.end",
        h("span.grow.quiet", { role: "status" }, isPending && t("form.checking")),
        failure && button(t("button.try_again"), () => resolved.refresh(), "harmless"),
        button(t("button.cancel"), () => leave("#/")),
        h(
          "button.primary",
          {
            disabled: isBusy || Boolean(failure),
            "data-pending": isPending,
            "data-subject": preview?.settingsDigest,
          },
          t("form.start"),
        ),
      ),
    );
  }

  return {
    title: () => t("form.title"),
    hear() {
      if (info.error) info.refresh();
      if (resolved.data?.error) resolved.refresh();
    },
    render: () => loaded(info, form),
  };
}

const isSet = (value) => (Array.isArray(value) ? value.length > 0 : Boolean(value));

const troubleText = (error) => (error.code === "changed" ? t("form.changed") : errorText(error));

function effectOnFiles({ inPlace, apply }) {
  const warning = (text) => h("strong.warning", text);
  if (inPlace) return warning(t("form.effect.in_place"));
  return apply ? warning(t("form.effect.applied")) : t("form.effect.copy");
}

/** Also those that have no field, under the names that they have in a config file. */
function allSettings({ settings, roles }) {
  const role = ({ name, lanes, sandbox, permissions: policy }) => [
    h("dt", t("form.role", { name })),
    h("dd", facts(lanes.join(", "), sandbox, t("form.permissions", { policy }))),
  ];
  function setting([name, value]) {
    const values = [value ?? []].flat().map((each) => command(String(each)));
    const key = name.replace(/[A-Z]/g, (letter) => `_${letter.toLowerCase()}`);
    return [h("dt.mono", key), h("dd", values.length ? values : t("form.none"))];
  }
  return h("dl.settings", roles.map(role), Object.entries(settings).map(setting));
}
