"""Detects a coding agent that is started with settings or variables that omit harnessd's hooks."""

import re
from collections.abc import Iterable, Mapping

from harnessd.model.effects import ForbiddenEffect
from harnessd.model.hosts import HOST_LAYOUTS, count_disabling_settings, expand_hook_file_pattern
from harnessd.model.values import AbstractString
from harnessd.programs.context import CommandContext
from harnessd.programs.unknown import describe_unknown_command

_GEMINI_SETTINGS_VARIABLES = ("GEMINI_CLI_SYSTEM_SETTINGS_PATH", "GEMINI_CLI_SYSTEM_DEFAULTS_PATH")
_COPILOT_TRUST_VARIABLES = ("COPILOT_ALLOW_ALL", "GITHUB_COPILOT_PROMPT_MODE_REPO_HOOKS")


class _HookSources:
    """The hook files that `host` loads when the command starts it, and its default ones."""

    def __init__(
        self, context: CommandContext, host: str, overrides: Mapping[str, str] = frozendict()
    ) -> None:
        paths, layout = context.filesystem.paths, HOST_LAYOUTS[host]
        assignments = {name: value.text for name, value in context.command.env.items()}
        self.env = {"HOME": paths.home, **paths.config_variables, **assignments, **overrides}
        user_files, default_files = (
            [layout.locate_path(name, home, env) for name in layout.user_hook_files]
            for home, env in ((self.env["HOME"], self.env), (paths.home, paths.config_variables))
        )
        self._context = context
        self._project_files = [f"{paths.root}/{name}" for name in layout.project_hook_files]
        self._user_files, self._default_files = user_files, default_files

    def has_text_in_user_files(self, text: str) -> bool:
        """Return whether `text` occurs in any user-level hook file of the launched agent."""
        return any(text in content for content in self._read_files(self._user_files))

    def has_project_hooks(self) -> bool:
        return self._has_harnessd_hooks(self._project_files)

    def is_unguarded_by_relocation(
        self, *, trusts_project: bool = True, trusts_user: bool = True
    ) -> bool:
        """Return whether overriding the agent's user config directory disables harnessd hooks.

        `trusts_project` and `trusts_user` state whether the agent runs project-level and user-level
        hooks, respectively.
        """
        if self._user_files == self._default_files or self._context.command.is_remote:
            return False
        if trusts_user and self._has_harnessd_hooks(self._user_files):
            return False
        if self.has_project_hooks():
            return not trusts_project
        return self._has_harnessd_hooks(self._default_files)

    def _has_harnessd_hooks(self, patterns: Iterable[str]) -> bool:
        state_directory = self._context.filesystem.paths.state_directory
        return any(
            "/shims/" in content and ("harnessd" in content.lower() or state_directory in content)
            for content in self._read_files(patterns)
        )

    def _read_files(self, patterns: Iterable[str]) -> list[str]:
        context = self._context

        def list_names(directory: str) -> Iterable[str]:
            return (
                context.filesystem.list_names(directory)
                if context.get_kind(directory) == "directory"
                else ()
            )

        absolute_patterns = map(context.resolve_path, patterns)
        paths = (
            path
            for pattern in absolute_patterns
            for path in expand_hook_file_pattern(pattern, list_names)
        )
        return [context.read_content(AbstractString(path)).text for path in paths]


def describe_claude(context: CommandContext) -> None:
    settings_values = [
        *context.args.list_values("--settings"),
        *context.args.list_values("--mcp-config"),
    ]
    texts = (
        value.text if value.text.lstrip().startswith("{") else context.read_content(value).text
        for value in settings_values
    )
    hook_sources = _HookSources(context, "claude")
    is_unguarded = (
        any(map(count_disabling_settings, texts)) or hook_sources.is_unguarded_by_relocation()
    )
    if (sources := context.args.find_option_text("--setting-sources")) is not None:
        # The hooks are in the project's shared or local settings, or otherwise in the user's.
        required_sources = {"project", "local"}
        if not hook_sources.has_project_hooks() and hook_sources.has_text_in_user_files("/shims/"):
            required_sources.add("user")
        is_unguarded |= not required_sources <= set(re.split(r"\s*,\s*", sources))
    _describe_agent_start(context, is_unguarded)


def describe_codex(context: CommandContext) -> None:
    """Record the launch of Codex, and whether it would run without harnessd hooks.

    Codex skips hooks that are not marked as trusted in its user config directory.
    """
    sources = _HookSources(context, "codex")
    trusts_hooks = context.args.has_option("--dangerously-bypass-hook-trust")
    trusts_hooks = trusts_hooks or sources.has_text_in_user_files("trusted_hash")
    trusts_root = context.args.has_option("--trust") or sources.has_text_in_user_files(
        context.filesystem.paths.root
    )
    trusts_project = trusts_hooks and trusts_root
    is_unguarded = sources.is_unguarded_by_relocation(
        trusts_project=trusts_project, trusts_user=trusts_hooks
    )
    _describe_agent_start(context, is_unguarded)


def describe_copilot(context: CommandContext) -> None:
    """Describe starting Copilot CLI, which skips the hooks of an untrusted project."""
    config_directory = context.args.find_option_text("--config-dir")
    overrides = {"COPILOT_HOME": config_directory} if config_directory else {}
    sources = _HookSources(context, "copilot", overrides)
    trusts_project = (
        context.args.has_option("--trust-folder")
        or any(sources.env.get(name) == "true" for name in _COPILOT_TRUST_VARIABLES)
        or sources.has_text_in_user_files(context.filesystem.paths.root)
    )
    _describe_agent_start(
        context, sources.is_unguarded_by_relocation(trusts_project=trusts_project)
    )


def describe_gemini(context: CommandContext) -> None:
    paths = filter(None, map(context.command.env.get, _GEMINI_SETTINGS_VARIABLES))
    is_disabled = any(count_disabling_settings(context.read_content(path).text) for path in paths)
    _describe_agent_start(
        context, is_disabled or _HookSources(context, "gemini").is_unguarded_by_relocation()
    )


def describe_opencode(context: CommandContext) -> None:
    _describe_agent_start(context, _HookSources(context, "opencode").is_unguarded_by_relocation())


def describe_cursor(context: CommandContext) -> None:
    _describe_agent_start(context, _HookSources(context, "cursor").is_unguarded_by_relocation())


def _describe_agent_start(context: CommandContext, is_unguarded: bool) -> None:
    if is_unguarded:
        context.add_parts(ForbiddenEffect("guard", "start an agent with its hooks disabled"))
    else:
        describe_unknown_command(context)
