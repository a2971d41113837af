"""Loopback mocks of the APIs behind the four agents, with one interface.

`script(prompt, results)` gets the latest prompt and the number of tool results since. It returns a
step: `{"message": text}`, `{"write": (path, text)}`, `{"read": path}`, `{"shell": command}`,
`{"tool": (name, arguments)}`, or `{"status": code}` with optional `error` and `headers`.

A message that holds a JSON object is given as the structured answer, where one is asked for.
Every reply costs 100 input tokens, 40 of them cached, and 20 output tokens.
"""

import json
import threading
import uuid
from contextlib import suppress
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from typing import NamedTuple

from tests.support.mock_model import CONFIG, ending, items


class Request(NamedTuple):
    prompts: list[str]  # all of the thread's
    results: list[str]  # of the tool calls since the last prompt
    tools: list[str]  # the names on offer
    body: dict


class Mock(ThreadingHTTPServer):
    model: str
    read_tool: str
    write_tool: str
    shell_tool: str
    path_key = "file_path"

    def __init__(self, script):
        super().__init__(("127.0.0.1", 0), Handler)
        self.script = script
        self.requests = []
        self.url = f"http://127.0.0.1:{self.server_address[1]}"
        threading.Thread(target=self.serve_forever, args=(0.05,), daemon=True).start()

    def __exit__(self, *_):
        self.shutdown()
        self.server_close()

    def configure(self, home):
        """The variables that point the CLI here. `home` is its HOME, and may get a file."""
        raise NotImplementedError

    def parse(self, body):
        prompts, results = [], []
        for is_prompt, text in self.history(body):
            if is_prompt:
                prompts.append(text)
                results.clear()
            else:
                results.append(text)
        return Request(prompts, results, self.tools(body), body)

    def tool_call(self, step):
        if "write" in step:
            path, text = step["write"]
            return self.write_tool, {self.path_key: str(path), "content": text}
        if "read" in step:
            return self.read_tool, {self.path_key: str(step["read"])}
        if "shell" in step:
            return self.shell_tool, {"command": step["shell"], "description": "A command"}
        return step.get("tool")


class ClaudeMock(Mock):
    model = "claude-sonnet-4-5"
    read_tool, write_tool, shell_tool = "Read", "Write", "Bash"

    def configure(self, home):
        off = ["TELEMETRY", "AUTOUPDATER", "ERROR_REPORTING"]
        return {f"DISABLE_{name}": "1" for name in off} | {
            "HOME": str(home),
            "ANTHROPIC_BASE_URL": self.url,
            "ANTHROPIC_API_KEY": "dummy",
            "CLAUDE_CODE_DISABLE_NONESSENTIAL_TRAFFIC": "1",
        }

    def history(self, body):
        for content in (each["content"] for each in body["messages"] if each["role"] == "user"):
            for block in [{"text": content}] if isinstance(content, str) else content:
                if "tool_use_id" in block:
                    yield False, str(block["content"])
                elif not block.get("text", "").startswith(("<system-reminder>", "[structured-")):
                    yield True, block.get("text", "")

    def tools(self, body):
        return [tool["name"] for tool in body.get("tools", [])]

    def events(self, step, request):
        call = self.tool_call(step)
        if not call and "StructuredOutput" in request.tools and step["message"].startswith("{"):
            with suppress(ValueError):
                call = "StructuredOutput", json.loads(step["message"])
        if call:
            block = {"type": "tool_use", "id": new_id(), "name": call[0], "input": {}}
            delta = {"type": "input_json_delta", "partial_json": json.dumps(call[1])}
        else:
            block = {"type": "text", "text": ""}
            delta = {"type": "text_delta", "text": step["message"]}
        usage = {"input_tokens": 60, "cache_read_input_tokens": 40, "output_tokens": 1}
        message = {"id": new_id(), "type": "message", "role": "assistant", "content": []}
        message |= {"model": request.body["model"], "usage": usage}
        stop = {"stop_reason": "tool_use" if call else "end_turn"}
        yield {"type": "message_start", "message": message}
        yield {"type": "content_block_start", "index": 0, "content_block": block}
        yield {"type": "content_block_delta", "index": 0, "delta": delta}
        yield {"type": "content_block_stop", "index": 0}
        yield {"type": "message_delta", "delta": stop, "usage": {"output_tokens": 20}}
        yield {"type": "message_stop"}


