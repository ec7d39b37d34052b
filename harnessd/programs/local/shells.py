"""Handlers for shells, and for wrappers that set variables or run command strings."""

import re
import shlex
from collections.abc import Sequence

from msgspec.structs import replace

from harnessd.model.analysis import ScriptFile
from harnessd.model.values import EMPTY, AbstractString, TaintSource
from harnessd.programs.context import STANDARD_INPUT, CommandContext

_ASSIGNMENT_PATTERN = re.compile(r"([A-Za-z_][\w.-]*)=(.*)", re.DOTALL)


def describe_shell(context: CommandContext) -> None:
    # `+x` disables an option, and has the same syntax as `-x`.
    argv = [
        AbstractString("-" + argument.text[1:])
        if re.fullmatch(r"\+[a-bd-mo-zO]+", argument.text)
        else argument
        for argument in context.command.argv[1:]
    ]
    args = context.args.parser.parse_argv(argv, stop_after_operands=1)
    script, *rest = args.operands or [AbstractString("-")]
    if args.has_option("-n", "--version"):
        return
    if context.args.has_option("-x") or "xtrace" in context.args.list_option_texts("-o"):
        context.command = replace(
            context.command, env=context.command.env | {"SHELLOPTS": AbstractString("xtrace")}
        )
    if args.has_option("-c") and args.operands:
        code = context.build_code("shell", script, rest[1:])
        context.add_parts(replace(code, argv0=rest[0]) if rest else code)
        context.stdout = EMPTY
    elif args.has_option("-s") or script.text in STANDARD_INPUT:
        context.add_shell_code(context.stdin, args.operands if args.has_option("-s") else rest)
    else:
        context.add_parts(
            ScriptFile(
                context.resolve_path(script.text),
                context.build_code("shell", AbstractString(), rest),
            )
        )
        context.stdout = EMPTY
        if context.args.has_option("-x", "-v"):  # each line is printed as it runs
            context.emit_sources(*context.list_sources([script]))


def _split_assignments(
    argv: Sequence[AbstractString],
) -> tuple[dict[str, AbstractString], Sequence[AbstractString]]:
    assignments = {}
    for index, argument in enumerate(argv):
        if match := _ASSIGNMENT_PATTERN.fullmatch(argument.text):
            assignments[match[1]] = AbstractString(match[2], argument.sources)
        # Arguments expanded from a file are assignments, as in `env $(cat .env) …`.
        elif argument.text != "-" and not any(source.kind == "file" for source in argument.sources):
            return assignments, argv[index:]
    return assignments, []


def describe_env_wrapper(context: CommandContext) -> None:
    """Add the operands as a command, applying any leading `NAME=value` assignments."""
    assignments, argv = _split_assignments(context.operands)
    context.add_command(argv, env=context.command.env | assignments)


def describe_env(context: CommandContext) -> None:
    try:
        split_argv = [
            AbstractString(argument, value.sources)
            for value in context.args.list_values("-S")
            for argument in shlex.split(value.text)
        ]
    except ValueError:
        split_argv = [AbstractString()]
    assignments, argv = _split_assignments([*split_argv, *context.operands])
    env = {} if context.args.has_option("-i") else context.command.env
    env = {
        name: value
        for name, value in env.items()
        if name not in context.args.list_option_texts("-u")
    } | assignments
    if argv:
        context.add_command(argv, env=env)
    else:
        context.emit_sources(*(source for value in env.values() for source in value.sources))
        context.emit_sources(*[TaintSource("environment")] * (not context.args.has_option("-i")))


def describe_concurrently_command(context: CommandContext) -> None:
    """Add each operand as shell code, expanding the shorthand `npm:x` to `npm run x`."""
    for operand in context.operands:
        context.add_shell_code(
            AbstractString(
                re.sub(r"^(npm|yarn|pnpm|bun):", r"\1 run ", operand.text), operand.sources
            )
        )


def describe_send_keys(context: CommandContext) -> None:
    """Add the keys that tmux or screen sends, up to the last Enter, as shell code.

    Control and cursor keys are dropped.
    """
    keys = [
        "\n" if key.text in ("Enter", "C-m", "KPEnter") else key.text for key in context.operands
    ]
    typed_text = "".join(
        key for key in keys if not re.fullmatch(r"[CM]-.|Escape|Up|Down|Left|Right|Tab|BSpace", key)
    )
    line = typed_text.rpartition("\n")[0]
    if line:
        # The keys may be text for another program, so only statically resolved effects count, as in
        # a script file.
        context.add_parts(
            replace(context.build_code("shell", AbstractString(line)), file="typed keys")
        )


def describe_flock(context: CommandContext) -> None:
    argv = context.operands[1:]
    if len(argv) > 1 and argv[0].text in ("-c", "--command"):
        context.add_shell_code(argv[1])
    else:
        context.add_command(argv)


def describe_script(context: CommandContext) -> None:
    """Describe `script`, which takes its command from `-c` on Linux and from operands on macOS."""
    trailing_args = context.args.parser.parse_argv(context.operands[1:], stop_after_operands=1)
    context.record_write(
        context.args.operand_texts[0] if context.operands else "typescript", "replace"
    )
    for text in (*context.args.list_values("-c"), *trailing_args.list_values("-c")):
        context.add_shell_code(text)
    context.add_command(trailing_args.operands)
