"""The base class of errors that are reported to the user."""


class HarnessError(Exception):
    """An error that the user can fix. The message is one line: the cause, then the fix."""

    exit_code = 1
