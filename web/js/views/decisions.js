// What was decided at a run's gates: by whom, when, and on which commit.

import { h } from "../dom.js";
import { moment, t } from "../i18n.js";
import { facts, pill } from "../parts.js";

const row = ({ taskId, gate, outcome, by, at, commit, note, stale }) =>
  h(
    "li",
    { key: taskId },
    h(
      ".row.wrap",
      pill(stale ? "stale" : outcome),
      h("strong", gate),
      facts(by, moment(at), commit && h("code", commit.slice(0, 10))),
    ),
    note && h("p.verbatim", note),
  );

export const decisions = (run) =>
  run.decisions.length > 0 &&
  h("section.panel", h("h2", t("run.decisions")), h("ol.decisions", run.decisions.map(row)));
