"""Recursive analysis of commands, and of the commands, code and script files that they run."""

import posixpath
from collections.abc import Callable

from msgspec.structs import replace

from harnessd.analysis.data_flow import DataFlowTracker
from harnessd.analysis.script_language import find_shebang_language
from harnessd.analysis.script_loader import ScriptLoader
from harnessd.analysis.shell_init_commands import is_shell_init_command
from harnessd.analysis.step_limiter import StepLimiter
from harnessd.analysis.step_recorder import StepRecorder, is_possible_secret
from harnessd.model.analysis import Code, Command, CommandResult, ScriptFile
from harnessd.model.effects import PowerUse, Search, UnknownEffect
from harnessd.model.filesystem import FileSystem, LimitExceededError
from harnessd.model.values import (
    EMPTY,
    UNKNOWN,
    AbstractString,
    TaintSource,
    collect_sources,
    join_strings,
)
from harnessd.programs.registry import ProgramRegistry
from harnessd.shell.interpreter.context import TERMINAL, CallSite, OutputStream
from harnessd.shell.interpreter.core import run_shell
from harnessd.shell.interpreter.invocation import get_stream_output
from harnessd.shell.limits import MAX_RECURSION, increment_depth
from harnessd.shell.state import FunctionDefinitions
from harnessd.shell.syntax.nodes import Node, ShellSyntaxError
from harnessd.shell.syntax.parser import parse_shell, parse_valid_prefix
lazy from harnessd.inline.analyzer import analyze_inline_code

type InterpretCallback = Callable[[Node, CallSite], None]


