"""The file system and git state that each step of a call would see. Nothing is written."""

import os
from collections.abc import Callable, Iterator

from msgspec import structs

from harnessd.model.effects import (
    Copy,
    Delete,
    Effect,
    GitCheckoutCreate,
    GitEffect,
    GitPathspecEffect,
    GitSwitch,
    Link,
    Selection,
    Write,
)
from harnessd.model.filesystem import FileKind, LimitExceededError, ProjectPaths
from harnessd.model.tasks import LEDGER_FILE
from harnessd.model.values import UNKNOWN, AbstractString, TaintSource
from harnessd.support import json_store
from harnessd.support.locations import PROJECT_DIRECTORY
from harnessd.support.paths import (
    get_parent_directory,
    is_within_directory,
    join_path,
    make_relative_path,
)
from harnessd.support.text import decode_text
from harnessd.workspace import file_effects
from harnessd.workspace.dotenv_masking import mask_dotenv_values
from harnessd.workspace.file_selection import FileSelector, IgnoreRules
from harnessd.workspace.git import command as git
from harnessd.workspace.git.command import GitQueryError
from harnessd.workspace.git.discovery import Checkout, find_checkout_at
from harnessd.workspace.git.simulated_state import SimulatedGitState
from harnessd.workspace.overlay import Overlay
lazy from harnessd.workspace.archives import list_archive_members

MAX_WALK_ENTRIES = 500_000
MAX_CONTENT_BYTES = 2 << 20
ALL_FILES = Selection()


