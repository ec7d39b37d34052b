"""Convert the snapshots of version 0.1.0 to changes, which restore like those of a checkpoint."""

import contextlib
import os
import stat
from collections.abc import Iterator
from pathlib import Path

from harnessd.support.files import find_file_stamp
from harnessd.support.paths import get_parent_directory, join_path, make_relative_path
from harnessd.undo.changes import Change, ChangeKey, ChangeSet, ChangeValue
from harnessd.undo.content import split_chunks
from harnessd.undo.git_plumbing import GitPlumbing
from harnessd.undo.observation import Observation, StateReader
from harnessd.undo.schema import MISSING, PathState, RepositoryState
from harnessd.undo.snapshot_schema import RepositorySnapshot, Snapshot, SnapshotItem
from harnessd.undo.store import CheckpointStore, decode_json
from harnessd.workspace.git.discovery import find_checkout, find_checkout_at

_SUBMODULE_MODE = 0o160000


def iter_snapshots(store: CheckpointStore) -> Iterator[tuple[Path, Snapshot]]:
    """Yield each snapshot in `store` with its file, oldest first."""
    for path in sorted(store.directory.glob("snapshots/[0-9]*.json")):
        # The file may have been pruned meanwhile, or truncated by a power failure.
        with contextlib.suppress(OSError, ValueError):
            yield path, decode_json(path.read_bytes(), Snapshot)


def convert_snapshot(reader: StateReader, snapshot: Snapshot) -> ChangeSet:
    """Convert the legacy `snapshot` to a ChangeSet.

    A snapshot has no post-call state, so the `after` of each Change is None.
    """
    source, result, items = Observation(), ChangeSet(), dict(snapshot.files)
    for repository in snapshot.repositories:
        if not find_checkout_at(repository.root):
            continue
        git = GitPlumbing(repository.root, reader.paths)
        source.repositories[repository.root] = RepositoryState(
            stashes=[(stash.commit, stash.message) for stash in repository.stash_order],
            packs=list(filter(None, [repository.pack_hash])),
        )
        current_refs = git.read_refs()
        for key, value in _iter_git_values(repository, git, items):
            tip = current_refs.get(key.name, "")
            is_newer = key.kind == "ref" and repository.refs_after_call.get(key.name, tip) != tip
            result.changes[key] = Change(value, None, source, is_newer=is_newer)
    for path, item in items.items():
        stamp = find_file_stamp(path) if item.kind in ("file", "committed") else None
        is_newer = bool(stamp and snapshot.ended_at and stamp[3] / 1e9 > snapshot.ended_at)
        state = _convert_item(reader, source, path, item)
        result.changes[ChangeKey("file", path)] = Change(state, None, source, is_newer=is_newer)
    return result


def _iter_git_values(
    repository: RepositorySnapshot, git: GitPlumbing, items: dict[str, SnapshotItem]
) -> Iterator[tuple[ChangeKey, ChangeValue]]:
    """Yield `(key, value)` for the index entries, refs, HEAD and stashes of `repository`.

    Also add to `items` the files that were clean in the snapshot and have since changed.
    """
    root, index = repository.root, dict(repository.index)
    for name, mode, blob_id in _iter_changed_clean_files(repository, git):
        if repository.head:
            index[name] = [f"{mode:o} {blob_id} 0"] if mode else []
        if mode and mode != _SUBMODULE_MODE and "/.harnessd/" not in f"/{name}":
            items.setdefault(join_path(root, name), SnapshotItem("committed", blob_id, mode))
        elif repository.head and not mode:
            items.setdefault(join_path(root, name), SnapshotItem("missing"))
    for name, entries in index.items():
        tagged_entries = (f"{'H' if entry.endswith(' 0') else 'M'} {entry}" for entry in entries)
        yield ChangeKey("index", root, name), tuple(tagged_entries)
    for name, commit in repository.refs.items():
        yield ChangeKey("ref", root, name), commit
    if repository.head:
        yield ChangeKey("head", root), repository.head
    messages = {stash.commit: stash.message for stash in repository.stash_order}
    for commit, was_stashed in repository.stashes.items():
        yield ChangeKey("stash", root, commit), (messages.get(commit) or "stash") * was_stashed


def _iter_changed_clean_files(
    repository: RepositorySnapshot, git: GitPlumbing
) -> Iterator[tuple[str, int, str]]:
    """Yield the name, mode and blob ID of each file that matched the commit and now differs."""
    # Unless the call moved HEAD to discard work, a commit or a pull moved it, and nothing was lost.
    if not repository.commit or not (repository.head or git.find_commit() == repository.commit):
        return
    pathspecs = [pathspec or "." for pathspec in repository.clean_pathspecs]
    fields = git.list_names("diff-index", "--no-renames", repository.commit, pathspecs=pathspecs)
    for line, name in zip(fields[::2], fields[1::2], strict=True):
        mode, _, blob_id, *_ = line[1:].split(" ")
        if name not in repository.dirty_files:
            yield name, int(mode, 8), blob_id


def _convert_item(
    reader: StateReader, source: Observation, path: str, item: SnapshotItem
) -> PathState:
    match item.kind:
        case "missing":
            return MISSING
        case "folder":
            return PathState("directory", mode=stat.S_IFDIR | item.mode)
        case "file":
            chunks = (item.content,) if item.size else ()
            return PathState("file", chunks, stat.S_IFREG | item.mode, item.size, item.stamp or ())
        case "link":
            data, mode = os.fsencode(item.content), stat.S_IFLNK
        case "committed":
            data, mode = _read_committed_file(reader, source, path, item), item.mode
    content = tuple(map(reader.store.add_object, split_chunks(data)))
    return PathState("link" if stat.S_ISLNK(mode) else "file", content, mode, len(data))


def _read_committed_file(
    reader: StateReader, source: Observation, path: str, item: SnapshotItem
) -> bytes:
    checkout = find_checkout(get_parent_directory(path))
    git = GitPlumbing(checkout.root if checkout else reader.paths.root, reader.paths)
    if not git.filter_existing_objects([item.content]):
        for pack_hash in source.repositories.get(git.root, RepositoryState()).packs:
            git.add_pack(reader.store.read_object(pack_hash))
    if stat.S_ISLNK(item.mode):
        return git.read_bytes("cat-file", "blob", item.content)
    name = make_relative_path(path, git.root)
    return git.read_bytes("cat-file", "--filters", f"--path={name}", item.content)
