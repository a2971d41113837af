// The form shows the settings that the server resolves for it, and starts a run only with those.

import { get, Resource, send } from "../api.js";
import { submitOnCtrlEnter } from "../dialog.js";
import { h, redraw } from "../dom.js";
import { draft } from "../drafts.js";
import { t } from "../i18n.js";
import { button, errorText, loaded, problem } from "../parts.js";
import { pictures } from "../pictures.js";
import { runLink } from "../route.js";
import { formFields } from "./new-run-fields.js";
import { choicesOf, jobRequest, settingsRequest } from "./new-run-request.js";

const TYPING_PAUSE_MS = 200;
const RECHECK_MS = 2000; // after an error, which may be mended outside the page
const FIELD_OF_FLAG = {
  "--deadline": "form.deadline",
  "--install": "form.install",
  "--max-cost": "form.max_cost",
  "--max-parallel": "form.max_parallel",
  "--max-tokens": "form.max_tokens",
  "--priority": "form.priority",
  "--setup": "form.setup",
  "--verify": "proof.checks",
  "--after": "form.start_from",
  "--base": "form.base",
};

export function newRunView() {
  // Only what the user has changed. All else is left to the workspace's configuration.
  const typed = draft("new-run");
  const images = pictures("new-run");
  const unfolded = new Set();
  let refusal = null; // of the last attempt to start
  let isBusy = false;
  let scheduled = {}; // the next request for the settings
  const info = new Resource(() => get("info"));
  const team = new Resource(() => get("lanes"));
  const valuesNow = () => ({
    workspace: info.data.defaultWorkspace,
    size: "plan",
    ...typed.read({}),
  });
  const choicesNow = () => choicesOf(valuesNow());

  // An answer names the choices that it is for, so a late one is never taken for the current one.
  const resolved = new Resource(async () => {
    const choices = choicesNow();
    const { workspace } = choices;
    const before = resolved.data?.choices.workspace === workspace ? resolved.data : {};
    const answer = { choices, workflows: before.workflows, runs: before.runs };
    try {
      if (!before.workflows || before.error) {
        answer.workflows = (await get("workflows", { path: workspace })).workflows;
        answer.runs = (await get("runs", { workspace })).runs;
      }
      answer.request = settingsRequest(choices, answer.workflows);
      answer.preview = await send("preview", answer.request);
    } catch (error) {
      if (!error.code) throw error;
      // The last preview stays on show, but nothing can be started with it.
      Object.assign(answer, { error, preview: before.preview });
    }
    return answer;
  });
  const isCurrent = () => JSON.stringify(resolved.data?.choices) === JSON.stringify(choicesNow());

  /** Compares the choices instead of listening for input, as another tab can change them too. */
  function resolveSoon(delay) {
    const choices = JSON.stringify(choicesNow());
    if (scheduled.choices === choices) return;
    clearTimeout(scheduled.timer);
    const timer = setTimeout(async () => {
      await resolved.refresh();
      if (scheduled.timer !== timer) return;
      scheduled = {};
      redraw();
    }, delay);
    scheduled = { choices, timer };
  }

  function set(name, value) {
    const values = { ...typed.read({}), [name]: value };
    if (name === "workspace") values.ignoreConfig = values.start = undefined; // another project's
    typed.write(values);
    refusal = null;
    redraw();
  }

  function leave(hash) {
    typed.clear();
    images.clear();
    location.hash = hash;
  }

  async function submit() {
    if (isBusy || !isCurrent() || resolved.data.error) return;
    const { request, preview } = resolved.data;
    // The key is kept with the form, so that sending it again after a lost reply starts nothing.
    set("key", typed.read({}).key ?? crypto.getRandomValues(new Uint32Array(4)).join("-"));
    isBusy = true;
    try {
      const { runId, runs } = await send("runs", {
        ...request,
        ...jobRequest(typed.read()),
        images: await images.encoded(),
        deadline: preview.settings.deadline, // the time that was shown, where "2h" would move on
        settingsDigest: preview.settingsDigest,
      });
      leave(runs.length > 1 ? "#/" : runLink(runId));
    } catch (error) {
      if (error.code === "key_reused") set("key", undefined);
      refusal = error;
      await resolved.refresh();
      isBusy = false;
      redraw();
    }
  }

  function form({ workspaces }) {
    const answer = resolved.use().data ?? {};
    const failure = resolved.error ?? (isCurrent() && answer.error);
    const error = failure || refusal;
    const isPending = !failure && !isCurrent();
    if (failure) resolveSoon(RECHECK_MS);
    else if (isPending && resolved.data) resolveSoon(TYPING_PAUSE_MS);
    const values = valuesNow();
    return h(
      "form.sheet",
      { onsubmit: submit, onkeydown: submitOnCtrlEnter, created: revealInvalidFields },
      h("h1", t("form.title")),
      formFields({ values, set, unfolded, images, workspaces, team: team.use().data, ...answer }),
      error && problem(formErrorText(error)),
      h(
        ".buttons.end",
        h("span.grow.quiet", { role: "status" }, isPending && t("form.checking")),
        button(t("button.cancel"), () => leave("#/")),
        h(
          "button.primary",
          {
            disabled: isBusy || Boolean(failure),
            "data-pending": isPending,
            "data-subject": answer.preview?.settingsDigest,
          },
          t(values.isList ? "form.start_each" : "form.start"),
        ),
      ),
    );
  }

  return {
    title: () => t("form.title"),
    onChange: () => info.error && info.refresh(),
    render: () => loaded(info, form),
  };
}

/** A browser cannot point at a field that is folded away. */
function revealInvalidFields(form) {
  const reveal = ({ target }) => target.closest("details")?.setAttribute("open", "");
  form.addEventListener("invalid", reveal, { capture: true });
}

/** Where the server names a flag, the form names its field. */
function formErrorText(error) {
  if (error.code === "changed") return t("form.changed");
  if (!error.wording) return errorText(error);
  const named = ([name, value]) => [
    name,
    Object.hasOwn(FIELD_OF_FLAG, value) ? t(FIELD_OF_FLAG[value]) : value,
  ];
  const params = Object.entries(error.wording.params ?? {}).map(named);
  return t(error.wording.code, Object.fromEntries(params));
}
