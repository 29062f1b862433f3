"""Keeping one answer of a model within three times the size limit in memory."""

import json
import re
from collections.abc import Iterable
from contextlib import suppress
from typing import Any

from veto_core.servers.http import MAX_REPLY_BYTES

MAX_CALL_CHARACTERS = MAX_REPLY_BYTES // 16
"""Of all the calls in one answer, which are parsed, judged and logged, each time as a copy."""

_LONG_BYTES = 2**20
_FOUR_BYTES = re.compile(rb"[\xf0-\xf4]|\\u[dD][89abAB]")
_TWO_BYTES = re.compile(rb"[\xc4-\xef]|\\u(?!00)[0-9a-fA-F]{2}")


class AnswerSize:
    """Python keeps a whole text in as many bytes a character as its widest one needs."""

    def __init__(self) -> None:
        self._bytes, self._width, self._tail = 0, 1, b""

    @property
    def limit(self) -> int:
        return MAX_REPLY_BYTES // self._width

    def fits_with(self, chunk: bytes) -> bool:
        self._bytes += len(chunk)
        text, self._tail = self._tail + chunk, (self._tail + chunk[-3:])[-3:]
        if self._width < 4 and (not text.isascii() or b"\\u" in text):
            width = 4 if _FOUR_BYTES.search(text) else 2 if _TWO_BYTES.search(text) else 1
            self._width = max(self._width, width)
        return self._bytes <= self.limit


def decoded_if_long(data: bytes) -> bytes | str:
    """Parsing needs the text, and the bytes need not stay beside it. `as_sent` gives them back."""
    if len(data) > _LONG_BYTES and json.detect_encoding(data) == "utf-8":
        with suppress(UnicodeDecodeError):
            return data.decode()
    return data


def as_sent(body: bytes | str) -> bytes:
    return body.encode() if isinstance(body, str) else body


def characters_in(values: Iterable[Any]) -> int:
    """About as many as their JSON has."""
    total, left = 0, list(values)
    while left:
        value = left.pop()
        total += len(value) if isinstance(value, str) else 2
        if isinstance(value, dict | list):
            left += [*value, *value.values()] if isinstance(value, dict) else value
    return total
