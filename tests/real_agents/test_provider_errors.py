"""What the real agents make of a provider's errors. None means that it is the task's own fault."""

import pytest

from tests.support.streams import fault_of

BAD_KEY = "API key not valid. Please pass a valid API key."
NO_CREDIT = "Your credit balance is too low to access the Anthropic API."
LIMIT_SET = "You have reached your specified workspace API usage limits."


def response(status, **error):
    return {"status": status, "error": error}


def limit(kind):
    headers = {"x-codex-rate-limit-reached-type": kind}
    return response(429, type="usage_limit_reached") | {"headers": headers}


def in_stream(code):
    return {"failed": {"code": code, "message": "No."}}


@pytest.mark.parametrize(
    ("step", "fault"),
    [
        (limit("workspace_owner_credits_depleted"), "billing"),
        (limit("workspace_member_usage_limit_reached"), "billing"),
        (limit("rate_limit_reached"), "usage"),
        (response(429, type="usage_not_included"), "billing"),
        (response(429, code="flex_unavailable"), "outage"),
        (response(402), "billing"),
        (response(403, message="blocked by Cloudflare"), "login"),
        (response(408), "network"),
        (response(400, message="Quota exceeded"), None),
        (in_stream("credit_balance_exhausted"), "billing"),
        (in_stream("organization_spend_limit_exceeded"), "billing"),
        (in_stream("project_spend_limit_exceeded"), "billing"),
        (in_stream("slow_down"), "rate"),
        (in_stream("invalid_prompt"), None),
        (in_stream("cyber_policy"), None),
        ({"incomplete": "content_filter"}, None),
        ({"incomplete": "max_output_tokens"}, None),
    ],
)
def test_the_real_codex(codex, step, fault):
    assert fault_of(codex.start(step)) == fault


@pytest.mark.parametrize(
    ("program", "step", "fault"),
    [
        ("gemini", response(400, message=BAD_KEY), "login"),
        ("claude", response(400, message=LIMIT_SET), "usage"),
        ("opencode", response(400, message=NO_CREDIT), "billing"),
    ],
    indirect=["program"],
)
def test_an_accounts_fault_can_come_as_a_bad_request(bench, step, fault):
    assert fault_of(bench.start([step])) == fault
