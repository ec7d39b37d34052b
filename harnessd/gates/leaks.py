"""The `leaks` gate: keeps credentials out of the model's context and out of git."""

import os
import re
from collections.abc import Iterator
from typing import Any

from harnessd.credentials.redaction import MASK, list_credentials, mask_credentials
from harnessd.gates.base import GateContext, GateHandlers
from harnessd.gates.shared.exempt_calls import MEMORY_DIRECTORY, is_memory_path
from harnessd.gates.shared.predicted_content import list_predicted_contents
from harnessd.model.effects import Write
from harnessd.model.tool_calls import EditFile, External, WriteFile
from harnessd.model.values import UNKNOWN
from harnessd.model.verdicts import HookResponse
from harnessd.support.paths import get_parent_directory, make_relative_path
from harnessd.workspace.git import command as git
from harnessd.workspace.git.discovery import find_checkout

_MEDIA_TYPES = ("image", "audio", "pdf", "base64")
_WRITE_TOOL_PATTERN = re.compile(
    r"write|edit|update|replace|patch|push|save|upsert|create_?file", re.IGNORECASE
)


def handle_pre_tool_event(context: GateContext) -> HookResponse | None:
    """Deny a tool call that writes the redaction placeholder `MASK`.

    Return an "ask" response if the call adds a credential to a file that git would track, and None
    otherwise.
    """
    if _has_mask_in_tool_input(context):
        return _build_mask_denial("what the tool writes")
    if not context.policy_result.written_paths:
        return None
    secrets = context.loaded_policy.secrets.get_values()
    # Most writes contain neither the mask nor a credential, and then no file has to be read.
    texts = [text for _, text, _ in _iter_written_texts(context)]
    if not any(MASK in text or list_credentials(text, secrets) for text in texts):
        return None
    ask_response = None
    for path, before, after in _iter_content_changes(context):
        if is_memory_path(path, context.paths.root):
            continue
        display_path = (
            make_relative_path(path, context.paths.root)
            if path.startswith(f"{context.paths.root}/")
            else path
        )
        if after.count(MASK) > before.count(MASK):
            return _build_mask_denial(display_path)
        if any(
            credential not in before for credential in list_credentials(after, secrets)
        ) and _would_git_track_path(path, context):
            ask_response = HookResponse(
                decision="ask",
                reason=f"This would write a credential into {display_path}, which git would track "
                "(gates.leaks). "
                "Read it from an environment variable instead.",
            )
    return ask_response


def _build_mask_denial(destination: str) -> HookResponse:
    return HookResponse(
        decision="deny",
        reason=f"This would put the mask `{MASK}` into {destination}, where the real value belongs "
        "(gates.leaks). "
        "Edit around that line, or ask the user to put the value in.",
    )


def _has_mask_in_tool_input(context: GateContext) -> bool:
    """Return whether the call passes `MASK` to an MCP tool that writes files or records.

    Return False if the arguments mention `MEMORY_DIRECTORY`.
    """
    call = context.event.call
    if not (
        call
        and context.has_request_type(External)
        and _WRITE_TOOL_PATTERN.search(call.name.rpartition("__")[2])
    ):
        return False
    return MASK in repr(call.requests) and f"{MEMORY_DIRECTORY}/" not in repr(call.requests)


def _iter_written_texts(context: GateContext) -> Iterator[tuple[str, str, bool]]:
    """Yield `(path, text, is_approximate)` for each write of the call.

    `is_approximate` means that `text` is only a substitute for content that cannot be predicted.
    """
    for step in context.analysis.steps:
        for effect in step.effects:
            if isinstance(effect, Write) and effect.content not in (None, UNKNOWN):
                yield effect.path, effect.content or "", False
            elif isinstance(effect, Write) and effect.mode == "edit" and UNKNOWN not in effect.path:
                yield effect.path, _approximate_edit_text(context, step.argv), True


