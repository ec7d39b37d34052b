"""Tokenize the operators and reserved words of shell text, and pass them to the tree builders."""

import re

from harnessd.shell.limits import WorkCounter, increment_depth
from harnessd.shell.syntax.command_lexer import CommandLexer
from harnessd.shell.syntax.cursor import SourceCursor
from harnessd.shell.syntax.heredocs import HeredocReader
from harnessd.shell.syntax.nodes import (
    EMPTY_SEQUENCE,
    Node,
    Parameter,
    Redirected,
    ShellSyntaxError,
    Test,
    Word,
)
from harnessd.shell.syntax.tree_builder import CommandListBuilder, CompoundCommandBuilder
from harnessd.shell.syntax.word_lexer import WordLexer

_WORD_END = r"(?=[ \t\n;&|<>()]|\\\n|\Z)"
# With an option other than `-p` or `--`, `time` is the program and not the reserved word.
_TIME_KEYWORD = r"time(?![ \t]++-(?![p-]\s))"
_KEYWORD_PATTERN = re.compile(
    r"(?:if|then|elif|else|fi|while|until|do|done|for|select|case|esac|function"
    rf"|{_TIME_KEYWORD}|coproc|[{{}}!]|\[\[){_WORD_END}"
)
_OPERATOR_PATTERN = re.compile(r";;&?|;&?|&&|\|[|&]?|&(?!>)")
_FUNCTION_HEADER_PATTERN = re.compile(r"""([^ \t\n;&|<>()\\'"`$=]++)[ \t]*+\([ \t]*+\)""")
_EMPTY_PARENTHESES_PATTERN = re.compile(r"\([ \t]*+\)")
_TIME_OPTIONS_PATTERN = re.compile(rf"(?:[ \t]++-[p-]{_WORD_END})*")
_COPROCESS_NAME_PATTERN = re.compile(r"[ \t]++\w++[ \t]++(?=[{(])")
_IN_PATTERN = re.compile(f"in{_WORD_END}")
_ESAC_PATTERN = re.compile(f"esac{_WORD_END}")

_CASE_TERMINATORS = (";;", ";&", ";;&")
_LOOP_KEYWORDS = ("while", "until", "for")
# For each token, the opening tokens of the compound commands in which it is valid.
_CLOSING_TOKENS = {
    "fi": ("if",),
    "done": _LOOP_KEYWORDS,
    "}": ("{",),
    ")": ("(",),
    "esac": ("case",),
}
_SECTION_KEYWORDS = {"then": ("if",), "elif": ("if",), "else": ("if",), "do": _LOOP_KEYWORDS}
_ALL_ARGUMENTS: tuple[Word, ...] = (Word((Parameter("@", is_quoted=True),), '"$@"'),)


class Lexer:
    """The lexers of one source text. Implements the `NestedParser` protocol for them."""

    def __init__(self, text: str, token_counter: WorkCounter, depth: int = 0) -> None:
        self.cursor = SourceCursor(text, token_counter, depth)
        self.word_lexer = WordLexer(self.cursor, self)
        self.heredoc_reader = HeredocReader(self.cursor, self)
        self.command_lexer = CommandLexer(self.cursor, self.word_lexer, self.heredoc_reader)
        self.complete_offset = 0  # the end of the last line that completes a top-level statement

    def parse_commands(self) -> Node:
        """Parse the command list at the cursor, up to the end of the text or substitution."""
        return TokenStream(self).parse_tokens()

    def parse_substitution_body(self) -> Node:
        """Parse the commands of a substitution, and consume its closing `)`."""
        cursor, heredoc_reader = self.cursor, self.heredoc_reader
        outer_redirects = heredoc_reader.pending_redirects
        was_in_substitution, outer_depth = cursor.is_in_substitution, cursor.depth
        cursor.depth = increment_depth(outer_depth)
        cursor.is_in_substitution = True
        heredoc_reader.pending_redirects = []
        try:
            body = self.parse_commands()
            cursor.consume_closing_delimiter(")")
            outer_redirects += heredoc_reader.pending_redirects
        finally:
            heredoc_reader.pending_redirects = outer_redirects
            cursor.is_in_substitution, cursor.depth = was_in_substitution, outer_depth
        return body

    def parse_nested_text(self, text: str) -> Node:
        return self._build_nested_lexer(text).parse_commands()

    def parse_heredoc_text(self, text: str) -> Word:
        return self._build_nested_lexer(text).word_lexer.read_heredoc_body()

    def _build_nested_lexer(self, text: str) -> Lexer:
        return Lexer(text, self.cursor.token_counter, increment_depth(self.cursor.depth))


