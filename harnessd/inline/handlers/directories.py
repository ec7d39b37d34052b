"""Handlers for directory listings and glob expansion."""

import posixpath
import re
from collections.abc import Iterator
from contextlib import suppress
from fnmatch import fnmatchcase
from itertools import islice

from harnessd.inline.library_call import LibraryCall
from harnessd.inline.values import (
    ANY,
    AbstractValue,
    LibraryObject,
    ListValue,
    StringValue,
    flatten_values,
    get_text,
)
from harnessd.model.effects import Selection
from harnessd.model.filesystem import FileSystem
from harnessd.model.values import UNKNOWN
from harnessd.support.paths import expand_home

MAX_MATCHES = 200
MAX_VISITS = 1500
# Above MAX_MATCHES these paths are still listed individually, so that the code's filters apply.
_SECRET_PATH_PATTERN = re.compile(
    r"(?:^|/)(?:\.env|id_)[^/]*$|\.(?:pem|key|p12|pfx)$|(?:secrets|credentials)(?:\.json)?$"
)


class _VisitLimitError(Exception):
    """Glob expansion visited more than MAX_VISITS directory entries."""


class _InlineGlobber:
    def __init__(self, filesystem: FileSystem, includes_hidden: bool) -> None:
        self.filesystem, self.includes_hidden, self.visit_count = filesystem, includes_hidden, 0

    def iter_matches(self, directory: str, segments: list[str]) -> Iterator[str]:
        """Yield the paths that match the glob `segments`, relative to `directory`."""
        segment, *remaining_segments = segments
        if segment == "**":
            yield from self.iter_matches(directory, remaining_segments or ["*"])
            segment, remaining_segments = "*", segments
        for name in self._list_matching_names(directory, segment):
            child_path = posixpath.join(directory, name)
            if not remaining_segments:
                yield name
            elif (
                self.filesystem.get_kind(child_path, follow_links=segments[0] != "**")
                == "directory"
            ):
                yield from (
                    f"{name}/{relative_path}"
                    for relative_path in self.iter_matches(child_path, remaining_segments)
                )

    def _list_matching_names(self, directory: str, pattern: str) -> list[str]:
        names = self.filesystem.list_names(directory)
        self.visit_count += len(names)
        if self.visit_count > MAX_VISITS:
            raise _VisitLimitError
        includes_dotfiles = self.includes_hidden or pattern.startswith(".")
        return [
            name
            for name in names
            if fnmatchcase(name, pattern) and (includes_dotfiles or not name.startswith("."))
        ]


def _build_listing(call: LibraryCall, base: str, pattern: str, prefix: str) -> ListValue:
    """Return the paths under `base` that match the glob `pattern`, each joined to `prefix`.

    If the paths are unresolved or exceed a limit, the list contains only the matches that may hold
    secrets, followed by one placeholder item that represents all paths.
    """
    recorder, includes_hidden = call.recorder, call.has_flag("hidden")
    directory = recorder.find_local_path(StringValue(base or "."))
    file_selection = None
    if directory and UNKNOWN not in pattern:
        file_selection = (
            directory,
            Selection(
                include=() if pattern == "**/*" else ("/" + pattern,),
                includes_hidden=includes_hidden,
            ),
        )
    summary_item = StringValue(
        posixpath.join(prefix, UNKNOWN),
        role="path" if call.has_flag("as_path") else "",
        file_selection=file_selection,
    )
    if directory is None or file_selection is None:
        return ListValue([summary_item], is_exact=False, summary_item=summary_item)
    globber = _InlineGlobber(recorder.filesystem, includes_hidden)
    matches: list[str] = []
    with suppress(_VisitLimitError):
        matches.extend(globber.iter_matches(directory, pattern.split("/")))
    call.interpreter.consume_steps(globber.visit_count)
    if len(matches) > MAX_MATCHES or globber.visit_count > MAX_VISITS:
        secret_paths = islice(filter(_SECRET_PATH_PATTERN.search, matches), MAX_MATCHES)
        return ListValue(
            [
                *(
                    StringValue(posixpath.join(prefix, name), role=summary_item.role)
                    for name in secret_paths
                ),
                summary_item,
            ],
            False,
            summary_item,
        )
    return ListValue(
        [StringValue(posixpath.join(prefix, name), role=summary_item.role) for name in matches],
        False,
        summary_item,
    )


def handle_glob(call: LibraryCall) -> AbstractValue:
    listings = []
    for argument in flatten_values([call["pattern"]]):
        pattern = call.get_text("pattern_prefix") + get_text(argument)
        full_pattern = (
            posixpath.join(get_text(call["path"]), pattern)
            if "path" in call.named_arguments
            else pattern
        )
        if full_pattern.startswith("~/") and call.interpreter.library.language == "perl":
            full_pattern = expand_home(full_pattern, call.recorder.filesystem.paths.home)
        segments = full_pattern.rstrip("/").split("/")
        wildcard_index = next(
            (
                index
                for index, segment in enumerate(segments)
                if set(segment) & set("*?[" + UNKNOWN)
            ),
            len(segments) - 1,
        )
        base = "/".join(segments[:wildcard_index]) or "/" * full_pattern.startswith("/")
        listings.append(
            _build_listing(
                call, base, "/".join(segments[wildcard_index:]), "" if base == "." else base
            )
        )
    items = [item for listing in listings for item in listing.items]
    return _pass_listing_to_callbacks(
        call, listings[0] if len(listings) == 1 else ListValue(items, is_exact=False)
    )


def handle_list_directory(call: LibraryCall) -> AbstractValue:
    base = get_text(call.find_argument("path") or StringValue("."))
    pattern = "**/*" if call.has_flag("recursive") else "*"
    listing = _build_listing(call, base, pattern, base if call.has_flag("includes_base") else "")
    if call.has_flag("withFileTypes"):
        listing.items = [_build_directory_entry(base, name) for name in listing.items]
    return _pass_listing_to_callbacks(call, listing)


def _build_directory_entry(base: str, name: AbstractValue) -> LibraryObject:
    path = StringValue(posixpath.join(base, get_text(name)))
    return LibraryObject("entry", {"text": path, ".name": name, ".path": path})


def _pass_listing_to_callbacks(call: LibraryCall, listing: ListValue) -> AbstractValue:
    if call.callbacks and call.interpreter.library.language == "ruby":
        return call.interpreter.run_loop(
            listing, lambda item: call.interpreter.invoke_callback(call.callbacks[0], item)
        )
    return call.pass_result_to_callbacks(listing)


def handle_walk(call: LibraryCall) -> AbstractValue:
    base = get_text(call["path"])
    listing = _build_listing(call, base, "**/*", base)
    unknown_names = ListValue([ANY], is_exact=False)
    summary_entries: list[AbstractValue] = (
        [ListValue([listing.items.pop(), unknown_names, unknown_names])]
        if listing.summary_item in listing.items
        else []
    )
    directories: dict[str, tuple[ListValue, ListValue]] = {}
    for item in listing.items:
        directory, name = posixpath.split(get_text(item))
        is_file = call.recorder.filesystem.get_kind(call.recorder.resolve_path(item)) != "directory"
        directories.setdefault(directory, (ListValue([], False), ListValue([], False)))[
            is_file
        ].items.append(StringValue(name))
    return ListValue(
        [
            ListValue([StringValue(directory), *name_lists])
            for directory, name_lists in directories.items()
        ]
        + summary_entries,
        is_exact=False,
    )
