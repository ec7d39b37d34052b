"""Handlers for grep, ripgrep, ag and ack."""

import re

import bracex

from harnessd.model.effects import Search, Selection
from harnessd.model.values import UNKNOWN, AbstractString, TaintSource
from harnessd.programs.context import STANDARD_INPUT, CommandContext
from harnessd.programs.local.archives import is_name_excluded
from harnessd.programs.local.filters import emit_variable_names_only, is_untainted_listing
from harnessd.programs.local.grep_matches import iter_matching_files
from harnessd.programs.local.regex_translation import RegexSyntax, is_cheap_regex, translate_regex
from harnessd.programs.local.static_output import emit_lines

_VARIABLE_NAME_REGEX_PATTERN = re.compile(
    r"\^(?:\[(?:\^#?=#?|[\w-]+)\][*+]?|\\w[*+]|\w)++(?:=|\(\?==\))?"
)
_EXTENSIONS_BY_TYPE = {
    "cpp": "cpp cc cxx hpp hh h",
    "c": "c h",
    "js": "js jsx mjs cjs vue",
    "markdown": "md markdown mdx",
    "python": "py",
    "ruby": "rb",
    "rust": "rs",
    "ts": "ts tsx cts mts",
    "typescript": "ts tsx",
    "yaml": "yaml yml",
}
_MAX_LINE_LENGTH = 200


def describe_grep(context: CommandContext) -> None:
    args = context.args
    is_fixed, is_extended = (
        args.has_option("-F") or context.name == "fgrep",
        args.has_option("-E", "-P") or context.name == "egrep",
    )
    is_recursive = (
        args.has_option("-r", "-R")
        or args.find_option_text("-d") == "recurse"
        or context.name == "rgrep"
    )
    selection = Selection(
        include=tuple(args.list_option_texts("--include")),
        exclude=(
            *args.list_option_texts("--exclude"),
            *(
                f"{name.removeprefix('./').rstrip('/')}/"
                for name in args.list_option_texts("--exclude-dir")
            ),
        ),
        follows_links=args.has_option("-R"),
    )
    syntax: RegexSyntax = "fixed" if is_fixed else "extended" if is_extended else "basic"
    _describe_search(
        context,
        syntax,
        selection if is_recursive else None,
        "--exclude={}",
        defaults_to_cwd=is_recursive,
    )


def describe_ripgrep(context: CommandContext) -> None:
    args = context.args
    globs = [
        glob
        for text in args.list_option_texts("-g", "--iglob")
        for glob in _expand_glob_braces(text)
    ]
    include_globs = [glob for glob in globs if not glob.startswith("!")]
    type_globs = [
        f"*.{extension}"
        for name in args.list_option_texts("-t")
        for extension in _EXTENSIONS_BY_TYPE.get(name, name).split()
    ]
    unrestricted_level = len(args.list_values("-u"))
    selection = Selection(
        include=() if "*.all" in type_globs else tuple(include_globs or type_globs),
        exclude=tuple(glob[1:] for glob in globs if glob.startswith("!")),
        # A file that matches an include glob is searched even if it is hidden or ignored.
        includes_hidden=bool(include_globs)
        or unrestricted_level > 1
        or args.has_option("--hidden"),
        includes_ignored=bool(include_globs)
        or unrestricted_level > 0
        or args.has_option("--no-ignore"),
        follows_links=args.has_option("--follow"),
    )
    _describe_search(
        context,
        "fixed" if args.has_option("-F") else "extended",
        selection,
        "-g '!{}'",
        defaults_to_cwd=context.command.stdin is None,
    )


def describe_ag(context: CommandContext) -> None:
    """Record the effects of a search with `ag` or `ack`.

    Unlike `ag`, `ack` searches hidden and ignored files by default.
    """
    args = context.args
    is_unrestricted = context.name != "ag" or args.has_option("-u")
    ignored_names = [
        text.removeprefix("is:")
        for text in args.list_option_texts("--ignore-file")
        if re.fullmatch(r"is:[^*?\[/!]+", text)
    ]
    selection = Selection(
        exclude=(*args.list_option_texts("--ignore"), *ignored_names),
        includes_hidden=is_unrestricted or args.has_option("--hidden"),
        includes_ignored=is_unrestricted or args.has_option("-U", "-a", "-t"),
    )
    remedy = "--ignore {}" if context.name == "ag" else "--ignore-file=is:{}"
    _describe_search(
        context,
        "fixed" if args.has_option("-Q") else "extended",
        selection,
        remedy,
        defaults_to_cwd=context.command.stdin is None,
    )


def _expand_glob_braces(glob: str) -> list[str]:
    try:
        return bracex.expand(glob, keep_escapes=True, limit=100) if "{" in glob else [glob]
    except bracex.ExpansionLimitException, RecursionError:
        return [] if glob.startswith("!") else ["*"]


