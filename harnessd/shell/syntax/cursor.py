"""The read position in shell source text, which all lexers of that text share."""

import re

from harnessd.shell.limits import WorkCounter
from harnessd.shell.syntax.nodes import ShellSyntaxError

_BLANKS_PATTERN = re.compile(r"(?:[ \t]++|\\\n)*+(?:#[^\n]*+)?")


class SourceCursor:
    """Source text, the current offset in it, and the counters that limit lexing."""

    def __init__(self, text: str, token_counter: WorkCounter, depth: int) -> None:
        self.text = text
        self.offset = 0
        self.token_counter = token_counter
        self.depth = depth
        self.is_in_substitution = False  # inside `$( … )`

    def consume_pattern(self, pattern: re.Pattern[str]) -> re.Match[str] | None:
        """Match `pattern` at `offset`, advance past the match and return it, or return None."""
        match = pattern.match(self.text, self.offset)
        if match:
            self.offset = match.end()
        return match

    def consume_text(self, text: str) -> bool:
        """Advance past `text` and return True if it occurs at `offset`; else return False."""
        is_match = self.text.startswith(text, self.offset)
        if is_match:
            self.offset += len(text)
        return is_match

    def consume_closing_delimiter(self, delimiter: str) -> None:
        """Advance past the closing `delimiter`, or raise ShellSyntaxError."""
        if not self.consume_text(delimiter):
            raise ShellSyntaxError(f"expected a closing {delimiter}")

    def advance_to_next_token(self) -> str:
        """Skip blanks and a comment, and return the next token's first character, or ""."""
        self.consume_pattern(_BLANKS_PATTERN)
        return self.text[self.offset : self.offset + 1]
