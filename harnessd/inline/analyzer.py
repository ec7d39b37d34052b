"""Entry point for the analysis of code in every supported language except shell."""

import re
from contextlib import suppress

from harnessd.inline.calls import ControlFlowSignal
from harnessd.inline.frontends.registry import MAX_SOURCE_LENGTH, parse_source
from harnessd.inline.interpreter import Interpreter, StepLimitError
from harnessd.inline.sql import analyze_sql
from harnessd.inline.stubs import load_stub_library
from harnessd.model.analysis import Code, CommandResult
from harnessd.model.filesystem import FileSystem
from harnessd.model.values import UNKNOWN

# Signs of side effects in code that does not parse. Such code may still run, because the language's
# runtime may be newer than the parser.
_SIDE_EFFECT_PATTERN = re.compile(
    r"""(?<![-/])\b(rm|remove|unlink|rename|truncate|write_|writeFile|system|spawn|exec|eval|post)\w*\s*[('"$]
    |\b(shutil|subprocess|FileUtils|environ|env|ENV|secrets?|credentials|ssh|pem)\b
    |\.key['"]|,[ ]*['"][wa]b?['"]""",
    re.VERBOSE,
)


def analyze_inline_code(code: Code, filesystem: FileSystem) -> CommandResult:
    """Return the effects, nested commands and output sources of `code`, without running it."""
    if code.language == "sql":
        return analyze_sql(code)
    interpreter = Interpreter(
        code,
        filesystem,
        load_stub_library("javascript" if code.language == "typescript" else code.language),
    )
    recorder, source = interpreter.recorder, code.text.text
    if UNKNOWN in source and not source.strip(UNKNOWN + " \t\n;"):
        recorder.record_unreadable_code(
            f"run {code.language} code that cannot be resolved statically"
        )
    elif (node := parse_source(code.language, source)) is None:
        recorder.has_unknown_effects = True
        if _SIDE_EFFECT_PATTERN.search(source):
            reason = (
                f"is over {MAX_SOURCE_LENGTH} characters long"
                if len(source) > MAX_SOURCE_LENGTH
                else "does not parse"
            )
            recorder.record_unreadable_code(f"run {code.language} code that {reason}")
    else:
        try:
            with suppress(ControlFlowSignal):
                interpreter.evaluate_node(node)
        except StepLimitError, RecursionError:
            recorder.record_unreadable_code(f"run {code.language} code that is too long to analyze")
    return recorder.build_result()
