"""The git commands that checkpoints need. Only a restore runs those that write."""

import os
import stat
import tempfile
from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from itertools import batched
from pathlib import Path

from harnessd.model.filesystem import ProjectPaths
from harnessd.workspace.git import command as git

# Checkpoints run in a worker thread or in the CLI, where no hook's timeout applies.
_TIMEOUT_SECONDS = 120
_MAX_PATHSPECS = 500
INTENT_TO_ADD_TAG = "N"  # replaces the tag of `ls-files -v`, which has none for this flag


class GitPlumbing:
    """Runs git in the checkout at `root`. Every method raises GitQueryError if git fails."""

    def __init__(self, root: str, paths: ProjectPaths) -> None:
        self.root = root
        self._paths = paths

    def read_bytes(self, *arguments: str, stdin: bytes = b"") -> bytes:
        return git.read_bulk_output(self._paths, self.root, arguments, stdin, _TIMEOUT_SECONDS)

    def run_command(self, *arguments: str, stdin: bytes = b"") -> str:
        return os.fsdecode(self.read_bytes(*arguments, stdin=stdin))

    def find_output(self, *arguments: str) -> str | None:
        """Return git's stdout, or None for a negative result such as an unknown revision."""
        return git.read_optional_output(self._paths, self.root, *arguments)

    def list_names(self, *arguments: str, pathspecs: Iterable[str]) -> list[str]:
        """Run git with `arguments` and the literal `pathspecs`, and return the listed names."""
        batches = batched((f":(literal){name}" for name in pathspecs), _MAX_PATHSPECS, strict=False)
        listing = "".join(self.run_command(*arguments, "-z", "--", *batch) for batch in batches)
        return listing.split("\0")[:-1]

    def read_refs(self) -> dict[str, str]:
        """Return the object ID of each ref that is not symbolic, by full name."""
        listing = self.run_command("for-each-ref", "--format=%(refname) %(objectname) %(symref)")
        rows = (line.split(" ") for line in listing.split("\n")[:-1])
        return {name: object_id for name, object_id, target in rows if not target}

    def read_head(self) -> str:
        """Return the ref that HEAD points to, or its commit ID if it is detached."""
        return (self.find_output("symbolic-ref", "--quiet", "HEAD") or self.find_commit()).strip()

    def find_commit(self) -> str:
        """Return the commit ID of HEAD, or "" before the first commit."""
        return (self.find_output("rev-parse", "--verify", "--quiet", "HEAD") or "").strip()

    def list_stashes(self) -> list[tuple[str, str]]:
        """Return each stash's commit ID and message, newest first."""
        arguments = ("log", "--walk-reflogs", "-z", "--format=%H %gs", "refs/stash", "--")
        lines = (self.find_output(*arguments) or "").split("\0")[:-1]
        return [line.partition(" ")[::2] for line in lines]

    def filter_existing_objects(self, object_ids: Collection[str]) -> list[str]:
        listing = self.run_command("cat-file", "--batch-check", stdin=join_lines(object_ids))
        return [line.split()[0] for line in listing.splitlines() if not line.endswith(" missing")]

    def iter_blobs(self, blob_ids: Sequence[str]) -> Iterator[bytes | None]:
        """Yield the bytes of each of `blob_ids`, or None for one that the repository lacks."""
        output, offset = self.read_bytes("cat-file", "--batch", stdin=join_lines(blob_ids)), 0
        for _ in blob_ids:
            header_end = output.index(b"\n", offset)
            size = output[offset:header_end].rpartition(b" ")[2]
            offset = header_end + 1
            if size.isdigit():
                yield output[offset : offset + int(size)]
                offset += int(size) + 1
            else:
                yield None

    def create_repository(self, options: Sequence[str]) -> None:
        """Run `git init` with `options` for `self.root`.

        The working directory is `/`, so that a corrupt repository cannot make the command fail.
        """
        git.read_bulk_output(self._paths, "/", ("init", *options, self.root), b"", _TIMEOUT_SECONDS)

    def add_pack(self, pack: bytes) -> None:
        self.run_command("index-pack", "--stdin", stdin=pack)

    def set_index(self, entries: Mapping[str, Sequence[str]]) -> None:
        """Replace the git index entries of each file name in `entries`.

        Each entry has the format "TAG MODE ID STAGE". An empty sequence removes the file from the
        index.
        """
        is_sha256 = self.run_command("rev-parse", "--show-object-format") == "sha256\n"
        removal = f"0 {'0' * (64 if is_sha256 else 40)} 0"
        lines = (
            f"{entry}\t{name}"
            for name, stages in entries.items()
            for entry in (removal, *(line[2:] for line in stages if line[0] != INTENT_TO_ADD_TAG))
        )
        self.run_command("update-index", "-z", "--index-info", stdin=join_lines(lines, "\0"))
        if modes := {
            name: stages[0].split()[1]
            for name, stages in entries.items()
            if stages and stages[0][0] == INTENT_TO_ADD_TAG
        }:
            self._mark_intent_to_add(modes)
        for option, tags in (("--skip-worktree", "Ss"), ("--assume-unchanged", "hs")):
            if names := [
                name for name, stages in entries.items() if stages and stages[0][0] in tags
            ]:
                self.run_command(
                    "update-index", option, "-z", "--stdin", stdin=join_lines(names, "\0")
                )

    def _mark_intent_to_add(self, modes: Mapping[str, str]) -> None:
        """Add an intent-to-add entry for each name in `modes`, with that git mode.

        git requires the files, which the checkout may lack, so a temporary tree supplies them.
        """
        pathspecs = join_lines((f":(literal){name}" for name in modes), "\0")
        options = ("--intent-to-add", "--force", "--pathspec-from-file=-", "--pathspec-file-nul")
        with tempfile.TemporaryDirectory() as work_tree:
            for name, mode in modes.items():
                path = Path(work_tree, name)
                path.parent.mkdir(parents=True, exist_ok=True)
                if stat.S_ISLNK(int(mode, 8)):
                    path.symlink_to(name)
                else:
                    path.touch(stat.S_IMODE(int(mode, 8)))
            self.run_command(f"--work-tree={work_tree}", "add", *options, stdin=pathspecs)

    def set_ref(self, name: str, object_id: str) -> None:
        """Point the ref `name` at `object_id`, or delete it if `object_id` is empty."""
        change = (name, object_id) if object_id else ("-d", name)
        self.run_command("update-ref", "--no-deref", "-m", "harnessd restore", *change)

    def set_head(self, head: str) -> None:
        if head.startswith("refs/"):
            self.run_command("symbolic-ref", "HEAD", head)
        else:
            self.set_ref("HEAD", head)

    def set_stashes(self, stashes: Sequence[tuple[str, str]]) -> None:
        """Replace the stash list with `stashes`, which is ordered newest first.

        Entries are added before any is dropped, so that a failure loses none.
        """
        present = self.list_stashes()
        if not (stashes and present):  # an expired reflog leaves the ref without entries
            self.run_command("update-ref", "-d", "refs/stash")
            present = []
        pending, obsolete_indexes = list(stashes), []
        for index, (commit, _) in reversed(list(enumerate(present))):
            if pending and pending[-1][0] == commit:
                pending.pop()
            else:
                obsolete_indexes.append(index)
        for commit, message in reversed(pending):
            options = ("--create-reflog", "-m", message or "stash")
            self.run_command("update-ref", *options, "refs/stash", commit)
        for index in obsolete_indexes:
            entry = f"refs/stash@{{{index + len(pending)}}}"
            self.run_command("reflog", "delete", "--updateref", "--rewrite", entry)


def join_lines(lines: Iterable[str], terminator: str = "\n") -> bytes:
    return os.fsencode("".join(line + terminator for line in lines))
