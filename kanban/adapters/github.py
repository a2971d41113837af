#!/usr/bin/env python3
"""A gate's adapter: the checks and reviews of the pull request for a run's branch, through `gh`.

It only reads. The gate's `input` may hold `pr` (a number, URL or branch), `repo` (OWNER/NAME),
`approvals` (how many are needed for this very commit) and `checks` (names that must succeed).
For `land --pr` it also holds `follow`, and `actedOn`: the reviews that have already led to a fix.
"""

from __future__ import annotations

import json
import os
import re
import shlex
import subprocess
import sys
import textwrap
import time
from typing import TYPE_CHECKING, Any, NamedTuple
from urllib.parse import quote, urlsplit

if TYPE_CHECKING:  # an installed copy is run by whichever python3 the system has
    Json = dict[str, Any]

FIELDS = (
    "id,url,state,createdAt,mergeable,reviewDecision,"
    "baseRefName,headRefOid,headRepositoryOwner,isCrossRepository"
)
MEMBERS = ("OWNER", "MEMBER", "COLLABORATOR")

FINE = ("SUCCESS", "NEUTRAL", "SKIPPED")
UNDER_WAY = ("REQUESTED", "QUEUED", "PENDING", "EXPECTED", "IN_PROGRESS")
FOR_A_PERSON = {  # no change to the code fixes these
    "CANCELLED": "was cancelled: run it again",
    "STALE": "is stale: run it again",
    "ACTION_REQUIRED": "needs your action or approval",
    "WAITING": "waits for its deployment to be allowed",
}
EVENTS = ("push", "pull_request")  # how the events that test a commit begin

# GitHub lists a check only once it has started. Both times count from the last change to any check.
QUIET_SECONDS = 60  # for a check that nothing has announced
LIKELY_SECONDS = 15 * 60  # for one that is likely to come

# `gh pr view` does not give a check's event, a workflow that has no job yet, or who can push.
PAGE = "(first: 100, after: $after) { pageInfo { hasNextPage endCursor } nodes { ...item } }"
ON_COMMIT = 'repository { object(oid: "%s") { ... on Commit { %s } } }'
WORKFLOW_RUN = "workflowRun { event url workflow { id name } }"
CHECK = f"""StatusCheckRollupContext {{
    ... on StatusContext {{ context state createdAt targetUrl }}
    ... on CheckRun {{
        databaseId name status conclusion startedAt completedAt detailsUrl
        checkSuite {{ app {{ id }} {WORKFLOW_RUN} }}
    }}
}}"""
SUITE = f"CheckSuite {{ status conclusion createdAt app {{ id name }} {WORKFLOW_RUN} }}"
REVIEW = """PullRequestReview {
    id state body submittedAt commit { oid }
    author { login } authorAssociation authorCanPushToRepository
    comments(first: 100) { nodes { id path line originalLine body isMinimized replyTo { id } } }
}"""
THREAD = "PullRequestReviewThread { isResolved comments(first: 100) { nodes { id } } }"
HISTORY = """query($id: ID!, $base: String!) { node(id: $id) { ... on PullRequest {
    baseRefOid
    commits(last: 2) { nodes { commit { oid } } }
    repository {
        pullRequests(
            last: 3, baseRefName: $base, states: MERGED,
            orderBy: {field: CREATED_AT, direction: ASC}
        ) { nodes { headRefOid } }
    }
} } }"""

MOST_LOGS = 5
LOG_CHARACTERS = 6000
# Colours and other terminal codes, and the time at the start of each line.
LOG_NOISE = re.compile(
    r"\x1b\[[0-?]*[ -/]*[@-~]|\x1b\][^\a\x1b\n]*(?:\a|\x1b\\)|[\0-\x08\x0b-\x1f\x7f]"
    r"|^\ufeff?\d{4}-\d\d-\d\dT[\d:.]+Z ?",
    re.MULTILINE,
)


