"""A loopback mock of the Responses API, enough to drive the real Codex with no key.

`script` maps a request to a step, a dict with any of: `message`, `shell` (with `yield_ms`),
`escalate` (a command outside the sandbox), `patch`, `mcp` (a namespace, a tool and arguments),
`status` with `error` and optional `headers`, `failed` (an error in the stream), or `incomplete`
(the reason why the response stopped early).
"""

import json
import os
import subprocess
import tempfile
import threading
import uuid
from contextlib import suppress
from functools import cache
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

from codex_cli_bin import bundled_codex_path

from tests.support.machine import missing

USAGE = {
    "input_tokens": 100,
    "input_tokens_details": {"cached_tokens": 40},
    "output_tokens": 20,
    "output_tokens_details": {"reasoning_tokens": 5},
    "total_tokens": 120,
}
CONFIG = """\
model = "gpt-5.5"
model_provider = "mock"
check_for_update_on_startup = false
analytics.enabled = false
feedback.enabled = false
otel = {{ exporter = "none", trace_exporter = "none", metrics_exporter = "none" }}
features.plugins = false
features.apps = false

[model_providers.mock]
name = "mock"
base_url = "http://127.0.0.1:{port}/v1"
wire_api = "responses"
request_max_retries = 0
stream_max_retries = 0
"""


@cache
def codex_program():
    """The Codex to test. Skips the test on a machine that forbids its sandbox."""
    program = os.environ.get("KANBAN_TEST_CODEX") or str(bundled_codex_path())
    with tempfile.TemporaryDirectory() as home:
        env = {"PATH": os.environ["PATH"], "HOME": home}
        probe = subprocess.run(
            [program, "sandbox", "--", "true"], cwd=home, env=env, capture_output=True, text=True
        )
    if probe.returncode:
        missing(f"Codex's sandbox does not work here: {probe.stderr}")
    return program


def ending(step):
    if "failed" in step:
        return {"type": "response.failed", "response": {"error": step["failed"]}}
    if "incomplete" in step:
        details = {"incomplete_details": {"reason": step["incomplete"]}}
        return {"type": "response.incomplete", "response": {"id": "r", **details}}
    return {"type": "response.completed", "response": {"id": "r", "usage": USAGE}}


def items(step):
    call_id = f"call_{uuid.uuid4().hex[:12]}"
    if "message" in step:
        content = [{"type": "output_text", "text": step["message"]}]
        yield {"type": "message", "role": "assistant", "content": content}
    if "shell" in step:
        arguments = json.dumps({"cmd": step["shell"], "yield_time_ms": step.get("yield_ms", 20000)})
        yield {
            "type": "function_call",
            "call_id": call_id,
            "name": "exec_command",
            "arguments": arguments,
        }
    if "escalate" in step:
        wish = {"cmd": step["escalate"], "sandbox_permissions": "require_escalated"}
        arguments = json.dumps(wish | {"justification": "It is needed."})
        yield {
            "type": "function_call",
            "call_id": call_id,
            "name": "exec_command",
            "arguments": arguments,
        }
    if "mcp" in step:
        space, name, arguments = step["mcp"]
        call = {"namespace": space, "name": name, "arguments": json.dumps(arguments)}
        yield {"type": "function_call", "call_id": call_id, **call}
    if "patch" in step:
        yield {
            "type": "custom_tool_call",
            "call_id": call_id,
            "name": "apply_patch",
            "input": step["patch"],
        }


def prompt_of(request):
    said = [item for item in request["input"] if item.get("role") == "user"]
    return said[-1]["content"][-1]["text"]


def tool_outputs(request):
    return [str(i["output"]) for i in request["input"] if i.get("type", "").endswith("call_output")]


class MockModel(ThreadingHTTPServer):
    def __init__(self, script):
        super().__init__(("127.0.0.1", 0), Handler)
        self.script = script
        self.requests = []
        threading.Thread(target=self.serve_forever, args=(0.05,), daemon=True).start()

    def configure(self, codex_home):
        codex_home.mkdir(parents=True, exist_ok=True)
        (codex_home / "config.toml").write_text(CONFIG.format(port=self.server_address[1]))

    def __exit__(self, *_):
        self.shutdown()
        self.server_close()


class Handler(BaseHTTPRequestHandler):
    def do_POST(self):
        request = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
        self.server.requests.append(request)
        step = self.server.script(request)
        if "status" in step:
            kind, text = "application/json", json.dumps({"error": step["error"]})
        else:
            events = [{"type": "response.output_item.done", "item": item} for item in items(step)]
            events.append(ending(step))
            kind, text = "text/event-stream", "".join(f"data: {json.dumps(e)}\n\n" for e in events)
        with suppress(ConnectionError):  # Codex was stopped while it waited
            self.send_response(step.get("status", 200))
            for header in {"Content-Type": kind, **step.get("headers", {})}.items():
                self.send_header(*header)
            self.end_headers()
            self.wfile.write(text.encode())

    def log_message(self, *_):
        pass
