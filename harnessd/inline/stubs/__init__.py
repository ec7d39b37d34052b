"""Stubs that describe library functions, loaded from the TOML files in this package.

Each key is a dotted name, with shell brace expansion. Each value is a key of `handlers.HANDLERS`,
followed by the names of the positional parameters in order. `parameter=keyword` also accepts the
argument by that keyword, `parameter<keyword` is keyword-only, and `parameter:value` sets a default.

A method receives its object as the first argument, and is listed under the object's kind, such as
`path` or `file`. `kind.*` matches every unlisted method of that kind, and `*.name` matches that
method of any object.
"""

import tomllib
from collections.abc import Callable
from dataclasses import dataclass
from functools import cache
from pathlib import Path

import bracex

from harnessd.inline.handlers import HANDLERS
from harnessd.inline.library_call import LibraryCall
from harnessd.inline.values import AbstractValue, LibraryRef, Scope, StringValue


@dataclass(frozen=True, slots=True)
class StubSignature:
    handler: Callable[[LibraryCall], AbstractValue]
    parameter_names: tuple[str, ...]
    keywords: dict[str, str]
    defaults: dict[str, AbstractValue]


@dataclass(frozen=True, slots=True)
class StubLibrary:
    language: str
    functions: dict[str, StubSignature]
    values: dict[str, StubSignature]
    pure_names: frozenset[str]  # names whose members have no side effects
    modules: frozenset[str]  # other modules whose import has no side effects

    def find_function(self, name: str) -> StubSignature | None:
        """Return the stub that matches the dotted `name`, or None if there is none."""
        names = (name, name.partition(".")[0] + ".*", "*." + name.rpartition(".")[2])
        return next(filter(None, map(self.functions.get, names)), None)

    def has_stub(self, name: str) -> bool:
        return name in self.functions or name in self.values

    def is_pure_name(self, name: str) -> bool:
        parts = name.split(".")
        # A pure module may expose other modules (`random._os`), so only its own members are pure.
        lengths = range(max(1, len(parts) - 2), len(parts) + 1)
        is_listed = any(".".join(parts[:length]) in self.pure_names for length in lengths)
        return is_listed and not any(
            part.startswith("_") or part in self.modules for part in parts[1:]
        )

    def resolve_global_name(self, name: str, scope: Scope) -> str:
        """Return `module.name` if it has a stub, and otherwise `name`.

        `module` is the last module imported with a wildcard in `scope`.
        """
        import_scope = scope.find_defining_scope("*")
        module = import_scope.names["*"] if import_scope else None
        if isinstance(module, LibraryRef) and self.has_stub(f"{module.name}.{name}"):
            return f"{module.name}.{name}"
        return name


@cache
def load_stub_library(language: str) -> StubLibrary:
    directory = Path(__file__).parent
    common_stubs, language_stubs = (
        tomllib.loads((directory / f"{name}.toml").read_text("utf-8"))
        for name in ("common", language)
    )
    functions, values = (
        _parse_signatures(common_stubs[key]) | _parse_signatures(language_stubs[key])
        for key in ("functions", "values")
    )
    return StubLibrary(
        language,
        functions,
        values,
        frozenset(language_stubs["pure_names"].split()),
        frozenset(language_stubs["modules"].split()),
    )


def _parse_signatures(table: dict[str, str]) -> dict[str, StubSignature]:
    signatures: dict[str, StubSignature] = {}
    for names, declaration in table.items():
        handler_name, *tokens = declaration.split()
        defaults: dict[str, AbstractValue] = {
            token.partition(":")[0]: StringValue(token.partition(":")[2])
            for token in tokens
            if ":" in token
        }
        positional = [token.split("=") for token in tokens if ":" not in token and "<" not in token]
        keyword_only = [token.split("<") for token in tokens if "<" in token]
        keywords = {
            keyword: parameter
            for parameter, *aliases in positional + keyword_only
            for keyword in aliases
        }
        signature = StubSignature(
            HANDLERS[handler_name],
            tuple(parameter for parameter, *_ in positional),
            keywords,
            defaults,
        )
        signatures |= dict.fromkeys(bracex.expand(names), signature)
    return signatures