class VirtualFileSystem:
    """Implements `FileSystem` for one call.

    Without `can_list_git_files`, git queries that list files are not run, but appended to
    `skipped_git_queries`. The content of a file for which `is_blocked` is true is masked.
    """

    def __init__(
        self,
        paths: ProjectPaths,
        can_list_git_files: bool = True,
        is_blocked: Callable[[str], bool] | None = None,
    ) -> None:
        self._is_blocked = is_blocked
        self.paths = paths
        self.overlay = Overlay()
        self.ignore_rules = IgnoreRules(paths)
        # The failure of a query that returned a fallback value. Evaluation then asks.
        self.git_failure: GitQueryError | None = None
        self.resolve_path = self.overlay.resolve_path
        self.skipped_git_queries: list[tuple[str, ...]] = []
        self._can_list_git_files = can_list_git_files
        self._git_states: dict[str, SimulatedGitState | None] = {}
        self._walked_entry_count = 0

    def get_kind(self, path: str, follow_links: bool = True) -> FileKind:
        return self.overlay.get_entry(self.resolve_path(path, follow_links)).kind

    def list_names(self, directory: str) -> list[str]:
        return sorted(self.overlay.list_directory(self.resolve_path(directory)))

    def iter_files(
        self, directory: str, selection: Selection, should_skip: Callable[[str], bool] | None = None
    ) -> Iterator[str]:
        root = self.resolve_path(directory)
        selector = FileSelector(root, selection, self.ignore_rules, should_skip)
        pending, visited_directories = [root], {root}
        while pending:
            current_directory = pending.pop()
            listing = self.overlay.list_directory(
                self.resolve_path(current_directory)
                if selection.follows_links
                else current_directory
            )
            self._walked_entry_count += len(listing)
            if self._walked_entry_count > MAX_WALK_ENTRIES:
                raise LimitExceededError(f"more than {MAX_WALK_ENTRIES:,} files")
            for name, kind in sorted(listing.items()):
                path = join_path(current_directory, name)
                if (
                    kind == "link"
                    and selection.follows_links
                    and self.get_kind(path) == "directory"
                ):
                    kind = "link" if self.resolve_path(path) in visited_directories else "directory"
                    visited_directories.add(self.resolve_path(path))
                if kind != "directory":
                    if selector.is_file_selected(path):
                        yield (
                            path
                            if directory == root
                            else join_path(directory, make_relative_path(path, root))
                        )
                elif selector.should_enter_directory(path):
                    pending.append(path)

    def get_size(self, path: str) -> int | None:
        path = self.resolve_path(path)
        entry = self.overlay.get_entry(path)
        try:
            return (
                os.path.getsize(entry.origin or path)
                if entry.kind == "file" and not entry.content
                else None
            )
        except OSError:
            return None

    def list_overwritten_files(self, archive: str, directory: str, strip_count: int) -> list[str]:
        archive = self.resolve_path(archive)
        entry = self.overlay.get_entry(archive)
        if entry.kind != "file" or entry.content or not self.list_names(directory):
            return []
        targets = (
            (member.compute_target_path(directory, strip_count), member)
            for member in list_archive_members(entry.origin or archive)
        )
        return [
            path
            for path, member in targets
            if self.get_kind(path) == "file" and not member.is_extracted_at(path)
        ]

    def read_content(self, path: str) -> AbstractString | None:
        content = self.read_unmasked_content(path)
        if content and content.is_known and self._is_blocked:
            entry = self.overlay.get_entry(self.resolve_path(path))
            if (
                entry.origin
                and not entry.content
                and (self._is_blocked(entry.origin) or self._is_blocked(path))
            ):
                return AbstractString(mask_dotenv_values(content.text), content.sources)
        return content

    def read_unmasked_content(self, path: str) -> AbstractString | None:
        """Return the text of `path`, including secrets, or None if it is not a file.

        The text is UNKNOWN if the file cannot be read or exceeds MAX_CONTENT_BYTES.
        """
        path = self.resolve_path(path)
        entry = self.overlay.get_entry(path)
        if entry.kind != "file":
            return None
        if entry.content:
            return entry.content
        origin = entry.origin or path
        # Closing any descriptor of trail.db would release the daemon's SQLite locks on it.
        is_trail = origin.startswith(f"{self.paths.state_directory}/trail.db")
        return AbstractString(
            UNKNOWN if is_trail else _read_text(origin),
            () if origin == path else (TaintSource("file", origin),),
        )

    def query_git(self, cwd: str, *arguments: str) -> str | None:
        """Return the output of a read-only git query, or None for a negative result or a failure.

        A failure is recorded in `git_failure`.
        """
        try:
            return self._query_git(self.resolve_path(cwd), arguments)
        except GitQueryError as error:
            self.git_failure = error
            return None

    def _read_branch(self, checkout: Checkout) -> str | None:
        try:
            return git.read_branch(self.paths, checkout)
        except GitQueryError as error:
            self.git_failure = error
            return UNKNOWN

    def _query_git(self, cwd: str, arguments: tuple[str, ...]) -> str | None:
        git_state = self.find_git_state(cwd)
        match arguments:
            case ("config", "--get", key):
                if git_state and key in git_state.config:
                    return git_state.config[key]
                return git.read_git_config(cwd, self.paths).get(key, [None])[-1]
            case ("rev-parse", "--show-toplevel"):
                return f"{git_state.checkout.root}\n" if git_state else None
            case ("branch", "--show-current"):
                return f"{git_state.branch}\n" if git_state and git_state.branch else None
            case ("ls-files" | "diff", *_) if not self._can_list_git_files:
                self.skipped_git_queries.append(arguments)
                return None
        return git.read_optional_output(self.paths, cwd, *arguments)

    def find_git_state(self, directory: str) -> SimulatedGitState | None:
        """Return the state of the checkout that contains the resolved `directory`, or None."""
        if directory in self._git_states:
            return self._git_states[directory]
        uncached_directories = []
        while directory not in self._git_states:
            if (checkout := find_checkout_at(directory)) or directory == "/":
                self._git_states[directory] = (
                    SimulatedGitState(checkout, self._read_branch) if checkout else None
                )
            else:
                uncached_directories.append(directory)
                directory = get_parent_directory(directory)
        self._git_states |= dict.fromkeys(uncached_directories, self._git_states[directory])
        return self._git_states[directory]

    def record_no_checkout(self, directory: str) -> None:
        """Record that `directory` contains no `.git`, which saves a disk access."""
        if directory not in self._git_states and directory != "/":
            self._git_states[directory] = self.find_git_state(get_parent_directory(directory))

    def resolve_pathspecs[G: GitEffect](self, effect: G) -> G:
        """Return `effect` with its pathspecs, if it has any, resolved."""
        if not isinstance(effect, GitPathspecEffect):
            return effect
        paths, excluded = (
            tuple(
                pathspec
                if pathspec.startswith(UNKNOWN)
                else self.resolve_path(pathspec, follow_links=pathspec == effect.directory)
                for pathspec in pathspecs
            )
            for pathspecs in (effect.paths, effect.excluded)
        )
        return structs.replace(effect, paths=paths, excluded=excluded)

    def apply_effect(self, effect: Effect, is_unconditional: bool) -> None:
        """Simulate `effect` on the overlay and the git state, unless its path is unknown.

        If `is_unconditional` is false, the effect can add entries but not remove them.
        """
        match effect:
            case Write(path=path) if UNKNOWN not in path:
                file_effects.apply_write(self.overlay, effect, is_unconditional, self.read_content)
            case Delete(path=path) if is_unconditional and UNKNOWN not in path:
                file_effects.apply_delete(self.overlay, effect)
            case Copy(target=target) if UNKNOWN not in target:
                file_effects.apply_copy(self.overlay, effect, is_unconditional)
            case Link(path=path, target=target) if UNKNOWN not in path + target:
                file_effects.apply_link(self.overlay, effect, is_unconditional)
            case GitCheckoutCreate() if UNKNOWN not in effect.directory + effect.path:
                self._create_checkout(effect)
            case GitEffect(directory=directory) if UNKNOWN not in directory:
                if git_state := self.find_git_state(self.resolve_path(directory)):
                    git_state.apply_effect(self.resolve_pathspecs(effect), is_unconditional)

    def _create_checkout(self, effect: GitCheckoutCreate) -> None:
        root = self.resolve_path(effect.path)
        source_state = self.find_git_state(self.resolve_path(effect.directory))
        git_directory = join_path(root, ".git")
        if self.overlay.get_entry(git_directory).kind == "missing":
            common_directory = (
                source_state.checkout.common_directory
                if source_state and effect.is_worktree
                else git_directory
            )
            git_state = SimulatedGitState(
                Checkout(root, git_directory, common_directory), self._read_branch, True
            )
            git_state.apply_effect(GitSwitch(root, effect.branch or UNKNOWN), True)
            self._git_states = {
                directory: cached_state
                for directory, cached_state in self._git_states.items()
                if not is_within_directory(directory, root)
            }
            self._git_states[root] = git_state
            self.apply_effect(Write(root, "directory"), True)


def _read_text(path: str) -> str:
    max_bytes = (
        json_store.MAX_BYTES
        if path.endswith(f"/{PROJECT_DIRECTORY}/{LEDGER_FILE}")
        else MAX_CONTENT_BYTES
    )
    try:
        if os.path.getsize(path) > max_bytes:
            return UNKNOWN
        with open(path, "rb", buffering=0) as file:
            return decode_text(file.readall())
    except OSError:
        return UNKNOWN
