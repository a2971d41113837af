// One task: an attempt's activity, prompt, errors and files.

import { control, hasControl } from "../actions.js";
import { apiUrl, get, Resource, taskPath } from "../api.js";
import {
  attemptName,
  attemptState,
  dotted,
  seconds,
  size,
  spending,
  taskName,
  taskReason,
  taskSummary,
} from "../display.js";
import { h } from "../dom.js";
import { duration, t } from "../i18n.js";
import {
  breadcrumbs,
  command,
  copyable,
  empty,
  facts,
  loaded,
  mark,
  panel,
  pill,
  tabs,
} from "../parts.js";
import { runLink, taskLink } from "../route.js";
import { activityFeed } from "./activity.js";
import { messageBox, messagePanel } from "./messages.js";
import { findingList } from "./proof.js";
import { situationRow, situationsOf } from "./situation.js";

const TABS = { "": "tab.activity", prompt: "tab.prompt", stderr: "tab.stderr", files: "tab.files" };
const SHOWN_BYTES = 300_000;

export function taskPage(runId, id) {
  const path = taskPath(runId, id);
  const box = messageBox(runId, id);
  let current = null; // all that belongs to the attempt on show

  function open(attempt) {
    let last = {};
    const text = (name) => {
      if (last.name !== name) last = { name, resource: new Resource(() => read(name, attempt)) };
      return last.resource;
    };
    return {
      attempt,
      text,
      feed: activityFeed(path, attempt),
      details: new Resource(() => get(path, { attempt })),
    };
  }

  async function read(name, attempt) {
    const tail = name === "prompt.md" ? null : SHOWN_BYTES + 1; // one more shows that it is cut
    return get(`${path}/file`, { name, attempt, tail }).catch((error) =>
      error.code === "file_not_found" ? "" : Promise.reject(error),
    );
  }

  function viewer(name) {
    const whole = apiUrl(`${path}/file`, { name, attempt: current.attempt });
    current.viewed = current.text(name);
    return loaded(current.viewed, (text) => {
      if (!text) return empty(t("file.empty"));
      return h(
        ".panel.viewer",
        h(".row", h("code.grow", name), h("a", { href: whole, target: "_blank" }, t("file.open"))),
        name !== "prompt.md" &&
          new Blob([text]).size > SHOWN_BYTES &&
          h("p.caution", t("file.cut", { size: size(SHOWN_BYTES) })),
        h("pre", text.includes("\0") ? t("file.binary") : text),
      );
    });
  }

  function body(task, attempt, query, to) {
    current.viewed = null;
    if (query.tab === "prompt") return viewer("prompt.md");
    if (query.tab === "stderr") return viewer("stderr.log");
    if (query.tab !== "files") return current.feed.render(attempt, attemptState(task, attempt));
    const row = (file) =>
      h(
        "a",
        {
          key: file.name,
          href: to({ name: file.name }),
          "aria-current": file.name === query.name && "true",
        },
        h("span.grow", file.name),
        h("small", size(file.size)),
      );
    return loaded(current.details, ({ files }) =>
      h(
        ".split",
        h("nav.panel.files", files.map(row)),
        query.name ? viewer(query.name) : empty(t("file.choose")),
      ),
    );
  }

  return {
    id,
    onChange(hasChanged) {
      if (!current) return;
      current.feed.catchUp();
      current.viewed?.refresh();
      if (hasChanged || !current.details.data?.reopenCommand) current.details.refresh();
    },
    render(run, query) {
      const task = run.all.find((each) => each.id === id);
      if (!task) return empty(t("task.not_found"), h("a", { href: runLink(runId) }, run.label));
      const attempt =
        task.attempts.find((each) => String(each.number) === query.attempt) ?? task.attempts.at(-1);
      if (!current || current.attempt !== attempt?.number) current = open(attempt?.number);
      const to = (changes) => taskLink(runId, id, { ...query, ...changes });
      const details = current.details.use().data;
      const links = Object.entries(TABS).map(([tab, label]) => [tab, t(label), to({ tab })]);

      const decisions = situationsOf(run).filter((it) => isDecidedHere(it, task));
      const messages = run.messages.filter(({ receivedBy, awaitedBy }) =>
        [...receivedBy, ...awaitedBy].includes(id),
      );
      return [
        heading(run, task, attempt, to),
        decisions.map((it) => situationRow(run, it)),
        h(
          ".task-page",
          h(
            "",
            !(task.kind === "permit" && decisions.length) &&
              details?.commands.map((text) => h(".request", command(text))),
            attempt
              ? [
                  tabs(isCommand(task) ? [links[0], links[3]] : links, query.tab ?? ""),
                  h(".tab", body(task, attempt, query, to)),
                ]
              : !isDecision(task) && empty(t("task.not_started")),
            messagePanel(messages, box(run, task.actions)),
          ),
          sidebar(run, task, attempt, details),
        ),
      ];
    },
  };
}

