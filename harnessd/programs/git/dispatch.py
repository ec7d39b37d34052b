"""Dispatches a git command line to the handler of its subcommand."""

import re
import shlex
from collections.abc import Callable

from harnessd.model.analysis import Code, Command, CommandResult
from harnessd.model.effects import GitAbort, UnknownEffect
from harnessd.model.filesystem import FileSystem
from harnessd.model.values import EMPTY, UNKNOWN, AbstractString
from harnessd.programs.git import config, grep, index, read_only, refs, remotes, working_tree
from harnessd.programs.git.context import GitCommandContext
from harnessd.programs.git.options import GLOBAL_OPTIONS, parse_subcommand
from harnessd.programs.unknown import describe_unknown_command

_SUBCOMMAND_HANDLERS: dict[str, Callable[[GitCommandContext], None]] = {
    **read_only.SUBCOMMAND_HANDLERS,
    **grep.SUBCOMMAND_HANDLERS,
    **index.SUBCOMMAND_HANDLERS,
    **working_tree.SUBCOMMAND_HANDLERS,
    **refs.SUBCOMMAND_HANDLERS,
    **remotes.SUBCOMMAND_HANDLERS,
    **config.SUBCOMMAND_HANDLERS,
}
_SUBCOMMANDS_WITH_HOOKS = (
    "commit",
    "push",
    "merge",
    "pull",
    "rebase",
    "am",
    "cherry-pick",
    "revert",
)
_HOOK_DISABLING_VALUES = {"HUSKY": ("0",), "LEFTHOOK": ("0", "false")}
_HOOK_SKIPPING_VARIABLES = (
    "SKIP",
    "HUSKY_SKIP_HOOKS",
    "LEFTHOOK_EXCLUDE",
    "OVERCOMMIT_DISABLE",
    "SKIP_SIMPLE_GIT_HOOKS",
)
_HARMLESS_CONFIG_KEY_PATTERN = re.compile(
    r"(color|advice|user|i18n|init|log|status|grep)\.|core\.(quotepath|abbrev)$"
)


def describe_git(command: Command, filesystem: FileSystem) -> CommandResult:
    global_args = GLOBAL_OPTIONS.parse_argv(command.argv[1:], stop_after_operands=1)
    if not global_args.operands or global_args.has_option("--help", "--version"):
        return CommandResult()
    git = GitCommandContext(command, filesystem, global_args)
    subcommand, *git.subcommand_argv = global_args.operands
    git.subcommand = subcommand.text
    git.title = f"git {git.subcommand}"
    git.args = parse_subcommand(git.subcommand, git.subcommand_argv)
    if UNKNOWN in git.subcommand:
        git.record_power("unreadable", "run a git command that cannot be resolved statically")
    elif git.args.has_option("--help") or [argument.text for argument in git.subcommand_argv] == [
        "-h"
    ]:
        return CommandResult()
    elif handler := _SUBCOMMAND_HANDLERS.get(git.subcommand):
        if (
            git.subcommand in _SUBCOMMANDS_WITH_HOOKS
            and _is_skipping_hooks(git)
            and not git.args.has_option("--dry-run")
        ):
            git.record_power("git.skip_hooks", "skip the repository's git hooks")
        handler(git)
        if git.subcommand in _SUBCOMMANDS_WITH_HOOKS and git.args.has_option("--abort", "--skip"):
            git.add_parts(GitAbort(git.directory))
        if any(
            not _HARMLESS_CONFIG_KEY_PATTERN.match(key) and value != "cat"
            for key, value in git.config_overrides.items()
        ):
            git.add_parts(UnknownEffect("git with config overrides"))
    elif alias := git.find_config_value(f"alias.{git.subcommand.lower()}"):
        _add_alias_command(git, alias)
    else:
        describe_unknown_command(git)
    return git.result


def _is_skipping_hooks(git: GitCommandContext) -> bool:
    is_disabled = any(
        git.find_variable(name) in values for name, values in _HOOK_DISABLING_VALUES.items()
    )
    is_skipped = any(
        git.find_variable(name) not in (None, "", "0") for name in _HOOK_SKIPPING_VARIABLES
    )
    return (
        git.args.has_option("--no-verify")
        or "core.hookspath" in git.config_overrides
        or is_disabled
        or is_skipped
    )


def _add_alias_command(git: GitCommandContext, alias: str) -> None:
    command = git.command
    git.stdout = EMPTY
    if alias.startswith("!"):
        text = AbstractString(alias[1:] + ' "$@"' * bool(git.subcommand_argv))
        git.add_parts(
            Code(
                "shell",
                text,
                git.get_repository_root(),
                tuple(git.subcommand_argv),
                command.env,
                command.stdin,
                command.is_remote,
            )
        )
        return
    try:
        alias_argv = [AbstractString(argument) for argument in shlex.split(alias)]
    except ValueError:
        git.record_power("unreadable", "run a git alias that cannot be read")
        return
    leading_argv = command.argv[: len(command.argv) - len(git.subcommand_argv) - 1]
    git.add_parts(
        Command(
            (*leading_argv, *alias_argv, *git.subcommand_argv),
            command.cwd,
            command.env,
            command.stdin,
            command.is_remote,
        )
    )
