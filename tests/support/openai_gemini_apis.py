"""A scripted model that implements OpenAI's Responses and Chat Completions APIs, and Gemini's."""

import json

from tests.support.messages_api import ScriptedCall, pop_next_step

_USAGE = {"input_tokens": 10, "output_tokens": 5, "total_tokens": 15}


class ScriptedMultiApiModel:
    """A model that replies with each of `steps` in turn.

    A step is a ScriptedCall, a text that ends the turn, or a function to call between two replies.
    A ScriptedCall whose input is a string goes to a freeform tool.
    """

    def __init__(self, steps):
        self.steps = list(steps)
        self.requests = []
        self._pending_call = None

    def handle_request(self, path, request):
        dialect = next(
            (candidate for suffix, candidate in _DIALECTS.items() if suffix in path), None
        )
        if not dialect:
            return None
        self.requests.append(request)
        list_results, format_stream = dialect
        if not request.get("tools"):  # a side request, such as for the session's title
            return format_stream("ok")
        if self._pending_call:
            self._pending_call.result = json.dumps(list_results(request)[-1], ensure_ascii=False)
        step = pop_next_step(self.steps)
        self._pending_call = step if isinstance(step, ScriptedCall) else None
        return format_stream(step)


def _format_sse_data(*bodies):
    return "".join(f"data: {json.dumps(body)}\n\n" for body in bodies)


def _list_responses_api_results(request):
    return [
        item["output"] for item in request["input"] if item.get("type", "").endswith("_call_output")
    ]


def _format_responses_api_stream(step):
    if not isinstance(step, ScriptedCall):
        content = [{"type": "output_text", "text": step, "annotations": []}]
        item = {"type": "message", "id": "msg_1", "role": "assistant", "content": content}
    elif isinstance(step.input, str):
        item = {
            "type": "custom_tool_call",
            "id": step.id,
            "call_id": step.id,
            "name": step.tool,
            "input": step.input,
        }
    else:
        item = {"type": "function_call", "id": step.id, "call_id": step.id, "name": step.tool}
        item["arguments"] = json.dumps(step.input, default=str)
    response = {
        "id": "resp_1",
        "object": "response",
        "created_at": 0,
        "model": "mock",
        "output": [],
    }
    events = [
        {"type": "response.created", "response": response},
        {"type": "response.output_item.added", "output_index": 0, "item": item},
        {"type": "response.output_item.done", "output_index": 0, "item": item},
        {
            "type": "response.completed",
            "response": response | {"status": "completed", "output": [item], "usage": _USAGE},
        },
    ]
    return "".join(f"event: {event['type']}\n{_format_sse_data(event)}" for event in events)


def _list_chat_results(request):
    return [message["content"] for message in request["messages"] if message["role"] == "tool"]


def _format_chat_stream(step):
    delta, reason = {"content": step}, "stop"
    if isinstance(step, ScriptedCall):
        function = {"name": step.tool, "arguments": json.dumps(step.input, default=str)}
        delta = {
            "tool_calls": [{"index": 0, "id": step.id, "type": "function", "function": function}]
        }
        reason = "tool_calls"
    chunk = {"id": "chat_1", "object": "chat.completion.chunk", "created": 0, "model": "mock"}
    choices = [{"delta": {"role": "assistant"} | delta}, {"delta": {}, "finish_reason": reason}]
    return (
        _format_sse_data(*(chunk | {"choices": [{"index": 0} | choice]} for choice in choices))
        + "data: [DONE]\n\n"
    )


def _list_gemini_results(request):
    parts = (part for content in request["contents"] for part in content["parts"])
    return [part["functionResponse"]["response"] for part in parts if "functionResponse" in part]


def _format_gemini_stream(step):
    part = {"text": step}
    if isinstance(step, ScriptedCall):
        part = {
            "functionCall": {
                "name": step.tool,
                "args": json.loads(json.dumps(step.input, default=str)),
            }
        }
    return _format_sse_data(
        {"candidates": [{"content": {"role": "model", "parts": [part]}, "finishReason": "STOP"}]}
    )


_DIALECTS = {
    "/responses": (_list_responses_api_results, _format_responses_api_stream),
    "/chat/completions": (_list_chat_results, _format_chat_stream),
    ":streamGenerateContent": (_list_gemini_results, _format_gemini_stream),
}
