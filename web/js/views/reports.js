// Each worker's full report. For a question, these are its answers.

import { taskName } from "../display.js";
import { h } from "../dom.js";
import { t } from "../i18n.js";
import { empty } from "../parts.js";
import { taskLink } from "../route.js";

export function reportList(run, reports) {
  if (!reports.length) return !run.isQuestion && empty(t("report.none"));
  const names = new Map(run.all.map((task) => [task.id, taskName(task)]));
  return reports.map(({ taskId, question, html }) =>
    h(
      "article.panel.whole-report",
      { key: taskId },
      h(
        "h3.verbatim",
        h("a", { href: taskLink(run.runId, taskId) }, question ?? names.get(taskId)),
      ),
      h(".prose", { html }),
    ),
  );
}
