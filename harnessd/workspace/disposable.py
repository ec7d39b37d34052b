"""Match paths against the policy's `disposable` list."""

from collections.abc import Sequence

from harnessd.support.paths import get_basename, iter_ancestors
from harnessd.workspace.path_patterns import PathPatternList

# Below the project root, source directories have these names too. A policy that repeats one of them
# makes it disposable at any depth.
_AMBIGUOUS_NAMES = ("build", "dist", "target", "venv")


class DisposablePaths(PathPatternList):
    def __init__(self, lines: Sequence[str], home: str) -> None:
        super().__init__(lines, home)
        unambiguous_lines = list(lines)
        for name in _AMBIGUOUS_NAMES:
            if f"{name}/" in unambiguous_lines:
                unambiguous_lines[unambiguous_lines.index(f"{name}/")] = f"/{name}/"
        self._unambiguous_patterns = PathPatternList(unambiguous_lines, home)

    def find_ambiguous_directory(
        self, path: str, project_root: str, is_directory: bool
    ) -> str | None:
        """Return the nearest directory at or above `path` named in _AMBIGUOUS_NAMES, or None.

        `path` must match the disposable patterns; if it matches an unambiguous one, return None.
        The returned directory may contain source files.
        """
        if self._unambiguous_patterns.matches_path(path, project_root, is_directory):
            return None
        directories = (
            ancestor
            for ancestor in iter_ancestors(path)
            if len(ancestor) > len(project_root) and (is_directory or ancestor != path)
        )
        return next(
            (directory for directory in directories if get_basename(directory) in _AMBIGUOUS_NAMES),
            None,
        )
