"""Reading values as Python prints them, and JSON documents that follow one another.

`ast` refuses `<Role.ADMIN: 1>`, and takes gigabytes for a large result.
"""

import ast
import json
import re
from contextlib import suppress
from typing import Any

from veto_core.pacing import Pace

_TOKEN = re.compile(
    r"""\s*+(?:(?P<text>'[^'\\\n]*+(?:\\.[^'\\\n]*+)*+'|"[^"\\\n]*+(?:\\.[^"\\\n]*+)*+")"""
    r"|(?P<mark>[][{}(),:])"
    r"|(?P<number>-?(?:0|[1-9][0-9]*+)(?:\.[0-9]++)?(?:[eE][+-]?[0-9]++)?)"
    r"|(?P<keyword>[A-Za-z_]\w*+)=|(?P<call>[A-Za-z_][\w.]*+)\("
    r"|(?P<constant>None|True|False|null|true|false)\b"
    r"""|(?P<opaque><(?:[^<>]|<[^<>]*+>)*+>|b'(?:[^'\\]|\\.)*+'|b"(?:[^"\\]|\\.)*+"|\.\.\."""
    r"|-?(?:nan|inf|NaN|Infinity)\b|(?<==)[A-Za-z_][\w.]*+)"
    r"|(?P<end>\Z))"
)
_ENDS = {"[": "]", "{": "}", "(": ")"}
_CONSTANTS = {"true": True, "false": False}


def read_printed(text: str, max_depth: int) -> list[Any]:
    """Each value in the text, as JSON's types. Nothing is run. Raises ValueError."""
    values, named = _Reader(text).items("", max_depth)
    if named and values:
        raise ValueError("values and fields are mixed")
    return [named] if named else values


class _Reader:
    def __init__(self, text: str) -> None:
        self._text, self._position = text, 0
        self._kind = self._token = ""
        self._pace = Pace()
        self._advance()

    def items(self, end: str, depth: int) -> tuple[list[Any], dict[str, Any]]:
        """What stands before `end`: the values, and those that have a key or a keyword."""
        if depth < 0:
            raise ValueError("it is nested too deeply")
        values: list[Any] = []
        named: dict[str, Any] = {}
        while self._token != end:
            self._pace()
            if self._kind == "keyword":
                _add(named, self._advance(), self._value(depth))
            elif not end and self._kind in ("number", "opaque") and values:
                raise ValueError("these may be the groups of one number")
            else:
                value = self._value(depth)
                if end == "}" and self._token == ":":
                    self._advance()
                    _add(named, value if type(value) is str else repr(value), self._value(depth))
                else:
                    values.append(value)
            if end and self._token != end and self._advance() != ",":
                raise ValueError("a comma is missing")
        self._advance()
        return values, named

    def _value(self, depth: int) -> Any:
        kind, token = self._kind, self._advance()
        if kind == "text":
            return _unescaped(token) if "\\" in token else token[1:-1]
        if kind == "number":
            return int(token) if token.lstrip("-").isdigit() else float(token)
        if kind in ("constant", "opaque"):
            return _CONSTANTS.get(token.lower())
        if kind == "call":
            # `Person(name='Ann')` has fields, and `Decimal('1.5')` wraps a value. The numbers
            # in `date(2026, 5, 5)` are only parts of one.
            values, named = self.items(")", depth - 1)
            return named or (values[0] if len(values) == 1 else None)
        if token not in _ENDS:
            raise ValueError("a value is missing")
        values, named = self.items(_ENDS[token], depth - 1)
        if named and values:
            raise ValueError("values and fields are mixed")
        return named or values

    def _advance(self) -> str:
        if not (found := _TOKEN.match(self._text, self._position)):
            raise ValueError("not a printed value")
        passed, self._position, self._kind = self._token, found.end(), str(found.lastgroup)
        self._token = found[self._kind]
        return passed


def _add(named: dict[str, Any], key: str, value: Any) -> None:
    # A key that stands twice is how text pasted into a result would forge a field.
    if key in named:
        raise ValueError("a key stands twice")
    named[key] = value


def _unescaped(token: str) -> Any:
    with suppress(ValueError):
        return json.loads(token)
    try:
        return ast.literal_eval(token)
    except SyntaxError:
        raise ValueError("a string has a bad escape") from None
