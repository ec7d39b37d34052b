"""The secret values in a project's blocked files, for detection elsewhere. Never stored."""

import os
import re
from collections import deque
from collections.abc import Callable, Iterable, Iterator, Sequence

from harnessd.credentials.variable_names import build_secret_word_pattern
from harnessd.support.files import FileStamp, find_file_stamp, open_text_file
from harnessd.support.paths import is_within_directory, join_path
from harnessd.workspace.overlay import scan_directory
from harnessd.workspace.path_patterns import PathPatternList

_MAX_READ_LENGTH = 1 << 18
_MAX_FILES = 40
_MAX_DIRECTORIES = 500
_MIN_SECRET_LENGTH = 8
_MIN_PASSPHRASE_LENGTH = 16
_SKIPPED_DIRECTORY_PATTERN = re.compile(
    r"\..*|node_modules|vendor|venv|dist|build|target|__pycache__|(?:__)?(?:tests?|fixtures)(?:__)?"
)
_TEMPLATE_SUFFIXES = (".example", ".sample", ".template")
_ASSIGNMENT_PATTERN = re.compile(
    r"""(?:^|[{,])[ \t-]{0,40}(?:export +)?["']?([\w.-]{1,100})["']?[ \t]*[=:][ \t]*"""
    r"""(?:"([^"\n]*)"|'([^'\n]*)'|([^\s#]\S*))""",
    re.MULTILINE,
)
_URL_PASSWORD_PATTERN = re.compile(r"://[^\s/:@]{0,100}:([^\s/]{1,200})@")
_URL_TOKEN_PATTERN = re.compile(
    r"(?:(?<=://)(?=\w+@)|hooks?/(?:[\w-]{1,40}/){0,3})([\w-]{24,200})(?![\w/-])"
)
# The last word of a name decides: API_KEY is a secret, but KEY_PREFIX and AUTH_DOMAIN are not.
_SECRET_NAME_PATTERN = re.compile(
    build_secret_word_pattern("salt", "key_base") + r"(?:_?(?:\d+|prod|dev|test|old))?$",
    re.IGNORECASE,
)
_PUBLIC_NAME_PATTERN = re.compile(
    r"public|publishable"
    r"|(?:^|_)(?:id|sha|commit|release|revision|hash|address|version|bucket|name)$",
    re.IGNORECASE,
)
# A number, a file path, a URL, a variable reference or a placeholder.
_NON_SECRET_VALUE_PATTERN = re.compile(
    r"[\d.]{,15}|[~.]*/[A-Z]?[a-z\d_.-]{,23}(?:/.*)?|[\w./-]+\.(?:json|pem|key|crt|txt)"
    r"|\w+://.*|\$[{(A-Z_].*"
    r"|<.*>|(?i:.*(?:change.?(?:me|this)|replace.?me|placeholder|example|xxxx).*|your[_ -].*"
    r"|(?:dev|test|my|super)?.?(?:secret|password)(?:.?key)?)"
)
_WORD_PATTERN = re.compile(
    r"(?:[A-Z]?[a-z]{1,15}+|[a-z]{3,15}+(?:[A-Z][a-z]{3,15}+|Id){1,4}+|[A-Z]{1,12}+)?\d{,4}"
)
_CONSONANT_RUN_PATTERN = re.compile(r"[b-df-hj-np-tv-xz]{5}", re.IGNORECASE)
_DUMMY_VALUE_PATTERN = re.compile(
    r"/|(?<![a-z])(?:dev(?:elopment)?|test(?:ing)?|local|dummy|insecure|required)(?![a-z])", re.I
)
_RANDOM_VALUE_PATTERN = re.compile(r"(?=.*\d)(?=.*[A-Za-z])(?!.*_[a-z]{3,}_)[A-Za-z0-9+/=_]{24,}")


def extract_secret_values(text: str) -> set[str]:
    """Return the likely secrets in the assignments and URLs of the configuration `text`."""
    values = {*_URL_PASSWORD_PATTERN.findall(text), *_URL_TOKEN_PATTERN.findall(text)}
    for name, *value_groups in _ASSIGNMENT_PATTERN.findall(text):
        value = "".join(value_groups)
        is_candidate = _SECRET_NAME_PATTERN.search(name) or _RANDOM_VALUE_PATTERN.fullmatch(value)
        if is_candidate and not _PUBLIC_NAME_PATTERN.search(name):
            values.add(value)
    return {value for value in values if _is_likely_secret(value)}


