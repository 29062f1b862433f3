"""Server-sent events, read from bytes that may be cut anywhere."""

import re
from collections.abc import Iterable, Iterator
from itertools import pairwise
from typing import NamedTuple

from veto_core.formats.jsonio import dumps

DONE = b"data: [DONE]\n\n"
KEEP_ALIVE = b":\n\n"
_BLANK_LINE = re.compile(rb"(?>\r\n|\r|\n){2}")


class Event(NamedTuple):
    raw: bytes
    """All of them together are the stream, byte for byte."""
    data: bytes
    """Empty for a comment."""

    @property
    def done(self) -> bool:
        return self.data == b"[DONE]"


def events(chunks: Iterable[bytes]) -> Iterator[Event]:
    buffer = bytearray()
    for chunk in chunks:
        searched = max(0, len(buffer) - 3)
        buffer += chunk
        if ends := [blank.end() for blank in _BLANK_LINE.finditer(buffer, searched)]:
            # The buffer lets go of a long event before that is read.
            whole, buffer = bytes(buffer), buffer[ends[-1] :]
            raws = [whole[start:end] for start, end in pairwise([0, *ends])]
            del whole
            yield from map(_event, raws)
    if buffer:
        yield _event(bytes(buffer))


def encoded(value: object) -> bytes:
    return b"data: %s\n\n" % dumps(value)


def _event(raw: bytes) -> Event:
    data = []
    for line in raw.splitlines():
        name, _, value = line.partition(b":")
        if (field := name.decode("utf-8-sig", "replace")) == "data":
            data.append(value)
        elif field == "error":  # As older llama.cpp reports one.
            data.append(b'{"error":%s}' % value)
    return Event(raw, b"\n".join(data).strip())
