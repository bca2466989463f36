"""The mock's responses in each protocol, all built before any clock starts."""

import hashlib
import json
from collections.abc import Iterable

from agents import MODEL
from mock_server import Route, response

CHAT = "POST /v1/chat/completions"
ANSWER = "Hello from the mock."


def compact(value: object) -> str:
    return json.dumps(value, separators=(",", ":"))


def _chat(deltas: Iterable[object], finish_reason: str) -> bytes:
    def event(choices: list[object], **rest: object) -> str:
        head = {"id": "chatcmpl-1", "object": "chat.completion.chunk", "created": 1, "model": MODEL}
        return f"data: {compact({**head, 'choices': choices, **rest})}\n\n"

    def choice(delta: object, reason: str | None = None) -> str:
        return event([{"index": 0, "delta": delta, "finish_reason": reason}])

    events = [
        choice({"role": "assistant", "content": None}),
        *map(choice, deltas),
        choice({}, finish_reason),
        event([], usage={"prompt_tokens": 10, "completion_tokens": 5, "total_tokens": 15}),
        "data: [DONE]\n\n",
    ]
    return response("".join(events), "text/event-stream")


def text(*deltas: str) -> bytes:
    return _chat(({"content": delta} for delta in deltas), "stop")


def tool_call(number: int, name: str, **arguments: str) -> bytes:
    function = {"name": name, "arguments": compact(arguments)}
    call = {"index": 0, "id": f"call_{number}", "type": "function", "function": function}
    return _chat([{"tool_calls": [call]}], "tool_calls")


def greeting() -> dict[str, Route]:
    """`ANSWER` by chat completions, and by the Responses API, which is all that codex speaks."""
    content = [{"type": "output_text", "text": ANSWER}]
    item = {"type": "message", "id": "msg_1", "role": "assistant", "content": content}
    events: dict[str, dict[str, object]] = {
        "response.created": {"response": {"id": "resp_1"}},
        "response.output_item.done": {"output_index": 0, "item": item},
        "response.completed": {"response": {"id": "resp_1"}},
    }
    body = "".join(
        f"event: {kind}\ndata: {compact({'type': kind, **rest})}\n\n"
        for kind, rest in events.items()
    )
    return {CHAT: text(ANSWER), "POST /v1/responses": response(body, "text/event-stream")}


def ollama(names: list[str]) -> dict[str, Route]:
    """An Ollama that has these models, the first of them loaded, and says `ANSWER`."""
    date = "2026-01-01T00:00:00Z"
    details = {
        "parent_model": "",
        "format": "gguf",
        "family": "llama",
        "families": ["llama"],
        "parameter_size": "7.6B",
        "quantization_level": "Q4_K_M",
    }
    models = [
        {
            "name": name,
            "model": name,
            "modified_at": date,
            "size": 4_700_000_000,
            "digest": hashlib.sha256(name.encode()).hexdigest(),
            "details": details,
        }
        for name in names
    ]
    loaded = {**models[0], "expires_at": date, "size_vram": 0, "context_length": 32768}
    shown = {
        "details": details,
        "model_info": {"general.architecture": "llama", "llama.context_length": 32768},
        "capabilities": ["completion", "tools"],
        "modified_at": date,
    }

    def line(content: str, **rest: object) -> str:
        message = {"role": "assistant", "content": content}
        return compact({"model": names[0], "created_at": date, "message": message, **rest}) + "\n"

    chat = line(ANSWER, done=False)
    chat += line("", done=True, done_reason="stop", prompt_eval_count=10, eval_count=5)
    documents = {
        "GET /api/version": {"version": "0.24.0"},
        "GET /api/tags": {"models": models},
        "GET /api/ps": {"models": [loaded]},
        "POST /api/show": shown,
    }
    return {
        **{route: response(compact(body), "application/json") for route, body in documents.items()},
        "GET /": response("Ollama is running", "text/plain"),
        "POST /api/chat": response(chat, "application/x-ndjson"),
    }
