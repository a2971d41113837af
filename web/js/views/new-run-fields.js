// The fields of the form for a new run. The usual ones are on show, and the rest are folded.

import { h } from "../dom.js";
import { moment, t } from "../i18n.js";
import { checkbox, command, facts, field, folded } from "../parts.js";
import { USUAL_CANDIDATES, workflowOf } from "./new-run-request.js";

const SIZES = ["ask", "solo", "plan", "best"];
const SANDBOXES = {
  "workspace-write": "sandbox.own_copy",
  "read-only": "sandbox.read_only",
  "danger-full-access": "sandbox.none",
};
const NOT_BLANK = { required: true, pattern: ".*\\S.*" };

/** `given` has the form's `values` and `set(name, value)`, and what the server said about them. */
export function formFields(given) {
  const form = { ...given, settings: given.preview?.settings ?? {} };
  const { values, settings, preview, error } = form;
  const workflow = workflowOf(values, form.workflows ?? []);
  return [
    job(form),
    size(form),
    workspace(form),
    values.size === "plan" && workflowFields(form, workflow),
    values.size !== "ask" &&
      field(
        t("proof.checks"),
        commands(form, "verify", settings.verify?.join("\n")),
        t("form.checks.hint"),
      ),
    values.size === "plan" && !workflow && check(form, "planApproval", t("form.plan_approval")),
    startFields(form),
    setUpFields(form),
    limitFields(form),
    folded(t("form.all_settings"), preview && allSettings(preview)),
    (values.ignoreConfig || error?.code === "untrusted_config") &&
      check(form, "ignoreConfig", t("form.ignore_config")),
    settings.sandbox === false && h("p.caution", t("form.no_sandbox")),
    preview?.warnings.map((warning) => h("p.caution", warning)),
  ];
}

const bind = ({ values, set }, name, fallback = "", property = "value") => ({
  name,
  [property]: values[name] ?? fallback,
  oninput: (event) => set(name, event.target[property]),
});

const check = (form, name, label) =>
  checkbox(label, bind(form, name, form.settings[name] ?? false, "checked"));

/** `options` are pairs of a value and its label. */
function choice(form, name, options, chosen = form.values[name] ?? "") {
  const option = ([value, label]) =>
    h("option", { key: value, value, selected: value === chosen }, label);
  // What was chosen is always among the options, or the box would show another.
  const all = options.some(([value]) => value === chosen)
    ? options
    : [...options, [chosen, chosen]];
  return h("select", { ...bind(form, name), value: chosen }, all.map(option));
}

const commands = (form, name, configured) =>
  h("textarea.mono", {
    ...bind(form, name, configured ?? ""),
    rows: Math.max((form.values[name] ?? configured ?? "").split("\n").length, 2),
    placeholder: t("form.none"),
  });

/** It opens by itself once one of `names` has a value, typed or configured. */
function fold({ values, settings, unfolded }, title, names, ...content) {
  const isSet = (value) => (Array.isArray(value) ? value.length > 0 : Boolean(value));
  if (names.some((name) => values[name] || isSet(settings[name]))) unfolded.add(title);
  return h("details.more", { open: unfolded.has(title) }, h("summary", t(title)), content);
}

function job(form) {
  const { values, images } = form;
  let hint = values.size === "ask" ? "form.job.question" : "form.job.hint";
  if (values.isList) hint = "form.job.list";
  return h(
    ".field",
    field(
      t("form.job"),
      h("textarea", {
        ...bind(form, "taskText"),
        ...images.events,
        rows: 7,
        required: true,
        placeholder: t(hint),
        created: (element) => queueMicrotask(() => element.focus()),
      }),
    ),
    h(".row.wrap.apart", images.render(), check(form, "isList", t("form.is_list"))),
  );
}

function size(form) {
  const { values, set } = form;
  const option = (value) =>
    h(
      "label",
      h("input", {
        type: "radio",
        name: "size",
        checked: value === values.size,
        onchange: () => set("size", value),
      }),
      t(`form.size.${value}`),
    );
  const candidates = { type: "number", min: 2, max: 8, required: true };
  return [
    h(
      ".field",
      { role: "radiogroup", "aria-label": t("form.size") },
      h(".sizes", SIZES.map(option)),
      h("span.hint", t(`form.size.${values.size}.hint`)),
    ),
    values.size === "best" &&
      field(
        t("form.candidates"),
        h("input", { ...bind(form, "candidates", USUAL_CANDIDATES), ...candidates }),
      ),
  ];
}

const workspace = (form) => [
  field(
    t("form.workspace"),
    h("input.mono", { ...bind(form, "workspace"), list: "workspaces", required: true }),
    form.preview && form.values.size !== "ask" && effectOnFiles(form.settings),
  ),
  h(
    "datalist",
    { id: "workspaces" },
    form.workspaces.map((value) => h("option", { value })),
  ),
];

