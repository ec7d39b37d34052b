"""A bounded cache for the daemon's threads."""

import threading
from collections import OrderedDict
from collections.abc import Callable, Hashable


class LruCache[V]:
    """A thread-safe map that evicts the least recently used entry beyond `max_size`."""

    def __init__(self, max_size: int) -> None:
        self._max_size = max_size
        self._items: OrderedDict[Hashable, V] = OrderedDict()
        self._lock = threading.Lock()

    def get_or_create_value(self, key: Hashable, create_value: Callable[[], V]) -> V:
        """Return the value for `key`, calling `create_value` under the lock if there is none."""
        with self._lock:
            if key not in self._items:
                self._items[key] = create_value()
                if len(self._items) > self._max_size:
                    self._items.popitem(last=False)
            self._items.move_to_end(key)
            return self._items[key]

    def pop_value(self, key: Hashable) -> V | None:
        with self._lock:
            return self._items.pop(key, None)

    def list_values(self) -> list[V]:
        with self._lock:
            return list(self._items.values())
