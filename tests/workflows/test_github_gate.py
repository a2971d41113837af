"""The shipped GitHub adapter, with the real `gh` and a mock of GitHub."""

import json
import subprocess
import sys
import time
from pathlib import Path

import pytest

from kanban.config.adapters import SHIPPED
from tests.support.flows import END, flow, stage, start
from tests.support.github import check, comment, pull_request, review, suite
from tests.support.world import wait_for

GREEN = [check("SUCCESS")]
CHANGES = "CHANGES_REQUESTED"
STRANGER = {"association": "NONE", "can_push": False}


@pytest.fixture
def ask(world, github):
    def ask(*pulls, given=None, **request):
        github.pulls = lambda: pulls
        request |= {"input": given or {}, "branch": "kanban/x", "commit": "head"}
        done = subprocess.run(
            [sys.executable, SHIPPED["github"]],
            input=json.dumps(request),
            cwd=world.repo,
            env=world.env,
            capture_output=True,
            text=True,
        )
        assert not done.stderr
        said = json.loads(done.stdout)
        return said | {"result": said.get("outcome", said["status"])}

    return ask


@pytest.mark.parametrize(
    ("checks", "expected"),
    [
        ([*GREEN, check("SKIPPED", "docs")], "passed"),
        ([], "pending"),
        ([check("SKIPPED"), check("NEUTRAL", "docs")], "pending"),
        ([*GREEN, check("QUEUED", "slow")], "pending"),
        ([check("SUCCESS", day=2), check("FAILURE")], "passed"),
        ([check("SUCCESS", day=2), check("CANCELLED")], "passed"),
        ([check("FAILURE"), check("SUCCESS")], "checks_failed"),
        ([check("TIMED_OUT")], "checks_failed"),
        ([{"context": "ci", "state": "ERROR"}], "checks_failed"),
        ([check("FAILURE"), check("CANCELLED", "other")], "checks_failed"),
        ([check("FAILURE"), check("SKIPPED", day=2)], "checks_failed"),
        ([check("FAILURE", event="push"), check("SKIPPED", day=2)], "checks_failed"),
        ([check("FAILURE", event="push"), check("SUCCESS", day=2)], "checks_failed"),
        ([check("FAILURE", workflow="namesake"), check("SUCCESS", day=2)], "checks_failed"),
        ([check("FAILURE", workflow=None, app="a"), check("SUCCESS", workflow=None, day=2)], "checks_failed"),
        ([*(check("SUCCESS", f"job {n}") for n in range(200)), check("FAILURE")], "checks_failed"),
    ],
)  # fmt: skip
def test_only_a_real_rerun_of_the_same_check_replaces_its_result(ask, checks, expected):
    said = ask(pull_request(checks=checks))
    assert (said["result"], said["commit"]) == (expected, "head")


@pytest.mark.parametrize(
    ("suites", "expected"),
    [
        ([suite("IN_PROGRESS")], "pending"),
        ([*[suite("SUCCESS")] * 100, suite("STARTUP_FAILURE", workflow="other")], "checks_failed"),
        ([suite("CANCELLED"), suite("SUCCESS", day=2)], "passed"),
        ([suite("QUEUED", workflow=None), suite("FAILURE", event="workflow_dispatch")], "passed"),
    ],
)
def test_a_workflow_counts_before_its_jobs_are_listed(ask, suites, expected):
    assert ask(pull_request(checks=GREEN, suites=suites))["result"] == expected


@pytest.mark.parametrize(
    ("fields", "advice"),
    [
        ({"checks": [check("CANCELLED")], "suites": [suite("FAILURE")]}, "run it again"),
        ({"checks": [check("ACTION_REQUIRED")]}, "your action"),
        ({"suites": [suite("ACTION_REQUIRED", workflow="other")]}, "your action"),
        ({"reviews": [review(CHANGES, **STRANGER)]}, "dismiss it"),
        ({"mergeable": "CONFLICTING"}, "Resolve its conflicts"),
        ({"mergeable": "UNKNOWN"}, "test for conflicts"),
        ({"reviewDecision": "REVIEW_REQUIRED"}, "a review"),
        ({"state": "CLOSED", "head": "old"}, "reopen it"),
    ],
)
def test_what_no_fixer_can_change_keeps_the_gate_open_and_says_why(ask, fields, advice):
    said = ask(pull_request(**{"checks": GREEN, **fields}))
    assert said["result"] == "pending" and advice in said["summary"]
    assert "Rename it" not in json.dumps(said)


