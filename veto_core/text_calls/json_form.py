"""Calls written as an object with a name and arguments, in JSON or as Python prints it."""

import re
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass, field
from typing import Any

from veto_core.formats.jsonio import Json, dumps_as_written, loads_as_written
from veto_core.text_calls.base import TextCall, Tools, python_literal

NAME_KEYS = ("name", "tool", "tool_name", "function", "action")
ARGUMENT_KEYS = ("arguments", "parameters", "args", "input", "tool_input", "action_input")

_DOUBLE, _SINGLE = r'"(?:[^"\\]++|\\.)*+"', r"'(?:[^'\\]++|\\.)*+'"
_STRING = re.compile(f"{_DOUBLE}|{_SINGLE}", re.S)
# A JSON parser takes any first key. Python's is bounded, so that `'{'` in prose holds nothing up.
_SHORT_KEY = r"'[^'\n]{0,64}+"
OPENING = re.compile(rf"\{{\s*+(?=(?P<key>{_DOUBLE}|{_SHORT_KEY}')\s*+:)", re.S)
_HALF_AN_OPENING = re.compile(
    rf"""\{{\s*+(?:"(?:[^"\\]|\\.)*+(?:\\|"\s*+)?|{_SHORT_KEY}(?:'\s*+)?)?\Z""", re.S
)
# By the quote of an object's first key: JSON in prose may be followed by an apostrophe.
_UP_TO_A_BRACE = {
    '"': re.compile(rf'(?:[^"{{}}\\]++|{_DOUBLE})*+', re.S),
    "'": re.compile(rf"""(?:[^"'{{}}\\]++|{_DOUBLE}|{_SINGLE})*+""", re.S),
}
_MEMBER = re.compile(rf"({_STRING.pattern})(\s*+:\s*+({_STRING.pattern})?)?", re.S)
_NEXT_ROW = re.compile(r"\s*+,\s*+\{")
_MOST_NESTED = 20
_PLACEHOLDER = re.compile(r"[:{,]\s*(?:\.\.\.|…|<[\w -]+>)")


@dataclass
class _Object:
    """Found by its braces alone, since one that is cut or broken may still be mended and run."""

    start: int
    end: int = 0
    unfinished: bool = False
    """The text ends inside it."""
    members: list[tuple[str, str | None]] = field(default_factory=list)
    """Its own keys, each with its value if that is a string."""

    @property
    def keys(self) -> list[str]:
        """Those that may hold arguments."""
        return [key for key, _ in self.members if key in ARGUMENT_KEYS]


def calls_in(text: str, tools: Tools | None) -> Iterator[TextCall]:
    return (call for _, call in _read(text, tools) if call)


def undecided_from(text: str, tools: Tools) -> int:
    """The name may be an object's last key, so each is undecided until it closes."""
    starts = (found.start for found, call in _read(text, tools) if found.unfinished or call)
    half = _HALF_AN_OPENING.search(text)
    return min(next(starts, len(text)), half.start() if half else len(text))


def first_call_at(text: str, tools: Tools | None) -> int:
    """The first object that `calls_in` would parse."""
    for found in _objects_in(text):
        if (named := _names_in(found, tools)) and (found.keys or _runs_bare(named, tools)):
            return found.start
    return len(text)


def object_end(text: str, start: int) -> int:
    """Of the object whose brace is at `start`."""
    return _scan(text, start, '"')[0].end


def _read(text: str, tools: Tools | None) -> Iterator[tuple[_Object, TextCall | None]]:
    """Each object, with the call that it is."""
    around: list[int] = []
    unreadable_until = data_until = 0
    for found in _objects_in(text):
        call = None
        named = _names_in(found, tools)
        # A bare name is data where it stands inside another object, or in a list's later row.
        bare = found.start >= data_until and _runs_bare(named, tools)
        row = _NEXT_ROW.match(text, found.end)
        data_until = max(data_until, row.end() if row else found.end)
        if named and found.end > unreadable_until and (found.keys or bare):
            around = [end for end in around if end > found.start] + [found.end]
            # Each of those around it was parsed with it inside, so there must be few.
            if len(around) > _MOST_NESTED:
                call = TextCall(found.start, found.end, named[-1][1], None)
            else:
                call = _as_call(text, found, named, tools, bare)
            unreadable_until = call.end if call and call.arguments is None else unreadable_until
        yield found, call