function effectOnFiles({ inPlace, apply }) {
  const warning = (text) => h("strong.warning", text);
  if (inPlace) return warning(t("form.effect.in_place"));
  return apply ? warning(t("form.effect.applied")) : t("form.effect.copy");
}

function workflowFields(form, chosen) {
  const { values, workflows = [] } = form;
  const option = ({ name, error }) => [name, error ? t("form.workflow.broken", { name }) : name];
  const options = [["", t("form.workflow.built_in")], ...workflows.map(option)];
  const isMissing = values.workflow && !chosen && form.preview;
  const hint = isMissing
    ? h("strong.warning", t("form.workflow.missing", { name: values.workflow }))
    : chosen?.definition?.description;
  const parameter = ([name, usual]) =>
    field(
      name,
      h("input", { ...bind(form, `param ${name}`, usual ?? ""), ...(usual === null && NOT_BLANK) }),
    );
  return [
    field(t("form.workflow"), choice(form, "workflow", options, chosen?.name ?? ""), hint),
    Object.entries(chosen?.definition?.params ?? {}).map(parameter),
  ];
}

function startFields(form) {
  const { values, runs = [] } = form;
  const canBeFollowed = (run) =>
    run.branch && !run.parentId && !run.isQuestion && (run.stage || run.standing);
  const options = [
    ["", t("form.start_from.files")],
    ["base", t("form.start_from.base")],
    ...runs.filter(canBeFollowed).map((run) => [run.runId, t("form.start_from.run", run)]),
  ];
  const label = { ...bind(form, "label"), maxlength: 200, placeholder: t("form.label.hint") };
  return fold(
    form,
    "form.start_and_label",
    ["start", "label"],
    h(
      ".pair",
      field(t("form.start_from"), choice(form, "start", options)),
      values.start === "base" &&
        field(t("form.base"), h("input.mono", { ...bind(form, "base"), ...NOT_BLANK })),
      !values.isList && field(t("form.label"), h("input", label)),
    ),
  );
}

function setUpFields(form) {
  const { values, settings } = form;
  const sandboxes = { ...SANDBOXES };
  if (settings.inPlace) sandboxes["workspace-write"] = "sandbox.in_place";
  const options = Object.entries(sandboxes).map(([value, label]) => [value, t(label)]);
  const sandbox = values.workerSandbox ?? settings.workerSandbox ?? "workspace-write";
  if (sandbox !== "workspace-write") form.unfolded.add("form.set_up");
  return fold(
    form,
    "form.set_up",
    ["install", "setup", "network"],
    h(
      ".pair",
      field(t("form.install"), commands(form, "install", settings.install)),
      field(t("form.setup"), commands(form, "setup", settings.setup)),
    ),
    field(t("form.sandbox"), choice(form, "workerSandbox", options, sandbox)),
    check(form, "network", t("form.network")),
  );
}

function limitFields(form) {
  const { values, settings, preview } = form;
  const { lanes: known = [], agents = [] } = form.team ?? {};
  const names = new Set([
    ...known.filter((lane) => lane.agent).map((lane) => lane.name),
    ...agents,
  ]);
  function lanes(name, role) {
    const value = !values[name] && preview?.roles.find((each) => each.name === role)?.lanes;
    const usual = value ? t("form.configured_as", { value }) : t("form.configured");
    return choice(form, name, [["", usual], ...[...names].map((each) => [each, each])]);
  }
  // An empty box shows the value that then applies.
  function limit(name, props, value = settings[name]) {
    const placeholder = value == null ? t("form.no_limit") : t("form.configured_as", { value });
    return h("input", { ...bind(form, name), placeholder: preview && placeholder, ...props });
  }
  const deadline = settings.deadline && moment(settings.deadline);
  if (values.maxParallel) form.unfolded.add("form.more"); // it is always configured
  return fold(
    form,
    "form.more",
    ["lane", "judgeLane", "maxTokens", "maxCost", "deadline", "priority", "inputs"],
    h(
      ".pair",
      field(t("form.lane"), lanes("lane", "worker")),
      field(t("form.judge_lane"), lanes("judgeLane", "judge")),
      field(t("form.max_tokens"), limit("maxTokens")),
      field(t("form.max_cost"), limit("maxCost")),
      field(
        t("form.deadline"),
        limit("deadline", {}, deadline),
        (values.deadline && deadline) || t("form.deadline.hint"),
      ),
      field(t("form.priority"), limit("priority", { type: "number" })),
      field(t("form.max_parallel"), limit("maxParallel", { type: "number", min: 1, max: 256 })),
    ),
    field(
      t("form.inputs"),
      h("textarea.mono", { ...bind(form, "inputs"), rows: 2 }),
      t("form.inputs.hint"),
    ),
  );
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
