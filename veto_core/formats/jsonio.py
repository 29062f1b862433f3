"""JSON that keeps every value exact."""

import codecs
import hashlib
import json
import math
import re
from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import Any

import orjson

from veto_core.pacing import PIECE, Pace, paced, pieces

Json = dict[str, Any]
LONG_BYTES = 2**20
_INDENT = re.compile(r"\n +")
_NOT_ASCII = re.compile(r"[^\0-\x7f]+")
_STRAY_BACKSLASH = re.compile(r"\\[^\0-\x7f]")


def as_text(data: bytes | str) -> str:
    """Decode as `json.loads` does, for any format, but with no pass for encoded surrogates."""
    return data if isinstance(data, str) else data.decode(json.detect_encoding(data))


def objects_in(listed: Any) -> list[Json]:
    return [item for item in listed if isinstance(item, dict)] if isinstance(listed, list) else []


def listed_in(value: Any) -> list[Any]:
    """A single value counts as a list of one."""
    return value if isinstance(value, list) else [value] if value else []


def narrowed(data: bytes | str) -> bytes | str:
    """The same JSON for a strict parser, in ASCII if it is long. Raises ValueError.

    Decoded as it is, one emoji would make the whole text four times as large.
    """
    if len(data) <= LONG_BYTES or isinstance(data, str) or data.isascii():
        return data
    starts = range(0, len(data), PIECE)
    cut = (data[start : start + PIECE] for start in starts)
    text, escaping = "", False
    for piece in codecs.iterdecode(cut, json.detect_encoding(data), "surrogatepass"):
        # Escaped, a character after a stray backslash would mend it.
        if _STRAY_BACKSLASH.search(bare := ("\\" * escaping + piece).replace("\\\\", "")):
            raise ValueError("it holds an invalid escape")
        escaping = bare.endswith("\\")
        text += _NOT_ASCII.sub(lambda run: json.dumps(run[0])[1:-1], _INDENT.sub("\n", piece))
    return text


def loads(data: bytes | str) -> Any:
    """Parse JSON, or raise ValueError. Not orjson, which rounds integers past 64 bits."""
    try:
        return json.loads(data)
    except RecursionError:
        raise ValueError("it is nested too deeply") from None


def loads_strict(data: bytes | str, max_depth: int = 200, *, pausing: bool = False) -> Any:
    """Parse JSON that every parser reads alike: no key twice, no NaN or infinity, no abyss.

    With `pausing`, other requests go on while a long text is parsed. Hold no lock then.
    """
    pausing = pausing and len(data) > PIECE
    try:
        value = (_pausing_decoder() if pausing else _STRICT).decode(as_text(data))
    except RecursionError:
        raise ValueError(f"it is nested more than {max_depth} deep") from None
    if nested_deeper(value, max_depth, paced if pausing else iter):
        raise ValueError(f"it is nested more than {max_depth} deep")
    return value


def loads_as_written(data: bytes | str, *, strict: bool = True) -> Any:
    """Parse JSON so that `dumps_as_written` still shows `12.30`, and a key that stands twice.

    Without `strict`, a string may hold raw line breaks.
    """
    try:
        return json.loads(data, object_pairs_hook=_object_of, parse_float=_number_of, strict=strict)
    except RecursionError:
        raise ValueError("it is nested too deeply") from None


def dumps_as_written(value: Any) -> str:
    """Not orjson, which would turn a NaN into null and so mend what must be refused."""
    if isinstance(value, dict):
        pairs = value.pairs if isinstance(value, _WithRepeats) else value.items()
        members = [f"{dumps_as_written(key)}: {dumps_as_written(inner)}" for key, inner in pairs]
        return "{" + ", ".join(members) + "}"
    if isinstance(value, list):
        return "[" + ", ".join(map(dumps_as_written, value)) + "]"
    return value.text if isinstance(value, _Spelled) else json.dumps(value, ensure_ascii=False)


def dumps(value: Any) -> bytes:
    """Compact UTF-8 on one line, with keys in their own order."""
    try:
        return orjson.dumps(value)
    except orjson.JSONEncodeError:
        # Huge integers and lone surrogates are JSON too, and models write both.
        return json.dumps(value, separators=(",", ":")).encode()


def digest(value: Any) -> str:
    """The SHA-256 of a value's JSON. The order of keys counts, as it does in a prompt."""
    return hashlib.sha256(dumps(value)).hexdigest()


def paced_digest(items: Sequence[Any]) -> str:
    """The `digest` of a list, with pauses for other requests. Hold no lock."""

    def parts() -> Iterator[bytes]:
        yield b"["
        for number, item in enumerate(paced(items)):
            yield b"," * bool(number) + orjson.dumps(item)
        yield b"]"

    try:
        return digest_of(parts())
    except orjson.JSONEncodeError:
        return digest_of(pieces(dumps(items)))


def digest_of(parts: Iterable[bytes]) -> str:
    hasher = hashlib.sha256()
    for part in parts:
        hasher.update(part)
    return hasher.hexdigest()


def nested_deeper(
    value: Any, max_depth: int, each: Callable[[list[Any]], Iterable[Any]] = iter
) -> bool:
    level = [value]
    for _ in range(max_depth + 1):
        level = [item for item in each(level) if isinstance(item, dict | list)]
        if not level:
            return False
        level = [child for item in each(level) for child in _children(item)]
    return True


def merged(base: Json, over: Json) -> Json:
    """`over` laid on `base`, mapping by mapping."""
    result = dict(over)
    for key, value in base.items():
        if key not in result:
            result[key] = value
        elif isinstance(value, dict) and isinstance(result[key], dict):
            result[key] = merged(value, result[key])
    return result


class _WithRepeats(dict[str, Any]):
    pairs: list[tuple[str, Any]]


class _Spelled(float):
    __slots__ = ("text",)
    text: str


def _object_of(pairs: list[tuple[str, Any]]) -> Json:
    if len(plain := dict(pairs)) == len(pairs):
        return plain
    repeating = _WithRepeats(plain)
    repeating.pairs = pairs
    return repeating


def _number_of(text: str) -> float:
    if repr(plain := float(text)) == text:
        return plain
    spelled = _Spelled(plain)
    spelled.text = text
    return spelled


def _children(container: Json | list[Any]) -> Iterable[Any]:
    return container.values() if isinstance(container, dict) else container


def _without_repeats(pairs: list[tuple[str, Any]]) -> Json:
    result = dict(pairs)
    if len(result) < len(pairs):
        seen: set[str] = set()
        for key, _ in pairs:
            if key in seen:
                raise ValueError(f"the key {json.dumps(key[:80])} stands twice")
            seen.add(key)
    return result


def _finite(text: str) -> float:
    if not math.isfinite(number := float(text)):
        raise ValueError(f"{text[:40]} is not a finite number")
    return number


def _strict_decoder(make_object: Callable[[list[tuple[str, Any]]], Json]) -> json.JSONDecoder:
    return json.JSONDecoder(
        object_pairs_hook=make_object, parse_float=_finite, parse_constant=_finite
    )


def _pausing_decoder() -> json.JSONDecoder:
    pace = Pace()

    def make_object(pairs: list[tuple[str, Any]]) -> Json:
        pace()
        return _without_repeats(pairs)

    return _strict_decoder(make_object)


_STRICT = _strict_decoder(_without_repeats)
