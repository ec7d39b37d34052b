"""Detects file content that is embedded in a URL or header.

A single secret there counts as used. A whole file counts as sent.
"""

import re
from collections.abc import Sequence

from harnessd.model.effects import Read
from harnessd.model.values import UNKNOWN, AbstractString, TaintSource
from harnessd.programs.context import CommandContext

_CREDENTIAL_PATTERN = re.compile(
    rf"(?i)(?:auth|key|token|secret|pass|sig|cookie|appid)[\w-]{{0,40}}[=:][\w ]{{0,20}}{UNKNOWN}"
)


def has_credential_placeholder(text: str) -> bool:
    """Return whether `text` has an unknown value in a credential field, as in `?api_key=…`."""
    return _CREDENTIAL_PATTERN.search(text) is not None


def list_embedded_files(context: CommandContext, value: AbstractString) -> list[str]:
    """Return the paths of the files that `value` contains in full or in encoded form."""
    files = [
        source.name
        for source in value.sources
        if source.kind == "file" and _is_whole_file_embedded(context, source.name, value)
    ]
    return files + [source.name for source in value.sources if source.kind == "encoded"]


def _is_whole_file_embedded(context: CommandContext, path: str, value: AbstractString) -> bool:
    text = context.read_content(AbstractString(path)).text.strip()
    if text == UNKNOWN:  # a key, or structured data from which one field may have been extracted
        return not path.endswith((".json", ".yml", ".yaml")) and not has_credential_placeholder(
            value.text
        )
    return bool(text) and text in value.text


def record_embedded_file_sends(context: CommandContext, values: Sequence[AbstractString]) -> None:
    context.add_parts(
        *(Read(path, "send") for value in values for path in list_embedded_files(context, value))
    )


def describe_encoder(context: CommandContext) -> None:
    """Taint the stdout of an encoder such as base64 with its input files.

    This applies only if stdout is consumed. The files are marked `encoded`, because encoded output
    does not reveal how much of a file is included.
    """
    if context.command.is_output_consumed:
        paths = [context.resolve_path(name) for name in context.args.operand_texts if name != "-"]
        context.emit_sources(
            *(
                TaintSource("encoded", path)
                for path in paths or list_embedded_files(context, context.stdin)
            )
        )
