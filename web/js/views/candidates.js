// The candidates of a best-of run, side by side.

import { control, hasControl } from "../actions.js";
import { spending } from "../display.js";
import { h } from "../dom.js";
import { say, t } from "../i18n.js";
import { facts, lineCounts, mark, pill } from "../parts.js";
import { runLink } from "../route.js";
import { failureList } from "./tests.js";

const crossTest = ({ testsOf, outcome, failed, failures }) =>
  h(
    "li",
    mark(outcome),
    h(
      "",
      h("p", t("candidate.tests_of", { other: testsOf })),
      failureList(failures, failed, false),
    ),
  );

function card(run, candidate) {
  const { taskId, runId, standing, commit, files, newTests, breaches } = candidate;
  return h(
    "article.panel.candidate",
    { key: taskId, class: standing, "aria-label": taskId, "data-subject": run.version },
    h(
      ".row.wrap",
      h("h3.grow", runId ? h("a", { href: runLink(runId) }, taskId) : taskId),
      pill(standing === "lost" ? "beaten" : standing),
    ),
    commit &&
      facts(
        t("candidate.files", { n: files }),
        lineCounts(candidate),
        t("candidate.new_tests", { n: newTests }),
        breaches > 0 && h("span.removed", t("candidate.breaches", { n: breaches })),
      ),
    facts(...candidate.lanes, ...spending(candidate)),
    h("ul.sentences", candidate.crossTests.map(crossTest)),
    h("p.verbatim.grow", say(candidate.wording)),
    h(
      ".buttons",
      candidate.actions.filter(hasControl).map((action) => control(run, action)),
    ),
  );
}

export const candidates = (run) =>
  run.candidates.length > 0 &&
  h(
    "section.candidates",
    { "aria-label": t("candidate.title") },
    run.candidates.map((candidate) => card(run, candidate)),
  );