class Check(NamedTuple):
    source: tuple[str, ...]  # a workflow and its event, or an app; empty for a commit status
    name: str
    full_name: str  # with its workflow's
    state: str
    started: str
    url: str
    job: int | None = None  # of GitHub Actions, which keeps its log
    ended: str = ""
    event: str = ""  # that started its workflow


def answer(request: Json) -> Json:
    pull = find_pull(request)
    if not pull:
        return pending(f"There is no pull request yet. {how_to_publish(request, create=True)}")
    return {"commit": pull["headRefOid"], **judge(pull, request)}


def judge(pull: Json, request: Json) -> Json:
    url, head, given = pull["url"], pull["headRefOid"], request["input"]
    if given.get("follow") and pull["state"] != "OPEN":
        state = pull["state"].lower()
        status = "passed" if state == "merged" else "failed"
        return {"status": status, "outcome": state, "summary": f"{url} was {state}."}
    if pull["state"] == "CLOSED":
        return pending(f"{url} is closed: reopen it, or reject the gate.")
    if head != request["commit"]:
        return pending(how_to_publish(request, create=pull["state"] == "MERGED"))

    checks, suites = read_checks(pull, head), read_suites(pull, head)
    unsettled = [check for check in checks if check.state not in FINE]
    # A workflow may have failed, or not have ended, though none of its jobs shows that.
    explained = {check.source for check in unsettled}
    unsettled += [
        run for run in workflows(suites) if run.state not in FINE and run.source not in explained
    ]
    failed = [check for check in unsettled if check.state not in (*UNDER_WAY, *FOR_A_PERSON)]

    every_review = read_all(pull, f"reviews{PAGE}", REVIEW)
    reviews = last_verdicts(every_review)
    # A review of an earlier commit neither passes nor fails this one, unless a run follows it.
    current = [each for each in reviews if (each["commit"] or {}).get("oid") == head]
    against = [each for each in current if asks_for_changes(each) and is_trusted(each)]
    if given.get("follow"):
        against = [
            each for each in open_requests(every_review) if each["id"] not in given["actedOn"]
        ]
        against = without_resolved(pull, against)
    if failed or against:
        return failure(pull, failed, against)

    if steps := steps_for_a_person(pull, unsettled, reviews, request):
        return pending(f"{url} needs a person. {' '.join(steps)}")

    succeeded = [check for check in checks if check.state == "SUCCESS"]
    approvals = sum(e["state"] == "APPROVED" and e["authorCanPushToRepository"] for e in current)
    awaited = [check.full_name for check in unsettled]
    required = given.get("checks", [])
    for name in [required] if isinstance(required, str) else required:
        states = {check.state for check in checks if name in (check.name, check.full_name)}
        if not states:
            awaited.append(name)
        elif states <= {"SKIPPED", "NEUTRAL"}:
            awaited.append(f"{name} (it was skipped or neutral, and must succeed)")
    lacks_review = pull["reviewDecision"] in ("REVIEW_REQUIRED", "CHANGES_REQUESTED")
    lacks_review |= any(map(asks_for_changes, reviews))
    if lacks_review or approvals < int(given.get("approvals", 0)):
        awaited.append("a review")
    if not (succeeded or approvals or awaited):
        awaited.append("a check that succeeds, or an approval")
    if pull["state"] == "OPEN" and pull["mergeable"] == "UNKNOWN":
        awaited.append("GitHub's test for conflicts")
    absent: list[str] = []
    if pull["state"] == "OPEN" and not awaited:
        listed = {check.name for check in checks}
        awaited = [name for name in read_required(pull) if name not in listed]
        if not (awaited or required):
            absent = likely_to_come(pull, checks, suites)
            awaited = worth_waiting_for(absent, last_change(pull, checks, suites, current))
    if awaited:
        return pending(f"{url} waits for: {', '.join(dict.fromkeys(awaited))}.")
    summary = f"{url} (checks passed: {len(succeeded)}, approvals: {approvals})"
    if absent:
        summary += f". These were expected, but did not start: {', '.join(absent)}."
    return {"status": "passed", "summary": summary}


