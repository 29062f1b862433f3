"""Where each value of a result stands, in no more bytes than the result has."""

from array import array
from bisect import bisect_right
from collections.abc import Iterable, Iterator, Mapping
from sys import getsizeof

from veto_core.pacing import paced

Place = tuple[str | None, ...]
"""The keys that lead to a value; lists add none. A last None means that it is itself a key."""
_BETWEEN = b"\xff"
"""No UTF-8 holds it."""


class Places(Mapping[str, set[Place]]):
    """The values stand in a row, place by place. A dict of sets would take 15 times the room."""

    def __init__(self, values: Iterable[tuple[Place, Iterable[str]]] = ()) -> None:
        row = bytearray(_BETWEEN)
        self._places: list[Place] = []
        self._starts = array("q")
        self._size = 0
        for place, own in paced(values):
            self._places.append(place)
            self._starts.append(len(row) - 1)
            self._size += getsizeof(place) + sum(map(getsizeof, place[-2:]))
            for value in own:
                row += value.encode(errors="surrogatepass") + _BETWEEN
        self._row = bytes(row)

    @property
    def has_fields(self) -> bool:
        ends = (*self._starts[1:], len(self._row) - 1)
        return any(
            own and a < b for own, a, b in zip(self._places, self._starts, ends, strict=False)
        )

    def of(self, value: str) -> set[Place]:
        sought = b"%s%s%s" % (_BETWEEN, value.encode(errors="surrogatepass"), _BETWEEN)
        found, at = set(), -1
        while (at := self._row.find(sought, at + 1)) >= 0:
            found.add(self._places[bisect_right(self._starts, at) - 1])
        return found

    def __getitem__(self, value: str) -> set[Place]:
        if found := self.of(value):
            return found
        raise KeyError(value)

    def __iter__(self) -> Iterator[str]:
        seen, start = set(), 1
        while (end := self._row.find(_BETWEEN, start)) >= 0:
            if (value := self._row[start:end]) not in seen:
                seen.add(value)
                yield value.decode(errors="surrogatepass")
            start = end + 1

    def __len__(self) -> int:
        return sum(1 for _ in self)

    def __sizeof__(self) -> int:
        return self._size + sum(map(getsizeof, (self._row, self._places, self._starts, vars(self))))
