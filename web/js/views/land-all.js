// Landing several runs together, and what became of each.

import { send } from "../api.js";
import { landings, signoffBox, undoCommands } from "../delivery.js";
import { ask } from "../dialog.js";
import { folderName } from "../display.js";
import { h, redraw } from "../dom.js";
import { say, t } from "../i18n.js";
import { button, errorText, mark, problem } from "../parts.js";
import { runLink } from "../route.js";
import { unsentWarning } from "../unsent.js";

const STATES = { proving: "running", waiting: "waiting", not_landed: "unlanded" };

let latest = null; // { fates, undo, error }. It goes on while another view is shown.

const isProving = () => !latest?.error && latest?.fates.some(({ fate }) => fate === "proving");
const versionsOf = (runs) => runs.map((run) => `${run.runId} ${run.version}`);

/** `toLand()` gives the runs as they are now. Only those that the dialog listed will land. */
export function landAllButton(toLand) {
  function confirm() {
    const runs = toLand();
    async function act(text, { signoff }) {
      const now = versionsOf(toLand());
      if (!versionsOf(runs).every((each) => now.includes(each)))
        throw { code: "changed", wording: { code: "error.changed.run" } };
      const body = { runs: runs.map((run) => run.runId), signoff: signoff.checked };
      record(await send("land", { ...body, wait: 0 }), []);
      finish(body);
    }
    const item = (run) =>
      h(
        "li",
        run.label,
        h("small", ` → ${folderName(run.workspacePath)} ${run.baseBranch ?? ""}`),
        unsentWarning(run.runId),
      );
    ask({
      name: "land-all",
      title: t("land_all.title"),
      body: t("land_all.what"),
      fields: [h("ol.to-land", runs.map(item)), signoffBox()],
      confirm: t("land_all.title"),
      act,
    });
  }
  const n = toLand().length;
  return n > 0 && !isProving() && button(t("land_all.button", { n }), confirm, "primary");
}

function record({ runs, undo }, earlierUndo) {
  latest = { fates: runs, undo: [...undo, ...earlierUndo] };
  for (const { runId, fate, branch } of runs)
    if (fate === "proving") landings.set(runId, { branch });
    else landings.delete(runId);
  redraw();
}

async function finish(body) {
  try {
    while (isProving()) record(await send("land", body), latest.undo);
  } catch (error) {
    latest.error = error;
    body.runs.forEach((runId) => landings.has(runId) && landings.set(runId, { error }));
    redraw();
  }
}

export function landAllReport() {
  if (!latest) return null;
  const { fates, undo, error } = latest;
  function row({ runId, label, fate, branch, wording, reason }) {
    const state = error && fate === "proving" ? "unlanded" : (STATES[fate] ?? "completed");
    const codes = { proving: "land_all.proving", no_changes: "land.no_changes" };
    const outcome = ["running", "completed"].includes(state)
      ? t(codes[fate] ?? "land_all.landed", { branch })
      : `${t("land.failed")} ${say(wording, reason)}`;
    const text = h("", h("a", { href: runLink(runId) }, label), h("p.verbatim.quiet", outcome));
    return h("li", { key: runId }, mark(state), text);
  }
  function close() {
    latest = null;
    redraw();
  }
  return h(
    "section.panel",
    { "aria-label": t("land_all.title") },
    h(
      ".row.apart",
      h("h2", t("land_all.title")),
      !isProving() && button(t("button.close"), close, "quiet harmless"),
    ),
    h("ul.sentences", fates.map(row)),
    error && problem(errorText(error)),
    undo.length > 0 && undoCommands(undo),
  );
}
