"""Read heredoc bodies, which start on the line after their redirect."""

import re

from harnessd.shell.syntax.cursor import SourceCursor
from harnessd.shell.syntax.nodes import Redirect
from harnessd.shell.syntax.word_lexer import NestedParser, build_literal_word

_QUOTING_PATTERN = re.compile(r"""\\(.)|\$?'([^']*)'|\$?"([^"]*)\"""", re.S)


class HeredocReader:
    """Holds the heredoc redirects of the current line until their bodies can be read."""

    def __init__(self, cursor: SourceCursor, nested_parser: NestedParser) -> None:
        self._cursor = cursor
        self._nested_parser = nested_parser
        self.pending_redirects: list[Redirect] = []

    def read_pending_bodies(self) -> None:
        """Read each pending heredoc's body at the cursor, and store it in `redirect.target`."""
        redirects, self.pending_redirects = self.pending_redirects, []
        for redirect in redirects:
            source = redirect.target.source.replace("\\\n", "")
            delimiter = _QUOTING_PATTERN.sub(
                lambda match: match[1] or match[2] or match[3] or "", source
            )
            is_expanded = delimiter == source
            body = self._read_lines_until(
                delimiter, joins_lines=is_expanded, strips_tabs=redirect.operator == "<<-"
            )
            redirect.target = (
                self._nested_parser.parse_heredoc_text(body)
                if is_expanded
                else build_literal_word(body)
            )

    def _read_lines_until(self, delimiter: str, joins_lines: bool, strips_tabs: bool) -> str:
        """Consume and return the lines before `delimiter`, or all lines if it never occurs.

        `joins_lines` enables backslash line continuations, and `strips_tabs` removes leading tabs.
        """
        cursor = self._cursor
        text, lines = cursor.text, []
        while cursor.offset < len(text):
            start = cursor.offset
            end = _get_line_end_offset(text, start)
            while (
                joins_lines
                and end < len(text)
                and text[end - 1] == "\\"
                and _has_trailing_escape(text[cursor.offset : end])
            ):
                cursor.offset = end + 1
                end = _get_line_end_offset(text, cursor.offset)
            cursor.offset = min(end + 1, len(text))
            line = text[start:end].replace("\\\n", "")
            line = line.lstrip("\t") if strips_tabs else line
            if line == delimiter:
                break
            if cursor.is_in_substitution and line.startswith(delimiter + ")"):
                cursor.offset = end - len(line) + len(delimiter)
                break
            lines.append(line + "\n")
        return "".join(lines)


def _get_line_end_offset(text: str, start: int) -> int:
    end = text.find("\n", start)
    return len(text) if end < 0 else end


def _has_trailing_escape(line: str) -> bool:
    return (len(line) - len(line.rstrip("\\"))) % 2 == 1
