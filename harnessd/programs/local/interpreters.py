"""Handlers that find the code that a Python, Node, Deno, Ruby, Perl or PHP command runs."""

import posixpath
import re
from collections.abc import Sequence

from harnessd.model.analysis import Language, ScriptFile
from harnessd.model.effects import ForbiddenEffect, UnknownEffect
from harnessd.model.values import EMPTY, UNKNOWN, AbstractString, join_strings
from harnessd.programs.context import STANDARD_INPUT, CommandContext
from harnessd.programs.option_parser import OptionParser
from harnessd.programs.unknown import describe_unknown_command

# Framework entry points are described by their subcommands; their source has no useful effects.
_FRAMEWORK_ENTRY_POINTS = {"manage.py", "setup.py", "rails", "rake", "artisan", "ace"}
_PYTHON_CODE_OPTION_PATTERN = re.compile(r"-[bBdEiIOPqsSuvx]*([cm])(.*)", re.DOTALL)
_PYTHON_OPTIONS = OptionParser("-W= -X= --check-hash-based-pycs= -V|--version -h|--help")
# Debuggers and profilers: modules that run the script in their arguments.
_SCRIPT_RUNNER_MODULES = {"pdb", "ipdb", "cProfile", "profile", "trace", "memory_profiler"}
_SCRIPT_RUNNER_OPTIONS = OptionParser("-c|--command= -o|--outfile= -s|--sort=")
_PERL_NUMERIC_OPTION_PATTERN = re.compile(r"^(-[a-z]*?[l0])(?:x[0-9a-f]+|[0-7]+)")
_SCRIPTING_OPTIONS = OptionParser("-e|-E= -i? -I= -M|-m? -r= -F? -C? -x? -W? -h|--help")
_NODE_SUFFIXES = ("", ".js", ".ts", ".mjs", ".cjs", "/index.js", "/index.ts")


def _add_inline_code(
    context: CommandContext,
    language: Language,
    text: AbstractString,
    arguments: Sequence[AbstractString],
) -> None:
    context.add_parts(context.build_code(language, text, arguments))
    context.stdout = EMPTY


def _add_script(
    context: CommandContext,
    language: Language,
    operands: Sequence[AbstractString],
    suffixes: Sequence[str] = ("",),
) -> None:
    """Add the file named by the first of `operands`, or stdin, as a script in `language`.

    A framework entry point is added as a command instead. With neither a file nor stdin, an unknown
    effect is recorded.
    """
    if not operands or operands[0].text in STANDARD_INPUT:
        if context.command.stdin is None:
            context.add_parts(UnknownEffect(context.name))
        else:
            _add_inline_code(context, language, context.command.stdin, operands[1:])
    elif (name := posixpath.basename(operands[0].text)) in _FRAMEWORK_ENTRY_POINTS:
        context.add_command([AbstractString(name), *operands[1:]])
    else:
        path = context.resolve_path(operands[0].text)
        path = next(
            (path + suffix for suffix in suffixes if context.get_kind(path + suffix) == "file"),
            path,
        )
        language = (
            "typescript"
            if language == "javascript" and path.endswith((".ts", ".mts", ".cts"))
            else language
        )
        context.add_parts(
            ScriptFile(path, context.build_code(language, AbstractString(), operands[1:]))
        )
        context.stdout = EMPTY


def describe_python(context: CommandContext) -> None:
    """Add the inline code (`-c`), module (`-m`) or script that `python` runs.

    `-c` and `-m` terminate option parsing, which a program table cannot express.
    """
    argv = context.command.argv[1:]
    parsed = _PYTHON_OPTIONS.parse_argv(argv, stop_after_operands=1)
    for index, argument in enumerate(argv[: len(argv) - len(parsed.operands)]):
        if match := _PYTHON_CODE_OPTION_PATTERN.fullmatch(argument.text):
            option_value, *rest = (
                (AbstractString(match[2], argument.sources), *argv[index + 1 :])
                if match[2]
                else argv[index + 1 :] or [EMPTY]
            )
            return (
                _add_inline_code(context, "python", option_value, rest)
                if match[1] == "c"
                else _add_python_module(context, option_value, rest)
            )
    if not parsed.has_option("-V", "-h"):
        _add_script(context, "python", parsed.operands, ("", "/__main__.py"))
    return None


