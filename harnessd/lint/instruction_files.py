"""Audit the instruction files that agents read, such as AGENTS.md."""

import json
import re
import shlex
from collections.abc import Iterator
from pathlib import Path
from typing import Literal

from markdown_it import MarkdownIt
from msgspec import Struct

from harnessd.evaluation.policy_loader import LoadedPolicy
from harnessd.lint.policy_suggestions import iter_policy_suggestions
from harnessd.policy.layers import read_optional_text

INSTRUCTION_FILES = ("AGENTS.md", "CLAUDE.md", ".claude/CLAUDE.md")
MAX_LINES = 200
MAX_BYTES = 32 << 10  # Codex's default limit

_SHELL_FENCES = ("", "sh", "bash", "zsh", "shell", "console")
_TEST_COMMAND_PATTERN = re.compile(
    r"\b(tests?|pytest|tox|nox|jest|vitest|rspec|phpunit|ctest|unittest|check|verify)\b"
)
_BUILD_COMMAND_PATTERN = re.compile(
    r"\b(build|install|sync|ci|compile|package|tsc|cmake|setup|bootstrap|dev)\b|^make$"
)
_PATH_PATTERN = re.compile(r"(?:\./)?[\w.-]+(?:/[\w.-]+)*/?")
_SOURCE_SUFFIX_PATTERN = re.compile(
    r"\.(md|py|[cm]?[jt]sx?|go|rs|rb|java|kt|php|cs|sh|sql|toml|ya?ml|json)$"
)
_MAKE_TARGET_PATTERN = re.compile(r"^([^\s:=#][^:=#\n]*):(?!=)", re.MULTILINE)


class AuditFinding(Struct, frozen=True):
    file: str
    line: int
    kind: Literal["size", "commands", "path", "script", "enforceable"]
    message: str
    policy: str = ""  # TOML that would enforce it


class AuditResult(Struct):
    files: list[str]
    findings: list[AuditFinding]


class _MarkdownFragment(Struct, frozen=True):
    line: int
    kind: Literal["prose", "code", "link"]
    text: str


def audit_instruction_files(root: Path, loaded_policy: LoadedPolicy) -> AuditResult:
    files = list(
        {
            (root / name).resolve(): name
            for name in reversed(INSTRUCTION_FILES)
            if (root / name).is_file()
        }.values()
    )[::-1]
    findings: list[AuditFinding] = []
    commands: list[str] = []
    for name in files:
        text = read_optional_text(root / name) or ""
        if (line_count := len(text.splitlines())) > MAX_LINES or len(text.encode()) > MAX_BYTES:
            size = f"{line_count} lines and {len(text.encode()) >> 10} KiB"
            advice = (
                f"keep it under {MAX_LINES} lines and {MAX_BYTES >> 10} KiB, and link to the rest"
            )
            findings.append(AuditFinding(name, 1, "size", f"every session loads {size}; {advice}"))
        for fragment in _iter_fragments(text):
            findings += _check_fragment(fragment, name, root, loaded_policy)
            if fragment.kind == "code":
                commands.append(fragment.text)
    for pattern, purpose in (
        (_BUILD_COMMAND_PATTERN, "sets up or builds the project"),
        (_TEST_COMMAND_PATTERN, "runs the tests"),
    ):
        if files and not any(
            pattern.search(command) for command in commands if not _looks_like_path(command)
        ):
            findings.append(
                AuditFinding(files[0], 1, "commands", f"no command is given that {purpose}")
            )
    return AuditResult(files, list(dict.fromkeys(findings)))


def _iter_fragments(text: str) -> Iterator[_MarkdownFragment]:
    for block in MarkdownIt().parse(text):
        line = block.map[0] + 1 if block.map else 1
        if block.type in ("fence", "code_block") and block.info.strip().lower() in _SHELL_FENCES:
            for number, code in enumerate(
                block.content.splitlines(), line + (block.type == "fence")
            ):
                yield _MarkdownFragment(number, "code", code.strip().removeprefix("$ "))
        elif block.type == "inline":
            yield _MarkdownFragment(line, "prose", block.content.replace("\n", " "))
            for token in block.children or ():
                line += token.type.endswith("break")
                if token.type == "code_inline":
                    yield _MarkdownFragment(line, "code", token.content)
                elif token.type == "link_open":
                    yield _MarkdownFragment(
                        line, "link", str(token.attrs["href"]).partition("#")[0]
                    )


def _check_fragment(
    fragment: _MarkdownFragment, name: str, root: Path, loaded_policy: LoadedPolicy
) -> Iterator[AuditFinding]:
    if fragment.kind == "prose":
        for sentence, policy in iter_policy_suggestions(fragment.text, str(root), loaded_policy):
            yield AuditFinding(
                name, fragment.line, "enforceable", f'the policy could enforce "{sentence}"', policy
            )
        return
    try:
        argv = shlex.split(fragment.text, comments=True)
    except ValueError:
        return
    if "cd" in argv:  # Later paths are relative to another directory.
        return
    for word in argv:
        if _is_missing_path(
            word, root, (root / name).parent, is_link=fragment.kind == "link"
        ) and not loaded_policy.evaluator.is_blocked_path(str(root / word)):
            yield AuditFinding(name, fragment.line, "path", f"{word} does not exist")
    if problem := _describe_missing_script(argv, root):
        yield AuditFinding(name, fragment.line, "script", problem)


def _looks_like_path(text: str) -> bool:
    return "/" in text and " " not in text


def _is_missing_path(word: str, root: Path, file_directory: Path, is_link: bool) -> bool:
    """Return whether `word` is a path that exists under neither `root` nor `file_directory`.

    If `is_link` is true, `word` is a link target and always counts as a path. Otherwise, words like
    `origin/main` and `react/jsx-runtime` do not count, nor does a name without a slash, which may
    be in any directory.
    """
    if (
        not _PATH_PATTERN.fullmatch(word)
        or ".." in word
        or (root / word).exists()
        or (file_directory / word).exists()
    ):
        return False
    first, _, rest = word.partition("/")
    is_url = "." in first.strip(".") and not (root / first).is_dir()
    return is_link or (
        bool(rest)
        and not is_url
        and ((root / first).is_dir() or bool(_SOURCE_SUFFIX_PATTERN.search(word)))
    )


def _describe_missing_script(argv: list[str], root: Path) -> str | None:
    match argv:
        case ["npm" | "pnpm" | "yarn" | "bun", "run", script, *_] if re.fullmatch(
            r"\w[\w:-]*", script
        ):
            if script not in _list_package_scripts(root):
                return f"package.json has no script `{script}`"
        case ["make", target, *_] if re.fullmatch(r"\w[\w.-]*", target):
            names = ("GNUmakefile", "makefile", "Makefile")
            makefile = next(filter(None, (read_optional_text(root / name) for name in names)), "")
            targets = " ".join(_MAKE_TARGET_PATTERN.findall(makefile))
            has_dynamic_targets = re.search(r"^-?include ", makefile, re.MULTILINE) or re.search(
                r"(^| )[%$]", targets
            )
            if target not in targets.split() and not has_dynamic_targets:
                return f"the Makefile has no target `{target}`"
    return None


def _list_package_scripts(root: Path) -> list[str]:
    try:
        return list(json.loads(read_optional_text(root / "package.json") or "{}")["scripts"])
    except ValueError, KeyError, TypeError:
        return []
