"""daemon.log: one logfmt line for each of harnessd's own errors."""

import logging
import traceback
from collections.abc import Callable, Iterable

from structlog.processors import LogfmtRenderer, TimeStamper
from structlog.stdlib import ProcessorFormatter
from structlog.typing import EventDict

from harnessd.credentials.redaction import redact_command
from harnessd.support.text import escape_control_characters

_MAX_MESSAGE_LENGTH = 300
_MAX_FRAMES = 12


def describe_error(error: BaseException, secrets: Iterable[str]) -> str:
    """Return the type and message of `error`, escaped and with `secrets` redacted.

    Redaction is needed because an exception message may quote a shell command.
    """
    try:
        message = str(error)
    except Exception:
        message = ""
    # Truncating after redaction drops any part of a secret that the truncation before it left.
    message = redact_command(message[: 100 * _MAX_MESSAGE_LENGTH], secrets)
    return escape_control_characters(
        ": ".join(filter(None, (type(error).__name__, message))), _MAX_MESSAGE_LENGTH
    )


def _format_stack(error: BaseException) -> str:
    frames = traceback.extract_tb(error.__traceback__, -_MAX_FRAMES)
    locations = [f"{frame.filename}:{frame.lineno}:{frame.name}" for frame in frames]
    return escape_control_characters(" > ".join(locations))


def configure_error_log(get_secrets: Callable[[], Iterable[str]]) -> None:
    def add_error_fields(_logger: object, _method: str, fields: EventDict) -> EventDict:
        _, error, _ = fields.pop("exc_info", (None, None, None))
        if error:
            fields.update(error=describe_error(error, get_secrets()), stack=_format_stack(error))
        return fields

    handler = logging.StreamHandler()
    handler.setFormatter(
        ProcessorFormatter(
            processors=[
                ProcessorFormatter.remove_processors_meta,
                TimeStamper("iso", key="ts"),
                add_error_fields,
                LogfmtRenderer(key_order=["ts", "event"]),
            ]
        )
    )
    handler.addFilter(logging.Filter("root"))  # libraries log what they parse
    logging.basicConfig(handlers=[handler])
