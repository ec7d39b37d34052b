"""The handler for `harnessd task` and `harnessd relay`, which exposes acceptance commands.

An acceptance command is evaluated like any other shell command.
"""

from collections.abc import Iterator

import msgspec

from harnessd.model.effects import ForbiddenEffect, PowerUse, Write
from harnessd.model.tasks import LEDGER_FILE, Ledger
from harnessd.model.values import UNKNOWN, AbstractString
from harnessd.programs.context import CommandContext
from harnessd.programs.option_parser import OptionParser
from harnessd.support.locations import PROJECT_DIRECTORY
from harnessd.support.paths import iter_ancestors

_OPTIONS = OptionParser(
    "--accept= --criterion= --priority= --after= --tier= --route= --cites= --note= "
    "--timeout= --chosen= --why= --waiting= --question= --answer= --wait="
)
_READ_ONLY_SUBCOMMANDS = {("task", "list"), ("task", "show"), ("task", "next"), ("relay", "status")}
_USER_ONLY_SUMMARIES = {
    ("task", "reject"): "drop a task",
    ("relay", "end"): "abandon a chain and its open tasks",
}
_SEPARATOR = "\x1e"


def describe_harnessd_task_or_relay(context: CommandContext) -> None:
    args = _OPTIONS.parse_argv(context.command.argv[1:])
    group, verb, name = (*args.operand_texts, "", "")[:3]
    if not verb or (group, verb) in _READ_ONLY_SUBCOMMANDS:
        return
    if UNKNOWN in verb or (
        verb in ("edit", "verify") and UNKNOWN in "".join([*args.operand_texts, *dict(args.flags)])
    ):
        context.add_parts(
            PowerUse(
                "unreadable", f"run a `harnessd {group}` command that cannot be resolved statically"
            )
        )
    elif (group, verb) in _USER_ONLY_SUMMARIES:
        context.add_parts(
            ForbiddenEffect(
                "guard", f"{_USER_ONLY_SUMMARIES[group, verb]}, which only a user may do"
            )
        )
    elif args.has_option("--record"):
        context.add_parts(
            ForbiddenEffect("guard", "record its own verification result, which only a user may do")
        )
    elif group == "task" and verb in ("start", "verify"):
        _add_acceptance_commands(context, name, skips_started_tasks=verb == "start")
    elif (
        group == "task"
        and verb == "edit"
        and args.has_option("--accept")
        and _has_task_started(context, name)
    ):
        context.add_parts(
            ForbiddenEffect(
                "guard", "change the acceptance command of a started task, which only a user may do"
            )
        )
    elif verb == "import" or (group, verb) == ("relay", "next"):
        _store_pending_acceptance(context, UNKNOWN)
    elif group == "relay" and verb == "start":
        for task_text in args.operand_texts[2:]:
            _store_pending_acceptance(
                context, task_text.partition("accept:")[2] if UNKNOWN not in task_text else UNKNOWN
            )
    elif args.has_option("--accept"):
        _store_pending_acceptance(
            context, args.find_option_text("--accept") or "", name if verb == "edit" else ""
        )


def _add_acceptance_commands(context: CommandContext, name: str, skips_started_tasks: bool) -> None:
    commands: list[tuple[str, str]] = []
    is_task_in_ledger = False
    for directory, ledger in _iter_ledgers(context):
        if ledger is None or UNKNOWN in name:
            context.add_parts(
                PowerUse(
                    "unreadable", "run an acceptance command that cannot be read from the ledger"
                )
            )
            return
        tasks = (
            [task for task in [ledger.find_task(name)] if task]
            if name
            else ledger.list_in_progress_tasks()
        )
        is_task_in_ledger = is_task_in_ledger or bool(name and tasks)
        commands += [
            (task.acceptance_command, directory)
            for task in tasks
            if not (skips_started_tasks and task.has_started)
        ]
    commands += [
        (command, _get_acceptance_directory(context))
        for edited_task, command in _list_pending_acceptances(context)
        if not is_task_in_ledger
        or UNKNOWN in edited_task
        or edited_task.casefold() == name.strip().casefold()
    ]
    for command, context.cwd in dict.fromkeys(commands):
        context.add_shell_code(AbstractString(command))
    _store_pending_acceptance(context, "", f"started {name}")


def _has_task_started(context: CommandContext, name: str) -> bool:
    if UNKNOWN in name or any(
        record.casefold() == f"started {name.strip()}".casefold()
        for record, _ in _list_pending_acceptances(context)
    ):
        return True
    return any(
        ledger is None or ((task := ledger.find_task(name)) and task.has_started)
        for _, ledger in _iter_ledgers(context)
    )


def _iter_ledgers(context: CommandContext) -> Iterator[tuple[str, Ledger | None]]:
    """Yield `(acceptance_directory, ledger)` for each ledger that the command may open.

    `ledger` is None if the file cannot be read or parsed.
    """
    if UNKNOWN in context.cwd or context.command.is_remote:
        yield context.cwd, None
        return
    nearest_root = next(
        directory
        for directory in iter_ancestors(context.cwd)
        if directory == "/" or context.get_kind(f"{directory}/{PROJECT_DIRECTORY}") == "directory"
    )
    # A worktree may have a tracked copy of the ledger, but uses the project's ledger.
    for root, directory in (
        {nearest_root: nearest_root}
        | {context.filesystem.paths.root: _get_acceptance_directory(context)}
    ).items():
        if (
            content := context.filesystem.read_content(f"{root}/{PROJECT_DIRECTORY}/{LEDGER_FILE}")
        ) is not None:
            try:
                yield (
                    directory,
                    msgspec.json.decode(content.text.removeprefix("\ufeff"), type=Ledger),
                )
            except ValueError:
                yield directory, None


def _get_acceptance_directory(context: CommandContext) -> str:
    """Return the directory in which acceptance commands run.

    This is the project root or, if the cwd is in a linked git worktree, the corresponding directory
    of that worktree.
    """
    root = context.filesystem.paths.root
    worktree_root, main_root = (
        (context.filesystem.query_git(directory, "rev-parse", "--show-toplevel") or "").strip()
        for directory in (context.cwd, root)
    )
    is_worktree = (
        worktree_root
        and main_root
        and worktree_root != main_root
        and context.get_kind(f"{worktree_root}/.git") == "file"
    )
    return worktree_root + root.removeprefix(main_root) if is_worktree else root


def _get_pending_acceptance_path(context: CommandContext) -> str:
    return f"{context.filesystem.paths.root}/{PROJECT_DIRECTORY}/{LEDGER_FILE}.pending"


def _store_pending_acceptance(context: CommandContext, command: str, task: str = "") -> None:
    """Store `command` as a pending acceptance command of `task`.

    A later command in the same tool call may run `command`. The record is written only to the
    analyzer's file system overlay.
    """
    record = (
        _SEPARATOR.join(part.replace(_SEPARATOR, UNKNOWN) for part in (task.strip(), command))
        + _SEPARATOR
    )
    context.filesystem.apply_effect(
        Write(_get_pending_acceptance_path(context), "append", record), True
    )


def _list_pending_acceptances(context: CommandContext) -> list[tuple[str, str]]:
    parts = (
        context.filesystem.read_content(_get_pending_acceptance_path(context)) or AbstractString("")
    ).text.split(_SEPARATOR)
    return list(zip(parts[::2], parts[1::2], strict=False))
