"""A scripted model that implements Anthropic's streaming Messages API."""

import json
import uuid
from dataclasses import dataclass, field


@dataclass
class ScriptedCall:
    """A tool call in a script. After the run, `result` is what the model received."""

    tool: str
    input: dict
    # Overrides the token counts of the message that makes the call.
    usage: dict = field(default_factory=dict)
    id: str = field(default_factory=lambda: f"toolu_{uuid.uuid4().hex}")
    result: str | None = None
    has_failed: bool = False

    @property
    def has_succeeded(self):
        return self.result is not None and not self.has_failed


def build_bash_call(command):
    return ScriptedCall("Bash", {"command": command})


def pop_next_step(steps):
    """Remove and return the next non-callable item of `steps`, or "done" if none remains.

    Callables that precede it are removed and called.
    """
    while steps and callable(steps[0]):
        steps.pop(0)()
    return steps.pop(0) if steps else "done"


class ScriptedAnthropicModel:
    """A model that replies with each of `steps` in turn.

    A step is a ScriptedCall, a list of parallel calls, a text that ends the turn, or a function to
    call between two replies.
    """

    def __init__(self, steps):
        self.steps = list(steps)
        self.calls = {}
        self.requests = []

    def handle_request(self, path, request):
        if path.partition("?")[0] != "/v1/messages":
            return None
        self.requests.append(request)
        self._record_results(request["messages"])
        is_side_request = not any("input_schema" in tool for tool in request.get("tools", []))
        step = "ok" if is_side_request else pop_next_step(self.steps)
        parts = step if isinstance(step, list) else [step]
        self.calls |= {part.id: part for part in parts if isinstance(part, ScriptedCall)}
        events = _iter_stream_events(request["model"], parts)
        return "".join(
            f"event: {name}\ndata: {json.dumps({'type': name} | body)}\n\n" for name, body in events
        )

    def _record_results(self, messages):
        for block in (
            block for message in messages for block in message["content"] if isinstance(block, dict)
        ):
            if (call := self.calls.get(block.get("tool_use_id"))) and call.result is None:
                content = block.get("content", "")
                call.result = (
                    content
                    if isinstance(content, str)
                    else "\n".join(part.get("text", "") for part in content)
                )
                call.has_failed = block.get("is_error", False)


def _iter_stream_events(model, parts):
    calls = [part for part in parts if isinstance(part, ScriptedCall)]
    usage = {"input_tokens": 1000, "output_tokens": 50} | (calls[0].usage if calls else {})
    message = {
        "id": f"msg_{uuid.uuid4().hex}",
        "type": "message",
        "role": "assistant",
        "model": model,
    }
    yield "message_start", {"message": message | {"content": [], "usage": usage}}
    for index, part in enumerate(parts):
        if isinstance(part, ScriptedCall):
            block = {"type": "tool_use", "id": part.id, "name": part.tool, "input": {}}
            delta = {
                "type": "input_json_delta",
                "partial_json": json.dumps(part.input, default=str),
            }
        else:
            block, delta = {"type": "text", "text": ""}, {"type": "text_delta", "text": part}
        yield "content_block_start", {"index": index, "content_block": block}
        yield "content_block_delta", {"index": index, "delta": delta}
        yield "content_block_stop", {"index": index}
    yield (
        "message_delta",
        {"delta": {"stop_reason": "tool_use" if calls else "end_turn"}, "usage": usage},
    )
    yield "message_stop", {}