def _describe_search(
    context: CommandContext,
    syntax: RegexSyntax,
    selection: Selection | None,
    remedy: str,
    defaults_to_cwd: bool,
) -> None:
    args = context.args
    if args.has_option("--files"):
        if context.command.is_output_consumed:
            _emit_file_names(context, context.operands or [AbstractString(".")], selection, None)
        return
    has_pattern_option = args.has_option("--regexp", "--file")
    raw_patterns = (
        args.list_option_texts("--regexp") if has_pattern_option else args.operand_texts[:1]
    )
    files = (context.operands if has_pattern_option else context.operands[1:]) or [
        AbstractString("." if defaults_to_cwd else "-")
    ]
    expressions = (
        None if args.has_option("--file") else _translate_patterns(context, raw_patterns, syntax)
    )
    # `--exclude` also applies to the files named as operands.
    if context.name.endswith("grep") and (excluded := args.list_option_texts("--exclude")):
        files = [
            file
            for file in files
            if not is_name_excluded(excluded, file.text)
            or context.find_tree_selection(context.resolve_path(file.text))
        ]
        if not files:
            return
    is_inverted = args.has_option("-v", "--passthru")
    if args.has_option("--files-with-matches", "--files-without-match", "--count", "--quiet"):
        _describe_match_listing(
            context,
            files,
            selection,
            None if args.has_option("--count", "--files-without-match", "-v") else expressions,
        )
        return
    for file in files:
        path = context.resolve_path(file.text)
        tree = context.find_tree_selection(path, selection) if selection else None
        if file.text in STANDARD_INPUT:
            _emit_filtered_stdin(context, context.read_content(file), expressions, is_inverted)
        elif tree or (len(files) > 1 and not is_inverted):
            context.add_parts(Search(path, None if is_inverted else expressions, tree, remedy))
        elif (
            args.has_option("-o")
            and expressions
            and all(map(_VARIABLE_NAME_REGEX_PATTERN.fullmatch, raw_patterns))
        ):
            emit_variable_names_only(context, [file])
        else:
            context.emit_sources(*context.list_sources([file]))


def _translate_patterns(
    context: CommandContext, raw_patterns: list[str], syntax: RegexSyntax
) -> tuple[str, ...] | None:
    """Return `raw_patterns` as Python regexes, or None if one cannot be translated."""
    args = context.args
    lines = [line for pattern in raw_patterns for line in pattern.split("\n")]
    is_smart_case = (args.has_option("--smart-case") or context.name == "ag") and all(
        line == line.lower() for line in lines
    )
    case_flag = "(?i)" if is_smart_case or args.has_option("-i") else ""
    template = (
        "^(?:{})$"
        if args.has_option("--line-regexp")
        else r"(?<!\w)(?:{})(?!\w)"
        if args.has_option("-w")
        else "{}"
    )
    expressions = [translate_regex(line, syntax) for line in lines]
    if None in expressions or any(line.startswith("(?") and template != "{}" for line in lines):
        return None
    return tuple(case_flag + template.format(expression) for expression in expressions)


def _describe_match_listing(
    context: CommandContext,
    files: list[AbstractString],
    selection: Selection | None,
    expressions: tuple[str, ...] | None,
) -> None:
    context.record_reads(files, "inspect")
    if context.command.is_output_consumed and not context.args.has_option("--count", "--quiet"):
        _emit_file_names(context, files, selection, expressions)


def _emit_file_names(
    context: CommandContext,
    files: list[AbstractString],
    selection: Selection | None,
    expressions: tuple[str, ...] | None,
) -> None:
    emit_lines(
        context,
        list(iter_matching_files(context, files, selection, expressions)),
        "\0" if context.args.has_option("--null") else "\n",
    )


def _emit_filtered_stdin(
    context: CommandContext,
    stdin: AbstractString,
    expressions: tuple[str, ...] | None,
    is_inverted: bool,
) -> None:
    is_cheap = (
        expressions
        and all(map(is_cheap_regex, expressions))
        and not context.args.has_option("-A", "-B", "-C")
    )
    compiled = [re.compile(expression) for expression in expressions or ()] if is_cheap else []

    def can_print_line(line: str) -> bool:
        if not compiled or UNKNOWN in line or len(line) > _MAX_LINE_LENGTH:
            return True
        return any(expression.search(line) for expression in compiled) != is_inverted

    if is_untainted_listing(stdin) and not context.args.has_option("-o", "-n"):
        context.stdout = AbstractString(
            "".join(f"{line}\n" for line in stdin.text.splitlines() if can_print_line(line))
        )
    for source in stdin.sources:
        if source.kind == "process" and not is_inverted:
            context.emit_sources(
                TaintSource(
                    "process", " ".join(expressions or ()).replace("[", "").replace("]", "")
                )
            )
        elif source == TaintSource("environment") and expressions and is_cheap and not is_inverted:
            alternation = "|".join(expression.removeprefix("(?i)") for expression in expressions)
            context.emit_sources(
                TaintSource("environment", "(?i)" * expressions[0].startswith("(?i)") + alternation)
            )
        else:
            context.emit_sources(source)