class TokenStream:
    """The tokens of one command list: a whole text, or the body of a substitution."""

    def __init__(self, lexer: Lexer) -> None:
        self._lexer = lexer
        self._cursor = lexer.cursor
        self._word_lexer = lexer.word_lexer
        self._command_lexer = lexer.command_lexer
        self._open_blocks: list[CompoundCommandBuilder] = []
        self._top_level_commands = CommandListBuilder()
        self._commands = self._top_level_commands  # the innermost open list

    def parse_tokens(self) -> Node:
        """Consume the tokens of one command list, and return the list's syntax tree."""
        cursor = self._cursor
        while char := cursor.advance_to_next_token():
            cursor.token_counter.consume_units()
            if char == "\n":
                self._end_line()
            elif char == ")" and cursor.is_in_substitution and not self._open_blocks:
                break
            elif operator := cursor.consume_pattern(_OPERATOR_PATTERN):
                self._read_operator(operator[0])
            elif cursor.consume_text(")"):
                self._close_block(")")
            elif keyword := cursor.consume_pattern(_KEYWORD_PATTERN):
                self._read_keyword(keyword[0])
            else:
                self._read_command()
        if not char:
            self._lexer.heredoc_reader.read_pending_bodies()
        if self._open_blocks:
            raise ShellSyntaxError(f"`{self._open_blocks[-1].keyword}` is never closed")
        return self._commands.pop_command_list() or EMPTY_SEQUENCE

    def _end_line(self) -> None:
        if self._commands.is_after_command:
            self._commands.end_statement()
        self._command_lexer.consume_newline()
        is_nested = self._open_blocks or self._cursor.is_in_substitution
        if not (is_nested or self._commands.has_open_statement):
            self._lexer.complete_offset = self._cursor.offset

    def _read_command(self) -> None:
        if self._commands.is_after_command:
            raise ShellSyntaxError("expected an operator, but found a word or parenthesis")
        if arithmetic := self._word_lexer.read_arithmetic():
            self._add_test_with_redirects(Test((Word((arithmetic,)),)))
        elif self._cursor.consume_text("("):
            self._open_block("(")
        elif header := self._cursor.consume_pattern(_FUNCTION_HEADER_PATTERN):
            self._commands.add_function_header(header[1])
        else:
            self._commands.add_command(self._command_lexer.read_simple_command())

    def _add_test_with_redirects(self, test: Test) -> None:
        redirects = self._command_lexer.read_redirects()
        self._commands.add_command(Redirected(test, redirects) if redirects else test)

    def _read_operator(self, operator: str) -> None:
        if operator in _CASE_TERMINATORS:
            self._require_open_block(operator, ("case",)).end_case_arm(operator)
            self._read_case_patterns()
        elif not self._commands.is_after_command:
            raise ShellSyntaxError(f"expected a command before `{operator}`")
        elif operator in (";", "&"):
            self._commands.end_statement(is_background=operator == "&")
        else:
            self._commands.add_operator("|" if operator == "|&" else operator)

    def _read_keyword(self, keyword: str) -> None:
        cursor = self._cursor
        if keyword in _CLOSING_TOKENS:
            self._close_block(keyword)
        elif keyword in _SECTION_KEYWORDS:
            self._require_open_block(keyword, _SECTION_KEYWORDS[keyword]).start_section(keyword)
        elif self._commands.is_after_command:
            raise ShellSyntaxError(f"expected an operator before `{keyword}`")
        elif keyword == "time":
            cursor.consume_pattern(_TIME_OPTIONS_PATTERN)
        elif keyword == "coproc":
            cursor.consume_pattern(_COPROCESS_NAME_PATTERN)
        elif keyword == "!":
            self._commands.add_negation()
        elif keyword == "[[":
            self._add_test_with_redirects(self._command_lexer.read_test_command())
        elif keyword == "function":
            cursor.advance_to_next_token()
            self._commands.add_function_header(self._word_lexer.read_word().source)
            cursor.advance_to_next_token()
            cursor.consume_pattern(_EMPTY_PARENTHESES_PATTERN)
        elif keyword in ("for", "select"):
            self._read_for_header()
        elif keyword == "case":
            self._read_case_header()
        else:
            self._open_block(keyword)

    def _require_open_block(
        self, token: str, opening_tokens: tuple[str, ...]
    ) -> CompoundCommandBuilder:
        """Return the innermost open block if its keyword is one of `opening_tokens`.

        Otherwise raise ShellSyntaxError, reporting `token` as unexpected.
        """
        if not self._open_blocks or self._open_blocks[-1].keyword not in opening_tokens:
            raise ShellSyntaxError(f"unexpected `{token}`")
        return self._open_blocks[-1]

    def _open_block(self, keyword: str, header: object = None) -> None:
        self._cursor.depth = increment_depth(self._cursor.depth)
        block = CompoundCommandBuilder(keyword, header, self._commands.pop_function_header())
        self._open_blocks.append(block)
        self._commands = block.commands

    def _close_block(self, token: str) -> None:
        block = self._require_open_block(token, _CLOSING_TOKENS[token])
        self._open_blocks.pop()
        self._cursor.depth -= 1
        self._commands = (
            self._open_blocks[-1].commands if self._open_blocks else self._top_level_commands
        )
        self._commands.add_command(block.build_node(token, self._command_lexer.read_redirects()))

    def _read_for_header(self) -> None:
        cursor = self._cursor
        cursor.advance_to_next_token()
        if arithmetic := self._word_lexer.read_arithmetic():
            self._open_block("while")
            self._commands.add_command(Test((Word((arithmetic,)),)))
            self._commands.end_statement()
        else:
            name, words = self._word_lexer.read_word().source, _ALL_ARGUMENTS
            self._command_lexer.advance_past_blank_lines()
            if cursor.consume_pattern(_IN_PATTERN):
                listed_words = []
                while cursor.advance_to_next_token() not in ("", ";", "\n"):
                    listed_words.append(self._word_lexer.read_word())
                words = tuple(listed_words)
            self._open_block("for", (name, words))
        cursor.advance_to_next_token()
        cursor.consume_text(";")

    def _read_case_header(self) -> None:
        self._cursor.advance_to_next_token()
        self._open_block("case", self._word_lexer.read_word())
        self._command_lexer.advance_past_blank_lines()
        if not self._cursor.consume_pattern(_IN_PATTERN):
            raise ShellSyntaxError("expected `in` after the subject of `case`")
        self._read_case_patterns()

    def _read_case_patterns(self) -> None:
        cursor = self._cursor
        self._command_lexer.advance_past_blank_lines()
        if _ESAC_PATTERN.match(cursor.text, cursor.offset):
            return
        cursor.consume_text("(")
        patterns: list[Word] = []
        while not patterns or cursor.consume_text("|"):
            cursor.advance_to_next_token()
            patterns.append(self._word_lexer.read_word())
            cursor.advance_to_next_token()
        cursor.consume_closing_delimiter(")")
        self._open_blocks[-1].start_case_arm(tuple(patterns))
