"""What a checkpoint holds after the project or the store changes under a warm scan cache."""

import os
import shutil
import time
from pathlib import Path

import pytest

from harnessd.support.hashing import compute_hash
from harnessd.undo.directory_rules import MAX_ENTRIES
from harnessd.undo.observation import StateReader
from harnessd.undo.schema import GENERATED, MISSING
from harnessd.undo.store_lookup import open_store
from tests.support.sandbox import Sandbox

MEGABYTE = 1 << 20


class CheckpointedProject(Sandbox):
    @property
    def store(self):
        return open_store(self.paths)

    def take_checkpoint(self, delay_seconds=0.03):
        """Take a checkpoint, by default after timestamps have settled, so that it is cached."""
        time.sleep(delay_seconds)
        previous_count = len(self.store.list_checkpoints())
        self.send_bash_call("npm test", direct=True)
        (checkpoint,) = self.store.list_checkpoints()[previous_count:]
        self.reader = StateReader(self.paths, self.store)
        self.observation = self.reader.load_observation(checkpoint.before)

    def get_state(self, name):
        return self.reader.find_path_state(self.observation, str(self.project / name))

    def read_saved_bytes(self, name):
        state = self.get_state(name)
        return state and self.reader.find_bytes(str(self.project / name), state)

    def get_omission(self, name):
        return self.observation.omissions.get(str(self.project / name))

    def commit_files(self, files, cwd=None):
        self.write_files(files)
        self.run_git("add", "--force", "--", *(self.project / name for name in files), cwd=cwd)
        self.run_git("commit", "--quiet", "--message=Add files", cwd=cwd)


@pytest.fixture
def project():
    with CheckpointedProject(empty=True) as sandbox:
        sandbox.run_git("init", "--quiet")
        sandbox.commit_files({".gitignore": "build/\ndata/\nnode_modules/\n", "src/a.py": "a"})
        yield sandbox.install_harnessd()


def test_checkpoint_after_rewrite_with_same_size_and_mtime_has_new_content(project):
    path = project.project / "src/a.py"
    for index in range(20):
        path.write_text(f"{index:02}")
        os.utime(path, (0, 0))
        project.take_checkpoint(delay_seconds=0.03 * (index % 4 == 0))
        assert project.read_saved_bytes("src/a.py") == b"%02d" % index


def test_checkpoint_after_type_changes_has_current_type(project):
    path = project.project / "src"
    project.take_checkpoint()
    shutil.rmtree(path)
    path.write_text("file")
    project.take_checkpoint()
    assert project.read_saved_bytes("src") == b"file"
    path.unlink()
    path.symlink_to("..")
    project.take_checkpoint()
    assert (project.get_state("src").kind, project.read_saved_bytes("src")) == ("link", b"..")
    path.unlink()
    project.write_files({"src/b.py": "b"})
    project.take_checkpoint()
    assert (project.get_state("src/a.py"), project.read_saved_bytes("src/b.py")) == (MISSING, b"b")


def test_checkpoint_after_directory_swap_has_swapped_content(project):
    project.write_files({"one/deep/file": "1", "two/deep/file": "2"})
    project.take_checkpoint()
    for source, target in (("one", "three"), ("two", "one"), ("three", "two")):
        (project.project / source).rename(project.project / target)
    project.take_checkpoint()
    assert project.read_saved_bytes("one/deep/file") == b"2"


@pytest.mark.parametrize("ignore_file", [".gitignore", "src/.gitignore", ".git/info/exclude"])
def test_checkpoint_after_ignore_rule_removal_saves_nested_directory(project, ignore_file):
    name = "src/web/node_modules"
    project.write_files({".gitignore": "", f"{name}/a.js": "a"} | {ignore_file: "node_modules/"})
    project.take_checkpoint()
    assert project.get_omission(name) == GENERATED
    project.write_files({ignore_file: ""})
    project.take_checkpoint()
    assert (project.read_saved_bytes(f"{name}/a.js"), project.get_omission(name)) == (b"a", None)


def test_checkpoint_of_ignored_directory_saves_it_once_it_has_tracked_files(project):
    files = {"node_modules/patched/a.js": b"a", "build/tool": b"b" * 2 * MEGABYTE}
    project.write_files(files)
    project.take_checkpoint()
    assert project.get_omission("node_modules") == project.get_omission("build/tool") == GENERATED
    project.run_git("add", "--force", *files)
    for _ in range(2):
        project.take_checkpoint()
        assert {name: project.read_saved_bytes(name) for name in files} == files
        project.kill_daemon()


