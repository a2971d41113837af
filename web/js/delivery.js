// The dialogs that get a run's work to the user: land, a pull request, update and apply.

import { change, send } from "./api.js";
import { h, redraw } from "./dom.js";
import { t } from "./i18n.js";
import { checkbox, copyable, field, toast } from "./parts.js";

/** By a run's id: `{ branch }` while this page is landing it, or the `{ error }` that ended that. */
export const landings = new Map();

// The proof goes on without the page, but the landing needs another request, so warn on leaving.
addEventListener("beforeunload", (event) => {
  if ([...landings.values()].some(({ error }) => !error)) event.preventDefault();
});

async function requestLanding(body, version) {
  const [fate] = (await send("land", body, "POST", version)).runs;
  if (fate.code) throw { ...fate, message: fate.reason };
  return fate;
}

/** It returns once the run has landed or is being proved again, so a refusal reaches the dialog. */
async function startLanding(run, options) {
  const body = { runs: [run.runId], ...options };
  landings.delete(run.runId);
  const { fate, branch } = await requestLanding({ ...body, wait: 0 }, run.version);
  if (fate === "proving") finishLanding(run, body, branch);
  else if (fate === "no_changes") toast(t("land.no_changes", { branch }));
}

async function finishLanding({ runId, label }, body, branch) {
  landings.set(runId, { branch });
  redraw();
  try {
    let fate = "proving";
    while (fate === "proving") fate = (await requestLanding(body)).fate;
    landings.delete(runId);
  } catch (error) {
    landings.set(runId, { error });
    toast(t("land.failed.named", { label }), "bad");
  }
  redraw();
}

export const undoCommands = (commands) =>
  h(".row.wrap", h("span.quiet", t("land.undo")), commands.map(copyable));

/** Nothing, unless the address is a web page's. */
export const pullRequestLink = ({ pullRequest: url }) =>
  /^https?:/.test(url) && h("a", { href: url, target: "_blank", rel: "noreferrer" }, url);

export const signoffBox = () => checkbox(t("land.signoff"), { name: "signoff" });

const landingFields = (run, branch) => [
  field(t("land.branch"), h("input.mono", { name: "branch", placeholder: branch })),
  field(
    t("land.message"),
    h("textarea", { name: "message", rows: 3, placeholder: t("land.message.default") }),
  ),
  h(
    "",
    run.tasks.length > 1 && checkbox(t("land.per_task"), { name: "perTask" }),
    signoffBox(),
    checkbox(t("land.fix"), { name: "fix" }),
  ),
];

const readLandingFields = ({ branch, message, perTask, signoff, fix }) => ({
  branch: branch.value.trim() || null,
  message: message.value.trim() || null,
  perTask: perTask?.checked ?? false,
  signoff: signoff.checked,
  fix: fix.checked,
});

const hasOlderBase = (run) => run.standing === "outdated";

export const land = (run) => ({
  body: [t("dialog.land", { path: run.workspacePath }), hasOlderBase(run) && t("land.older_base")],
  fields: landingFields(run, run.baseBranch),
  act: (text, form) => startLanding(run, readLandingFields(form)),
});

export function openPullRequest(run, { label }) {
  if (label.code === "action.follow_pr") return { now: () => startLanding(run, { pr: true }) };
  if (label.code === "action.push_yourself") {
    const act = () => startLanding(run, { pr: true, sandbox: false });
    return { body: t("dialog.push_yourself"), act };
  }
  return {
    body: [t("dialog.open_pr"), hasOlderBase(run) && t("land.older_base")],
    fields: landingFields(run, t("land.branch.default")),
    act: (text, form) => startLanding(run, { ...readLandingFields(form), pr: true }),
  };
}

export const update = (run, { label }) => ({
  body: label.code === "action.update" && t("dialog.update"),
  act: () => change(run, "update"),
});

export function apply(run, { name, commit = run.commit }) {
  const force = name === "force_apply";

  async function write(markers) {
    const { files, conflicts } = await change(run, "apply", { force, commit, markers });
    if (conflicts.length) toast(t("dialog.apply.conflicts", { names: conflicts }), "wait");
    else toast(t("dialog.apply.done", { n: files.length }));
  }

  function alternatives({ wording }) {
    const markers = { label: t("button.write_markers"), act: () => write(true) };
    if (wording?.code === "problem.apply_markers") return [markers];
    if (wording?.code !== "problem.apply_update") return [];
    const onto = wording.params.flags ? "HEAD" : null; // another branch is checked out
    return [{ label: t("action.update"), act: () => change(run, "update", { onto }) }, markers];
  }

  return {
    body: [
      t(force ? "dialog.force_apply" : "dialog.apply", { path: run.workspacePath }),
      hasOlderBase(run) && t("dialog.apply.older_base"),
    ],
    kind: force ? "danger" : "primary",
    act: () => write(false),
    alternatives,
  };
}
