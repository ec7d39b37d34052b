"""Entry point of the analysis: converts a tool call's requests to steps with effects."""

from msgspec.structs import replace

from harnessd.analysis.analyzer import Analyzer
from harnessd.analysis.data_flow import build_path_source
from harnessd.analysis.tool_effects import list_request_effects
from harnessd.model.analysis import Analysis, Command, Step
from harnessd.model.effects import PowerUse, Search
from harnessd.model.filesystem import FileSystem, LimitExceededError
from harnessd.model.tool_calls import ReadFile, Request, RunShell, SearchFiles, ToolCall
from harnessd.model.values import AbstractString
from harnessd.programs.registry import ProgramRegistry
from harnessd.shell.interpreter.context import CallSite


def analyze_call(call: ToolCall, filesystem: FileSystem, registry: ProgramRegistry) -> Analysis:
    """Return the steps and effects of every request in `call`.

    If an analysis limit is exceeded, append an `unreadable` effect to the steps already recorded.
    Those steps are kept because one may require `deny` rather than `ask`.
    """
    analyzer = Analyzer(filesystem, registry)
    try:
        for request in call.requests:
            _analyze_request(request, call, analyzer)
    except (LimitExceededError, RecursionError) as error:
        exceeded_limit = (
            error if isinstance(error, LimitExceededError) else "too many levels of nesting"
        )
        analyzer.recorder.steps.append(
            Step(
                (),
                call.cwd,
                [PowerUse("unreadable", "do more than can be checked", detail=str(exceeded_limit))],
            )
        )
    return Analysis(analyzer.recorder.steps)


def _analyze_request(request: Request, call: ToolCall, analyzer: Analyzer) -> None:
    if isinstance(request, RunShell) and not request.powershell:
        analyzer.analyze_command_line(request.command, call.cwd)
        return
    site = CallSite()
    step = analyzer.begin_step((), call.cwd, site)
    if isinstance(request, ReadFile):
        analyzer.record_sink([build_path_source(request.path)], "show", site, step)
    elif isinstance(request, SearchFiles):
        output = analyzer.analyze_command(_build_ripgrep_command(request, call.cwd), site, step)
        analyzer.record_sink(output.sources, "show", site, step)
        effects = analyzer.recorder.steps[step].effects
        effects[:] = [
            replace(effect, remedy="!{}") if isinstance(effect, Search) else effect
            for effect in effects
        ]
    else:
        for effect in list_request_effects(request, call, analyzer.filesystem):
            analyzer.report_effect(effect, site, step)


def _build_ripgrep_command(search: SearchFiles, cwd: str) -> Command:
    argv = ["rg", "--hidden", *(argument for glob in search.globs for argument in ("--glob", glob))]
    argv += ["--type", search.file_type] if search.file_type else []
    argv += ["--ignore-case"] if search.ignore_case else []
    argv += [] if search.shows_lines else ["--files-with-matches"]
    return Command(
        tuple(map(AbstractString, [*argv, "--regexp", search.pattern, "--", search.path])),
        cwd,
        is_output_consumed=False,
    )
