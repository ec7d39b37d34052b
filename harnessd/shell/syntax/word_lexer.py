"""Read one shell word: its quotes, escapes and expansions."""

import re
from typing import Protocol

from harnessd.shell.limits import increment_depth
from harnessd.shell.syntax.cursor import SourceCursor
from harnessd.shell.syntax.escapes import decode_ansi_c_escapes
from harnessd.shell.syntax.nodes import (
    Arithmetic,
    Node,
    Parameter,
    ShellSyntaxError,
    Substitution,
    Text,
    Word,
    WordPart,
)

_LITERAL_WORD_PATTERN = re.compile(r"""[^ \t\n;&|<>()\\'"`$*?\[{~]++(?=[ \t\n;&|)]|\Z)""")
_EXPANSION_PATTERN = re.compile(r"[*?~(]|\[.|\{(?!\}$)", re.S)
_SINGLE_QUOTED_PATTERN = re.compile(r"'([^']*+)'")
_ANSI_C_PATTERN = re.compile(r"\$'((?:[^'\\]++|\\.)*+)'", re.S)
_BACKTICKS_PATTERN = re.compile(r"`((?:[^`\\]++|\\.)*+)`", re.S)
_PARAMETER_NAME_PATTERN = re.compile(r"[A-Za-z_](?:\w|\\\n)*|[\d@*#?$!-]", re.A)
_BRACED_NAME_PATTERN = re.compile(r"([#!](?=[\w@*]))?([A-Za-z_]\w*|\d+|[@*#?$!-])?", re.A)
_PARAMETER_OPERATOR_PATTERN = re.compile(r":?[-=+?]|##?|%%?|/[/#%]?|\^\^?|,,?|[:@]|")
_LINE_CONTINUATIONS_PATTERN = re.compile(r"(?:\\\n)*")


class QuotingContext:
    """A lexical context: the characters that end it, and the quotes and escapes valid in it."""

    def __init__(
        self,
        terminators: str,
        is_quoted: bool = False,
        quotes: str = "'\"",
        escapes: str | None = None,
    ) -> None:
        self.terminators = terminators
        self.is_quoted = is_quoted
        self.quotes = quotes
        self.escapes = escapes  # None: a backslash escapes any character
        self.literal_pattern = re.compile(f"[^{re.escape(terminators + quotes)}\\\\`$]+")


_UNQUOTED = QuotingContext(" \t\n;&|<>()")
_PARENTHESIZED = QuotingContext("()")
_DOUBLE_QUOTED = QuotingContext('"', is_quoted=True, quotes="", escapes='$`"\\')
_HEREDOC = QuotingContext("", is_quoted=True, quotes="", escapes="$`\\")
_SUBSCRIPT = QuotingContext("[]")
_OPERAND = QuotingContext("}")
_QUOTED_OPERAND = QuotingContext("}", is_quoted=True, quotes='"', escapes='$`"\\}')
_SEARCH_OPERAND = QuotingContext("/}")


def build_word(parts: list[WordPart], source: str = "") -> Word:
    """Return a Word of `parts`, with `literal` set if no part needs expansion."""
    texts = [
        part.text
        for part in parts
        if type(part) is Text and (part.is_quoted or not _EXPANSION_PATTERN.search(part.text))
    ]
    is_literal = len(texts) == len(parts) and (len(parts) < 2 or "[" not in source)
    return Word(tuple(parts), source, "".join(texts) if is_literal else None)


def build_literal_word(text: str) -> Word:
    return Word((Text(text, is_quoted=True),), "", text)


class NestedParser(Protocol):
    """Parses the shell code that occurs inside a word or heredoc."""

    def parse_substitution_body(self) -> Node:
        """Parse the commands of a substitution, and consume its closing `)`."""

    def parse_nested_text(self, text: str) -> Node:
        """Parse `text`, the unescaped content of backticks, as a command list."""

    def parse_heredoc_text(self, text: str) -> Word:
        """Parse the expansions in the heredoc body `text`."""


