import shutil

import pytest

from harnessd.model.effects import Write

EXTRACT_COMMANDS = {"gztar": "tar xzf {} -C {}", "zip": "unzip -o {} -d {}"}


def list_replaced_paths(sample, command):
    return [
        effect.path
        for effect in sample.list_effects(command)
        if isinstance(effect, Write) and effect.mode == "replace"
    ]


@pytest.fixture
def directory(tmp_path):
    (tmp_path / "work/src").mkdir(parents=True)
    for name in ("same.txt", "edited.txt", "gone.txt"):
        (tmp_path / "work/src" / name).write_text("packed\n")
    return tmp_path / "work"


def create_archive_and_modify_files(directory, archive_format):
    archive = shutil.make_archive(str(directory.parent / "saved"), archive_format, directory, "src")
    (directory / "src/edited.txt").write_text("newer work\n")
    (directory / "src/gone.txt").unlink()
    return archive


@pytest.mark.parametrize("archive_format", EXTRACT_COMMANDS)
def test_extraction_over_existing_files_replaces_only_modified_files(
    sample, directory, archive_format
):
    command = EXTRACT_COMMANDS[archive_format].format(
        create_archive_and_modify_files(directory, archive_format), directory
    )
    assert list_replaced_paths(sample, command) == [f"{directory}/src/edited.txt"]


def test_extraction_with_options_selects_target_paths(sample, directory):
    tar_command = f"tar xzf {create_archive_and_modify_files(directory, 'gztar')}"
    assert list_replaced_paths(
        sample, f"{tar_command} -C {directory}/src --strip-components 1"
    ) == [f"{directory}/src/edited.txt"]
    assert not list_replaced_paths(sample, f"{tar_command} -C {directory}/src")
    assert not list_replaced_paths(sample, f"{tar_command} -C {directory} --keep-old-files")
    assert not list_replaced_paths(sample, f"{tar_command} -C {directory} --exclude edited.txt")


def test_extraction_of_non_archive_replaces_nothing(sample):
    assert not list_replaced_paths(sample, "tar xf README.md; unzip -o README.md")
