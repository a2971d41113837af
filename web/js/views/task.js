// One task: an attempt's activity, prompt, errors and files.

import * as act from "../actions.js";
import { get, Resource, taskPath, withQuery } from "../api.js";
import { h } from "../dom.js";
import { command, copyable, empty, facts, loaded, mark, pill, tabs } from "../parts.js";
import { runLink, taskLink } from "../route.js";
import {
  duration,
  money,
  seconds,
  size,
  t,
  taskName,
  taskReason,
  taskState,
  tokens,
} from "../words.js";
import { activityFeed } from "./activity.js";
import { findingList } from "./proof.js";

const TABS = { "": "Activity", prompt: "Prompt", stderr: "Standard error", files: "Files" };
const SHOWN_BYTES = 300_000;

export function taskPage(runId, id) {
  const path = taskPath(runId, id);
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
    const tail = name === "prompt.md" ? null : SHOWN_BYTES;
    return get(`${path}/file`, { name, attempt, tail }).catch((error) =>
      error.code === "file_not_found" ? "" : Promise.reject(error),
    );
  }

  function viewer(name) {
    const whole = withQuery(`api/${path}/file`, { name, attempt: current.attempt });
    return loaded((current.viewed = current.text(name)), (text) => {
      if (!text) return empty(t("It is empty"));
      return h(
        ".panel.viewer",
        h(
          ".row",
          h("code.grow", name),
          h("a", { href: whole, target: "_blank" }, t("Open the whole file")),
        ),
        h("pre", text.includes("\0") ? t("This is a binary file.") : text),
      );
    });
  }

  function body(attempt, query, to) {
    current.viewed = null;
    if (query.tab === "prompt") return viewer("prompt.md");
    if (query.tab === "stderr") return viewer("stderr.log");
    if (query.tab !== "files") return current.feed.render(attempt);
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
        query.name ? viewer(query.name) : empty(t("Choose a file")),
      ),
    );
  }

  return {
    id,
    hear(hasChanged) {
      if (!current) return;
      current.feed.catchUp();
      current.viewed?.refresh();
      if (hasChanged || !current.details.data?.reopenCommand) current.details.refresh();
    },
    render(run, query) {
      const task = run.all.find((each) => each.id === id);
      if (!task)
        return empty(t("There is no such task"), h("a", { href: runLink(runId) }, run.label));
      const attempt =
        task.attempts.find((each) => String(each.number) === query.attempt) ?? task.attempts.at(-1);
      if (!current || current.attempt !== attempt?.number) current = open(attempt?.number);
      const to = (changes) => taskLink(runId, id, { ...query, ...changes });
      const details = current.details.use().data;
      const links = Object.entries(TABS).map(([tab, label]) => [tab, t(label), to({ tab })]);
      return [
        heading(run, task, attempt, to),
        h(
          ".task-page",
          h(
            "",
            details?.commands.map((text) => h(".request", command(text))),
            attempt
              ? [
                  tabs(task.kind === "check" ? [links[0], links[3]] : links, query.tab ?? ""),
                  h(".tab", body(attempt, query, to)),
                ]
              : task.kind !== "permit" && empty(t("Not started")),
          ),
          h(
            "aside.stack",
            details?.briefHtml &&
              h("section.panel", h("h2", t("Its part")), h(".prose", { html: details.briefHtml })),
            task.summary &&
              h(
                "section.panel",
                h("h2", t("Summary")),
                h("p.verbatim", details?.summary || task.summary),
              ),
            task.findings.length > 0 &&
              h("section.panel", h("h2", t("Findings")), findingList(run, task.findings)),
            details?.reopenCommand &&
              h(
                "section.panel",
                h("h2", t("Take over its thread")),
                copyable(details.reopenCommand),
              ),
          ),
        ),
      ];
    },
  };
}

function heading(run, task, shown, to) {
  const isStuck =
    ["failed", "unknown"].includes(task.status) && !run.archived && run.status !== "stopped";
  const hasEdits =
    task.kind === "work" && (task.commit || task.attempts.some((each) => each.ending?.edits));
  const chip = (attempt, index) =>
    h(
      "a.chip",
      {
        key: attempt.number,
        href: to({ attempt: attempt.number }),
        "aria-current": attempt === shown && "true",
      },
      mark(attempt.ending?.kind ?? "running"),
      t("Attempt {n}", { n: attempt.number }),
      h(
        "small",
        [
          attempt.lease?.member,
          task.nodes[index],
          attempt.lane,
          attempt.model,
          duration(seconds(attempt.startedAt, attempt.endedAt)),
        ]
          .filter(Boolean)
          .join(" · "),
      ),
    );
  return h(
    "header.heading",
    h(
      "nav.crumbs",
      h("a", { href: "#/" }, t("Runs")),
      h("a", { href: runLink(run.runId) }, run.label),
    ),
    h(
      ".row.wrap",
      h("h1", taskName(task)),
      pill(taskState(task)),
      h("span.grow"),
      h(
        ".buttons",
        { "data-subject": `${task.id} ${task.attempts.length}` },
        task.childId && h("a.button", { href: runLink(task.childId) }, t("Open the child run")),
        hasEdits &&
          h(
            "a.button",
            { href: runLink(run.runId, "review", { task: task.id }) },
            t("Its changes"),
          ),
        isStuck && act.markCompleted(run, task.id, task.outcomes),
        isStuck && act.retry(run, task.id, task.cause === "blocked" ? task.reason : undefined),
      ),
    ),
    facts(
      task.id,
      task.role,
      task.outcomes.length > 1 && task.outcome,
      task.tokens > 0 && tokens(task.tokens),
      money(task),
      task.originalStatus && t("Marked by hand"),
      task.status === "pending" && taskReason(task),
    ),
    task.attempts.length > 0 && h("nav.row.wrap", task.attempts.map(chip)),
  );
}
