"""Which errors are the provider's, and park the lane, and which are the task's own (None)."""

import pytest

from tests.support.streams import digest_of, events, fault_of

BAD_KEY = "API key not valid. Please pass a valid API key."
CUT = "stream disconnected before completion: "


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