def likely_to_come(pull: Json, checks: list[Check], suites: list[Json]) -> list[str]:
    """The checks and apps that have not reported on this commit, though they probably will."""
    history = graphql(pull, HISTORY, base=pull["baseRefName"])["node"]
    previous = [node["commit"]["oid"] for node in history["commits"]["nodes"][:-1]]
    merged = [node["headRefOid"] for node in history["repository"]["pullRequests"]["nodes"]]
    # The base is only the second choice, as it also has checks that no pull request gets.
    samples = merged or [history["baseRefOid"]]
    usual = set.intersection(*(reporters(read_checks(pull, commit)) for commit in samples))
    usual = usual.union(*(reporters(read_checks(pull, commit)) for commit in previous))
    if apps := queued_apps(suites):
        apps -= queued_apps(read_suites(pull, samples[-1]))
    return sorted((usual - reporters([*checks, *workflows(suites)])) | apps)


def reporters(checks: list[Check]) -> set[str]:
    """A workflow stands for its jobs, whose names a commit may change."""
    return {
        check.full_name.partition(" / ")[0] if check.event else check.name
        for check in checks
        if not check.event or check.event.startswith(EVENTS)
    }


def queued_apps(suites: list[Json]) -> set[str]:
    """GitHub queues a suite for each app that may write checks, even if it never does."""
    queued = (each for each in suites if each["status"] in UNDER_WAY and not each["workflowRun"])
    return {suite["app"]["name"] for suite in queued if suite["app"]}


def last_change(pull: Json, checks: list[Check], suites: list[Json], reviews: list[Json]) -> str:
    """GitHub's times are in UTC, so they can be compared as text."""
    times = [pull["createdAt"], *(check.ended or check.started for check in checks)]
    times += [suite["createdAt"] for suite in suites]
    if not checks:  # GitHub does not say when a commit was pushed, but it was before its review
        times += [review.get("submittedAt") or "" for review in reviews]
    return str(max(times))


def worth_waiting_for(likely: list[str], changed: str) -> list[str]:
    seconds = LIKELY_SECONDS if likely else QUIET_SECONDS
    if changed < time.strftime("%Y-%m-%dT%H:%M:%SZ", time.gmtime(time.time() - seconds)):
        return []
    names = [f"{name} (it has not started, and gets {seconds // 60} minutes)" for name in likely]
    return names or ["a minute in which no other check starts"]


def steps_for_a_person(
    pull: Json, checks: list[Check], reviews: list[Json], request: Json
) -> list[str]:
    steps = [
        f"The check {check.full_name} {FOR_A_PERSON[check.state]}. {check.url}".strip()
        for check in checks
        if check.state in FOR_A_PERSON
    ]
    # A private member who cannot push looks like a stranger, so anyone's objection holds the gate.
    steps += [
        f"{author(review)}, who is not known as a member, asked for changes: "
        "read the review, then dismiss it or decide the gate."
        for review in reviews
        if asks_for_changes(review) and not is_trusted(review)
    ]
    if pull["state"] == "OPEN" and pull["mergeable"] == "CONFLICTING":
        how = f" with `kanban update {request['shortId']}`" if "shortId" in request else ""
        steps.append(
            f"Resolve its conflicts{how}: GitHub runs no pull_request workflow until then."
        )
    return steps


def how_to_publish(request: Json, *, create: bool) -> str:
    if request.get("includesUncommitted"):
        return (
            "The branch holds your uncommitted and untracked files, and pushing it would publish "
            "them. Commit or ignore them and submit again, or decide the gate by hand with "
            "`kanban approve` or `kanban reject`."
        )
    head = request["branch"]
    command = f"git push origin {shlex.quote(head)}"
    if create:
        owners = remote_owners()
        is_maybe_fork = len(set(owners.values())) > 1 or repo_option(request)
        if is_maybe_fork and "origin" in owners:
            head = f"{owners['origin']}:{head}"
        command += f" && gh pr create {shlex.join([*repo_option(request), '--head', head])}"
    return f"Push it: {command}"


