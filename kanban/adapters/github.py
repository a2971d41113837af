#!/usr/bin/env python3
"""A gate's adapter: the checks and reviews of the pull request for a run's branch, through `gh`.

It only reads. The gate's `input` may hold `pr` (a number, URL or branch), `repo` (OWNER/NAME),
`approvals` (how many are needed for this very commit) and `checks` (names that must be among them).
"""

from __future__ import annotations

import json
import shlex
import subprocess
import sys
from typing import Any

FIELDS = "url,state,headRefOid,statusCheckRollup,reviewDecision,reviews"
FINE = ("SUCCESS", "NEUTRAL", "SKIPPED")
UNDER_WAY = ("", "PENDING", "EXPECTED", "STALE")


def answer(request: dict[str, Any]) -> dict[str, Any]:
    given, branch = request["input"], request["branch"]
    repo = [f"--repo={given['repo']}"] if given.get("repo") else []
    argv = ["gh", "pr", "view", *repo, "--json", FIELDS, "--", str(given.get("pr") or branch)]
    try:
        done = subprocess.run(argv, capture_output=True, encoding="utf-8", stdin=subprocess.DEVNULL)
    except FileNotFoundError:
        sys.exit("gh was not found: install the GitHub CLI, and run `gh auth login`.")
    if "no pull requests found" in done.stderr:
        name = shlex.quote(branch)
        how = f"git push origin {name} && gh pr create --head {name}"
        return {"status": "pending", "summary": f"There is no pull request yet: {how}"}
    if done.returncode:
        sys.exit(done.stderr.strip())
    pull = json.loads(done.stdout)
    return {"commit": pull["headRefOid"], **judge(pull, given, request)}


def judge(pull: dict[str, Any], given: dict[str, Any], request: dict[str, Any]) -> dict[str, Any]:
    url, head = pull["url"], pull["headRefOid"]
    if head != request["commit"]:
        return {
            "status": "pending",
            "summary": f"Push it: git push origin {shlex.quote(request['branch'])}",
        }
    if pull["state"] == "CLOSED":
        return {"status": "pending", "summary": f"{url} is closed: reopen it, or reject the gate."}

    checks = latest_checks(pull["statusCheckRollup"] or [])
    states = {name: state_of(check) for name, check in checks.items()}
    if failed := [name for name, state in states.items() if state not in FINE + UNDER_WAY]:
        links = {n: checks[n].get("detailsUrl") or checks[n].get("targetUrl") or "" for n in failed}
        issues = [f"The check {name} ended as {states[name]}. {links[name]}" for name in failed]
        return failure("checks_failed", f"Checks failed on {url}.", issues)

    # A review of an earlier commit neither passes nor fails this one.
    verdicts = [each for each in pull["reviews"] if each["state"] not in ("COMMENTED", "PENDING")]
    last = {each["author"]["login"]: each for each in verdicts if is_member(each)}
    current = [each for each in last.values() if each["commit"]["oid"] == head]
    if against := [each for each in current if each["state"] == "CHANGES_REQUESTED"]:
        issues = [f"{e['author']['login']}: {e['body'] or 'see the comments'}" for e in against]
        return failure("changes_requested", f"Changes were requested on {url}.", issues)

    required = given.get("checks", [])
    required = [required] if isinstance(required, str) else required
    known = {*checks, *(check.get("name") for check in checks.values())}
    awaited = [name for name, state in states.items() if state in UNDER_WAY]
    awaited += [name for name in required if name not in known]
    approvals = sum(each["state"] == "APPROVED" for each in current)
    lacks_review = pull["reviewDecision"] in ("REVIEW_REQUIRED", "CHANGES_REQUESTED")
    lacks_review |= any(each["state"] == "CHANGES_REQUESTED" for each in last.values())
    if lacks_review or approvals < int(given.get("approvals", 0)):
        awaited.append("a review")
    if not (checks or approvals or awaited):  # just after a push, no check has been reported yet
        awaited.append("any check or approval")
    if awaited:
        return {"status": "pending", "summary": f"{url} waits for: {', '.join(awaited)}."}
    return {"status": "passed", "summary": f"{url}: {len(checks)} checks, {approvals} approvals."}


def latest_checks(rollup: list[dict[str, Any]]) -> dict[str, dict[str, Any]]:
    """A check that was run again is listed once for each time. One still queued is the latest."""

    def order(check: dict[str, Any]) -> tuple[bool, str]:
        return state_of(check) in UNDER_WAY, check.get("startedAt") or ""

    def name(check: dict[str, Any]) -> str:
        parts = check.get("workflowName"), check.get("name"), check.get("context")
        return " / ".join(filter(None, parts))

    return {name(check): check for check in sorted(rollup, key=order)}


def state_of(check: dict[str, Any]) -> str:
    return str(check.get("conclusion") or check.get("state") or "")


def is_member(review: dict[str, Any]) -> bool:
    """Anyone can review a public repository, and a review's words go to an agent."""
    return review["authorAssociation"] in ("OWNER", "MEMBER", "COLLABORATOR")


def failure(outcome: str, summary: str, issues: list[str]) -> dict[str, Any]:
    findings = [{"severity": "major", "issue": issue.strip()} for issue in issues]
    return {"status": "failed", "outcome": outcome, "summary": summary, "findings": findings}


if __name__ == "__main__":
    json.dump(answer(json.load(sys.stdin)), sys.stdout)
