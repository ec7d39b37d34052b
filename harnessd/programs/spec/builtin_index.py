"""An index of the built-in tables by program name. Each entry is parsed on first use."""

import re
import tomllib
from functools import cache
from pathlib import Path

import msgspec

from harnessd.programs.spec.patterns import build_glob_matcher
from harnessd.programs.spec.schema import CompiledProgram, ProgramSpec

TABLES_DIRECTORY = Path(__file__).parent.parent / "tables"
_HEADER_PATTERN = re.compile(r'^\[("[^"\n]+"|[\w-]+)\]', re.MULTILINE)
_ALIASES_PATTERN = re.compile(r'^aliases = "+([^"]*)"', re.MULTILINE)
_VERSION_SUFFIX_PATTERN = re.compile(r"@[^/]*$|\.exe$|-?\d+(\.\d+)*$")


def parse_program_specs(text: str) -> dict[str, ProgramSpec]:
    """Parse the TOML `text` into specs by program name.

    Raises ValueError, with the entry's name if an entry is invalid.
    """
    entries = {}
    for name, fields in tomllib.loads(text).items():
        try:
            entries[name] = msgspec.convert(fields, ProgramSpec)
        except msgspec.ValidationError as error:
            raise ValueError(f"[{name}]: {error}") from error
    return entries


def list_name_variants(name: str) -> tuple[str, ...]:
    """Return `name` as written, in lowercase, and without a version or `.exe` suffix.

    The variants let a lookup resolve `pip3.12`, `prisma@5` and, on a case-insensitive file system,
    `RM`.
    """
    return name, name.lower(), _VERSION_SUFFIX_PATTERN.sub("", name.lower())


@cache
def _compile_section(section: str) -> CompiledProgram:
    (entry,) = parse_program_specs(section).values()
    return CompiledProgram(entry, is_trusted=True)


class BuiltinProgramIndex:
    def __init__(self) -> None:
        self._sections: dict[str, str] = {}
        for table in sorted(TABLES_DIRECTORY.rglob("*.toml")):
            text = table.read_text("utf-8")
            headers = list(_HEADER_PATTERN.finditer(text))
            for header, end in zip(
                headers, [*(next_header.start() for next_header in headers[1:]), None], strict=False
            ):
                section = text[header.start() : end]
                aliases = _ALIASES_PATTERN.search(section)
                for name in (header[1].strip('"'), *(aliases[1].split() if aliases else ())):
                    self._sections[name] = section
        self._globs = [
            (build_glob_matcher(name), section)
            for name, section in self._sections.items()
            if "*" in name
        ]

    def __contains__(self, name: str) -> bool:
        return name in self._sections

    def find_program(self, name: str) -> CompiledProgram | None:
        """Return the built-in program that matches `name`, or None if there is none."""
        section = next(filter(None, map(self._sections.get, list_name_variants(name))), None)
        section = section or next(
            (section for matcher, section in self._globs if matcher(name)), None
        )
        return _compile_section(section) if section else None


get_builtin_index = cache(BuiltinProgramIndex)