def _add_python_module(
    context: CommandContext, name: AbstractString, arguments: Sequence[AbstractString]
) -> None:
    if name.text in _SCRIPT_RUNNER_MODULES:
        args = _SCRIPT_RUNNER_OPTIONS.parse_argv(arguments, stop_after_operands=1)
        return context.add_command(
            [
                AbstractString("python"),
                *[AbstractString("-m")] * args.has_option("-m"),
                *args.operands,
            ]
        )
    module_path = context.resolve_path(name.text.replace(".", "/"))
    for path in (f"{module_path}.py", f"{module_path}/__main__.py"):
        if context.get_kind(path) == "file":
            return _add_script(context, "python", [AbstractString(path), *arguments])
    return context.add_command([name, *arguments])


def describe_node(context: CommandContext) -> None:
    args = context.args
    operands = args.operands
    for name in args.list_option_texts("--require", "--import"):
        if name.startswith((".", "/")):
            _add_script(context, "javascript", [AbstractString(name)], _NODE_SUFFIXES)
        else:
            _add_inline_code(context, "javascript", AbstractString(f"require({name!r})"), ())
    code = args.list_values("--eval")[-1:]
    if args.has_option("--print") and not code:
        code, operands = operands[:1], operands[1:]
    if code:
        _add_inline_code(
            context,
            "javascript",
            _wrap_code_in_console_log(code[0]) if args.has_option("--print") else code[0],
            operands,
        )
    else:
        is_watch_mode = context.name == "tsx" and args.operand_texts[:1] == ["watch"]
        _add_script(context, "javascript", operands[is_watch_mode:], _NODE_SUFFIXES)


def _wrap_code_in_console_log(code: AbstractString) -> AbstractString:
    """Wrap `code` to print the value of its last statement, as `node -p` does.

    Entirely unknown `code` is returned unchanged.
    """
    escaped_code = code.text.replace("\\", "\\\\").replace('"', '\\"').replace("\n", "\\n")
    return (
        AbstractString(f'console.log(eval("{escaped_code}"))', code.sources)
        if code.text != UNKNOWN
        else code
    )


def describe_perl_or_ruby(context: CommandContext) -> None:
    """Describe perl or ruby, which have the same options."""
    language: Language = "perl" if context.name.startswith("perl") else "ruby"
    argv = [
        AbstractString(_PERL_NUMERIC_OPTION_PATTERN.sub(r"\1", argument.text), argument.sources)
        for argument in context.command.argv[1:]
    ]
    args = _SCRIPTING_OPTIONS.parse_argv(argv, stop_after_operands=1)
    if args.has_option("-c", "-h") or (
        args.has_option("-v", "-V") and not args.has_option("-e") and not args.operands
    ):
        return
    if args.has_option("-S"):
        context.add_command(args.operands)
        return
    if language == "ruby" and (directory := args.find_option_text("-C")):
        context.cwd = context.resolve_path(directory)
    inputs = args.operands if args.has_option("-e") else args.operands[1:]
    is_in_place = args.has_option("-i") and bool(inputs)
    if args.has_option("-e"):
        _add_inline_code(
            context,
            language,
            join_strings(args.list_values("-e"), "\n"),
            () if is_in_place else inputs,
        )
    else:
        _add_script(context, language, args.operands)
    if is_in_place:
        for name in inputs:
            context.record_write(name.text, "edit")
    elif args.has_option("-p"):
        context.emit_sources(*context.list_sources(inputs))


def describe_deno(context: CommandContext) -> None:
    if context.args.operand_texts[:1] == ["eval"] and len(context.args.operands) > 1:
        _add_inline_code(context, "typescript", context.args.operands[1], context.args.operands[2:])
    elif context.operands and "://" in context.operands[0].text:
        context.add_parts(ForbiddenEffect("run_download", "run code directly from a download"))
    else:
        _add_script(context, "typescript", context.operands)


def describe_php(context: CommandContext) -> None:
    """Describe php by analyzing `-r` code as Perl; script files are not analyzed.

    Simple PHP statements are valid Perl once `echo` is replaced with `print`.
    """
    script = context.operands[0].text if context.operands else ""
    if code := context.args.list_values("-r"):
        _add_inline_code(
            context,
            "perl",
            AbstractString(re.sub(r"\becho\b", "print", code[0].text), code[0].sources),
            context.operands,
        )
    elif (
        posixpath.basename(script) in (*_FRAMEWORK_ENTRY_POINTS, "console", "composer.phar")
        or "vendor/bin/" in script
    ):
        context.add_command(
            [
                AbstractString(posixpath.basename(script).removesuffix(".phar")),
                *context.operands[1:],
            ]
        )
    elif not script and any(source.kind == "download" for source in context.stdin.sources):
        context.add_parts(ForbiddenEffect("run_download", "run code directly from a download"))
    else:
        describe_unknown_command(context)