def green_since(minutes):
    moment = time.strftime("%Y-%m-%dT%H:%M:%SZ", time.gmtime(time.time() - 60 * minutes))
    return [check("SUCCESS") | {"completedAt": moment}]


def test_a_check_that_has_only_just_passed_may_be_followed_by_another(ask):
    pull = pull_request(checks=green_since(0))
    assert ask(pull)["summary"].endswith("waits for: a minute in which no other check starts.")
    assert ask(pull, given={"checks": ["test"]})["result"] == "passed"


SLOW = {"context": "slow", "state": "SUCCESS"}
IDLE_APP = suite("QUEUED", workflow=None, app="slow")


@pytest.mark.parametrize(
    ("earlier", "suites", "is_awaited"),
    [
        ({"previous": [SLOW]}, [], True),
        ({"base": [SLOW]}, [], True),
        ({"base": [check("SUCCESS", workflow="nightly", event="schedule")]}, [], False),
        ({"merged 1": [SLOW], "merged 2": [*GREEN, SLOW]}, [], True),
        ({"merged 1": [SLOW], "merged 2": GREEN, "base": [SLOW]}, [], False),
        ({"merged 1": [check("SUCCESS", "a job's old name")]}, [], False),
        ({}, [IDLE_APP], True),
        ({"merged 1": [IDLE_APP]}, [IDLE_APP], False),
    ],
)
def test_a_check_that_is_likely_to_come_is_awaited_for_a_while(ask, earlier, suites, is_awaited):
    soon = ask(pull_request(checks=green_since(2), earlier=earlier, suites=suites))
    assert soon["result"] == ("pending" if is_awaited else "passed")
    late = ask(pull_request(checks=green_since(16), earlier=earlier, suites=suites))
    assert late["result"] == "passed"
    assert ["slow" in said["summary"] for said in (soon, late)] == [is_awaited] * 2


def test_the_checks_that_the_base_requires_are_awaited_without_limit(ask, github):
    required = {"required_status_checks": [{"context": "ruled"}]}
    github.rules = [{"type": "update"}, {"type": "required_status_checks", "parameters": required}], 200  # fmt: skip
    github.branch = {"protection": {"required_status_checks": {"contexts": ["test", "old"]}}}, 200
    assert ask(pull_request(checks=GREEN))["summary"].endswith("waits for: old, ruled.")
    github.rules = {"message": "Upgrade to GitHub Pro or make this repository public"}, 403
    assert ask(pull_request(checks=[*GREEN, check("SKIPPED", "old")]))["result"] == "passed"
    github.rules = {"message": "API rate limit exceeded"}, 403
    with pytest.raises(AssertionError, match="rate limit"):
        ask(pull_request(checks=GREEN))


def test_a_named_check_must_succeed(ask):
    pull = pull_request(checks=[*GREEN, check("SKIPPED", event="push"), check("SKIPPED", "docs")])
    assert ask(pull, given={"checks": ["test", "CI / test"]})["result"] == "passed"
    said = ask(pull, given={"checks": ["docs", "absent"]})
    assert said["summary"].endswith("docs (it was skipped or neutral, and must succeed), absent.")


@pytest.mark.parametrize(
    ("reviews", "expected"),
    [
        ([review(CHANGES, can_push=False)], "changes_requested"),
        ([review("APPROVED", login="a"), review(CHANGES, association="CONTRIBUTOR")], "changes_requested"),
        ([*[review("APPROVED")] * 100, review(CHANGES), review("COMMENTED")], "changes_requested"),
        ([review(CHANGES, login=None), review("APPROVED", login=None)], "changes_requested"),
        ([review("APPROVED", login="a"), review(CHANGES, commit=None)], "pending"),
        ([review("APPROVED", "old")], "pending"),
        ([review("APPROVED", can_push=False)], "pending"),
        ([review("APPROVED", association="CONTRIBUTOR")], "passed"),
        ([review(CHANGES), review("APPROVED"), review("DISMISSED", login="s", **STRANGER)], "passed"),
    ],
)  # fmt: skip
def test_reviews_count_by_who_can_push(ask, reviews, expected):
    said = ask(pull_request(reviews=reviews))
    assert said["result"] == expected
    assert ("Rename it" in json.dumps(said)) == (expected == "changes_requested")


