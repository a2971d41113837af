// The verdict, its findings and the checks.

import { h } from "../dom.js";
import { command, copyable, facts, mark, pill } from "../parts.js";
import { runLink, taskLink } from "../route.js";
import { number, t, taskName, taskState } from "../words.js";

const FLAGS = {
  no_changes: "{task} changed nothing",
  deleted_tests: "{task} deleted test files:",
  missed: "{task} went ahead without, and lacks the work of:",
  deleted_artifacts: "{task} deleted what another task had to produce:",
  ignored: "{task} wrote files that git ignores, which did not land:",
  manual: "{task} was marked completed by hand",
  conflict: "{task} resolved a merge conflict in",
  stale: "{task} passed on another commit than the run's, so it does not count:",
  branch: "The run lacks any commits of yours on its first branch, as it went on in",
  permitted: "{task} was allowed out of its sandbox for",
  overruled: "{task} was decided by hand, not by its adapter:",
  not_landed: "{task} was read-only, so its edits were kept aside:",
  follow_ups: "{task} proposed follow-ups that were not done:",
};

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
      pill(standing(run, taskState(judge), judge.commit)),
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
  const sum = (side) => number(changes.reduce((total, file) => total + file[side], 0));
  const findings = verdict
    ? [
        ...verdict.findings,
        ...verdict.missingArtifacts.map((file) => ({ file, issue: t("It is missing.") })),
        ...verdict.scopeViolations.map((issue) => ({ issue })),
      ]
    : [];
  const notes = [
    ...flags.map(({ kind, taskId: task, detail }) => [
      `${t(FLAGS[kind], { task })} `,
      kind === "permitted" ? command(detail) : detail,
    ]),
    ...advice,
  ];

  return h(
    ".proof",
    h(
      "section.panel",
      h(
        "h2",
        t(verdict || stages.length || !run.workflow ? "Verdict" : "Result"),
        verdict && pill(verdict.verdict),
      ),
      stages.map((judge) => stageVerdict(run, judge)),
      (verdict || !run.workflow) &&
        h("p.verbatim", verdict ? verdict.summary : t("The judge has not seen this commit.")),
      findings.length > 0 && findingList(run, findings),
      notes.length > 0 &&
        h(
          "ul.notes",
          notes.map((note) => h("li", note)),
        ),
      result.publish.length > 0 &&
        !run.includesUncommitted &&
        h(
          "details.more",
          h("summary", t("To open a pull request, in the project")),
          h(".stack", result.publish.map(copyable)),
        ),
      changes?.length > 0 &&
        facts(
          h(
            "a",
            { href: runLink(run.runId, "review") },
            t("Changed files: {n}", { n: number(changes.length) }),
          ),
          [h("span.added", `+${sum("added")}`), " ", h("span.removed", `−${sum("removed")}`)],
        ),
    ),
    h(
      "section.panel",
      h("h2", t("Checks")),
      !result.tested &&
        h(
          "p.caution",
          t(
            checks.length
              ? "Only the workflow's own commands have run."
              : "No checks were set, so the work was not tested.",
          ),
        ),
      checks.map((check) =>
        h(
          "details.step",
          { key: check.taskId, open: check.outcome !== "passed" },
          h(
            "summary",
            mark(standing(run, check.outcome, check.commit)),
            command(check.command),
            check.commit && h("code.quiet", check.commit.slice(0, 10)),
          ),
          h("pre", check.outputTail),
        ),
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
            { href: runLink(run.runId, "review", { file }) },
            line ? `${file}:${line}` : file,
          ),
        " ",
        issue,
      ),
    );

  return h("ul.findings", findings.map(finding));
}
