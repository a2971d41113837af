"""Which errors are the provider's, and park the lane, and which are the task's own (None)."""

import pytest

from tests.real_agents import test_codex_config, test_real_others
from tests.unit.test_other_events import digest_of, events

codex, others, program = test_codex_config.bench, test_real_others.bench, test_real_others.program

BAD_KEY = "API key not valid. Please pass a valid API key."
NO_CREDIT = "Your credit balance is too low to access the Anthropic API."
LIMIT_SET = "You have reached your specified workspace API usage limits."
CUT = "stream disconnected before completion: "


def fault_of(digest):
    assert digest.error
    return digest.provider_error and digest.provider_error.fault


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
    ("message", "fault"),
    [
        ("Your access token could not be refreshed. Please log out and sign in again.", "login"),
        ("Your authentication session could not be refreshed automatically.", "login"),
        ("Failed to refresh token: 400 Bad Request", "login"),
        ("Amazon Bedrock rejected the request because its AWS signature has expired.", "login"),
        ("failed to resolve Amazon Bedrock auth: no credentials", "login"),
        ("Missing environment variable: `KEY`.", "login"),
        ("Policy-restricted capacity is unavailable. Please try again later.", "outage"),
        ("Error running remote compact task: You\u2019ve hit your usage limit.", "usage"),
        ("Error while reading the server response: connection reset", "network"),
        ("request timed out", "network"),
        (CUT + "Incomplete response returned, reason: max_output_tokens", None),
        ("unexpected status 404 Not Found: rate limit exceeded", None),
        ("Your workspace inference hook blocked this request.", None),
    ],
)
def test_codexs_other_messages(message, fault):
    event = {"type": "turn.failed", "error": {"message": message}}
    assert fault_of(digest_of("codex", [event], 1)) == fault


@pytest.mark.parametrize(
    ("program", "step", "fault"),
    [
        ("gemini", response(400, message=BAD_KEY), "login"),
        ("claude", response(400, message=LIMIT_SET), "usage"),
        ("opencode", response(400, message=NO_CREDIT), "billing"),
    ],
    indirect=["program"],
)
def test_an_accounts_fault_can_come_as_a_bad_request(others, step, fault):
    assert fault_of(others.start([step])) == fault


@pytest.mark.parametrize(
    ("status", "message", "fault"),
    [
        (400, "API key expired. Please renew the API key.", "login"),
        (400, "User location is not supported for the API use.", "login"),
        (400, "Your project has exceeded its spending cap.", "billing"),
        (429, "Your project has exceeded its spending cap.", "billing"),
        (429, "You have exhausted your daily quota on this model.", "usage"),
        (499, "The operation was cancelled.", "rate"),
        (400, "The input token count exceeds the maximum.", None),
        (404, BAD_KEY, None),
    ],
)
def test_gemini(status, message, fault):
    event = {"type": "result", "status": "error", "error": {"message": f"[API Error: {message}]"}}
    assert fault_of(digest_of("gemini", [event], status % 256)) == fault


@pytest.mark.parametrize(
    ("error", "fault"),
    {
        "authentication_failed": "login",
        "oauth_org_not_allowed": "login",
        "account_on_hold": "login",
        "verification_required": "login",
        "cloud_credential_error": "login",
        "billing_error": "billing",
        "rate_limit": "rate",
        "overloaded": "outage",
        "server_error": "network",
        "invalid_request": None,
        "model_not_found": None,
        "max_output_tokens": None,
        "unknown": None,
    }.items(),
)
def test_claude(error, fault):
    event = {"type": "assistant", "is_api_error_message": True, "error": error}
    assert fault_of(digest_of("claude", [event], 1)) == fault


@pytest.mark.parametrize(
    ("status", "body", "fault"),
    [
        (None, "insufficient_quota", "billing"),
        (None, "usage_not_included", "billing"),
        (None, "invalid_prompt", None),
        (429, "FreeUsageLimitError", "usage"),
        (429, "GoUsageLimitError", "usage"),
        (429, "usage_limit_reached", "usage"),
        (400, BAD_KEY, "login"),
        (400, "This organization has been disabled.", "login"),
    ],
)
def test_opencode(status, body, fault):
    [event] = events("opencode/429")
    event["error"]["data"] |= {"statusCode": status, "responseBody": body, "isRetryable": False}
    assert fault_of(digest_of("opencode", [event], 1)) == fault
