"""The command context for git, with the global options applied."""

import re
from collections.abc import Sequence

from harnessd.model.analysis import Command
from harnessd.model.effects import PowerUse
from harnessd.model.filesystem import FileSystem
from harnessd.model.powers import Power
from harnessd.model.values import UNKNOWN, AbstractString, make_absolute_path
from harnessd.programs.context import CommandContext
from harnessd.programs.option_parser import ParsedArguments

_PATHSPEC_MAGIC_PATTERN = re.compile(r":\((?P<long>[^)]*)\)|:(?P<short>[/!^]*):?")


class GitCommandContext(CommandContext):
    def __init__(
        self, command: Command, filesystem: FileSystem, global_args: ParsedArguments
    ) -> None:
        super().__init__(command, filesystem, global_args)
        for name in global_args.list_option_texts("-C"):
            self.cwd = self.resolve_path(name)
        self.subcommand = ""
        self.subcommand_argv: list[AbstractString] = []
        self.directory = self._resolve_working_tree(global_args)
        self.config_overrides = {
            key.lower(): value
            for key, _, value in (
                text.partition("=") for text in global_args.list_option_texts("-c")
            )
        }
        self.config_overrides |= {
            text.partition("=")[0].lower(): UNKNOWN
            for text in global_args.list_option_texts("--config-env")
        }
        for name, key in command.env.items():
            if name.startswith("GIT_CONFIG_KEY_"):
                self.config_overrides[key.text.lower()] = (
                    self.find_variable(name.replace("KEY", "VALUE")) or ""
                )

    def _resolve_working_tree(self, global_args: ParsedArguments) -> str:
        git_directory = global_args.find_option_text("--git-dir") or self.find_variable("GIT_DIR")
        working_tree = self.resolve_path(
            global_args.find_option_text("--work-tree")
            or self.find_variable("GIT_WORK_TREE")
            or "."
        )
        # With an unrelated git directory, the working tree's path does not tell which files have
        # changed.
        return (
            working_tree
            if git_directory is None
            or f"{working_tree}/".startswith(self.resolve_path(git_directory).removesuffix(".git"))
            else UNKNOWN
        )

    @property
    def operand_texts(self) -> list[str]:
        return self.args.operand_texts

    def find_variable(self, name: str) -> str | None:
        """Return the value that the command's environment assigns to `name`, or None if unset."""
        return self.command.env[name].text if name in self.command.env else None

    def record_power(self, power: Power, summary: str) -> None:
        self.add_parts(PowerUse(power, summary))

    def record_repository_read(self) -> None:
        self.record_power("files.read", "read the repository")

    def run_query(self, *arguments: str) -> str | None:
        """Run a read-only git command with `arguments`, and return its stdout.

        Return None if git fails, the analyzed command is remote, or the directory or an argument is
        unresolved.
        """
        is_unresolved = self.command.is_remote or any(
            UNKNOWN in text for text in (self.directory, *arguments)
        )
        return None if is_unresolved else self.filesystem.query_git(self.directory, *arguments)

    def find_config_value(self, key: str) -> str | None:
        """Return the config value of `key`, preferring a nonempty command-line override.

        Return None if `key` is unset or git cannot be queried.
        """
        return self.config_overrides.get(key) or self.run_query("config", "--get", key)

    def get_repository_root(self) -> str:
        return (self.run_query("rev-parse", "--show-toplevel") or UNKNOWN).removesuffix("\n")

    def resolve_pathspecs(
        self, pathspecs: Sequence[str]
    ) -> tuple[tuple[str, ...], tuple[str, ...]]:
        """Resolve `pathspecs` to absolute paths, and return `(included, excluded)`."""
        included: list[str] = []
        excluded: list[str] = []
        for pathspec in (*pathspecs, *[UNKNOWN] * self.args.has_option("--pathspec-from-file")):
            magic = _PATHSPEC_MAGIC_PATTERN.match(pathspec)
            magic_signature = (magic["long"] or magic["short"] or "") if magic else ""
            base_directory = (
                self.get_repository_root()
                if "top" in magic_signature or "/" in magic_signature
                else self.cwd
            )
            path = make_absolute_path(
                base_directory, pathspec[magic.end() :] if magic else pathspec
            )
            (
                excluded
                if any(marker in magic_signature for marker in ("exclude", "!", "^"))
                else included
            ).append(path)
        return tuple(included), tuple(excluded)