function sidebar(run, task, attempt, details) {
  const isLatest = attempt === task.attempts.at(-1);
  const { briefHtml, summaryHtml, reopenCommand } = details ?? {};
  const summary = (!isCommand(task) && details?.summary) || (isLatest && taskSummary(task));
  const report = summaryHtml ? h(".prose", { html: summaryHtml }) : h("p.verbatim", summary);
  return h(
    "aside.stack",
    briefHtml && panel(t("task.brief"), h(".prose", { html: briefHtml })),
    summary && panel(t("task.summary"), report),
    isLatest &&
      task.findings.length > 0 &&
      panel(t("task.findings"), findingList(run, task.findings)),
    reopenCommand && panel(t("task.reopen"), copyable(reopenCommand)),
  );
}

const isCommand = (task) => ["check", "trial"].includes(task.kind);
const isDecision = (task) => ["gate", "permit"].includes(task.kind);

/** A request for permission can also be answered on the page of the task that asks. */
const isDecidedHere = (it, task) =>
  isDecision(task) ? it.taskId === task.id : it.kind === "permission" && it.name === task.id;

/** The review's query for what that attempt changed, if it changed anything. */
function changesOf(task, attempt) {
  if (task.kind !== "work") return null;
  if (task.commit && attempt === task.attempts.at(-1)) return { task: task.id };
  if (attempt?.ending?.edits) return { task: task.id, attempt: attempt.number };
  return attempt && !attempt.ending && !attempt.lease && { task: task.id, live: true };
}

function heading(run, task, shown, to) {
  const changes = changesOf(task, shown);
  const buttons = task.actions.filter((action) => hasControl(action) && action.name !== "tell");
  const chip = (attempt, index) =>
    h(
      "a.chip",
      {
        key: attempt.number,
        href: to({ attempt: attempt.number }),
        "aria-current": attempt === shown && "true",
      },
      mark(attemptState(task, attempt)),
      attemptName(task, attempt),
      h(
        "small",
        dotted(
          attempt.lease?.member,
          task.nodes[index],
          attempt.lane,
          attempt.model,
          duration(seconds(attempt.startedAt, attempt.endedAt)),
        ),
      ),
    );
  return h(
    "header.heading",
    breadcrumbs(h("a", { href: runLink(run.runId) }, run.label)),
    h(
      ".row.wrap",
      h("h1", taskName(task)),
      pill(task.state),
      h("span.grow"),
      h(
        ".buttons",
        { "data-subject": `${task.id} ${task.attempts.length}` },
        task.childId && h("a.button", { href: runLink(task.childId) }, t("action.show_child")),
        changes &&
          h("a.button", { href: runLink(run.runId, "review", changes) }, t("task.changes")),
        buttons.map((action) => {
          const isPrimary = ["retry", "answer"].includes(action.name);
          return control(run, { ...action, question: task.reason }, isPrimary ? "primary" : "");
        }),
      ),
    ),
    facts(
      task.id,
      task.role,
      task.outcomes.length > 1 && task.outcome,
      ...spending(task),
      task.originalStatus && t("fact.marked_by_hand"),
      (task.status === "pending" || task.cause === "trials") && taskReason(task),
    ),
    task.attempts.length > 0 && h("nav.row.wrap", task.attempts.map(chip)),
  );
}
