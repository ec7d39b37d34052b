import os
import time

import pytest

from harnessd.model.effects import Copy, Delete, Link, Selection, Write
from harnessd.model.filesystem import LimitExceededError
from harnessd.workspace import file_finder, virtual_filesystem
from harnessd.workspace.path_patterns import PathPatternList
from harnessd.workspace.virtual_filesystem import VirtualFileSystem
from harnessd.workspace.zones import ZoneClassifier


def test_apply_effect_is_visible_to_later_queries_and_leaves_disk_unchanged(sandbox):
    filesystem, root = VirtualFileSystem(sandbox.paths), str(sandbox.project)
    filesystem.apply_effect(Write(f"{root}/drafts/new.md", "replace", "a"), True)
    filesystem.apply_effect(Write(f"{root}/drafts/new.md", "append", "b"), True)
    filesystem.apply_effect(Copy(f"{root}/drafts", f"{root}/x/y", Selection(), is_move=True), True)
    filesystem.apply_effect(Link(f"{root}/l", "x/y"), True)
    assert filesystem.get_kind(f"{root}/drafts/plan.md") == "missing"
    assert filesystem.list_names(f"{root}/l") == ["new.md", "plan.md"]
    assert [filesystem.read_content(f"{root}/l/{name}").text for name in ("new.md", "plan.md")] == [
        "ab",
        "Only copy.\n",
    ]
    assert os.listdir(f"{root}/drafts") == ["plan.md"]


def test_apply_effect_with_conditional_delete_keeps_file(sandbox):
    filesystem, notes = VirtualFileSystem(sandbox.paths), str(sandbox.project / "notes.txt")
    filesystem.apply_effect(Delete(notes), False)
    assert filesystem.get_kind(notes) == "file"
    filesystem.apply_effect(Delete(notes), True)
    assert filesystem.get_kind(notes) == "missing"


def test_iter_files_without_ignored_files_matches_git_listing(sandbox):
    sandbox.write_files(
        {
            "docs/.gitignore": "*.md\n!keep.md\n/gen/\n",
            "docs/keep.md": "",
            "docs/a.md": "",
            "docs/gen/x": "",
        }
    )
    sandbox.run_git("rm", "docs/old.md")
    walked_paths = VirtualFileSystem(sandbox.paths).iter_files(
        str(sandbox.project), Selection(includes_ignored=False)
    )
    expected_names = sandbox.run_git(
        "ls-files", "--cached", "--others", "--exclude-standard"
    ).splitlines()
    assert sorted(os.path.relpath(path, sandbox.project) for path in walked_paths) == sorted(
        expected_names
    )


def test_iter_files_over_entry_limit_raises(sandbox, monkeypatch):
    monkeypatch.setattr(virtual_filesystem, "MAX_WALK_ENTRIES", 5)
    with pytest.raises(LimitExceededError, match="more than 5 files"):
        list(VirtualFileSystem(sandbox.paths).iter_files(str(sandbox.project), Selection()))


def test_read_content_of_special_files_neither_blocks_nor_raises(sandbox):
    os.mkfifo(sandbox.project / "pipe")
    (sandbox.project / "loop").symlink_to("loop")
    sandbox.write_files(
        {
            "marked.sh": b"\xef\xbb\xbfls\n",
            "huge": b"x" * (virtual_filesystem.MAX_CONTENT_BYTES + 1),
        }
    )
    filesystem = VirtualFileSystem(sandbox.paths)
    assert [
        filesystem.read_content(f"{sandbox.project}/{name}")
        for name in ("pipe", "loop", "a\0b", "x" * 999)
    ] == [None] * 4
    assert filesystem.read_content(f"{sandbox.project}/marked.sh").text == "ls\n"
    assert not filesystem.read_content(f"{sandbox.project}/huge").is_known


def test_file_finder_rescans_only_changed_directory(sandbox, monkeypatch):
    scanned_directories, scan = [], file_finder.scan_directory
    monkeypatch.setattr(
        file_finder,
        "scan_directory",
        lambda directory: scanned_directories.append(directory) or scan(directory),
    )
    monkeypatch.setattr(file_finder, "_SETTLED_NANOSECONDS", 0)
    key_finder = file_finder.FileFinder(
        [PathPatternList(["*.key", "~/.ssh/*"], sandbox.paths.home)],
        ZoneClassifier(sandbox.paths, []),
    )

    def find_key_names():
        return [
            os.path.basename(path)
            for path in key_finder.iter_candidate_files(
                str(sandbox.project), Selection(), VirtualFileSystem(sandbox.paths)
            )
        ]

    assert find_key_names() == ["server.key"]
    scanned_directories.clear()
    time.sleep(0.02)  # past the file system's clock tick
    sandbox.write_files({"src/new.key": ""})
    assert sorted(find_key_names()) == ["new.key", "server.key"]
    assert scanned_directories == [str(sandbox.project / "src")]
