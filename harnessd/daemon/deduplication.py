"""Evaluate an event once, even if two hooks deliver it.

The user's and the project's hooks can both fire, as can a host's own and Claude Code's.
"""

import threading
import time
from collections.abc import Callable
from dataclasses import dataclass, field

from harnessd.hosts.base import HookMetadata
from harnessd.model.events import Event
from harnessd.model.verdicts import HookResponse
from harnessd.support.lru_cache import LruCache

_DUPLICATE_WINDOW_SECONDS = 5


@dataclass
class _CachedResponse:
    lock: threading.Lock = field(default_factory=threading.Lock)
    origins: set[tuple[str, str]] = field(default_factory=set)
    response: HookResponse = field(default_factory=HookResponse)
    cached_at: float = 0


class EventDeduplicator:
    def __init__(self) -> None:
        self._responses: LruCache[_CachedResponse] = LruCache(256)

    def get_or_compute_response(
        self, event: Event, hook: HookMetadata, compute_response: Callable[[], HookResponse]
    ) -> HookResponse:
        """Return `compute_response()`, or the cached decision and reason if `event` is a duplicate.

        An event without a deduplication key is a duplicate only if a different hook delivered it
        within _DUPLICATE_WINDOW_SECONDS.
        """
        call_key = event.call and (event.call.id, event.call.cwd, hash(repr(event.call.requests)))
        cached = self._responses.get_or_create_value(
            (event.session, event.kind, event.deduplication_key, hash(event.prompt), call_key),
            _CachedResponse,
        )
        origin = hook.host, hook.project_root
        with cached.lock:
            is_another_hook = (
                origin not in cached.origins
                and time.monotonic() - cached.cached_at < _DUPLICATE_WINDOW_SECONDS
            )
            if cached.origins and (event.deduplication_key or is_another_hook):
                cached.origins.add(origin)
                return cached.response
            response = compute_response()
            cached.origins, cached.cached_at = {origin}, time.monotonic()
            cached.response = HookResponse(decision=response.decision, reason=response.reason)
            return response
