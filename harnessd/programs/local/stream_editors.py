"""Handlers for sed, awk and jq, which analyze the filter's script."""

import re

from harnessd.model.effects import Copy
from harnessd.model.values import UNKNOWN, AbstractString, TaintSource
from harnessd.programs.context import STANDARD_OUTPUT, CommandContext
from harnessd.programs.local.filters import emit_variable_names_only

_SED_ADDRESS_PATTERN = r"(?:[\d$~+]+|/(?:\\.|[^/\\\n])*/I?)"
_SED_COMMAND_PATTERN = re.compile(
    rf"""[\s;{{}}]*+(?P<address>{_SED_ADDRESS_PATTERN}(?:,{_SED_ADDRESS_PATTERN})?)?[\s!{{]*+(?:
      s(?P<delimiter>[^\\\n])
      (?P<old>(?:\\.|(?!(?P=delimiter))[^\\])*+)(?P=delimiter)
      (?P<new>(?:\\.|(?!(?P=delimiter))[^\\])*+)(?P=delimiter)[gpiImMe\d]*
    | (?P<verb>[wWrRe])[ \t]*(?P<operand>[^\n]*)
    | [aic\#](?:\\.|[^\n])*+
    | [^;\n]*+)""",
    re.VERBOSE | re.DOTALL,
)
_VALUE_MASK_PATTERN = re.compile(
    r"(?:\^?\\?\((?:\[\^=\][*+]|\[[\w-]+\][*+])?=?\\?\))?=?\.(?:\*|\\?\+)\$?"
)
_AWK_STRING_PATTERN = r'"((?:\\.|[^"\\])*+)"'
_AWK_WRITE_PATTERN = re.compile(
    rf"\bprintf?\b(?:\"(?:\\.|[^\"\\])*+\"|[^;{{}}\">]){{0,500}}+"
    rf"(>>?)\s*{_AWK_STRING_PATTERN}\s*(?=[;}}\n])"
)
_AWK_RUN_PATTERN = re.compile(
    rf"\bsystem\s*\(\s*{_AWK_STRING_PATTERN}\s*(\))?"
    rf"|{_AWK_STRING_PATTERN}\s*\|\s*getline|[^|]\|\s*{_AWK_STRING_PATTERN}\s*[;}}]"
)
_AWK_READ_PATTERN = re.compile(rf"\bgetline\s*\w*\s*<\s*{_AWK_STRING_PATTERN}")
_JQ_STRUCTURE_QUERY_PATTERN = re.compile(
    r"\s*+(?:[\w.\[\]\"-]*+\s*+\|\s*+)*+"
    r"(?:keys(?:_unsorted)?(?:\[\])?|length|type|empty|has\([^()]*\))\s*"
)
_JQ_ENVIRONMENT_PATTERN = re.compile(r"(?:\$ENV|(?:^|[|(])\s*(?:str)?env)\b(?!\s*:)(?:[.(](\w+))?")


def _split_program_and_files(
    context: CommandContext, operands: list[AbstractString]
) -> tuple[str, list[AbstractString]]:
    if context.args.has_option("--expression", "--file"):
        file_scripts = [
            context.read_content(name).text for name in context.args.list_values("--file")
        ]
        return "\n".join([*context.args.list_option_texts("--expression"), *file_scripts]), operands
    return operands[0].text if operands else "", operands[1:]


def _record_in_place_edits(
    context: CommandContext, files: list[AbstractString], backup_suffix: str = ""
) -> None:
    for file in files:
        if backup_suffix:
            context.add_parts(
                Copy(
                    context.resolve_path(file.text), context.resolve_path(file.text + backup_suffix)
                )
            )
        context.record_write(file.text, "edit")


