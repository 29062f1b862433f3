"""Long work that lets the other requests of its process go on.

Under gevent nothing else runs until a request sleeps. A real thread would not do: the loop would
wait 5 ms for the interpreter's lock after each of its system calls.
"""

import time
from collections.abc import Iterable, Iterator
from typing import TypeVar

T = TypeVar("T")
Text = TypeVar("Text", str, bytes)

PIECE = 2**19
"""So many bytes or characters take about a millisecond to hash, copy or search."""
_SLICE_S = 0.002
_BREAK_S = 1e-6
"""With 0, gevent would not look at its sockets."""


class Pace:
    """Call it often, and with no lock held. Work that is soon done never pauses."""

    def __init__(self) -> None:
        self._until = time.perf_counter() + _SLICE_S

    def __call__(self) -> None:
        if time.perf_counter() > self._until:
            time.sleep(_BREAK_S)
            self._until = time.perf_counter() + _SLICE_S


def paced(items: Iterable[T]) -> Iterator[T]:
    pace = Pace()
    for item in items:
        yield item
        pace()


def pieces(data: Text) -> Iterator[Text]:
    return paced(data[start : start + PIECE] for start in range(0, len(data), PIECE))


def count_in(data: bytes, marks: bytes) -> int:
    """How many of its bytes are one of the marks."""
    return sum(piece.count(mark) for piece in pieces(data) for mark in marks)
