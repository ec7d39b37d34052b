"""The command-line option parser shared by all programs.

A declaration lists options, with the spellings of each joined by `|`:
`-f|--force -o|--output= -i? --arg==`. The suffix `=` takes one value, `==` takes two, and `?` takes
one only when it is attached. An undeclared option takes no value.
"""

from collections import deque
from collections.abc import Sequence
from dataclasses import dataclass, field

from harnessd.model.values import EMPTY, AbstractString


@dataclass(slots=True)
class ParsedArguments:
    """A parsed command line. An option can be looked up by any of its declared spellings."""

    parser: OptionParser
    # (canonical name, value) pairs in command-line order. The first spelling is canonical.
    flags: list[tuple[str, AbstractString]] = field(default_factory=list)
    operands: list[AbstractString] = field(default_factory=list)
    separator_index: int | None = None  # the number of operands before `--`

    def list_values(self, *names: str) -> list[AbstractString]:
        canonical_names = {self.parser.get_canonical_name(name) for name in names}
        return [value for name, value in self.flags if name in canonical_names]

    def has_option(self, *names: str) -> bool:
        return bool(self.flags and self.list_values(*names))

    def list_option_texts(self, *names: str) -> list[str]:
        return [value.text for value in self.list_values(*names)]

    def find_option_text(self, *names: str) -> str | None:
        """Return the last value of any option in `names`, or None if none is present."""
        return next(reversed(self.list_option_texts(*names)), None)

    @property
    def operand_texts(self) -> list[str]:
        return [operand.text for operand in self.operands]


class OptionParser:
    """A parser for the options in `declaration`.

    - `single_dash`: `-name` is equivalent to `--name`, as in Go.
    - `greedy`: an undeclared long option takes the next argument, unless that is an option.
    - `abbreviated`: an unambiguous prefix selects a declared long option.
    """

    def __init__(
        self,
        declaration: str = "",
        *,
        single_dash: bool = False,
        greedy: bool = False,
        abbreviated: bool = False,
    ) -> None:
        self._single_dash, self._greedy, self._abbreviated = single_dash, greedy, abbreviated
        self._declared: dict[str, tuple[str, str]] = {}
        for option in declaration.split():
            joined_spellings = option.rstrip("=?")
            spellings = [self._normalize_name(spelling) for spelling in joined_spellings.split("|")]
            for spelling in spellings:
                self._declared[spelling] = (spellings[0], option[len(joined_spellings) :])

    def get_canonical_name(self, name: str) -> str:
        name = self._normalize_name(name)
        return self._declared[name][0] if name in self._declared else name

    def is_value_option(self, name: str) -> bool:
        declared = self._declared.get(self._normalize_name(name))
        return bool(declared[1]) if declared else self._greedy

    def parse_argv(
        self, argv: Sequence[AbstractString], stop_after_operands: int | None = None
    ) -> ParsedArguments:
        """Parse `argv`, which excludes the program name.

        Once `stop_after_operands` operands are read, all remaining arguments are operands. None
        means that options may appear anywhere before `--`.
        """
        parsed = ParsedArguments(self)
        queue = deque(argv)
        while queue and (stop_after_operands is None or len(parsed.operands) < stop_after_operands):
            argument = queue.popleft()
            if argument.text == "--":
                parsed.separator_index = len(parsed.operands)
                break
            if argument.text == "-" or not argument.text.startswith("-"):
                parsed.operands.append(argument)
            elif (
                self._single_dash
                or argument.text[1] == "-"
                or self._is_single_dash_long_option(argument.text)
            ):
                self._parse_long_option(argument, queue, parsed)
            else:
                self._parse_short_options(argument, queue, parsed)
        parsed.operands.extend(queue)
        return parsed

    def _normalize_name(self, name: str) -> str:
        return name[1:] if self._single_dash and name.startswith("--") else name

    def _is_single_dash_long_option(self, text: str) -> bool:
        name = text.partition("=")[0]
        return len(name) > 2 and name in self._declared

    def _expand_abbreviation(self, name: str) -> str:
        if not self._abbreviated or name in self._declared:
            return name
        candidates = {
            canonical_name
            for spelling, (canonical_name, _) in self._declared.items()
            if spelling.startswith(name)
        }
        return candidates.pop() if len(candidates) == 1 else name

    def _parse_long_option(
        self, argument: AbstractString, queue: deque[AbstractString], parsed: ParsedArguments
    ) -> None:
        spelling, equals, attached_value = argument.text.partition("=")
        spelling = self._expand_abbreviation(self._normalize_name(spelling))
        name, value_suffix = self._declared.get(spelling, (spelling, ""))
        if equals:
            if value_suffix or attached_value != "false":  # `--dry-run=false` disables the option
                parsed.flags.append((name, AbstractString(attached_value, argument.sources)))
        elif (
            self._greedy
            and spelling not in self._declared
            and queue
            and not queue[0].text.startswith("-")
        ):
            parsed.flags.append((name, queue.popleft()))
        else:
            _consume_option_values(name, value_suffix, queue, parsed)

    def _parse_short_options(
        self, argument: AbstractString, queue: deque[AbstractString], parsed: ParsedArguments
    ) -> None:
        for value_offset, letter in enumerate(argument.text[1:], 2):
            name, value_suffix = self._declared.get(f"-{letter}", (f"-{letter}", ""))
            if value_suffix and value_offset < len(argument.text):
                attached_value = argument.text[value_offset:]
                parsed.flags.append(
                    (
                        name,
                        AbstractString(
                            attached_value[1:] or attached_value
                            if attached_value[0] == "="
                            else attached_value,
                            argument.sources,
                        ),
                    )
                )
                return
            _consume_option_values(name, value_suffix, queue, parsed)


def _consume_option_values(
    name: str, value_suffix: str, queue: deque[AbstractString], parsed: ParsedArguments
) -> None:
    for _ in range(max(1, value_suffix.count("="))):
        parsed.flags.append((name, queue.popleft() if "=" in value_suffix and queue else EMPTY))
