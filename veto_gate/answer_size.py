"""Keeping one answer of a server within three times the size limit in memory.

What an answer will take once it is parsed is estimated from its bytes as they arrive, so it is
refused before the memory is spent. `python -m benchmarks.speed memory` checks the prices.
"""

import json
import re
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from itertools import compress
from typing import Any

from veto_core.formats.jsonio import LONG_BYTES, dumps
from veto_core.pacing import paced
from veto_core.servers.http import MAX_REPLY_BYTES
from veto_gate.api_error import ApiError

_MOST_TIMES = 2.5
"""The rest is for the calls."""
_BATCH_BYTES = 2**16
"""Less is never looked at, so a small answer costs nothing."""

# Bytes in CPython. The gate makes an object anew as it filters it, unless it is a token's logprob.
_OBJECT, _REMADE_OBJECT, _MEMBER, _NEW_KEY, _LIST, _ELEMENT = 160, 640, 32, 256, 96, 10
_STRING, _NUMBER, _SPELLING = 64, 32, 112

_STRINGS = re.compile(rb'("[^"\n]*+"?)( *+:)?')
_UNCACHED_NUMBERS = re.compile(rb"(?:-|\d[.eE]|\d{4}|[3-9]\d\d|2[5-9]\d)[-+.eE\d]*+")
_SPELLED_NUMBERS = re.compile(rb"\d[eE]|\.(?:0000|\d{18}|\d++(?<=0))")
_INDENTS = re.compile(rb"\n *+")
_EVENT_END = re.compile(rb"\n\r?\n|\r\r")
# A zero byte stands for UTF-16 or UTF-32, in which any character may hide.
_FOUR_BYTES = re.compile(rb"[\xf0-\xf4\0]|\\u[dD][89abAB]")
_NOT_ASCII = re.compile(rb"[\x80-\xff]|\\u(?!00[0-7])[0-9a-fA-F]{3}")
_ASCII = bytes(range(128))


class TooLarge(ApiError):
    def __init__(self, what: str) -> None:
        super().__init__(502, f"{what} Lower max_tokens.", "bad_upstream_answer")
        self.what = what


@dataclass(frozen=True)
class Weight:
    """Of some JSON, in bytes."""

    sent: int = 0
    compact: int = 0
    """Without its indentation."""
    not_ascii: int = 0
    strings: int = 0
    values: int = 0
    """What Python's objects take, beside their characters."""

    def __add__(self, other: "Weight") -> "Weight":
        pairs = zip(vars(self).values(), vars(other).values(), strict=True)
        return Weight(*map(sum, pairs))


class Scale:
    """Weighs JSON, or events of JSON, in pieces that may be cut anywhere."""

    def __init__(self) -> None:
        self.width = 1
        """Bytes for each character. Python keeps a whole text at the width of its widest one,
        and copies it on meeting that one.
        """
        self._open = self._tail = b""

    def weigh(self, piece: bytes) -> Weight:
        sent, not_ascii = len(piece), len(piece.translate(None, _ASCII))
        text = self._tail + piece
        self._tail = text[-4:]
        if self.width < 6 and (not_ascii or b"\\u" in text or b"\0" in text):
            width = 6 if _FOUR_BYTES.search(text) else 3 if _NOT_ASCII.search(text) else 1
            self.width = max(self.width, width)
        piece = (self._open + piece).replace(b"\\\\", b"__").replace(b'\\"', b"__")
        parts = _STRINGS.split(piece)
        outside, strings, colons = b"".join(parts[::3]), parts[1::3], parts[2::3]
        inside = strings and not parts[-1] and strings[-1].count(b'"') == 1
        self._open = (b'"\\' if piece.endswith(b"\\") else b'"') if inside else b""
        # The parser keeps a key once, however often it stands.
        keys = [*compress(strings, colons)]
        new_keys, bare = set(keys), _INDENTS.sub(b"", outside)
        characters = sum(map(len, strings)) - sum(map(len, keys)) + sum(map(len, new_keys))
        objects = bare.count(b"{")
        values = (
            _OBJECT * objects
            + _REMADE_OBJECT * max(0, objects - keys.count(b'"logprob"'))
            + _MEMBER * len(keys)
            + _NEW_KEY * len(new_keys)
            + _LIST * bare.count(b"[")
            + _ELEMENT * bare.count(b",")
            + _STRING * (len(strings) - len(keys))
            + _NUMBER * len(_UNCACHED_NUMBERS.findall(bare))
            + _SPELLING * len(_SPELLED_NUMBERS.findall(bare))
        )
        return Weight(sent, sent - len(outside) + len(bare), not_ascii, characters, values)


