"""The `harnessd replay` command."""

import os
from pathlib import Path
from typing import Annotated

import typer
lazy from rich.console import Console
lazy from rich.progress import Progress

from harnessd.cli.output import JsonFlag, print_json, print_line
from harnessd.cli.project_helpers import get_current_paths
from harnessd.model.hosts import HOST_LAYOUTS
from harnessd.support.errors import HarnessError
from harnessd.support.text import escape_control_characters
lazy from harnessd.evaluation.policy_loader import PolicyLoader
lazy from harnessd.reports.replay import LabelCounts, replay_transcripts


def replay_sessions(
    transcript_paths: Annotated[
        list[Path] | None,
        typer.Argument(
            metavar="TRANSCRIPT",
            help="Files or directories. Default: all of Claude Code's.",
            show_default=False,
        ),
    ] = None,
    policy_path: Annotated[
        Path | None,
        typer.Option("--policy", help="Evaluate this file instead of the active policy."),
    ] = None,
    as_json: JsonFlag = False,
) -> None:
    """Show the calls in past Claude Code sessions that a policy would have asked about or denied.

    Nothing is run or written.
    """
    if policy_path:
        PolicyLoader(get_current_paths()).load_policy_file(policy_path)
    user_directory = HOST_LAYOUTS["claude"].locate_user_directory(str(Path.home()), os.environ)
    files = _list_transcript_files(transcript_paths or [Path(user_directory, "projects")])
    console = Console(stderr=True)
    # Disable the refresh thread, because the worker processes are forked.
    with Progress(
        console=console, transient=True, auto_refresh=False, disable=not console.is_terminal
    ) as progress:
        progress_task = progress.add_task("Replaying", total=len(files))
        result = replay_transcripts(
            files,
            policy_path,
            lambda completed_count, call_count: progress.update(
                progress_task,
                completed=completed_count,
                description=f"{call_count:,} calls",
                refresh=True,
            ),
        )
    if not (call_count := result.decisions.total()):
        raise HarnessError(
            f"The {len(files)} files contain no tool calls. Pass Claude Code's .jsonl transcripts."
        )
    if as_json:
        fields = {name: getattr(result, name) for name in result.__struct_fields__}
        print_json({"transcripts": len(files), "calls": call_count, **fields})
        return
    counts = ", ".join(
        f"{result.decisions[decision]:,} {decision}" for decision in ("allow", "ask", "deny")
    )
    print_line(
        f"{call_count:,} calls in {len(files):,} transcripts, evaluated against the current files: "
        f"{counts}"
    )
    _print_label_counts("Would have been asked about or denied", result.stopped)
    if policy_path:
        _print_label_counts("Differs from the active policy", result.differences)


def _list_transcript_files(paths: list[Path]) -> list[Path]:
    for path in paths:
        if not path.exists():
            raise HarnessError(f"{path} does not exist. Pass the transcripts to replay.")
    return [
        file
        for path in paths
        for file in (sorted(path.rglob("*.jsonl")) if path.is_dir() else [path])
    ]


def _print_label_counts(title: str, label_counts: LabelCounts) -> None:
    print_line()
    print_line(f"{title}:" + ("" if label_counts.counts else " nothing"))
    for label, count in sorted(label_counts.counts.items(), key=lambda item: -item[1]):
        print_line(f"{count:>8,}  {label}")
        for example in label_counts.examples[label]:
            print_line(f"            {escape_control_characters(example, 110)}")


COMMAND = replay_sessions
