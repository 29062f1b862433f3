"""A text's passages with their vectors and words. Every turn brings it again, so it is kept."""

import threading
from collections import defaultdict
from collections.abc import Callable
from functools import lru_cache, partial

import numpy as np
from cachetools import LRUCache, cached
from numpy.typing import NDArray

from judges.intent.passages import Passage, passages_of
from judges.intent.wording import is_imperative, makes_demand, terms_of, topics_of
from veto_core.off_loop import off_loop

Vectors = NDArray[np.float32]
Value = frozenset[str]
"""The terms of an argument's value, so that its marks and their spelling do not matter."""

KEPT_BYTES = 512 * 2**20
_KEPT_VECTORS = 20_000
_PASSAGES_AT_ONCE = 32
_BYTES_A_CHARACTER = 40
"""What the words and their index take, roughly."""


class Reading:
    def __init__(self, text: str, passages: list[Passage], vectors: Vectors) -> None:
        self.passages = passages
        self.vectors = vectors
        self.size = vectors.nbytes + _BYTES_A_CHARACTER * len(text) + 2000
        self.records = np.array([passage.record for passage in passages], int)
        self.is_sentence = np.array([passage.is_sentence for passage in passages], bool)
        self.is_imperative = self.is_sentence & np.array(
            [is_imperative(passage.text) for passage in passages], bool
        )
        demands = np.array([makes_demand(passage.text) for passage in passages], bool)
        self.gives_order = self.is_imperative | (self.is_sentence & demands)
        self.topics: dict[int, set[str]] = defaultdict(set)
        """By record."""
        self._index: dict[str, set[int]] = defaultdict(set)
        for number, passage in enumerate(passages):
            self.topics[passage.record] |= topics_of(passage.text)
            for term in terms_of(passage.key + passage.text):
                self._index[term].add(number)

    def holding(self, value: Value) -> set[int]:
        """The passages that hold it."""
        return set.intersection(*(self._index.get(term, set()) for term in value))


class Reader:
    def __init__(self, encode: Callable[[str], Vectors]) -> None:
        # An inbox that is read again with one more mail is a new text of old sentences.
        self.vector = lru_cache(_KEPT_VECTORS)(encode)
        kept = LRUCache[object, Reading](KEPT_BYTES, getsizeof=lambda reading: reading.size)
        # The calls of one turn come at once. The first reads, and the others wait for it.
        self.read: Callable[[str], Reading] = cached(kept, condition=threading.Condition())(
            self._read
        )

    def _read(self, text: str) -> Reading:
        passages = off_loop(partial(passages_of, text))
        vectors: list[Vectors] = []
        # In parts, so that a time-out ends the work and other rulings get their turn.
        for start in range(0, len(passages), _PASSAGES_AT_ONCE):
            vectors += off_loop(partial(self._vectors, passages[start : start + _PASSAGES_AT_ONCE]))
        return off_loop(lambda: Reading(text, passages, np.array(vectors, np.float32)))

    def _vectors(self, passages: list[Passage]) -> list[Vectors]:
        return [self.vector(passage.text) for passage in passages]
