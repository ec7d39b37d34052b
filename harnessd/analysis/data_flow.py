"""Taint tracking: classifies each read by its sink (shown, sent, stored or only used)."""

import re
from collections.abc import Sequence

from msgspec.structs import replace

from harnessd.analysis.step_recorder import StepRecorder
from harnessd.model.effects import (
    Copy,
    Effect,
    Read,
    ReadPurpose,
    Search,
    SecretAccess,
    Selection,
    Write,
)
from harnessd.model.filesystem import FileSystem
from harnessd.model.values import UNKNOWN, AbstractString, TaintSource
from harnessd.programs.addresses import build_network_effects
from harnessd.shell.interpreter.context import CallSite
from harnessd.support.paths import is_proc_environ_path

_SOCKET_PATTERN = re.compile(r"/dev/(?:tcp|udp)/([^/]*)")
_TERMINAL_PATHS = frozenset({"/dev/stdout", "/dev/stderr", "/dev/tty", "/dev/fd/1", "/dev/fd/2"})
_SECRET_SOURCE_KINDS = frozenset({"variable", "environment", "credential"})
_DISCLOSING_PURPOSES = frozenset({"show", "send", "archive", "stage"})


def build_path_source(path: str) -> TaintSource:
    return TaintSource("environment") if is_proc_environ_path(path) else TaintSource("file", path)