def describe_sed(context: CommandContext) -> None:
    operands, backup_suffix = context.operands, context.args.find_option_text("-i")
    if (
        backup_suffix == ""
        and operands
        and re.fullmatch(r"(\.(bak|orig|old|tmp|backup))?", operands[0].text)
    ):
        # On macOS, the backup suffix is a separate argument.
        backup_suffix, operands = operands[0].text, operands[1:]
    script, files = _split_program_and_files(context, operands)
    masks_values = False
    for command in _SED_COMMAND_PATTERN.finditer(script):
        verb, operand = command["verb"], command["operand"]
        if (
            command["old"]
            and not command["address"]
            and "=" in command["old"]
            and "&" not in command["new"]
        ):
            masks_values |= bool(_VALUE_MASK_PATTERN.fullmatch(command["old"]))
        elif verb == "e":
            context.add_shell_code(AbstractString(operand))
        elif verb in ("r", "R"):
            context.emit_sources(*context.list_sources([AbstractString(operand)]))
        elif verb and operand not in STANDARD_OUTPUT:
            context.record_write(
                operand, "replace", AbstractString(UNKNOWN, context.list_sources(files))
            )
    if backup_suffix is not None:
        _record_in_place_edits(context, files, backup_suffix)
    elif masks_values:
        emit_variable_names_only(context, files)
    else:
        context.emit_sources(*context.list_sources(files))


def describe_awk(context: CommandContext) -> None:
    program, operands = _split_program_and_files(context, context.operands)
    files = [operand for operand in operands if not re.match(r"\w+=", operand.text)]
    for match in _AWK_RUN_PATTERN.finditer(program):
        is_computed = match[1] is not None and not match[2]
        context.add_shell_code(
            AbstractString(
                (match[1] or match[3] or match[4] or "").replace('\\"', '"') + UNKNOWN * is_computed
            )
        )
    for redirect_operator, name in _AWK_WRITE_PATTERN.findall(program):
        if name not in STANDARD_OUTPUT:
            context.record_write(
                name,
                "append" if redirect_operator == ">>" else "replace",
                AbstractString(UNKNOWN, context.list_sources(files)),
            )
    context.emit_sources(
        *context.list_sources(
            [AbstractString(name) for name in _AWK_READ_PATTERN.findall(program)]
            or [AbstractString("")]
        )
    )
    for name in re.findall(r'\bENVIRON\b(?:\["(\w+)"\])?', program):
        context.emit_sources(TaintSource("variable", name) if name else TaintSource("environment"))
    actions = re.sub(r"length\s*\(\$\w+\)", "", program.partition("{")[2].replace("}", ";"))
    prints_line = not program.rstrip().endswith("}") or re.search(r"\bprint\s*([;|]|$)", actions)
    fields = set(re.findall(r"\$(\w+|\()", actions))
    if "inplace" in context.args.list_option_texts("-i"):
        _record_in_place_edits(context, files)
    elif not prints_line and not fields and not re.search("getline|substr|match|split", program):
        context.record_source_reads(context.list_sources(files), "inspect")
    elif not prints_line and fields == {"1"} and context.args.find_option_text("-F") == "=":
        emit_variable_names_only(context, files)
    else:
        context.emit_sources(*context.list_sources(files))


def describe_jq(context: CommandContext) -> None:
    operands = context.operands
    is_file = (
        bool(operands)
        and context.name != "jq"
        and context.get_kind(context.resolve_path(operands[0].text)) == "file"
    )
    program, files = (
        ("", operands)
        if is_file or context.args.has_option("-f")
        else _split_program_and_files(context, operands)
    )
    files = [] if context.args.has_option("--args", "--jsonargs") else files
    context.emit_sources(
        *(
            source
            for value in context.args.list_values("--arg", "--argjson")
            for source in value.sources
        )
    )
    for name in _JQ_ENVIRONMENT_PATTERN.findall(program):
        context.emit_sources(TaintSource("variable", name) if name else TaintSource("environment"))
    if context.args.has_option("-i"):
        return _record_in_place_edits(context, files[:1])
    sources = context.list_sources(
        [*(files or [AbstractString("-")]), *context.args.list_values("--rawfile")[1::2]]
    )
    return (
        context.record_source_reads(sources, "inspect")
        if _JQ_STRUCTURE_QUERY_PATTERN.fullmatch(program)
        else context.emit_sources(*sources)
    )
