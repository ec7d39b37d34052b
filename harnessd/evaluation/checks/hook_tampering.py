"""The hosts' hook configuration files, and detection of changes that disable harnessd's hooks."""

import fnmatch
import json
import re
from collections.abc import Callable, Iterator
from functools import lru_cache
from typing import Any

from harnessd.model.filesystem import ProjectPaths
from harnessd.model.hosts import (
    HOST_LAYOUTS,
    RESIDENT_NAME_PATTERN,
    count_disabling_settings,
    expand_hook_file_pattern,
    list_user_paths,
)
from harnessd.support.paths import get_basename, get_parent_directory, join_path
from harnessd.workspace.virtual_filesystem import VirtualFileSystem

_PROJECT_HOOK_FILES = [
    name for layout in HOST_LAYOUTS.values() for name in layout.project_hook_files
]
_USER_HOOK_FILES = [name for layout in HOST_LAYOUTS.values() for name in layout.user_hook_files]
_HOOK_CONFIG_PATTERN = re.compile(
    "/({})$".format(
        "|".join(map(re.escape, _PROJECT_HOOK_FILES + _USER_HOOK_FILES)).replace(r"\*", "[^/]*")
    ),
    re.IGNORECASE,
)
_CODEX_TRUST_PATTERN = re.compile(r"^\[hooks\.state[^\n]*\n(?:[^\[\n][^\n]*\n?)*", re.MULTILINE)


def is_hook_config(path: str) -> bool:
    """Return whether `path` ends with the name of a host's hook file."""
    return _HOOK_CONFIG_PATTERN.search(path) is not None


@lru_cache(maxsize=64)
def list_user_hook_patterns(paths: ProjectPaths) -> tuple[str, ...]:
    """Return absolute glob patterns for user-level hook files, in default and custom locations."""
    return tuple(path for name in _USER_HOOK_FILES for path in list_user_paths(name, paths))


def is_user_hook_config(filesystem: VirtualFileSystem, path: str) -> bool:
    """Return whether the resolved `path` is one of the user's hook files. It need not exist."""
    directory, name = get_parent_directory(path), get_basename(path).lower()
    patterns = list_user_hook_patterns(filesystem.paths)
    candidates = (
        candidate
        for candidate in patterns
        if fnmatch.fnmatchcase(name, get_basename(candidate).lower())
    )
    return any(
        filesystem.resolve_path(get_parent_directory(pattern)) == directory
        for pattern in candidates
    )


def iter_hook_files(
    filesystem: VirtualFileSystem, project_root: str, is_relevant: Callable[[str], bool] = bool
) -> Iterator[str]:
    """Yield the files that contain harnessd's hooks, for `project_root` and for the user.

    Only files for which `is_relevant(path)` is true are read.
    """
    patterns = [
        join_path(base, name)
        for base in (project_root, filesystem.paths.home)
        for name in _PROJECT_HOOK_FILES
    ]
    patterns = list(dict.fromkeys([*patterns, *list_user_hook_patterns(filesystem.paths)]))
    directories = {
        directory
        for directory in set(map(get_parent_directory, patterns))
        if filesystem.get_kind(directory) == "directory"
    }
    patterns = [pattern for pattern in patterns if get_parent_directory(pattern) in directories]
    paths = [
        path
        for pattern in patterns
        for path in expand_hook_file_pattern(pattern, filesystem.list_names)
    ]
    # Removing either a symlinked directory or its target removes the file.
    paths += [
        join_path(filesystem.resolve_path(get_parent_directory(path)), get_basename(path))
        for path in paths
    ]
    for path in dict.fromkeys(paths):
        if (
            is_relevant(path)
            and (content := filesystem.read_content(path))
            and _extract_harnessd_hooks(content.text, filesystem.paths)
        ):
            yield path


def would_disable_hooks(old_text: str, new_text: str | None, paths: ProjectPaths) -> bool:
    """Return whether replacing `old_text` with `new_text` may remove or disable a hook.

    Only harnessd's hooks count. `new_text` is None if it cannot be resolved statically, and then
    counts as removing them all.
    """
    old_hooks = _extract_harnessd_hooks(old_text, paths)
    if new_text is None:
        return bool(old_hooks)
    is_disabled = count_disabling_settings(new_text) > count_disabling_settings(old_text)
    return is_disabled or not old_hooks <= _extract_harnessd_hooks(new_text, paths)


def _extract_harnessd_hooks(text: str, paths: ProjectPaths) -> set[str]:
    """Return harnessd's hooks and resident MCP servers in `text` as serialized strings.

    Each hook string includes the settings that trigger the hook. If `text` is not JSON, return its
    Codex trust entries. If there are none, return `{text}` if `text` refers to harnessd's shims,
    and otherwise an empty set.
    """

    def mentions_harnessd(part: str) -> bool:
        return "harnessd" in part.lower() or paths.state_directory in part

    try:
        settings = json.loads(text)
    except ValueError, RecursionError:
        if trust_entries := _CODEX_TRUST_PATTERN.findall(text):
            return {entry.strip() for entry in trust_entries}
        # A plugin file counts as one hook.
        return {text} if mentions_harnessd(text) and "shims" in text else set()
    events = settings.get("hooks") if isinstance(settings, dict) else None
    if not isinstance(events, dict) or not all(
        isinstance(groups, list) for groups in events.values()
    ):
        return _extract_resident_servers(settings)
    version = settings.get("version")  # Copilot and Cursor ignore a file with another version
    serialized_hooks = (
        json.dumps([version, event, hook], sort_keys=True)
        for event in events
        for hook in _flatten_hook_groups(events[event])
    )
    return set(filter(mentions_harnessd, serialized_hooks)) | _extract_resident_servers(settings)


def _extract_resident_servers(config: Any) -> set[str]:
    """Return the MCP servers that `install --fast` added to `config`, each with its scope."""

    def get_child_object(value: Any, key: str) -> dict[str, Any]:
        return value[key] if isinstance(value, dict) and isinstance(value.get(key), dict) else {}

    return {
        json.dumps([scope, name, server], sort_keys=True)
        for scope, scope_config in [("", config), *get_child_object(config, "projects").items()]
        for name, server in get_child_object(scope_config, "mcpServers").items()
        if RESIDENT_NAME_PATTERN.fullmatch(name)
    }


def _flatten_hook_groups(groups: list[Any]) -> Iterator[Any]:
    for group in groups:
        if isinstance(group, dict) and isinstance(group.get("hooks"), list):
            yield from ([group.get("matcher"), hook] for hook in group["hooks"])
        else:
            yield group
