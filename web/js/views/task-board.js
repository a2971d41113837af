import { revealed, taskName, taskReason, taskSummary, timeSpent, tokens } from "../display.js";
import { h } from "../dom.js";
import { duration, say, stateName, t } from "../i18n.js";
import { column, command, facts, folded, mark } from "../parts.js";
import { runLink, taskLink } from "../route.js";

const COLUMNS = {
  pending: "column.pending",
  running: "column.running",
  stuck: "column.stuck",
  completed: "column.done",
};

const isOutdated = (task) => task.kind !== "work" && task.outcome === "stale";

const summaryOf = (task) => (task.excused ? t("state.excused") : taskSummary(task));

function columnOf(task) {
  if (task.state === "waiting") return "stuck";
  if (task.state === "running") return "running";
  if (task.status === "skipped") return "completed";
  return task.status in COLUMNS ? task.status : "stuck";
}

export function taskBoard(run, doing) {
  const isCandidate = (task) => run.candidates.some(({ taskId }) => taskId === task.id);
  const tasks = run.all.filter((task) => task.kind !== "trial" && !isCandidate(task));
  const lanes = new Set(run.all.map((task) => task.lane).filter(Boolean));

  function card(task) {
    const isAtWork = task.status === "running" && task.state !== "waiting";
    const detail = isAtWork
      ? revealed(say(doing.get(task.id)))
      : taskReason(task) || (isOutdated(task) ? t("state.stale") : summaryOf(task));
    return h(
      "a.card.task",
      { key: task.id, href: task.childId ? runLink(task.childId) : taskLink(run.runId, task.id) },
      h(".row", mark(task.state), h("h3", taskName(task))),
      detail && h("p.detail", { class: isAtWork ? "mono" : "" }, detail),
      facts(
        task.id !== task.name && task.id,
        ["stopped", "skipped"].includes(task.status) && h("strong", stateName(task.status)),
        task.outcomes.length > 1 && task.outcome && h("strong", task.outcome),
        task.childId && t("fact.child_run"),
        task.attempts.at(-1)?.lease?.member,
        task.nodes.at(-1),
        task.kind === "work" && task.role !== "worker" && task.role,
        lanes.size > 1 && task.lane,
        task.attempts.length > 0 && duration(timeSpent(task)),
        task.attempts.length > 1 && t("fact.attempts", { n: task.attempts.length }),
        task.tokens > 0 && tokens(task.tokens),
        task.originalStatus && t("fact.marked_by_hand"),
      ),
    );
  }
  function taskColumn([name, title]) {
    const members = tasks.filter((task) => columnOf(task) === name);
    return column(t(title), members.length, members.map(card));
  }
  // When all is done, three empty columns would only push the tasks off the screen.
  const board = tasks.every((task) => columnOf(task) === "completed")
    ? h(".cards", tasks.map(card))
    : h(".columns", Object.entries(COLUMNS).map(taskColumn));
  return [board, trialList(run)];
}

function trialList(run) {
  const trials = run.steps.filter((task) => task.kind === "trial" && task.attempts.length);
  const row = (task) =>
    h(
      "li",
      { key: task.id },
      mark(task.state),
      facts(
        h("a", { href: taskLink(run.runId, task.id) }, taskName(task)),
        task.id,
        command(task.name),
        taskSummary(task),
      ),
    );
  return (
    trials.length > 0 &&
    folded(t("task.trials", { n: trials.length }), h("ul.sentences", trials.map(row)))
  );
}