class Analyzer:
    """Analyzes one tool call. Implements the shell interpreter's `CommandVisitor`."""

    def __init__(self, filesystem: FileSystem, registry: ProgramRegistry) -> None:
        self.filesystem = filesystem
        self.registry = registry
        self.recorder = StepRecorder(filesystem)
        self.data_flow = DataFlowTracker(filesystem, self.recorder)
        self.loader = ScriptLoader(filesystem, self.recorder, self.data_flow)
        self.limiter = StepLimiter(self.recorder)
        self.exported_functions: dict[str, FunctionDefinitions] = {}
        # The members of `CommandVisitor` that are delegated.
        self.budget = self.recorder.budget
        self.begin_step = self.recorder.begin_step
        self.get_known_file_kind = self.recorder.get_known_file_kind
        self.pipes = self.data_flow.pipes
        self.read_redirect_input = self.data_flow.read_redirect_input
        self.record_sink = self.data_flow.record_sink
        self.report_effect = self.data_flow.report_effect
        self.limit_script_steps = self.limiter.limit_script_steps
        self.limit_loop_steps = self.limiter.limit_loop_steps

    def analyze_command_line(self, text: str, cwd: str) -> None:
        """Parse and interpret the shell command line `text` in the directory `cwd`."""
        try:
            node = parse_shell(text)
        except ShellSyntaxError as error:
            self.recorder.add_effect(
                _build_syntax_error_effect(error),
                CallSite(),
                self.recorder.begin_step((), cwd, CallSite()),
            )
            node = parse_valid_prefix(text)
        run_shell(
            node,
            Code("shell", AbstractString(text), cwd, arguments=(AbstractString(),)),
            CallSite(),
            self,
            TERMINAL,
        )

    def analyze_command(self, command: Command, site: CallSite, step: int) -> AbstractString:
        """Record the effects of `command` in `step`, and return its standard output."""
        inputs = collect_sources((*command.argv, command.stdin or EMPTY))
        handled_count = len(self.data_flow.handled_sources)
        output = self._analyze_program(command, inputs, site, step)
        if inputs:
            tracked_sources = {*output.sources, *self.data_flow.handled_sources[handled_count:]}
            self.data_flow.record_sink(
                [source for source in inputs if source not in tracked_sources], "use", site, step
            )
        return output

    def analyze_shell_code(
        self, code: AbstractString | str, site: CallSite, step: int, interpret: InterpretCallback
    ) -> None:
        """Analyze `code` that runs in the current shell: `eval`, `source`, a trap or an alias.

        `code` is shell text if it is an AbstractString, and a file path if it is a str.
        """
        site = replace(site, parent_index=step, depth=increment_depth(site.depth))
        if isinstance(code, str) and code not in self.pipes:
            if text := self.loader.load_script(code, site, step, is_shell_script=True):
                self._interpret_shell_text(
                    text,
                    replace(_build_script_call_site(code, site), is_sourced=True),
                    step,
                    interpret,
                )
        else:
            text = self.pipes[code] if isinstance(code, str) else code
            if dotenv_path := self.loader.find_dotenv_source(text):
                self.analyze_shell_code(dotenv_path, site, step, interpret)
            elif not self.loader.reject_downloaded_code(text, site, step):
                file = self.loader.find_source_file(text)
                nested_site = (
                    replace(_build_script_call_site(file, site), is_sourced=True)
                    if file
                    else replace(site, taint=text.sources)
                )
                self._interpret_shell_text(text, nested_site, step, interpret)

    def _analyze_program(
        self, command: Command, inputs: tuple[TaintSource, ...], site: CallSite, step: int
    ) -> AbstractString:
        name = command.argv[0]
        if name.text == UNKNOWN and self.loader.reject_downloaded_code(name, site, step):
            return AbstractString()
        if is_possible_secret(name, is_program_name=True):
            command = replace(
                command, argv=(AbstractString(UNKNOWN, name.sources), *command.argv[1:])
            )
        result = self.registry.describe_command(command, self.filesystem)
        if (
            command.stdin
            and command.stdin.sources
            and UnknownEffect(posixpath.basename(name.text)) in result.parts
        ):
            # An unknown program may be a filter that copies its input to its output.
            result.stdout = AbstractString(UNKNOWN, collect_sources([result.stdout, command.stdin]))
        output = self._analyze_result(result, inputs, command.is_output_consumed, site, step)
        if command.is_output_consumed and is_shell_init_command(command.argv):
            return AbstractString(UNKNOWN, (*output.sources, TaintSource("setup")))
        return output

    def _analyze_result(
        self,
        result: CommandResult,
        inputs: tuple[TaintSource, ...],
        is_output_consumed: bool,
        site: CallSite,
        step: int,
    ) -> AbstractString:
        """Record or recursively analyze each part of `result`, and return the combined output."""
        outputs = [
            self.data_flow.track_output(result.stdout, inputs, site, step)
            if result.stdout.sources
            else result.stdout
        ]
        for part_number, part in enumerate(result.parts, 1):
            if isinstance(part, Search):
                outputs.append(
                    AbstractString(
                        UNKNOWN * outputs[0].is_known,
                        self.data_flow.register_search(part, site, step),
                    )
                )
            elif not isinstance(part, Command | Code | ScriptFile):
                self.data_flow.report_effect(part, site, step)
            else:
                self.budget.steps.consume_units()
                is_remote = (
                    site.is_remote
                    or (part.code if isinstance(part, ScriptFile) else part).is_remote
                )
                is_last = site.is_last and part_number == len(result.parts)
                nested_site = replace(
                    site,
                    parent_index=step,
                    depth=increment_depth(site.depth),
                    is_last=is_last,
                    is_remote=is_remote,
                )
                outputs.append(
                    self._analyze_nested_part(
                        part,
                        is_output_consumed,
                        replace(nested_site, is_sourced=False, taint=()),
                        step,
                    )
                )
        return join_strings(outputs, "")

    def _analyze_nested_part(
        self, part: Command | Code | ScriptFile, is_output_consumed: bool, site: CallSite, step: int
    ) -> AbstractString:
        if isinstance(part, Command):
            if not part.argv:
                return EMPTY
            command = replace(part, is_remote=site.is_remote, is_output_consumed=is_output_consumed)
            return self.analyze_command(
                command, site, self.recorder.begin_step(command.argv, command.cwd, site)
            )
        if isinstance(part, ScriptFile):
            code = self._load_script_code(part, site, step)
            return (
                self._analyze_code(code, is_output_consumed, site, step)
                if code
                else AbstractString()
            )
        if part.language != "sql" and self.loader.reject_downloaded_code(part.text, site, step):
            return AbstractString()
        file = part.file or (
            self.loader.find_source_file(part.text) if part.language != "sql" else None
        )
        return self._analyze_code(replace(part, file=file), is_output_consumed, site, step)

    def _load_script_code(self, script: ScriptFile, site: CallSite, step: int) -> Code | None:
        code, path = script.code, script.path
        if path in self.pipes:
            is_rejected = code.language != "sql" and self.loader.reject_downloaded_code(
                self.pipes[path], site, step
            )
            return None if is_rejected else replace(code, text=self.pipes[path])
        text = self.loader.load_script(path, site, step, is_shell_script=code.language == "shell")
        if text is None:
            return replace(code, text=AbstractString()) if code.language == "sql" else None
        language = find_shebang_language(text.text) if script.uses_shebang else code.language
        if language is None:
            self.recorder.add_effect(UnknownEffect(posixpath.basename(path)), site, step)
            return None
        return replace(code, language=language, text=text, file=path, script=code.script or path)

    def _analyze_code(
        self, code: Code, is_output_consumed: bool, site: CallSite, step: int
    ) -> AbstractString:
        if code.file or code.script:
            frame_key = f"{code.file} {code.script}"
            if site.call_stack.count(frame_key) >= MAX_RECURSION:
                return AbstractString()
            site = replace(site, file=code.file or site.file, script=code.script or site.script)
            step = self.recorder.begin_step((), code.cwd, site)
            site = replace(site, parent_index=step, call_stack=(*site.call_stack, frame_key))
        code = replace(code, is_remote=site.is_remote)
        if code.language == "shell":
            stdout = OutputStream("kept", is_consumed=is_output_consumed)
            site = replace(
                site,
                taint=code.text.sources if code.file is None else _list_non_file_sources(code.text),
            )
            is_complete = self._interpret_shell_text(
                code.text,
                site,
                step,
                lambda node, node_site: run_shell(node, code, node_site, self, stdout),
            )
            return (
                get_stream_output(stdout)
                if is_complete
                else join_strings([get_stream_output(stdout), AbstractString()], "")
            )
        inputs = collect_sources([code.text, *code.arguments, code.stdin or EMPTY])
        return self._analyze_result(
            analyze_inline_code(code, self.filesystem), inputs, is_output_consumed, site, step
        )

    def _interpret_shell_text(
        self, text: AbstractString, site: CallSite, step: int, interpret: InterpretCallback
    ) -> bool:
        """Parse `text` and call `interpret` on its syntax tree.

        Return True if `text` was fully parsed and interpreted within the limits.
        """
        self.budget.text.consume_units(10 * len(text.text))
        if any(source.kind == "setup" for source in text.sources) and not text.text.strip(
            UNKNOWN + " \n;"
        ):
            return False
        is_fully_parsed = False
        try:
            node, is_fully_parsed = parse_shell(text.text), True
        except ShellSyntaxError as error:
            self.recorder.add_effect(_build_syntax_error_effect(error), site, step)
            node = parse_valid_prefix(text.text)
        except LimitExceededError:
            if site.file is None or site.file in self.recorder.written_paths:
                raise
            self.recorder.add_effect(UnknownEffect(site.file), site, step)
            return False
        with self.limiter.limit_script_steps(site, step):
            interpret(node, site)
            return is_fully_parsed
        return False


def _build_script_call_site(file: str, site: CallSite) -> CallSite:
    return replace(site, file=file, script=file, taint=(), call_stack=(*site.call_stack, file))


def _list_non_file_sources(code: AbstractString) -> tuple[TaintSource, ...]:
    return tuple(source for source in code.sources if source.kind != "file")


def _build_syntax_error_effect(error: ShellSyntaxError) -> PowerUse:
    return PowerUse("unreadable", "run shell text that does not parse", detail=str(error))
