// From what was typed in the form for a new run to what the server is sent.

export const USUAL_CANDIDATES = "3";
const NOT_SETTINGS = ["taskText", "isList", "label", "inputs", "start", "base", "key"];

const lines = (text) => text?.split("\n").filter((line) => line.trim());
const number = (text) => (text ? Number(text) : null);

/** What the run's settings depend on. */
export const choicesOf = (values) =>
  Object.fromEntries(Object.entries(values).filter(([name]) => !NOT_SETTINGS.includes(name)));

/** None for a job that has another size, or in a workspace that lacks the one that was chosen. */
export const workflowOf = (choices, workflows) =>
  choices.size === "plan" ? workflows.find((each) => each.name === choices.workflow) : undefined;

/** What is null or left out is as configured. An empty command means none. */
export function settingsRequest(choices, workflows) {
  const { size } = choices;
  const workflow = workflowOf(choices, workflows);
  // Until a required parameter is typed, its name stands in for it. The form insists on it.
  function parameter([name, usual]) {
    const value = choices[`param ${name}`] ?? usual ?? "";
    return [name, usual === null && !value.trim() ? name : value];
  }
  return {
    workspace: choices.workspace,
    workspaceConfig: !choices.ignoreConfig,
    solo: size === "solo",
    ask: size === "ask",
    bestOf: size === "best" ? Number(choices.candidates || USUAL_CANDIDATES) : null,
    workflow: workflow?.name,
    params: Object.fromEntries(Object.entries(workflow?.definition?.params ?? {}).map(parameter)),
    verify: size === "ask" ? null : lines(choices.verify),
    install: choices.install,
    setup: choices.setup,
    workerSandbox: choices.workerSandbox,
    network: choices.network,
    planApproval: size === "plan" && !workflow ? choices.planApproval : false,
    lane: choices.lane ? [choices.lane] : null,
    judgeLane: choices.judgeLane || null,
    maxTokens: choices.maxTokens || null,
    maxCost: choices.maxCost || null,
    deadline: choices.deadline || null,
    priority: number(choices.priority),
    maxParallel: number(choices.maxParallel),
  };
}

/** `start` is empty for the user's files, "base" for a commit, or else a run's id. */
export const jobRequest = ({ taskText = "", isList, label, inputs, start, base = "", key }) => ({
  [isList ? "each" : "taskText"]: taskText,
  label: (!isList && label) || null,
  inputs: lines(inputs),
  base: start === "base" ? base : null,
  after: (start !== "base" && start) || null,
  idempotencyKey: key,
});