class DataFlowTracker:
    """Tracks content from its sources to its sinks, and records the resulting effects."""

    def __init__(self, filesystem: FileSystem, recorder: StepRecorder) -> None:
        self.filesystem = filesystem
        self.recorder = recorder
        self.pipes: dict[str, AbstractString] = {}
        # Sources whose sink has been recorded.
        self.handled_sources: list[TaintSource] = []
        self._searches: list[Search] = []
        # Local sources, each with the call site and step that read it (None for a redirect).
        self._origins: dict[TaintSource, tuple[CallSite, int] | None] = {}

    def read_redirect_input(self, path: str, site: CallSite) -> AbstractString:
        """Return the content that an input redirect from `path` reads, with its sources."""
        if path in self.pipes:
            return self.pipes[path]
        if socket_match := _SOCKET_PATTERN.match(path):
            for effect in build_network_effects("network.fetch", socket_match[1]):
                self.recorder.add_effect(effect, site, self.recorder.begin_step((), "/", site))
            return AbstractString(UNKNOWN, (TaintSource("download", socket_match[1]),))
        if path == "/dev/null":
            return AbstractString("")
        if site.is_remote or (
            UNKNOWN not in path and self.filesystem.get_kind(path) == "directory"
        ):
            return AbstractString()
        source = build_path_source(path)
        self._origins.setdefault(source, None)
        content = (
            None if UNKNOWN in path else self.filesystem.read_content(path)
        ) or AbstractString()
        self.recorder.budget.text.consume_units(len(content.text))
        return AbstractString(content.text, (source, *content.sources))

    def register_search(self, search: Search, site: CallSite, step: int) -> tuple[TaintSource, ...]:
        """Store `search`, and return the taint sources of its output.

        The effect is recorded later, when the sink of the matching lines is known. A search of a
        pipe returns the pipe's sources and a remote search returns none; neither is stored.
        """
        if search.path in self.pipes:
            return self.pipes[search.path].sources
        if site.is_remote:
            return ()
        self._searches.append(search)
        source = TaintSource("search", str(len(self._searches) - 1))
        self._origins[source] = site, step
        return (source,)

    def track_output(
        self, value: AbstractString, inputs: Sequence[TaintSource], site: CallSite, step: int
    ) -> AbstractString:
        """Return `value` with pipes and written files expanded to their taint sources.

        Store `site` and `step` as the origin of each source that is neither in `inputs` nor a
        variable. Files on a remote machine are not tracked.
        """
        sources: list[TaintSource] = []
        for source in value.sources:
            if source.kind == "file" and source.name in self.pipes:
                sources += self.pipes[source.name].sources
            elif source in inputs or source.kind == "variable":
                sources.append(source)
            elif source.kind != "file" or not site.is_remote:
                content = (
                    self.filesystem.read_content(source.name)
                    if source.name in self.recorder.written_paths
                    else None
                )
                sources += [source, *(content.sources if content else ())]
                self._origins[source] = site, step
        return AbstractString(value.text, tuple(sources))

    def list_source_files(self, value: AbstractString) -> list[str]:
        """Return the paths of the files that are the taint sources of `value`.

        Return [] if a source is neither a file nor a search, or if a path is unresolved.
        """
        files = [
            self._searches[int(source.name)].path if source.kind == "search" else source.name
            for source in value.sources
        ]
        has_only_files = all(source.kind in ("file", "search") for source in value.sources)
        return files if has_only_files and UNKNOWN not in "".join(files) else []

    def record_sink(
        self, sources: Sequence[TaintSource], purpose: ReadPurpose, site: CallSite, step: int
    ) -> None:
        """Record that content from `sources` reaches a sink of the kind `purpose`."""
        for source in sources:
            self.handled_sources.append(source)
            origin_site, origin_step = self._origins.get(source) or (
                replace(site, is_remote=False),
                step,
            )
            if source.kind == "file":
                is_recursive = (
                    purpose in _DISCLOSING_PURPOSES
                    and UNKNOWN not in source.name
                    and self.filesystem.get_kind(source.name) == "directory"
                )
                self.recorder.add_effect(
                    Read(source.name, purpose, Selection() if is_recursive else None),
                    origin_site,
                    origin_step,
                )
            elif source.kind == "search":
                search = self._searches[int(source.name)]
                if purpose == "show" or (purpose in _DISCLOSING_PURPOSES and search.tree):
                    self.recorder.add_effect(search, origin_site, origin_step)
                else:
                    self.recorder.add_effect(
                        Read(search.path, "inspect" if search.tree else purpose),
                        origin_site,
                        origin_step,
                    )
            elif source.kind in _SECRET_SOURCE_KINDS:
                self.recorder.add_effect(SecretAccess(source, purpose), origin_site, origin_step)

    def report_effect(self, effect: Effect, site: CallSite, step: int) -> None:
        """Record `effect`, resolving pipes, terminal devices and sockets in its paths."""
        match effect:
            case SecretAccess(source, purpose):
                self.record_sink([source], purpose, site, step)
            case Read(path, purpose) if path in self.pipes:
                self.record_sink(self.pipes[path].sources, purpose, site, step)
            case Read(path) if site.is_remote and TaintSource("file", path) in self._origins:
                self.record_sink([TaintSource("file", path)], effect.purpose, site, step)
            case Read(path):
                self.handled_sources.append(TaintSource("file", path))
                self.recorder.add_effect(effect, site, step)
            case Copy(source, target) if target in _TERMINAL_PATHS and not site.is_remote:
                self.record_sink([build_path_source(source)], "show", site, step)
            case Copy(source, target) if source in self.pipes:
                self._record_write(
                    Write(target, "replace", None, self.pipes[source].sources), site, step
                )
            case Write():
                self._record_write(effect, site, step)
            case _:
                self.recorder.add_effect(effect, site, step)

    def _record_write(self, write: Write, site: CallSite, step: int) -> None:
        if write.path in self.pipes:
            self.pipes[write.path] = AbstractString(
                UNKNOWN if write.content is None else write.content, write.sources
            )
        elif write.path in _TERMINAL_PATHS:
            self.record_sink(write.sources, "show", site, step)
        elif socket_match := _SOCKET_PATTERN.match(write.path):
            effects = build_network_effects("network.send", socket_match[1])
            for effect in effects:
                self.recorder.add_effect(effect, site, step)
            self.record_sink(write.sources, "send" if effects else "use", site, step)
        elif site.is_remote:
            self.record_sink(write.sources, "use", site, step)
        else:
            self.handled_sources += write.sources
            sources = [
                stored_source
                for source in write.sources
                for stored_source in self._resolve_written_source(source, site, step)
            ]
            self.recorder.add_effect(replace(write, sources=tuple(sources)), site, step)

    def _resolve_written_source(
        self, source: TaintSource, site: CallSite, step: int
    ) -> list[TaintSource]:
        if source.kind == "file" and source.name in self.pipes:
            return [
                stored_source
                for pipe_source in self.pipes[source.name].sources
                for stored_source in self._resolve_written_source(pipe_source, site, step)
            ]
        if source.kind != "search":
            return [] if source.kind in ("process", "setup") else [source]
        search = self._searches[int(source.name)]
        if search.tree is None:
            return [TaintSource("file", search.path)]
        # Treated as shown: lines of a blocked file could be copied to a path that is not blocked.
        self.record_sink([source], "show", site, step)
        return []