def _approximate_edit_text(context: GateContext, argv: tuple[str, ...]) -> str:
    """Return an approximation of the text inserted by an edit that cannot be predicted.

    Use the call's replacement strings, falling back to `argv` and then to the command text. This
    applies to `sed -i`, inline code, and edits of very large files.
    """
    requests = context.event.call.requests if context.event.call else ()
    replacement_texts = [
        replacement.new
        for request in requests
        if isinstance(request, EditFile)
        for replacement in request.replacements
    ]
    return "\n".join(replacement_texts) or " ".join(argv) or context.command_text


def _iter_content_changes(context: GateContext) -> Iterator[tuple[str, str, str]]:
    """Yield `(path, text before, text after)` for each file that the call would change."""
    approximate_texts = [
        (os.path.realpath(path), text)
        for path, text, is_approximate in _iter_written_texts(context)
        if is_approximate
    ]
    for file in list_predicted_contents(context):
        yield (
            file.path,
            file.before or "",
            "\n".join(
                [file.after, *(text for path, text in approximate_texts if path == file.path)]
            ),
        )


def _would_git_track_path(path: str, context: GateContext) -> bool:
    """Return whether `path` is in a checkout's work tree and neither ignored nor blocked.

    Return True if the ignore query fails.
    """
    if not (
        checkout := find_checkout(get_parent_directory(path))
    ) or context.loaded_policy.evaluator.is_blocked_path(path):
        return False
    if path.startswith(f"{checkout.git_directory}/"):
        return False
    arguments = ("check-ignore", "--quiet", "--", path)
    try:
        return git.read_optional_output(context.paths, checkout.root, *arguments) is None
    except git.GitQueryError:
        return True


def handle_post_tool_event(context: GateContext) -> HookResponse | None:
    """Return a response that masks the credentials in the tool's output.

    The response is only a warning if the host cannot replace the output or the gate is not
    enforced. Return None if the output shown to the model contains no credentials.
    """
    result = context.event.result
    if context.completed_call and context.completed_call.changed_paths:
        context.loaded_policy.secrets.invalidate_cache(context.completed_call.changed_paths)
    # The response of a write contains the file, but the host does not show it to the model.
    if not result or context.has_request_type(WriteFile, EditFile):
        return None
    secrets = context.loaded_policy.secrets.get_values()
    if result.response is None:
        if not list_credentials(result.text, secrets):
            return None
        return HookResponse(
            reason="A credential was in output that the host does not let harnessd mask.",
            context="harnessd: that output holds a credential. "
            "Do not repeat it, store it or use it.",
            notice="A credential reached the model in output that the host does not let harnessd "
            "mask. Rotate it.",
        )
    masked_response = _mask_nested_credentials(result.response, secrets)
    if masked_response == result.response:
        return None
    if (
        context.loaded_policy.policy.gates.leaks.mode != "block"
        or not context.loaded_policy.policy.enforce
    ):
        return HookResponse(
            reason="A tool's output holds a credential. Do not repeat it, store it or use it."
        )
    return HookResponse(
        reason="A credential in a tool's output was masked.",
        context=f"harnessd: `{MASK}` replaces a credential. The source still contains the value; "
        "never write the mask.",
        tool_response=masked_response,
    )


def _mask_nested_credentials(value: Any, secrets: frozenset[str]) -> Any:
    """Return `value` with credentials and `secrets` masked recursively in strings and keys.

    Media blocks are skipped. The structure is preserved, because the host shows the original output
    if the replacement has a different structure.
    """
    if isinstance(value, str):
        return mask_credentials(value, secrets)
    if isinstance(value, list):
        return [_mask_nested_credentials(item, secrets) for item in value]
    if isinstance(value, dict) and value.get("type") not in _MEDIA_TYPES:
        return {
            mask_credentials(key, secrets): _mask_nested_credentials(item, secrets)
            for key, item in value.items()
        }
    return value


def handle_prompt_event(context: GateContext) -> None:
    context.loaded_policy.secrets.invalidate_cache()


GATE: GateHandlers = {
    "prompt": handle_prompt_event,
    "pre_tool": handle_pre_tool_event,
    "post_tool": handle_post_tool_event,
}
