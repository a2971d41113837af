// The tests, the verdict, its findings and the checks.

import { revealed, taskName } from "../display.js";
import { h } from "../dom.js";
import { number, say, t } from "../i18n.js";
import { command, facts, lineCounts, mark, pill } from "../parts.js";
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
      judge.commit && h("code.quiet", judge.commit.slice(0, 10)),
    ),
    h("p.verbatim", judge.summary),
    judge.findings.length > 0 && findingList(run, judge.findings),
  );

export function proof(run, result) {
  if (!result) return null;
  const { checks, flags, changes } = result;
  const judges = latestJudges(run);
  const stages = judges.length > 1 ? judges : [];
  if (!(result.verdict || stages.length || checks.length || flags.length)) return null;
  const verdict = stages.length ? null : result.verdict;
  const advice = result.verdict
    ? [...result.verdict.residualRisk, ...result.verdict.recommendedNextActions]
    : [];
  const sum = (side) => changes.reduce((total, file) => total + file[side], 0);
  const findings = verdict
    ? [
        ...verdict.findings,
        ...verdict.missingArtifacts.map((file) => ({ file, issue: t("proof.missing") })),
        ...verdict.scopeViolations.map((issue) => ({ issue })),
      ]
    : [];
  const isUnproved = verdict?.verdict === "passed" && result.proof?.unaccepted > 0;
  // At the gate for rulings, the situation above has the breaches.
  const lines = (result.proof?.lines ?? []).filter(
    (line) => !run.situation?.breaches?.some((asked) => asked.message === line.message),
  );
  const notes = [...flags.map((flag) => revealed(say(flag.wording))), ...advice];

  return h(
    ".proof",
    lines.length > 0 && h("section.panel.tests", h("h2", t("proof.tests")), sentences(lines)),
    h(
      "section.panel",
      h(
        "h2",
        t(verdict || stages.length || !run.workflow ? "proof.verdict" : "proof.result"),
        verdict && pill(isUnproved ? "unproved" : verdict.verdict),
      ),
      stages.map((judge) => stageVerdict(run, judge)),
      (verdict || !run.workflow) &&
        h("p.verbatim", verdict ? verdict.summary : t("proof.not_judged")),
      findings.length > 0 && findingList(run, findings),
      notes.length > 0 &&
        h(
          "ul.notes",
          notes.map((note) => h("li", note)),
        ),
      changes?.length > 0 &&
        facts(
          h(
            "a",
            { href: runLink(run.runId, "review") },
            t("review.changed_files", { n: number(changes.length) }),
          ),
          lineCounts({ added: sum("added"), removed: sum("removed") }),
        ),
    ),
    h(
      "section.panel",
      h("h2", t("proof.checks")),
      !result.tested &&
        h("p.caution", t(checks.length ? "proof.own_commands_only" : "proof.untested")),
      checks.map((check) =>
        h(
          "details.step",
          { key: check.taskId, open: check.outcome !== "passed" || Boolean(check.excuse) },
          h(
            "summary",
            mark(check.excuse ? "excused" : standing(run, check.outcome, check.commit)),
            command(check.command),
            check.commit && h("code.quiet", check.commit.slice(0, 10)),
          ),
          (check.excuse || check.summary) &&
            h(
              ".account",
              h("p.verbatim", say(check.excuse ?? check.wording, check.summary)),
              failureList(check.failures, check.failedTests),
            ),
          check.excuse || check.failures.length
            ? h("details.more.account", h("summary", t("proof.output")), h("pre", check.outputTail))
            : h("pre", check.outputTail),
          h("a.cut", { href: taskLink(run.runId, check.taskId) }, t("proof.whole_output")),
        ),
      ),
      result.sandboxes.map((used) =>
        h("p.verbatim", { class: used.kind === "none" ? "caution" : "quiet" }, say(used.wording)),
      ),
    ),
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