def find_pull(request: Json) -> Json | None:
    options = [*repo_option(request), "--json", FIELDS]
    if named := request["input"].get("pr"):
        found: Json | None = gh("pr", "view", *options, "--", str(named))
        return found
    pulls = gh("pr", "list", *options, f"--head={request['branch']}", "--state=all", "--limit=100")
    # Anyone can give a branch of their own fork the same name.
    owners = remote_owners().values()
    ours = [
        pull
        for pull in pulls
        if not pull["isCrossRepository"] or pull["headRepositoryOwner"]["login"].lower() in owners
    ]
    return min(ours, key=lambda pull: pull["state"] != "OPEN", default=None)  # the newest is first


def repo_option(request: Json) -> list[str]:
    repo = request["input"].get("repo")
    return [f"--repo={repo}"] if repo else []


def remote_owners() -> dict[str, str]:
    """For each of the workspace's remotes, the owner of the repository that it pushes to."""
    listed = subprocess.run(["git", "remote", "-v"], capture_output=True, text=True).stdout
    found = re.findall(r"^(\S+)\t.*[:/]([\w.-]+)/[\w.-]+/? \(push\)$", listed, re.MULTILINE)
    return {remote: owner.lower() for remote, owner in found}


def read_required(pull: Json) -> list[str]:
    """The checks that the base branch requires, by its protection or by a ruleset."""
    base = quote(pull["baseRefName"], safe="")
    protection = (read_setting(pull, f"branches/{base}") or {}).get("protection") or {}
    names: list[str] = (protection.get("required_status_checks") or {}).get("contexts", [])
    for rule in read_setting(pull, f"rules/branches/{base}?per_page=100") or []:
        if rule["type"] == "required_status_checks":
            names += [each["context"] for each in rule["parameters"]["required_status_checks"]]
    return names


def read_setting(pull: Json, path: str) -> Any:
    """None if the repository's plan or the server's version has no such setting."""
    done = run_gh(*rest(pull, path))
    if re.search(r"\(HTTP 40[34]\)", done.stderr) and "rate limit" not in done.stderr:
        return None
    return sys.exit(done.stderr.strip()) if done.returncode else json.loads(done.stdout)


def read_checks(pull: Json, commit: str) -> list[Check]:
    path = ON_COMMIT % (commit, f"statusCheckRollup {{ contexts{PAGE} }}")
    checks = []
    for node in read_all(pull, path, CHECK):
        name, suite = node.get("name") or node["context"], node.get("checkSuite") or {}
        source: tuple[str, ...] = (suite["app"]["id"],) if suite.get("app") else ()
        full_name = name
        if run := suite.get("workflowRun"):
            source = (run["workflow"]["id"], run["event"])
            full_name = f"{run['workflow']['name']} / {name}"
        checks.append(
            Check(
                source=source,
                name=name,
                full_name=full_name,
                state=node.get("conclusion") or node.get("status") or node["state"],
                started=node.get("startedAt") or node.get("createdAt") or "",
                url=node.get("detailsUrl") or node.get("targetUrl") or "",
                job=node.get("databaseId") if run else None,
                ended=node.get("completedAt") or "",
                event=run["event"] if run else "",
            )
        )
    return latest(checks)


def read_suites(pull: Json, commit: str) -> list[Json]:
    return read_all(pull, ON_COMMIT % (commit, f"checkSuites{PAGE}"), SUITE)