def test_checkpoint_of_directory_back_within_entry_quota_saves_it(project):
    project.write_files({f"build/{index}": "" for index in range(MAX_ENTRIES["build"] - 10)})
    project.write_files({f"build/deep/{index}": "deep" for index in range(20)})
    project.take_checkpoint()
    assert project.get_omission("build/deep") == GENERATED
    assert project.read_saved_bytes("src/a.py") == b"a"
    for index in range(20):
        (project.project / f"build/{index}").unlink()
    project.take_checkpoint()
    assert project.read_saved_bytes("build/deep/0") == b"deep"
    assert not project.get_omission("build/deep")


def test_checkpoint_over_call_limit_saves_smallest_files_first(project):
    project.set_policy("[undo]\nmax_call_mb = 1\n")
    sizes = {"data/a": 2 * MEGABYTE, "data/b": 700_000, "data/c": 600_000, "data/d": 11}
    project.write_files({name: os.urandom(size) for name, size in sizes.items()})
    project.take_checkpoint()
    assert [name for name in sizes if project.get_omission(name)] == ["data/a", "data/b"]
    project.take_checkpoint()
    assert [name for name in sizes if project.get_omission(name)] == ["data/a"]


def test_checkpoint_after_total_size_drops_saves_omitted_file(project):
    project.set_policy("[undo]\nmax_total_mb = 10\n")
    project.write_files({"data/a/file": b"a" * 3 * MEGABYTE, "data/b/file": b"b" * 4 * MEGABYTE})
    project.take_checkpoint()
    assert "max_total_mb" in project.get_omission("data/b/file")
    shutil.rmtree(project.project / "data/a")
    project.take_checkpoint()
    assert project.read_saved_bytes("data/b/file") == b"b" * 4 * MEGABYTE


def test_checkpoint_of_new_nested_repository_has_its_files_and_commit(project):
    nested_root = project.project / "data/library"
    project.write_files({"data/library/node_modules/a.js": "a"})
    project.take_checkpoint()
    project.run_git("init", "--quiet", cwd=nested_root)
    project.commit_files({"data/library/b.py": "b"}, cwd=nested_root)
    project.take_checkpoint()
    commit = project.run_git("rev-parse", "HEAD", cwd=nested_root).strip()
    assert project.observation.repositories[str(nested_root)].commit == commit
    assert project.read_saved_bytes("data/library/node_modules/a.js") == b"a"
    shutil.rmtree(nested_root / ".git")
    project.take_checkpoint()
    assert str(nested_root) not in project.observation.repositories


@pytest.mark.parametrize(("file_count", "size"), [(2100, 1), (3, MEGABYTE)])
def test_checkpoint_of_large_change_references_only_identical_blobs(project, file_count, size):
    project.set_policy("[undo]\nmax_call_mb = 1\n")
    project.run_git("config", "filter.lower.clean", "tr A-Z a-z")
    files = {f"many/{index}": b"x" * size for index in range(file_count)}
    files |= {"top": b"top", "z/a\tb\n*": b"odd", "z/filtered": b"UPPER"}
    project.commit_files(
        files | {".gitattributes": "filtered filter=lower", "z/assumed": "1", "z/modified": "1"}
    )
    project.run_git("update-index", "--assume-unchanged", "z/assumed")
    project.write_files(changes := {"z/assumed": b"2", "z/modified": b"2"})
    project.take_checkpoint()
    for name in ("many/0", "top", "z/a\tb\n*"):
        assert project.get_state(name).kind == "blob"
    for name in ("many/0", "top", "z/a\tb\n*", "z/filtered", *changes):
        assert project.read_saved_bytes(name) == (files | changes)[name]


@pytest.mark.parametrize("damage", ["truncated", "deleted"])
def test_checkpoint_after_restart_with_damaged_objects_stores_them_again(project, damage):
    project.take_checkpoint()
    project.kill_daemon()
    (pack_hash,) = project.observation.repositories[str(project.project)].packs
    for object_hash in (compute_hash(b"a"), pack_hash):
        path = Path(project.store.get_object_path(object_hash))
        path.write_bytes(b"") if damage == "truncated" else path.unlink()
    project.take_checkpoint()
    assert project.read_saved_bytes("src/a.py") == b"a"
    (pack_hash,) = project.observation.repositories[str(project.project)].packs
    assert project.store.read_object(pack_hash)


def test_checkpoint_after_corruption_of_directory_object_stores_it_again(project):
    project.take_checkpoint()
    path = Path(project.store.get_object_path(project.get_state("src").content[0]))
    path.write_bytes(bytes(path.stat().st_size))
    project.kill_daemon()
    project.take_checkpoint()
    assert project.read_saved_bytes("src/a.py") == b"a"


def test_checkpoint_after_deletion_of_all_objects_stores_them_again(project):
    project.take_checkpoint()
    shutil.rmtree(project.store.objects_directory)
    project.take_checkpoint()
    assert project.read_saved_bytes("src/a.py") == b"a"
