"""Convert between absolute paths and the names that checkpoints store."""

from harnessd.support.paths import is_within_directory, join_path, make_relative_path


def build_name(path: str, project_root: str) -> str:
    return (
        make_relative_path(path, project_root) if is_within_directory(path, project_root) else path
    )


def resolve_name(name: str, project_root: str) -> str:
    return name if name.startswith("/") else join_path(project_root, name)


def format_name(name: str, is_directory: bool = False) -> str:
    """Return `name` for display, with a trailing slash if `is_directory`."""
    return (name or ".") + "/" * is_directory
