"""Read the constructs that bashlex does not parse: simple commands, redirects and `[[ … ]]`."""

import re

from harnessd.shell.syntax.cursor import SourceCursor
from harnessd.shell.syntax.heredocs import HeredocReader
from harnessd.shell.syntax.nodes import (
    Assignment,
    Redirect,
    ShellSyntaxError,
    SimpleCommand,
    Test,
    Word,
)
from harnessd.shell.syntax.word_lexer import WordLexer, build_literal_word, build_word

DECLARATION_BUILTINS = frozenset({"export", "local", "declare", "typeset", "readonly"})

_REDIRECT_PATTERN = re.compile(r"(\d++|\{\w++\})?(<<<|<<-?|<[&>]|>[>&|]|[<>](?!\())|()(&>>?)", re.A)
_ASSIGNMENT_PATTERN = re.compile(r"([A-Za-z_](?:\w|\\\n)*+)(?=\+?=|\[[^\n=;]{0,200}\]\+?=)", re.A)
_TEST_OPERATOR_PATTERN = re.compile(r"&&|\|\||[()]|[<>](?!\()|!(?=\()")
_TEST_END_PATTERN = re.compile(r"\]\](?=[\s;&|<>)]|\Z)")


class CommandLexer:
    """Reads one command at the cursor, and registers its heredocs with `heredoc_reader`."""

    def __init__(
        self, cursor: SourceCursor, word_lexer: WordLexer, heredoc_reader: HeredocReader
    ) -> None:
        self._cursor = cursor
        self._word_lexer = word_lexer
        self._heredoc_reader = heredoc_reader

    def advance_past_blank_lines(self) -> str:
        """Skip blanks, comments and newlines, and return the next character ("" at the end)."""
        while (char := self._cursor.advance_to_next_token()) == "\n":
            self.consume_newline()
        return char

    def consume_newline(self) -> None:
        """Advance past a newline and the heredoc bodies that follow it."""
        self._cursor.token_counter.consume_units()
        self._cursor.offset += 1
        self._heredoc_reader.read_pending_bodies()

    def read_simple_command(self) -> SimpleCommand:
        assignments: list[Assignment] = []
        words: list[Word | Assignment] = []
        redirects: list[Redirect] = []
        is_declaration = False
        while char := self._cursor.advance_to_next_token():
            if char in "<>&{0123456789" and (redirect := self._read_redirect()):
                redirects.append(redirect)
            elif char in "\n;&|()":
                break
            elif (is_declaration or not words) and (assignment := self._read_assignment()):
                (words if words else assignments).append(assignment)
            else:
                word = self._word_lexer.read_word()
                if not words:
                    is_declaration = word.literal in DECLARATION_BUILTINS
                words.append(word)
        if not (assignments or words or redirects):
            raise ShellSyntaxError("expected a command")
        return SimpleCommand(tuple(assignments), tuple(words), tuple(redirects))

    def read_redirects(self) -> tuple[Redirect, ...]:
        redirects = []
        while self._cursor.advance_to_next_token() and (redirect := self._read_redirect()):
            redirects.append(redirect)
        return tuple(redirects)

    def read_test_command(self) -> Test:
        """Parse a `[[ … ]]` command, with the cursor after `[[`, and consume the `]]`."""
        cursor = self._cursor
        words: list[Word] = []
        while self.advance_past_blank_lines() and not _TEST_END_PATTERN.match(
            cursor.text, cursor.offset
        ):
            cursor.token_counter.consume_units()
            if words and words[-1].source == "=~":
                words.append(self._word_lexer.read_word(is_regex=True))
            elif operator := cursor.consume_pattern(_TEST_OPERATOR_PATTERN):
                words.append(build_literal_word(operator[0]))
            else:
                words.append(self._word_lexer.read_word())
        cursor.consume_closing_delimiter("]]")
        return Test(tuple(words))

    def _read_assignment(self) -> Assignment | None:
        cursor = self._cursor
        start = cursor.offset
        match = cursor.consume_pattern(_ASSIGNMENT_PATTERN)
        if not match:
            return None
        name = match[1].replace("\\\n", "")
        cursor.token_counter.consume_units()
        index = self._word_lexer.read_subscript() if cursor.consume_text("[") else None
        is_append = cursor.consume_text("+")
        if not cursor.consume_text("="):
            cursor.offset = start
            return None
        if cursor.consume_text("("):
            items = []
            while self.advance_past_blank_lines() not in ("", ")"):
                items.append(self._word_lexer.read_word())
            cursor.consume_closing_delimiter(")")
            return Assignment(name, tuple(items), index, is_append)
        lookahead = cursor.text[cursor.offset : cursor.offset + 2]
        is_empty = lookahead[:1] in " \t\n;&|<>)" and lookahead not in ("<(", ">(")
        value = build_word([]) if is_empty else self._word_lexer.read_word()
        return Assignment(name, value, index, is_append)

    def _read_redirect(self) -> Redirect | None:
        match = self._cursor.consume_pattern(_REDIRECT_PATTERN)
        if not match:
            return None
        self._cursor.advance_to_next_token()
        redirect = Redirect(match[2] or match[4], self._word_lexer.read_word(), match[1] or "")
        if redirect.operator in ("<<", "<<-"):
            self._heredoc_reader.pending_redirects.append(redirect)
        return redirect
