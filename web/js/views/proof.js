// The verdict, its findings and the checks.

import { h } from "../dom.js";
import { copyable, facts, mark, pill } from "../parts.js";
import { runLink } from "../route.js";
import { number, t } from "../words.js";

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

export function proof(run, result) {
  if (!result || !(result.verdict || result.checks.length || result.flags.length)) return null;
  const { verdict, checks, flags, changes } = result;
  const sum = (side) => number(changes.reduce((total, file) => total + file[side], 0));
  const findings = verdict
    ? [
        ...verdict.findings,
        ...verdict.missingArtifacts.map((file) => ({ file, issue: t("It is missing.") })),
        ...verdict.scopeViolations.map((issue) => ({ issue })),
      ]
    : [];
  const notes = [
    ...flags.map((flag) => `${t(FLAGS[flag.kind], { task: flag.taskId })} ${flag.detail}`),
    ...(verdict ? [...verdict.residualRisk, ...verdict.recommendedNextActions] : []),
  ];

  return h(
    ".proof",
    h(
      "section.panel",
      h("h2", t(verdict || !run.workflow ? "Verdict" : "Result"), verdict && pill(verdict.verdict)),
      (verdict || !run.workflow) &&
        h("p.verbatim", verdict ? verdict.summary : t("The judge has not seen this commit.")),
      findings.length > 0 && findingList(run, findings),
      notes.length > 0 &&
        h(
          "ul.notes",
          notes.map((note) => h("li", note)),
        ),
      result.publish.length > 0 &&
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
            mark(
              check.commit === run.commit || check.outcome !== "passed" ? check.outcome : "stale",
            ),
            h("code.grow", check.command),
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
