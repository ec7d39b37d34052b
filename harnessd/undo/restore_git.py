"""Restore checkouts' refs, HEAD, stashes and index, and recreate deleted repositories."""

import os
from collections.abc import Iterable, Mapping

from harnessd.support.paths import get_parent_directory, join_path
from harnessd.undo.changes import Change, ChangeKey
from harnessd.undo.git_plumbing import INTENT_TO_ADD_TAG, GitPlumbing, join_lines
from harnessd.undo.observation import Observation, StateReader
from harnessd.undo.schema import RepositoryState
from harnessd.workspace.git.command import GitQueryError
from harnessd.workspace.git.discovery import find_checkout_at

_SUBMODULE_MODE = "160000"
_SHA256_LENGTH = 64


class RepositoryRestorer:
    """Applies `changes`, the planned git changes of the checkout at `root`."""

    def __init__(self, reader: StateReader, root: str, changes: Mapping[ChangeKey, Change]) -> None:
        self._reader, self._changes = reader, dict(changes)
        self._git = GitPlumbing(root, reader.paths)
        self._sources = list(dict.fromkeys(change.source for change in changes.values()))
        self.root = root
        self.state = self._sources[0].repositories[root]
        self.is_recreated = False

    @property
    def is_missing(self) -> bool:
        checkout = find_checkout_at(self.root)
        return not (checkout and os.path.lexists(f"{checkout.git_directory}/HEAD"))

    def prepare_repository(self) -> list[ChangeKey]:
        """Ensure that the repository and the needed objects exist, without changing a ref.

        Return the keys that cannot be restored, because their objects are gone.
        """
        if self.is_missing:
            self._recreate_repository()
        ids_by_key = {key: _list_object_ids(key, change) for key, change in self._changes.items()}
        object_ids = {object_id for ids in ids_by_key.values() for object_id in ids}
        if self._has_complete_objects(object_ids):
            return []
        add_saved_packs(self._reader, self._git, self._sources)
        existing_ids = set(self._git.filter_existing_objects(object_ids))
        lost_keys = [key for key, ids in ids_by_key.items() if not existing_ids.issuperset(ids)]
        for key in lost_keys:
            del self._changes[key]
        return lost_keys

    def apply_changes(self) -> None:
        if index := self._get_index_entries():  # first, because a locked index may make it fail
            self._git.set_index(index)
        # Deletions go first: `refs/heads/a` and `refs/heads/a/b` cannot coexist.
        for key, change in sorted(self._changes.items(), key=lambda item: bool(item[1].before)):
            if key.kind == "ref":
                self._git.set_ref(key.name, str(change.before))
        if (head := self._changes.get(ChangeKey("head", self.root))) and head.before:
            self._git.set_head(str(head.before))
        self._restore_stashes()

    def _get_index_entries(self) -> dict[str, tuple[str, ...]]:
        return {
            key.name: change.before
            for key, change in self._changes.items()
            if type(change.before) is tuple
        }

    def _has_complete_objects(self, object_ids: set[str]) -> bool:
        try:
            options = ("--objects", "--quiet", "--stdin", "--not", "--all")
            self._git.run_command("rev-list", *options, stdin=join_lines(object_ids))
        except GitQueryError:
            return False
        return True

    def _restore_stashes(self) -> None:
        changes = {key.name: change for key, change in self._changes.items() if key.kind == "stash"}
        if not changes:
            return
        messages = dict(self._git.list_stashes())
        # Stashes that no source knows are newer than all that it does.
        order = list(messages)
        for source in reversed(list(dict.fromkeys(change.source for change in changes.values()))):
            saved_order = [commit for commit, _ in source.repositories[self.root].stashes]
            order = [commit for commit in order if commit not in saved_order] + saved_order
        messages |= {commit: str(change.before) for commit, change in changes.items()}
        self._git.set_stashes(
            [(commit, messages[commit]) for commit in order if messages.get(commit)]
        )

    def _recreate_repository(self) -> None:
        state, paths = self.state, self._reader.paths
        git_directory = self._reader.resolve_name(state.git_directory)
        os.makedirs(self.root, exist_ok=True)
        if os.path.lexists(f"{git_directory}/HEAD"):  # only the checkout was deleted
            with open(join_path(self.root, ".git"), "wb") as file:
                file.write(os.fsencode(f"gitdir: {git_directory}\n"))
        elif state.git_directory != state.common_directory:
            main_git = GitPlumbing(self._reader.resolve_name(state.common_directory), paths)
            if not main_git.filter_existing_objects([state.commit]):
                add_saved_packs(self._reader, main_git, self._sources, state)
            main_git.run_command(
                "worktree", "add", "--no-checkout", "--detach", self.root, state.commit
            )
            self.is_recreated = True
        else:
            options = ["--quiet", "--template="]
            options += ["--ref-format=reftable"] * state.is_reftable
            options += ["--object-format=sha256"] * (len(state.commit) == _SHA256_LENGTH)
            if git_directory != join_path(self.root, ".git"):
                os.makedirs(get_parent_directory(git_directory), exist_ok=True)
                options.append(f"--separate-git-dir={git_directory}")
            self._git.create_repository(options)


def add_saved_packs(
    reader: StateReader,
    git: GitPlumbing,
    sources: Iterable[Observation],
    state: RepositoryState | None = None,
) -> None:
    """Import the packfiles saved in `sources` into the repository of `git`.

    This includes the packfiles of every checkout that shares the repository.
    """
    pack_hashes: dict[str, None] = {}
    for source in sources:
        if own_state := state or source.repositories.get(git.root):
            for repository in source.repositories.values():
                if repository.common_directory == own_state.common_directory:
                    pack_hashes |= dict.fromkeys(repository.packs)
    for pack_hash in pack_hashes:
        git.add_pack(reader.store.read_object(pack_hash))


def _list_object_ids(key: ChangeKey, change: Change) -> list[str]:
    """Return the IDs of the git objects that `change.before` refers to."""
    match key.kind, change.before:
        case "index", tuple(entries):
            rows = (entry.split() for entry in entries)
            return [
                row[2] for row in rows if row[1] != _SUBMODULE_MODE and row[0] != INTENT_TO_ADD_TAG
            ]
        case "stash", str(message) if message:
            return [key.name]
        case "ref" | "head", str(target) if target and not target.startswith("refs/"):
            return [target]
    return []
