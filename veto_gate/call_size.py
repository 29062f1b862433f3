"""The limit on an answer's calls, which share the memory that `answer_size` leaves."""

import re
from collections.abc import Iterable, Sequence
from itertools import islice
from typing import Any

from veto_core.servers.http import MAX_REPLY_BYTES
from veto_core.text_calls import Tools, first_call_at
from veto_core.text_calls.json_form import OPENING
from veto_gate.answer_size import TooLarge

MAX_CALL_CHARACTERS = MAX_REPLY_BYTES // 16
"""Of all the calls in one answer, which are parsed, judged and logged, each time as a copy."""
_CHARACTERS_A_VALUE = 64
_JSON_START = re.compile(r"\s*+[\[{]")
_UP_TO_A_VALUE = re.compile(r'(?:[^,\[{"]++|"(?:[^"\\]++|\\.)*+"?)*+(?:[,\[{]|\Z)', re.S)


def check_call_size(
    calls: Iterable[Any], texts: Sequence[str] = (), tools: Tools | None = None
) -> None:
    """Before they are parsed, and before `texts` are searched for calls to `tools`."""
    total, left, strings = 0, [*calls], []
    while left and total <= MAX_CALL_CHARACTERS:
        if isinstance(value := left.pop(), str):
            strings.append(value)
        elif isinstance(value, dict | list):
            total += _CHARACTERS_A_VALUE * len(value)
            left += [*value, *value.values()] if isinstance(value, dict) else value
    if _may_be_too_long(total + sum(map(len, [*strings, *texts]))):
        total += sum(map(_size_of_string, strings))
        total += sum(_size_of_text(text, tools) for text in texts)
    if total > MAX_CALL_CHARACTERS:
        raise TooLarge(
            "The model's calls are too long: with any JSON in its text, they count as more than "
            f"{MAX_CALL_CHARACTERS:,} characters, at {_CHARACTERS_A_VALUE} for each value."
        )


def check_text_size(text: str, tools: Tools | None) -> None:
    if _may_be_too_long(len(text)):
        check_call_size((), [text], tools)


def _may_be_too_long(characters: int) -> bool:
    return characters * _CHARACTERS_A_VALUE > MAX_CALL_CHARACTERS


def _width(text: str) -> int:
    return 1 if text.isascii() else 4


def _size_of_string(text: str) -> int:
    """It may be a call's arguments, which are parsed as JSON."""
    size = len(text) * _width(text)
    if size > MAX_CALL_CHARACTERS or not _JSON_START.match(text):
        return size
    values = islice(_UP_TO_A_VALUE.finditer(text), MAX_CALL_CHARACTERS // _CHARACTERS_A_VALUE)
    return size + _CHARACTERS_A_VALUE * sum(1 for _ in values)


def _size_of_text(text: str, tools: Tools | None) -> int:
    """Searching it takes memory for each object and key. Parsing a call in it takes far more."""
    searched = 0
    if opening := OPENING.search(text):
        start = opening.start()
        values = text.count("{", start) + text.count(":", start) // 2
        searched = (len(text) - start) * _width(text) // 4 + _CHARACTERS_A_VALUE * values
    if searched > MAX_CALL_CHARACTERS or (start := first_call_at(text, tools)) == len(text):
        return searched
    # Its strings may be parsed in turn. What stands before it is copied when it is cut out.
    values = sum(text.count(mark, start) for mark in ",[{<")
    return searched + (len(text) - start + start // 8) * _width(text) + _CHARACTERS_A_VALUE * values