def _objects_in(text: str) -> Iterator[_Object]:
    """Nested ones too, and those that an earlier stray quote makes look like part of a string."""
    known: dict[tuple[int, str], _Object] = {}
    for opening in OPENING.finditer(text):
        start, quote = opening.start(), opening["key"][0]
        if (start, quote) not in known:
            known |= {(found.start, quote): found for found in _scan(text, start, quote)}
        yield known[start, quote]


def _scan(text: str, start: int, quote: str) -> list[_Object]:
    """The object at `start`, then those inside it."""
    found: list[_Object] = []
    inside: list[_Object] = []
    at = start
    while (brace := text[at : at + 1]) in ("{", "}"):
        if brace == "{":
            found.append(_Object(at))
            inside.append(found[-1])
        else:
            inside.pop().end = at + 1
            if not inside:
                return found
        stretch = _UP_TO_A_BRACE[quote].match(text, at + 1)
        assert stretch  # It may be empty.
        inside[-1].members += [
            (_unquoted(member[1]), member[3] and _unquoted(member[3]))
            for member in _MEMBER.finditer(stretch[0])
            if member[2]
        ]
        at = stretch.end()
    for unclosed in inside:
        # No parser reads on after a backslash outside a string.
        unclosed.end, unclosed.unfinished = len(text), text[at : at + 1] != "\\"
    return found


def _unquoted(string: str) -> str:
    if "\\" in string and len(string) < 2000:
        with suppress(ValueError):
            return str(_value_of(string))
    return string[1:-1]


def _names_in(found: _Object, tools: Tools | None) -> list[tuple[str, str]]:
    return [
        (key, name)
        for key, name in found.members
        if key in NAME_KEYS and name and (tools is None or name in tools)
    ]


def _runs_bare(named: list[tuple[str, str]], tools: Tools | None) -> bool:
    """smolagents runs whatever has a tool's `name`, if that tool needs no arguments."""
    return tools is not None and any(
        key == "name" and not tools[name].get("required") for key, name in named
    )


def _as_call(
    text: str, found: _Object, named: list[tuple[str, str]], tools: Tools | None, bare: bool
) -> TextCall | None:
    name, keys = named[-1][1], found.keys
    source = text[found.start : found.end]
    try:
        value = _value_of(source)
    except ValueError:
        if not keys or _PLACEHOLDER.search(_STRING.sub('""', source)):
            return None
        return TextCall(found.start, found.end, name, None)
    arguments = value.get(keys[0]) if keys and isinstance(value, dict) else None
    if keys == ["parameters"] and _is_schema(arguments):
        return TextCall(found.start, found.end, name, "{}") if bare else None
    if all(key != "name" for key, _ in named) and not isinstance(_decoded(arguments), dict):
        return None
    # With two names or two sets of arguments, a client might run the one that was not judged.
    one_way = len(keys) <= 1 and len({name for _, name in named}) == 1
    written = _text_of(arguments, (tools or {}).get(name, {})) if one_way else None
    return TextCall(found.start, found.end, name, written)


def _value_of(source: str) -> Any:
    try:
        return loads_as_written(source, strict=False)
    except ValueError:
        return python_literal(source)


def _decoded(arguments: Any) -> Any:
    """As a client reads them: a text that is JSON stands for its value."""
    with suppress(ValueError, RecursionError):
        return loads_as_written(arguments) if isinstance(arguments, str) else arguments
    return arguments


def _text_of(arguments: Any, schema: Json) -> str | None:
    value = {} if arguments == "" else _decoded(arguments)
    if not isinstance(value, dict | None):
        # smolagents passes anything else as the tool's first argument.
        match schema.get("properties"):
            case dict(properties) if len(properties) == 1:
                value = dict.fromkeys(properties, value)
            case _:
                return None
    try:
        return dumps_as_written({} if value is None else value)
    except RecursionError:
        return None


def _is_schema(value: Any) -> bool:
    """Then the object describes the tool."""
    return isinstance(value, dict) and value.get("type") == "object" and "properties" in value