def workflows(suites: list[Json]) -> list[Check]:
    runs = [
        Check(
            source=(run["workflow"]["id"], run["event"]),
            name=run["workflow"]["name"],
            full_name=run["workflow"]["name"],
            state=suite["conclusion"] or suite["status"],
            started=suite["createdAt"],
            url=run["url"],
            event=run["event"],
        )
        for suite in suites
        if (run := suite["workflowRun"]) and run["event"].startswith(EVENTS)
    ]
    return latest(runs)


def latest(checks: list[Check]) -> list[Check]:
    """A check is listed once for each time it ran. A skipped run replaces no real result."""

    def order(check: Check) -> tuple[bool, bool, str, bool]:
        is_running = check.state in (*UNDER_WAY, "WAITING")
        return is_running, check.state != "SKIPPED", check.started, check.state not in FINE

    return list({(check.source, check.name): check for check in sorted(checks, key=order)}.values())


def last_verdicts(reviews: list[Json]) -> list[Json]:
    """The last verdict of each reviewer. A deleted account's reviews have no author."""
    return list(
        {
            author(review) if review["author"] else review["id"]: review
            for review in reviews
            if review["state"] not in ("COMMENTED", "PENDING")
        }.values()
    )


def open_requests(reviews: list[Json]) -> list[Json]:
    """Members' reviews that ask for something, unless the same member has approved since."""
    found: list[Json] = []
    for review in filter(is_trusted, reviews):
        if review["state"] == "APPROVED" and review["author"]:
            found = [each for each in found if each["author"] != review["author"]]
        is_standing = review["state"] not in ("PENDING", "DISMISSED")
        if is_standing and (asks_for_changes(review) or line_comments(review)):
            found.append(review)
    return found


def without_resolved(pull: Json, reviews: list[Json]) -> list[Json]:
    """A review whose threads are all resolved is left only if it asks for changes in its text."""
    threads = read_all(pull, f"reviewThreads{PAGE}", THREAD) if reviews else []
    resolved = {
        c["id"] for each in threads if each["isResolved"] for c in each["comments"]["nodes"]
    }
    found = []
    for review in reviews:
        comments = line_comments(review)
        left = [each for each in comments if each["id"] not in resolved]
        if left or not comments or (asks_for_changes(review) and review["body"]):
            found.append({**review, "comments": {"nodes": left}})
    return found


def line_comments(review: Json) -> list[Json]:
    """GitHub makes a review of each reply in a thread, so a mere reply asks for nothing."""
    shown = [each for each in review["comments"]["nodes"] if not each["isMinimized"]]
    return [each for each in shown if asks_for_changes(review) or not each["replyTo"]]


def author(review: Json) -> str:
    return str(review["author"]["login"]) if review["author"] else "ghost"


def asks_for_changes(review: Json) -> bool:
    return bool(review["state"] == "CHANGES_REQUESTED")


def is_trusted(review: Json) -> bool:
    """Anyone can review a public repository, and a review's words go to an agent."""
    return review["authorCanPushToRepository"] or review["authorAssociation"] in MEMBERS


def read_all(pull: Json, path: str, item: str) -> list[Json]:
    """Every page of the one list that `path` selects below the pull request."""
    query = (
        f"query($id: ID!, $after: String) {{ node(id: $id) {{ ... on PullRequest {{ {path} }} }} }}"
        f" fragment item on {item}"
    )
    nodes: list[Json] = []
    cursor: dict[str, str] = {}
    while True:
        page = graphql(pull, query, **cursor)
        while page and "nodes" not in page:
            (page,) = page.values()
        if not page:  # a commit with no checks has no rollup
            return nodes
        nodes += page["nodes"]
        if not page["pageInfo"]["hasNextPage"]:
            return nodes
        cursor = {"after": page["pageInfo"]["endCursor"]}


def graphql(pull: Json, query: str, **variables: str) -> Any:
    fields = {"query": query, "id": pull["id"], **variables}
    words = [f"--raw-field={name}={value}" for name, value in fields.items()]
    return gh("api", "graphql", f"--hostname={urlsplit(pull['url']).hostname}", *words)["data"]