@pytest.mark.parametrize(
    ("reviews", "expected"),
    [
        ([review(CHANGES, "old")], "changes_requested"),
        ([review("APPROVED", comments=[comment("A nit.")])], "changes_requested"),
        ([review(CHANGES, id="done")], "pending"),
        ([review("COMMENTED", comments=[comment("Fix it.")]), review("APPROVED")], "passed"),
        ([review("COMMENTED", comments=[comment("Thanks.", replyTo={"id": "1"})])], "passed"),
        ([review("COMMENTED", comments=[comment("Hidden.", isMinimized=True)])], "passed"),
        ([review(state, comments=[comment("No.")]) for state in ("PENDING", "DISMISSED")], "passed"),
    ],
)  # fmt: skip
def test_which_reviews_a_run_that_follows_acts_on(ask, reviews, expected):
    said = ask(
        pull_request(checks=GREEN, reviews=reviews), given={"follow": True, "actedOn": ["done"]}
    )
    assert said["result"] == expected


def test_a_job_whose_log_has_expired_is_still_reported(ask):
    said = ask(pull_request(checks=[check("FAILURE") | {"databaseId": 1}]))
    assert [each["issue"] for each in said["findings"]] == ["The check CI / test ended as FAILURE."]


@pytest.mark.parametrize("origin", ["git@github.com:Me/r.git", "https://github.com/Me/r"])
def test_a_pull_request_is_found_from_our_fork_and_not_from_a_strangers(world, ask, origin):
    world.git("remote", "add", "origin", origin)
    world.git("remote", "add", "upstream", "https://github.com/o/r.git")
    theirs = pull_request(checks=GREEN, fork="stranger")
    assert ask(theirs)["summary"].endswith("gh pr create --head me:kanban/x")
    ours = pull_request(checks=[check("FAILURE")], fork="Me")
    assert ask(theirs, pull_request(state="CLOSED"), ours)["result"] == "checks_failed"
    assert ask(theirs, given={"pr": 1, "repo": "o/r"})["result"] == "passed"


@pytest.mark.parametrize("name", ["CLICOLOR_FORCE", "GH_FORCE_TTY"])
def test_settings_for_a_terminal_do_not_reach_gh(world, ask, name):
    world.env[name] = "1"
    assert ask(pull_request(checks=GREEN))["result"] == "passed"


@pytest.mark.parametrize("pulls", [[], [pull_request("old", GREEN)]])
def test_no_push_is_suggested_that_would_publish_uncommitted_files(ask, pulls):
    assert "git push origin kanban/x" in ask(*pulls)["summary"]
    said = ask(*pulls, includesUncommitted=True)
    assert said["result"] == "pending" and "git push" not in said["summary"]
    assert "would publish" in said["summary"]


def test_an_unedited_copy_of_the_first_adapter_is_replaced_and_an_edited_one_is_run(world, github):
    world.cli("workflow", "init", "--adapter", "github")
    copy = world.home / ".kanban/adapters/github"
    released = (Path(__file__).parents[1] / "fixtures/github/adapter-0.1.0.txt").read_text()
    copy.write_text(released)
    gate = {"id": "ci", "after": "a", "kind": "external", "adapter": "github"}
    run = start(world, flow(stage("a", "done"), END, gates=[gate]), "-d")
    wait_for(lambda: "There is no pull request yet. Push it" in run.do("status")["reason"])
    copy.write_text(released.replace("There is no", "THERE IS NO"))
    run.do("resume")
    wait_for(lambda: "THERE IS NO" in run.do("status")["reason"])