class OpencodeMock(Mock):
    model = "mock/m1"
    read_tool, write_tool, shell_tool = "read", "write", "bash"
    path_key = "filePath"

    def configure(self, home):
        model = {"cost": {"input": 3, "output": 15}}
        model["modalities"] = {"input": ["text", "image"], "output": ["text"]}
        provider = {
            "npm": "@ai-sdk/openai-compatible",
            "options": {"baseURL": f"{self.url}/v1", "apiKey": "dummy"},
            "models": {self.model.removeprefix("mock/"): model},
        }
        config = {"share": "disabled", "enabled_providers": ["mock"], "model": self.model}
        off = ["AUTOUPDATE", "MODELS_FETCH", "DEFAULT_PLUGINS", "LSP_DOWNLOAD", "CLAUDE_CODE"]
        return {f"OPENCODE_DISABLE_{name}": "1" for name in off} | {
            "HOME": str(home),
            "OPENCODE_CONFIG_CONTENT": json.dumps(config | {"provider": {"mock": provider}}),
            "npm_config_offline": "true",
        }

    def history(self, body):
        for message in body["messages"]:
            if message["role"] in ("user", "tool"):
                content = message["content"]
                text = content if isinstance(content, str) else content[0]["text"]
                yield message["role"] == "user", text

    def tools(self, body):
        return [tool["function"]["name"] for tool in body.get("tools", [])]

    def events(self, step, _):
        if call := self.tool_call(step):
            function = {"name": call[0], "arguments": json.dumps(call[1])}
            delta = {"tool_calls": [{"index": 0, "id": new_id(), "function": function}]}
        else:
            delta = {"content": step["message"]}
        usage = {"prompt_tokens": 100, "completion_tokens": 20, "total_tokens": 120}
        usage["prompt_tokens_details"] = {"cached_tokens": 40}
        usage["completion_tokens_details"] = {"reasoning_tokens": 5}
        end = {"index": 0, "delta": {}, "finish_reason": "tool_calls" if call else "stop"}
        yield {"choices": [{"index": 0, "delta": {"role": "assistant", **delta}}]}
        yield {"choices": [end], "usage": usage}


class GeminiMock(Mock):
    model = "gemini-2.5-pro"
    read_tool, write_tool, shell_tool = "read_file", "write_file", "run_shell_command"

    def configure(self, home):
        settings = {
            "security": {"auth": {"selectedType": "gemini-api-key"}},
            "general": {"enableAutoUpdate": False, "enableAutoUpdateNotification": False},
            "privacy": {"usageStatisticsEnabled": False},
            "telemetry": {"enabled": False},
        }
        settings["general"]["maxAttempts"] = 1  # or a refusal takes minutes
        (home / ".gemini").mkdir(parents=True, exist_ok=True)
        (home / ".gemini" / "settings.json").write_text(json.dumps(settings))
        return {"HOME": str(home), "GOOGLE_GEMINI_BASE_URL": self.url, "GEMINI_API_KEY": "dummy"}

    def history(self, body):
        for content in body["contents"]:
            for part in content["parts"] if content["role"] == "user" else []:
                if "functionResponse" in part:
                    yield False, json.dumps(part["functionResponse"]["response"])
                elif not part.get("text", "").startswith("<session_context>"):
                    yield True, part.get("text", "")

    def tools(self, body):
        groups = [group.get("functionDeclarations", []) for group in body.get("tools", [])]
        return [tool["name"] for group in groups for tool in group]

    def events(self, step, _):
        call = self.tool_call(step)
        part = {"functionCall": {"name": call[0], "args": call[1]}} if call else None
        content = {"role": "model", "parts": [part or {"text": step["message"]}]}
        usage = {"promptTokenCount": 100, "cachedContentTokenCount": 40, "totalTokenCount": 120}
        usage |= {"candidatesTokenCount": 15, "thoughtsTokenCount": 5}
        yield {"candidates": [{"content": content, "finishReason": "STOP"}], "usageMetadata": usage}


class CodexMock(Mock):
    """Codex's mock behind this interface. `mock_model` has more steps."""

    model = "gpt-5.5"

    def configure(self, home):
        (home / ".codex").mkdir(exist_ok=True)
        (home / ".codex/config.toml").write_text(CONFIG.format(port=self.server_address[1]))
        return {"HOME": str(home)}

    def history(self, body):
        for item in body["input"]:
            if item.get("role") == "user":
                if not (text := item["content"][-1].get("text", "")).startswith(("<", "# AGENTS")):
                    yield True, text
            elif item.get("type", "").endswith("call_output"):
                yield False, str(item["output"])

    def tools(self, body):
        return [tool.get("name", "") for tool in body.get("tools", [])]

    def events(self, step, _):
        if "write" in step:
            path, text = step["write"]
            step = {"patch": f"*** Begin Patch\n*** Add File: {path}\n+{text}\n*** End Patch"}
        yield from ({"type": "response.output_item.done", "item": item} for item in items(step))
        yield ending(step)


def mock_for(agent, script):
    mocks = {"claude": ClaudeMock, "opencode": OpencodeMock, "gemini": GeminiMock}
    return mocks.get(agent, CodexMock)(script)


def new_id():
    return f"id_{uuid.uuid4().hex[:12]}"


def frame(event):
    name = f"event: {event['type']}\n" if "type" in event else ""
    return f"{name}data: {json.dumps(event)}\n\n"


class Handler(BaseHTTPRequestHandler):
    def do_POST(self):
        mock = self.server
        request = mock.parse(json.loads(self.rfile.read(int(self.headers["Content-Length"]))))
        if request.tools:
            mock.requests.append(request)
            mock.login = self.headers["X-Api-Key"] or self.headers["Authorization"]
            step = mock.script(request.prompts[-1], len(request.results))
        else:  # the CLI's own housekeeping, such as a title
            step = {"message": "{}"}
        if status := step.get("status"):
            error = {"code": status, "message": f"mock error {status}", **step.get("error", {})}
            kind, text = "application/json", json.dumps({"error": error})
        else:
            kind, text = "text/event-stream", "".join(map(frame, mock.events(step, request)))
        with suppress(ConnectionError):  # the CLI was stopped while it waited
            self.send_response(status or 200)
            for header in {"Content-Type": kind, **step.get("headers", {})}.items():
                self.send_header(*header)
            self.end_headers()
            self.wfile.write(text.encode())

    def log_message(self, *_):
        pass
