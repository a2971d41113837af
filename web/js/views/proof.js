// The tests, the verdict, its findings and the checks.

import { revealed, taskName } from "../display.js";
import { h } from "../dom.js";
import { number, say, t } from "../i18n.js";
import { command, commitId, facts, lineCounts, mark, panel, pill } from "../parts.js";
import { runLink, taskLink } from "../route.js";
import { failureList, sentences } from "./tests.js";

/** For each judge stage, its latest task that gave a verdict, or else the one that has yet to. */
function latestJudges(run) {
  const judges = run.steps.filter((step) => step.kind === "judge");
  return [...Map.groupBy(judges, (judge) => judge.stage).values()].map(
    (visits) => visits.findLast((judge) => judge.outcome) ?? visits.at(-1),
  );
}

/** A pass counts only for the commit that the run is at. */
const standing = (run, outcome, commit) =>
  outcome === "passed" && commit !== run.commit ? "stale" : outcome;

const stageVerdict = (run, judge) =>
  h(
    "article.verdict",
    { key: judge.stage },
    h(
      ".row",
      h("h3", h("a", { href: taskLink(run.runId, judge.id) }, taskName(judge))),
      pill(standing(run, judge.state, judge.commit)),
      judge.commit && commitId(judge.commit),
    ),
    h("p.verbatim", judge.summary),
    findingList(run, judge.findings),
  );

export function proof(run, result) {
  if (!result) return null;
  const judges = latestJudges(run);
  const stages = judges.length > 1 ? judges : [];
  if (!(result.verdict || stages.length || result.checks.length || result.flags.length))
    return null;
  // At the gate for rulings, the situation above has the breaches.
  const lines = (result.proof?.lines ?? []).filter(
    (line) => !run.situation?.breaches?.some((asked) => asked.message === line.message),
  );
  return h(
    ".proof",
    lines.length > 0 && h("section.panel.tests", h("h2", t("proof.tests")), sentences(lines)),
    verdictPanel(run, result, stages),
    checksPanel(run, result),
  );
}

/** With several judge `stages`, each one's verdict is shown in place of the run's. */
function verdictPanel(run, result, stages) {
  const verdict = stages.length ? null : result.verdict;
  const isUnproved = verdict?.verdict === "passed" && result.proof?.unaccepted > 0;
  const { residualRisk = [], recommendedNextActions = [] } = result.verdict ?? {};
  const flags = result.flags.map((flag) => revealed(say(flag.wording)));
  const notes = [...flags, ...residualRisk, ...recommendedNextActions].map((note) => h("li", note));
  const title = t(verdict || stages.length || !run.workflow ? "proof.verdict" : "proof.result");
  return panel(
    [title, verdict && pill(isUnproved ? "unproved" : verdict.verdict)],
    stages.map((judge) => stageVerdict(run, judge)),
    verdict && [h("p.verbatim", verdict.summary), findingList(run, findingsOf(verdict))],
    !verdict && !run.workflow && h("p.verbatim", t("proof.not_judged")),
    notes.length > 0 && h("ul.notes", notes),
    result.changes?.length > 0 && changeCounts(run, result.changes),
  );
}

const findingsOf = ({ findings, missingArtifacts, scopeViolations }) => [
  ...findings,
  ...missingArtifacts.map((file) => ({ file, issue: t("proof.missing") })),
  ...scopeViolations.map((issue) => ({ issue })),
];

function changeCounts(run, changes) {
  const sum = (side) => changes.reduce((total, file) => total + file[side], 0);
  const files = t("review.changed_files", { n: number(changes.length) });
  return facts(
    h("a", { href: runLink(run.runId, "review") }, files),
    lineCounts({ added: sum("added"), removed: sum("removed") }),
  );
}

const checksPanel = (run, { checks, tested, sandboxes }) =>
  panel(
    t("proof.checks"),
    !tested && h("p.caution", t(checks.length ? "proof.own_commands_only" : "proof.untested")),
    checks.map((check) => checkRow(run, check)),
    sandboxes.map(({ kind, wording }) =>
      h("p.verbatim", { class: kind === "none" ? "caution" : "quiet" }, say(wording)),
    ),
  );

function checkRow(run, check) {
  const { taskId, outcome, commit, excuse, summary, failures } = check;
  const output = h("pre", check.outputTail);
  return h(
    "details.step",
    { key: taskId, open: outcome !== "passed" || Boolean(excuse) },
    h(
      "summary",
      mark(excuse ? "excused" : standing(run, outcome, commit)),
      command(check.command),
      commit && commitId(commit),
    ),
    (excuse || summary) &&
      h(
        ".account",
        h("p.verbatim", say(excuse ?? check.wording, summary)),
        failureList(failures, check.failedTests),
      ),
    excuse || failures.length
      ? h("details.more.account", h("summary", t("proof.output")), output)
      : output,
    h("a.cut", { href: taskLink(run.runId, taskId) }, t("proof.whole_output")),
  );
}

export function findingList(run, findings) {
  const finding = ({ severity, file, line, issue }) =>
    h(
      "li",
      severity && h("span.pill", { class: severity === "minor" ? "idle" : "bad" }, severity),
      h(
        "span",
        file &&
          h(
            "a.mono",
            { href: runLink(run.runId, "review", { file, line }) },
            line ? `${file}:${line}` : file,
          ),
        " ",
        issue,
      ),
    );

  // A failed test or check has its name in `file`, and its output in `issue`.
  const isFailure = ({ severity }) => ["test", "check"].includes(severity);
  const failures = findings
    .filter(isFailure)
    .map(({ file, issue }) => ({ name: file, message: issue }));
  const others = findings.filter((each) => !isFailure(each));
  return [failureList(failures, 0), others.length > 0 && h("ul.findings", others.map(finding))];
}