def rest(pull: Json, path: str) -> list[str]:
    """The arguments of `gh` that get `path` below the pull request's repository."""
    url = urlsplit(pull["url"])
    repository = "/".join(url.path.split("/")[1:3])
    return ["api", f"--hostname={url.hostname}", f"repos/{repository}/{path}"]


def read_log(pull: Json, job: int) -> str:
    """Empty if it has expired or cannot be read."""
    words = rest(pull, f"actions/jobs/{job}/logs")
    done = run_gh(*words, "--allow-escape-sequences")  # they are removed below
    if "unknown flag" in done.stderr:  # an older gh always allows them
        done = run_gh(*words)
    return "" if done.returncode else failing_part(LOG_NOISE.sub("", done.stdout))


def failing_part(log: str) -> str:
    """The end of the step that failed, without the steps that clean up after it."""
    error = re.search(r"^##\[error\]Process completed.*", log, re.MULTILINE)
    error = error or next(reversed(list(re.finditer(r"^##\[error\].*", log, re.MULTILINE))), None)
    log = log[: error.end()] if error else log
    step = log[log.rfind("\n##[group]Run ") + 1 :]
    step = re.sub(r"^##\[\w+\]", "", step, flags=re.MULTILINE).strip()
    return step if len(step) <= LOG_CHARACTERS else f"…{step[-LOG_CHARACTERS:]}"


def gh(*words: str) -> Any:
    done = run_gh(*words)
    if not done.returncode:
        return json.loads(done.stdout)
    if "no pull requests found" in done.stderr:
        return None
    sys.exit(done.stderr.strip())


def run_gh(*words: str) -> subprocess.CompletedProcess[str]:
    try:
        return subprocess.run(
            ["gh", *words],
            env=gh_environment(),
            stdin=subprocess.DEVNULL,
            capture_output=True,
            encoding="utf-8",
            errors="replace",
        )
    except FileNotFoundError:
        sys.exit("gh was not found: install the GitHub CLI, and run `gh auth login`.")


def gh_environment() -> dict[str, str]:
    """Without the variables that make gh colour, page or annotate what it writes to a pipe."""
    unwanted = ("CLICOLOR_FORCE", "GH_FORCE_TTY", "GH_DEBUG", "DEBUG")
    return {name: value for name, value in os.environ.items() if name not in unwanted}


def pending(summary: str) -> Json:
    return {"status": "pending", "summary": summary}


def failure(pull: Json, checks: list[Check], reviews: list[Json]) -> Json:
    """A check's address stays out of its finding, or no failure would look like the last one."""
    findings = [finding for review in reviews for finding in review_findings(review)]
    for number, check in enumerate(checks):
        issue = f"The check {check.full_name} ended as {check.state}."
        if check.job and number < MOST_LOGS and (log := read_log(pull, check.job)):
            issue += f" The end of its log:\n\n{textwrap.indent(log, '    ')}"
        findings.append({"issue": issue})
    what = "Checks failed" if checks else "Changes were requested"
    return {
        "status": "failed",
        "outcome": "checks_failed" if checks else "changes_requested",
        "summary": " ".join([f"{what} on {pull['url']}.", *(each.url for each in checks)]).strip(),
        "findings": [{"severity": "major", **finding} for finding in findings],
        "actedOn": [review["id"] for review in reviews],
    }


def review_findings(review: Json) -> list[Json]:
    who = author(review)
    findings = [
        {
            "file": each["path"],
            "line": each["line"] or each["originalLine"],
            "issue": f"{who}: {each['body']}",
        }
        for each in line_comments(review)
    ]
    if review["body"] or not findings:
        findings.insert(0, {"issue": f"{who}: {review['body'] or 'asks for changes'}"})
    return findings


if __name__ == "__main__":
    json.dump(answer(json.load(sys.stdin)), sys.stdout)