def _is_likely_secret(value: str) -> bool:
    """Return whether `value` is distinctive enough to mask wherever it occurs.

    Identifiers such as `created_at` or `app_password` occur throughout a project, and masking them
    would corrupt its source.
    """
    if len(value) < _MIN_SECRET_LENGTH or _NON_SECRET_VALUE_PATTERN.fullmatch(value):
        return False
    if _CONSONANT_RUN_PATTERN.search(value) or not all(
        map(_WORD_PATTERN.fullmatch, re.split(r"[-_.:/ ]", value))
    ):
        return True
    return len(value) >= _MIN_PASSPHRASE_LENGTH and not _DUMMY_VALUE_PATTERN.search(value)


class KnownSecrets:
    """A cache of the secret values in the blocked files under `root`.

    The root directory is checked for new files on every call. Subdirectories are scanned on first
    use and after `invalidate_cache`.
    """

    def __init__(
        self, root: str, is_blocked: Callable[[str], bool], patterns: Sequence[str]
    ) -> None:
        self._root = root
        self._is_blocked = is_blocked
        self._blocked_patterns = PathPatternList(
            [pattern for pattern in patterns if not pattern.lstrip("!").startswith("~")], root
        )
        # Caches. The first and the last are stored with the file stamps that validate them.
        self._root_files: tuple[FileStamp | None, list[str]] = (None, [])
        self._nested_files: list[str] | None = None
        self._values: tuple[list[FileStamp | None], frozenset[str]] = ([], frozenset())

    def get_values(self) -> frozenset[str]:
        """Return the secret values, rereading the files if one has changed."""
        if (root_stamp := find_file_stamp(self._root)) != self._root_files[0]:
            self._root_files = (
                root_stamp,
                list(self._iter_blocked_files(self._root, scan_directory(self._root).items())),
            )
        if (nested_files := self._nested_files) is None:
            nested_files = self._nested_files = self._list_nested_blocked_files()
        paths = (self._root_files[1] + nested_files)[:_MAX_FILES]
        if (file_stamps := [find_file_stamp(path) for path in paths]) != self._values[0]:
            self._values = (
                file_stamps,
                frozenset(value for path in paths for value in _read_secret_values(path)),
            )
        return self._values[1]

    def invalidate_cache(self, changed_paths: Sequence[str] | None = None) -> None:
        """Invalidate the cached list of nested blocked files if `changed_paths` may affect it.

        The cache is cleared if `changed_paths` is None or one of them matches a blocked pattern.
        """
        if changed_paths is None or any(
            self._blocked_patterns.matches_path(path, self._root)
            for path in changed_paths
            if is_within_directory(path, self._root)
        ):
            self._nested_files = None

    def _list_nested_blocked_files(self) -> list[str]:
        blocked_paths: list[str] = []
        pending_directories = deque([self._root])
        for _ in range(_MAX_DIRECTORIES):
            if not pending_directories or len(blocked_paths) >= _MAX_FILES:
                break
            directory = pending_directories.popleft()
            entries = sorted(scan_directory(directory).items())
            blocked_paths += (
                self._iter_blocked_files(directory, entries) if directory != self._root else []
            )
            pending_directories += (
                join_path(directory, name)
                for name, kind in entries
                if kind == "directory" and not _SKIPPED_DIRECTORY_PATTERN.fullmatch(name)
            )
        return blocked_paths

    def _iter_blocked_files(
        self, directory: str, entries: Iterable[tuple[str, str]]
    ) -> Iterator[str]:
        is_directory_blocked = self._blocked_patterns.matches_path(
            directory, self._root, is_directory=True
        )
        paths = (
            join_path(directory, name)
            for name, _ in entries
            if is_directory_blocked or self._blocked_patterns.can_match_name(name)
        )
        return (path for path in paths if os.path.isfile(path) and self._is_blocked(path))


def _read_secret_values(path: str) -> set[str]:
    """Return the secrets in the file `path`, except those in a `.env` template next to it."""
    env_path = join_path(os.path.dirname(path), ".env")
    template_text = "\n".join(_read_file_prefix(env_path + suffix) for suffix in _TEMPLATE_SUFFIXES)
    return {
        value
        for value in extract_secret_values(_read_file_prefix(path))
        if value not in template_text
    }


def _read_file_prefix(path: str) -> str:
    if not os.path.isfile(path):
        return ""
    try:
        with open_text_file(path) as file:
            return file.read(_MAX_READ_LENGTH)
    except OSError:
        return ""
