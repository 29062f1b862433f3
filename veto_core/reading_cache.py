"""Keeping what was read from a text, since every call of a conversation brings it again."""

import threading
from collections.abc import Callable
from contextlib import suppress
from functools import lru_cache, wraps
from sys import getsizeof
from typing import Any, NamedTuple, TypeVar

from cachetools import LRUCache

Reading = TypeVar("Reading")

_SHORT_TEXT, _SHORT_TEXTS_KEPT = 128, 2048
_ENTRY_BYTES = 512
"""What the cache's own tables take for one text."""


class _Entry(NamedTuple):
    text: str
    """The very object that is the key. Each request brings a copy, which must not be kept too."""
    readings: dict[object, Any]
    size: int


class ReadingCache:
    """Holds `max_bytes` of texts and their readings, and drops those that were used longest ago.

    A reading counts by `sys.getsizeof`, so one that holds other objects needs a `__sizeof__`.
    """

    def __init__(self, max_bytes: int) -> None:
        self._entries = LRUCache[str, _Entry](max_bytes, lambda entry: entry.size)
        self._lock = threading.Lock()

    @property
    def size(self) -> int:
        return int(self._entries.currsize)

    def cached(self, read: Callable[[str], Reading]) -> Callable[[str], Reading]:
        """Several readers of one text share its entry."""
        # Single values are many and quick to read, so each reader has a small table for them.
        read_short = lru_cache(maxsize=_SHORT_TEXTS_KEPT)(read)

        @wraps(read)
        def reading_of(text: str) -> Reading:
            if len(text) <= _SHORT_TEXT:
                return read_short(text)
            with self._lock:
                entry = self._entries.get(text)
            reading: Reading
            if entry and read in entry.readings:
                reading = entry.readings[read]
            else:
                self._keep(text, read, reading := read(text))
            return reading

        return reading_of

    def _keep(self, text: str, read: object, reading: object) -> None:
        # cachetools refuses an entry that is larger than the whole cache.
        with self._lock, suppress(ValueError):
            kept, readings, _ = self._entries.get(text) or (text, {}, 0)
            readings = readings | {read: kept if reading is text else reading}
            size = sum(
                map(getsizeof, {id(own): own for own in (kept, *readings.values())}.values())
            )
            self._entries[kept] = _Entry(kept, readings, size + _ENTRY_BYTES)