class AnswerSize:
    """Of an answer that is parsed in one piece. `copies` of its JSON are made beside it later."""

    _AS_READ = 1
    """The copies of its bytes while it is parsed."""

    def __init__(self, copies: int = 1) -> None:
        self._copies = copies
        self.received = 0
        self.needed = 0
        """The memory for all that has come, at most."""
        self._room = _MOST_TIMES * MAX_REPLY_BYTES
        self._batch = bytearray()
        self._scale = Scale()
        self._weight: Weight | None = None

    def leave_room_for(self, earlier_bytes: int) -> None:
        """The model's earlier tries stay in memory, and their texts are joined to this one's."""
        self._room -= 4 * earlier_bytes

    def add(self, chunk: bytes) -> None:
        """Raises TooLarge."""
        self.received += len(chunk)
        if self.received > MAX_REPLY_BYTES:
            raise TooLarge(f"The answer is too large: it has more than {MAX_REPLY_BYTES:,} bytes.")
        self._batch += chunk
        if len(self._batch) >= _BATCH_BYTES:
            batch, self._batch = bytes(self._batch), bytearray()
            if self._needed_with(batch) > self._room:
                raise TooLarge(
                    f"The answer is too large: after {self.received:,} bytes, its texts and values "
                    "need more memory than one answer may take."
                )

    def _needed_with(self, batch: bytes) -> int:
        self._weight = self._scale.weigh(batch) + (self._weight or Weight())
        self.needed = self._needed(self._weight)
        return self.needed

    def _needed(self, weight: Weight) -> int:
        escaped = weight.compact + 2 * weight.not_ascii if weight.not_ascii else 0
        beside = max(self._AS_READ * weight.sent + escaped, self._copies * weight.compact)
        return weight.values + weight.strings * self._scale.width + beside


@dataclass(frozen=True)
class Kept:
    """What the reader of a stream holds of the events so far."""

    texts: Sequence[list[str]] = ()
    """Each in its pieces, and listed again for any two more copies that will be made of it."""
    values: Sequence[Any] = ()
    waiting_bytes: int = 0

    def __add__(self, other: "Kept") -> "Kept":
        waiting_bytes = self.waiting_bytes + other.waiting_bytes
        return Kept([*self.texts, *other.texts], [*self.values, *other.values], waiting_bytes)


class StreamSize(AnswerSize):
    """Most of an event is dropped once it is read, so a long stream is judged by what is `kept`."""

    _AS_READ = 3

    def __init__(self, kept: Callable[[], Kept] = Kept, copies: int = 3) -> None:
        super().__init__(copies)
        self._kept = kept
        self._kept_bytes = 0
        self._since = Weight()
        """All that has come since `_kept_bytes` was worked out."""

    def _needed_with(self, batch: bytes) -> int:
        weight = self._scale.weigh(batch)
        unread = weight + (self._weight or Weight())
        self._weight = weight if _EVENT_END.search(batch) else unread
        self._since += weight
        since, room = self._needed(self._since), self._room - self._kept_bytes
        # Weighing takes longer the more is kept, so it is done ever more seldom.
        if since > max(min(room, self._kept_bytes), MAX_REPLY_BYTES / 16):
            self._kept_bytes, self._since = self._weigh_kept(), Weight()
        self.needed = self._kept_bytes + max(self._needed(self._since), self._needed(unread))
        return self._kept_bytes + self._needed(unread)

    def _needed(self, weight: Weight) -> int:
        """An event's texts are written out anew while its bytes are still there."""
        return super()._needed(weight) + 2 * weight.strings

    def _weigh_kept(self) -> int:
        kept = self._kept()
        weight = sum(map(Scale().weigh, _batches(dumps(kept.values))), Weight())
        width, total = self._scale.width, kept.waiting_bytes
        for pieces in kept.texts:
            total += 2 * width * sum(map(len, pieces)) + _STRING * len(pieces)
        return total + weight.values + weight.strings * width + self._copies * weight.compact


def _batches(data: bytes) -> Iterator[bytes]:
    return paced(data[start : start + _BATCH_BYTES] for start in range(0, len(data), _BATCH_BYTES))


def needed_for(answer: Any, copies: int) -> int:
    """For one that was parsed elsewhere."""
    size = AnswerSize(copies)
    for batch in _batches(dumps(answer)):
        size.add(batch)
    return size.needed


def check_room_for_a_try(earlier_bytes: int) -> None:
    if earlier_bytes > MAX_REPLY_BYTES / 3:
        raise TooLarge("The answer is too large for the model to be given another try.")


def decoded_if_long(data: bytes) -> bytes | str:
    """Parsing needs the text, and the bytes need not stay beside it. `as_sent` gives them back."""
    if len(data) > LONG_BYTES and data.isascii() and json.detect_encoding(data) == "utf-8":
        return data.decode()
    return data


def as_sent(body: bytes | str) -> bytes:
    return body.encode() if isinstance(body, str) else body


def joined(texts: Sequence[str]) -> str:
    """The texts of an answer's parts as one, which is a copy unless there is only one."""
    if len(texts) > 1 and sum(map(len, texts)) > MAX_REPLY_BYTES // 2:
        most = f"{MAX_REPLY_BYTES // 2:,} characters"
        raise TooLarge(f"The answer is too large: its several texts have more than {most}.")
    return "".join(texts)
