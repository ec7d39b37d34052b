"""The differences between two observations."""

from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import Literal, NamedTuple

from harnessd.support.paths import join_path
from harnessd.undo.observation import Observation, StateReader
from harnessd.undo.schema import GENERATED, MISSING, PathState, RepositoryState

# By the kind of key: a PathState; the index entries; an object ID, a ref name for HEAD, or a
# stash's message. An empty tuple or string means that it does not exist.
type ChangeValue = PathState | tuple[str, ...] | str
_NO_REPOSITORY = RepositoryState()


class ChangeKey(NamedTuple):
    kind: Literal["file", "index", "ref", "head", "stash"]
    path: str  # of the file, or of the checkout's root
    name: str = ""  # the name in the index, the ref's name, or the stash's commit ID

    @property
    def file_path(self) -> str:
        """The path of the file or index entry, or else the checkout's root."""
        return join_path(self.path, self.name) if self.kind == "index" else self.path


@dataclass(frozen=True, slots=True)
class Change:
    before: ChangeValue
    after: ChangeValue | None  # None: not observed
    source: Observation  # the observation that contains `before`
    is_uncertain: bool = False  # the user or another session may have made or shared in it
    is_newer: bool = False  # it changed again afterwards

    @property
    def is_creation(self) -> bool:
        return self.before in (MISSING, (), "")


@dataclass
class ChangeSet:
    changes: dict[ChangeKey, Change] = field(default_factory=dict)
    # Paths that may have changed but have no saved earlier state, with the reason.
    unsaved: dict[str, str] = field(default_factory=dict)
    created_git_directories: list[str] = field(default_factory=list)


def is_same_value(
    reader: StateReader, key: ChangeKey, first: ChangeValue | None, second: ChangeValue | None
) -> bool:
    """Return whether both values of `key` were observed and are equal."""
    if isinstance(first, PathState) and isinstance(second, PathState):
        return reader.is_same_file(key.path, first, second)
    return first is not None and first == second


def diff_observations(reader: StateReader, before: Observation, after: Observation) -> ChangeSet:
    result = ChangeSet()
    roots = dict(before.roots)
    for root, repository in after.repositories.items():
        if root not in before.repositories and not repository.error:
            is_worktree = repository.git_directory != repository.common_directory
            state = reader.find_path_state(before, root)
            if is_worktree and state is None and reader.paths.root in before.roots:
                roots[root] = state = MISSING  # git creates a worktree only in an empty directory
            git_directory = reader.resolve_name(repository.git_directory)
            is_observed = state is not None and state.kind != "omitted"
            if before.roots.get(git_directory) == MISSING or (
                is_observed and (is_worktree or git_directory == join_path(root, ".git"))
            ):
                result.created_git_directories.append(git_directory)
    for path, state in roots.items():
        _diff_tree(
            reader, before, result, (path, state, reader.find_path_state(after, path)), roots
        )
    for root, repository in before.repositories.items():
        current = after.repositories.get(root, _NO_REPOSITORY)
        if error := repository.error or current.error:
            result.unsaved[join_path(root, ".git")] = error
        elif repository != current:
            for key, old, new in iter_repository_changes(reader, root, repository, current):
                result.changes[key] = Change(old, new, before)
    return result


def _diff_tree(
    reader: StateReader,
    source: Observation,
    result: ChangeSet,
    start: tuple[str, PathState, PathState | None],
    roots: dict[str, PathState],
) -> None:
    """Recursively diff the (path, old state, new state) tuple `start` into `result`.

    Subtrees that are separate entries of `roots` are skipped.
    """
    pending = [start]
    while pending:
        path, old, new = pending.pop()
        if old.kind == "omitted":
            # A limit hides the changes inside a directory, so it is reported even if it remains.
            is_hidden = old.is_directory and old.content != (GENERATED,)
            if is_hidden or (
                new is not None
                and not reader.is_same_file(path, old, new)
                and not (old.is_directory and new.is_directory)
            ):
                result.unsaved[path] = old.content[0]
            continue
        if new is not None and new.kind == "omitted" and new.is_directory:
            if not old.is_directory:  # deleting it would lose unsaved content
                if new.content != (GENERATED,):
                    result.unsaved[path] = new.content[0]
                continue
            new = None
        if old == new:
            continue
        if new is None or not reader.is_same_file(path, old, new):
            result.changes[ChangeKey("file", path)] = Change(old, new, source)
        old_children = reader.load_children(path, old)
        new_children = reader.load_children(path, new) if new else {}
        if (old.is_directory and not old.content) or (new and new.is_directory and not new.content):
            continue  # its entries are roots of their own
        for child in old_children.keys() | new_children.keys():
            old_child = old_children.get(child, MISSING)
            new_child = None if new is None else new_children.get(child, MISSING)
            if child not in roots and (old_child != new_child or old_child.kind == "omitted"):
                pending.append((child, old_child, new_child))


def iter_repository_changes(
    reader: StateReader, root: str, old: RepositoryState, new: RepositoryState
) -> Iterator[tuple[ChangeKey, ChangeValue, ChangeValue]]:
    """Yield (key, old value, new value) for each difference between `old` and `new`.

    Both are repository states of the checkout at `root`.
    """
    shared_chunks = set(old.index) & set(new.index)
    old_values, new_values = (
        build_repository_values(reader, root, state, shared_chunks) for state in (old, new)
    )
    for key in old_values.keys() | new_values.keys():
        absent = get_absent_value(key)
        if (old_value := old_values.get(key, absent)) != (new_value := new_values.get(key, absent)):
            yield key, old_value, new_value


def build_repository_values(
    reader: StateReader, root: str, state: RepositoryState, skipped_chunks: set[str]
) -> dict[ChangeKey, ChangeValue]:
    """Return the value of each key in `state`, except the index entries in `skipped_chunks`."""
    index = reader.read_index(chunk for chunk in state.index if chunk not in skipped_chunks)
    return {
        ChangeKey("head", root): state.head,
        **{ChangeKey("ref", root, name): object_id for name, object_id in state.refs.items()},
        **{
            ChangeKey("stash", root, commit): message or "stash"
            for commit, message in state.stashes
        },
        **{ChangeKey("index", root, name): entries for name, entries in index.items()},
    }


def get_absent_value(key: ChangeKey) -> ChangeValue:
    return MISSING if key.kind == "file" else () if key.kind == "index" else ""
