// What was decided at a run's gates: by whom, when, and on which commit.

import { shortCommit } from "../display.js";
import { h } from "../dom.js";
import { moment, t } from "../i18n.js";
import { facts, panel, pill } from "../parts.js";

const row = ({ taskId, gate, outcome, by, at, commit, note, stale }) =>
  h(
    "li",
    { key: taskId },
    h(
      ".row.wrap",
      pill(stale ? "stale" : outcome),
      h("strong", gate),
      facts(by, moment(at), commit && h("code", shortCommit(commit))),
    ),
    note && h("p.verbatim", note),
  );

export const decisions = (run) =>
  run.decisions.length > 0 && panel(t("run.decisions"), h("ol.decisions", run.decisions.map(row)));
