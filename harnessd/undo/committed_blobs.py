"""Look up the git blobs that have the same bytes as files in a working tree."""

import contextlib
import os
import re
from collections import defaultdict
from collections.abc import Sequence

from msgspec import structs

from harnessd.support.paths import make_relative_path
from harnessd.undo.git_plumbing import GitPlumbing
from harnessd.undo.schema import PathState
from harnessd.workspace.git.command import GitQueryError

# An entry of `ls-tree -l -z`: its mode, ID, size, directory and name.
_TREE_ENTRY_PATTERN = re.compile(rb"(\d+) \w+ (\w+) +(\S+)\t([^\0]*/|)([^\0/]+)\0")
# git does not examine assume-unchanged and skip-worktree files, whose tag is not H.
_UNEXAMINED_ENTRY_PATTERN = re.compile(rb"\0[^H] ([^\0]+)")
# A filter or another encoding can change the bytes without changing the size.
_FILTERED_FILES_PATHSPEC = ":(exclude,attr:!filter !working-tree-encoding)"


class CommittedBlobs:
    """The files of HEAD that git finds unmodified: those among `names`, or all if it is empty.

    If git fails there are none, and so the files are copied.
    """

    def __init__(self, git: GitPlumbing, names: Sequence[str] = ()) -> None:
        self._root = git.root
        # NUL-terminated "NAME/ID/SIZE" by directory, which needs far less memory than objects.
        self._listings: dict[bytes, bytearray] = defaultdict(bytearray)
        self._directory = ""
        self._blobs: dict[bytes, list[bytes]] = {}  # the ID and size by name, in `_directory`
        with contextlib.suppress(GitQueryError):
            if commit := git.find_commit():
                self._load_listings(git, commit, [f":(literal){name}" for name in names])

    def reference_blob(self, path: str, state: PathState) -> PathState:
        """Return `state` as a reference to the committed git blob of `path`.

        `state` has no content yet. Return it unchanged if it is not a regular file, or if `path`
        has no committed blob of the same size.
        """
        directory, _, name = path.rpartition("/")
        if directory != self._directory:
            prefix = f"{make_relative_path(directory, self._root)}/".lstrip("/")
            listing = bytes(self._listings.get(os.fsencode(prefix), b""))
            rows = (line.split(b"/") for line in listing.split(b"\0")[:-1])
            self._directory, self._blobs = directory, {row[0]: row[1:] for row in rows}
        blob = self._blobs.get(os.fsencode(name))
        # Another size means that an end-of-line conversion changed the bytes.
        if blob and state.kind == "file" and blob[1] == b"%d" % state.size:
            return structs.replace(state, kind="blob", content=(blob[0].decode(),))
        return state

    def _load_listings(self, git: GitPlumbing, commit: str, pathspecs: list[str]) -> None:
        tagged_names = b"\0" + git.read_bytes("ls-files", "-v", "-z", "--", *pathspecs)
        excluded_names = {
            *_UNEXAMINED_ENTRY_PATTERN.findall(tagged_names),
            *git.read_bytes("diff-index", "--name-only", "-z", commit, "--", *pathspecs).split(
                b"\0"
            ),
            *git.read_bytes(
                "ls-files", "-z", "--", *(pathspecs or ["."]), _FILTERED_FILES_PATHSPEC
            ).split(b"\0"),
        }
        listing = git.read_bytes("ls-tree", "-r", "-l", "-z", commit, "--", *pathspecs)
        for match in _TREE_ENTRY_PATTERN.finditer(listing):
            mode, blob_id, size, directory, name = match.groups()
            if mode.startswith(b"100") and directory + name not in excluded_names:
                self._listings[directory] += b"%b/%b/%b\0" % (name, blob_id, size)