class WordLexer:
    """Reads one word at the cursor, and delegates command substitutions to `nested_parser`."""

    def __init__(self, cursor: SourceCursor, nested_parser: NestedParser) -> None:
        self._cursor = cursor
        self._nested_parser = nested_parser

    def read_word(self, is_regex: bool = False) -> Word:
        """Read one word at the cursor.

        If `is_regex` (the operand of `=~`), parentheses and `|` are part of the word.
        """
        cursor = self._cursor
        cursor.token_counter.consume_units()
        if not is_regex and (literal := cursor.consume_pattern(_LITERAL_WORD_PATTERN)):
            return Word((Text(literal[0]),), literal[0], literal[0])
        start = cursor.offset
        parts = self._read_parts(_UNQUOTED)
        while True:
            last_part = parts[-1] if parts else None
            is_extended_glob = (
                type(last_part) is Text
                and not last_part.is_quoted
                and last_part.text[-1] in "?*+@!"
            )
            if cursor.consume_text("<(") or cursor.consume_text(">("):
                kind = cursor.text[cursor.offset - 2]
                parts.append(Substitution(self._nested_parser.parse_substitution_body(), kind))
            elif (is_regex or is_extended_glob) and cursor.consume_text("("):
                parts += [Text("("), *self._read_balanced_parts(_PARENTHESIZED), Text(")")]
            elif is_regex and cursor.consume_text("|"):
                parts.append(Text("|"))
            else:
                break
            parts += self._read_parts(_UNQUOTED)
        if cursor.offset == start:
            raise ShellSyntaxError("expected a word")
        return build_word(parts, cursor.text[start : cursor.offset])

    def read_heredoc_body(self) -> Word:
        return build_word(self._read_parts(_HEREDOC))

    def read_subscript(self) -> Word:
        """Read an array subscript, and consume its closing `]`."""
        cursor = self._cursor
        start = cursor.offset
        return build_word(
            self._read_balanced_parts(_SUBSCRIPT), cursor.text[start : cursor.offset - 1]
        )

    def read_arithmetic(self) -> Arithmetic | None:
        """Read `(( … ))`, or return None without advancing if the text is not arithmetic.

        `((` can also open two subshells.
        """
        cursor = self._cursor
        start, depth = cursor.offset, cursor.depth
        if not cursor.consume_text("(("):
            return None
        try:
            parts = self._read_balanced_parts(_PARENTHESIZED)
            cursor.consume_closing_delimiter(")")
        except ShellSyntaxError:
            cursor.offset, cursor.depth = start, depth
            return None
        return Arithmetic(build_word(parts, cursor.text[start + 2 : cursor.offset - 2]))

    def _read_balanced_parts(self, context: QuotingContext) -> list[WordPart]:
        cursor = self._cursor
        opener, closer = context.terminators[0], context.terminators[1]
        parts, level = self._read_parts(context), 0
        while True:
            cursor.token_counter.consume_units()
            if cursor.consume_text(opener):
                level += 1
            else:
                cursor.consume_closing_delimiter(closer)
                level -= 1
            if level < 0:
                return parts
            parts += [Text(cursor.text[cursor.offset - 1]), *self._read_parts(context)]

    def _read_parts(self, context: QuotingContext) -> list[WordPart]:
        cursor = self._cursor
        parts: list[WordPart] = []
        text = cursor.text
        while (
            cursor.offset < len(text) and (char := text[cursor.offset]) not in context.terminators
        ):
            if literal := cursor.consume_pattern(context.literal_pattern):
                parts.append(Text(literal[0], context.is_quoted))
                continue
            cursor.token_counter.consume_units()
            if char == "\\":
                parts += self._read_escape(context)
            elif char == "'":
                parts.append(
                    Text(self._read_quoted_text(_SINGLE_QUOTED_PATTERN, "'"), is_quoted=True)
                )
            elif char == '"':
                cursor.offset += 1
                parts += self._read_parts(_DOUBLE_QUOTED) or [Text("", is_quoted=True)]
                cursor.consume_closing_delimiter('"')
            elif char == "`":
                escape_regex = r'\\([$`\\"])' if context is _DOUBLE_QUOTED else r"\\([$`\\])"
                body = self._nested_parser.parse_nested_text(
                    re.sub(
                        escape_regex, r"\1", self._read_quoted_text(_BACKTICKS_PATTERN, "backtick")
                    )
                )
                parts.append(Substitution(body, is_quoted=context.is_quoted))
            else:
                parts += self._read_dollar_expansion(context)
        return parts

    def _read_quoted_text(self, pattern: re.Pattern[str], delimiter: str) -> str:
        match = self._cursor.consume_pattern(pattern)
        if not match:
            raise ShellSyntaxError(f"expected a closing {delimiter}")
        return match[1]

    def _read_escape(self, context: QuotingContext) -> list[WordPart]:
        cursor = self._cursor
        char = cursor.text[cursor.offset + 1 : cursor.offset + 2]
        cursor.offset += 1 + len(char)
        if char == "\n":
            return []
        is_escape = char and (context.escapes is None or char in context.escapes)
        return [Text(char if is_escape else "\\" + char, is_quoted=True)]

    def _read_dollar_expansion(self, context: QuotingContext) -> list[WordPart]:
        cursor = self._cursor
        if context.quotes and cursor.text.startswith("$'", cursor.offset):
            return [
                Text(
                    decode_ansi_c_escapes(self._read_quoted_text(_ANSI_C_PATTERN, "'")),
                    is_quoted=True,
                )
            ]
        cursor.offset += 1
        cursor.consume_pattern(_LINE_CONTINUATIONS_PATTERN)
        if name := cursor.consume_pattern(_PARAMETER_NAME_PATTERN):
            return [Parameter(name[0].replace("\\\n", ""), context.is_quoted)]
        if context.quotes and cursor.text.startswith('"', cursor.offset):
            return []
        cursor.depth = increment_depth(cursor.depth)
        part: WordPart | None = self.read_arithmetic()
        if part is None and cursor.consume_text("("):
            part = Substitution(
                self._nested_parser.parse_substitution_body(), is_quoted=context.is_quoted
            )
        elif part is None and cursor.consume_text("{"):
            part = self._read_braced_parameter(context.is_quoted)
        elif part is None and cursor.consume_text("["):
            part = Arithmetic(self.read_subscript())
        cursor.depth -= 1
        return [part or Text("$", context.is_quoted)]

    def _read_braced_parameter(self, is_quoted: bool) -> Parameter:
        cursor = self._cursor
        name_match = cursor.consume_pattern(_BRACED_NAME_PATTERN)
        assert name_match
        if not name_match[2] and cursor.text.startswith((" ", "\t", "\n", "|"), cursor.offset):
            # In bash 5.3 this is a command substitution.
            raise ShellSyntaxError("expected a parameter name after ${")
        index = self.read_subscript() if cursor.consume_text("[") else None
        operator_match = cursor.consume_pattern(_PARAMETER_OPERATOR_PATTERN)
        operator = operator_match[0] if operator_match else ""
        operands = []
        if operator.startswith("/"):
            operands.append(build_word(self._read_parts(_SEARCH_OPERAND)))
            cursor.consume_text("/")
        start = cursor.offset
        parts = self._read_parts(
            _QUOTED_OPERAND
            if is_quoted and operator.lstrip(":") in ("-", "=", "+", "?")
            else _OPERAND
        )
        if operator or parts:
            operands.append(build_word(parts, cursor.text[start : cursor.offset]))
        cursor.consume_closing_delimiter("}")
        return Parameter(
            name_match[2] or "", is_quoted, name_match[1] or "", index, operator, tuple(operands)
        )
