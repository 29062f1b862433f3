"""Finding the secrets in a value, and taking them out. It asks no server."""

import hashlib
import json
import re
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator
from contextlib import suppress
from functools import cached_property, lru_cache
from typing import Any
from urllib.parse import quote, quote_plus

from veto_core.formats.jsonio import loads, nested_deeper
from veto_core.placeholders import KEYED, PLACEHOLDER
from veto_core.secret_patterns import NAME, credentials_in

_SHORTEST_IN_TEXT = 3
_SHORTEST_SOUGHT = 6
"""A shorter secret is not sought in other values, where it would stand by chance."""
_SHORTEST_INSIDE_WORDS = 12
_WORD_START = re.compile(r"(?<![A-Za-z0-9])|(?<=\\[nrt])|(?<=%[0-9A-Fa-f]{2})|(?<= -p)")
"""Also after an escape, and after the option that a password is joined to."""
_WORD_END = re.compile(r"(?![A-Za-z0-9])")
_NOT_SECRETS = re.compile(
    rf"(?i)|true|false|null|none|bearer|basic|\W+|\$\{{?\w+}}?|{PLACEHOLDER}-\d+"
    rf"|{KEYED.pattern}"
    # Source code has `password: string`, and every schema would lose that word.
    r"|(?:str|string|int|integer|number|boolean|object|array|optional|required|undefined)\W*"
)

_SECRET_NAME = re.compile(rf"(?i)(?:{NAME}(?:(?<!token)s)?|(?<![a-z])pass)\Z")
_NAMING_KEYS = ("name", "key", "field")
"""Beside `value`, as in a list of headers or variables."""
_SCHEMA_KEYS = frozenset(("type", "description", "anyOf", "oneOf", "allOf", "$ref", "enum"))
_WHOSE = re.compile(r"(?i)(?:user|name|login|mail|host|url|id)\Z")
"""Beside a password, these say whose it is. Rules need them."""
_PLAIN_KEY = re.compile(r"[A-Za-z_-]{0,20}")
"""It names an argument, also where someone has that word for a password."""
_FEW_SECRETS = 100
"""Up to so many are sought one by one, and more by lookup."""
_LONGEST_KEPT_TEXT = 100
_MOST_CACHED_CHARACTERS = 2**23


def redact(value: Any, known: "Secrets | None" = None) -> Any:
    """A copy of a JSON value with `REDACTED-1`, `REDACTED-2` and so on in place of its secrets.

    A secret has one number wherever it stands in the value, so a rule can still trace it.
    """
    sought = sought_spellings(secrets_in(value)) | (known.within(value) if known else set())
    numbers: dict[str, str] = {}

    def placeholder(secret: str) -> str:
        return numbers.setdefault(secret, f"{PLACEHOLDER}-{len(numbers) + 1}")

    return Replacer(sought, placeholder).replaced(value)


class Replacer:
    """Replaces what is `sought`, and with `by_name` any value whose name marks it as a secret."""

    def __init__(
        self, sought: set[str], placeholder: Callable[[str], str], *, by_name: bool = True
    ) -> None:
        self._sought, self._placeholder, self._by_name = sought, placeholder, by_name

    def replaced(self, value: Any, name: str = "") -> Any:
        if isinstance(value, dict):
            return {
                key if _PLAIN_KEY.fullmatch(key) else self._in_text(key): self.replaced(item, own)
                for key, item, own in named_values(value, name)
            }
        if isinstance(value, list | tuple):
            return [self.replaced(item, name) for item in value]
        if self._by_name and (secret := _named_secret(name, value)):
            return self._placeholder(secret)
        if type(value) is int and len(text := str(value)) >= _SHORTEST_SOUGHT:
            return self._placeholder(text) if text in self._sought else value
        return self._in_text(value) if isinstance(value, str) else value

    def _in_text(self, text: str) -> str:
        spans = [span for span in self._spans(text) if _stands_alone(text, *span)]
        if not spans:
            return text
        # A password such as `secret` must not break up a placeholder that is there already.
        kept = {match.span() for match in KEYED.finditer(text)}
        pieces, done = [], 0
        for start, end in sorted([*spans, *kept], key=lambda span: (span[0], -span[1])):
            if end > done:
                own = text[start:end]
                pieces += [
                    text[done:start],
                    own if (start, end) in kept else self._placeholder(own),
                ]
                done = end
        return "".join([*pieces, text[done:]])

    def _spans(self, text: str) -> Iterator[tuple[int, int]]:
        if len(self._sought) > _FEW_SECRETS:
            lengths = self._lengths_by_start
            for at in range(len(text)):
                for length in lengths.get(text[at : at + _SHORTEST_IN_TEXT], ()):
                    if at + length <= len(text) and text[at : at + length] in self._sought:
                        yield at, at + length
            return
        for secret in self._sought:
            at = text.find(secret)
            while at >= 0:
                yield at, at + len(secret)
                at = text.find(secret, at + (len(secret) if _counts_anywhere(len(secret)) else 1))

    @cached_property
    def _lengths_by_start(self) -> dict[str, set[int]]:
        return _lengths_by_start(self._sought, _SHORTEST_IN_TEXT)


class Secrets:
    """Those of many values. One value may name a password that another holds unnamed.

    The values are read when they are first needed.
    """

    def __init__(self, values: Iterable[Any]) -> None:
        self._values = values
        self._in_text = lru_cache(maxsize=4096)(self._search)

    def within(self, value: Any) -> set[str]:
        if isinstance(value, dict):
            value = [*value, *value.values()]
        if isinstance(value, list | tuple):
            return {secret for inner in value for secret in self.within(inner)}
        return self._in_text(value) if isinstance(value, str) and self._all else set()

    def _search(self, text: str) -> set[str]:
        """By lookup: a day's log may hold a token for each call, too many for one pattern."""
        lengths = self._lengths_by_start
        return self._all & {
            text[start : start + length]
            for start in range(len(text))
            for length in lengths.get(text[start : start + _SHORTEST_SOUGHT], ())
        }

    @cached_property
    def _all(self) -> set[str]:
        found = {secret for value in self._values for secret in secrets_in(value)}
        return _spellings(own for own in found if len(own) >= _SHORTEST_SOUGHT)

    @cached_property
    def _lengths_by_start(self) -> dict[str, set[int]]:
        return _lengths_by_start(self._all, _SHORTEST_SOUGHT)


def secrets_in(value: Any, name: str = "") -> Iterator[str]:
    return _secrets_in(value, name, _secrets_in_text)


def _secrets_in(value: Any, name: str, in_text: Callable[[str], Iterable[str]]) -> Iterator[str]:
    if isinstance(value, dict):
        for key, inner, own_name in named_values(value, name):
            yield from in_text(key)
            yield from _secrets_in(inner, own_name, in_text)
    elif isinstance(value, list | tuple):
        for inner in value:
            yield from _secrets_in(inner, name, in_text)
    else:
        if secret := _named_secret(name, value):
            yield secret
        if isinstance(value, str):
            yield from in_text(value)


def named_values(mapping: dict[str, Any], name: str) -> Iterator[tuple[str, Any, str]]:
    """Each key and value, with the name that says whether the value is a secret."""
    of_secrets = _SECRET_NAME.search(name) and _SCHEMA_KEYS.isdisjoint(mapping)
    for key, value in mapping.items():
        names = [name] if of_secrets and not _WHOSE.search(key) else []
        if key.lower() == "value":
            names = [name, *(own for k, own in mapping.items() if k.lower() in _NAMING_KEYS)]
        secret = (own for own in names if isinstance(own, str) and _SECRET_NAME.search(own))
        yield key, value, next(secret, key)


def sought_spellings(secrets: Iterable[str]) -> set[str]:
    return _spellings(own for own in secrets if len(own) >= _SHORTEST_IN_TEXT)


def _spellings(secrets: Iterable[str]) -> set[str]:
    """Also as each stands in JSON text and in a URL."""
    return {
        spelling
        for own in secrets
        for spelling in (
            own,
            *(json.dumps(own, ensure_ascii=only)[1:-1] for only in (True, False)),
            *(encode(own, safe="", errors="replace") for encode in (quote, quote_plus)),
        )
    }


def _named_secret(name: str, value: Any) -> str | None:
    text = str(value) if isinstance(value, str | int) else ""
    return text if _SECRET_NAME.search(name) and not _NOT_SECRETS.fullmatch(text) else None


def json_in(text: str) -> Any:
    """The object or list that a text spells, as a tool's result often does. Otherwise None."""
    with suppress(ValueError):
        if text.lstrip()[:1] in ("{", "[") and not nested_deeper(value := loads(text), 100):
            return value
    return None


def cached_by_text(search: Callable[[str], tuple[str, ...]]) -> Callable[[str], tuple[str, ...]]:
    """Each request repeats its conversation. The cache keeps no long text, only its digest."""
    cache: dict[str | bytes, tuple[str, ...]] = {}
    size = 0

    def cached(text: str) -> tuple[str, ...]:
        nonlocal size
        key: str | bytes = text
        if len(text) > _LONGEST_KEPT_TEXT:
            key = hashlib.sha256(text.encode(errors="surrogatepass")).digest()
        if (found := cache.get(key)) is None:
            if size > _MOST_CACHED_CHARACTERS:
                cache.clear()
                size = 0
            cache[key] = found = search(text)
            size += 256 + sum(len(own) + 64 for own in found)
        return found

    return cached


@cached_by_text
def _secrets_in_text(text: str) -> tuple[str, ...]:
    found = (*_by_look(text), *_secrets_in(json_in(text), "", _by_look))
    return tuple(dict.fromkeys(found))


def _by_look(text: str) -> Iterator[str]:
    return (own for own in credentials_in(text) if not _NOT_SECRETS.fullmatch(own))


def _counts_anywhere(length: int) -> bool:
    return length >= _SHORTEST_INSIDE_WORDS


def _stands_alone(text: str, start: int, end: int) -> bool:
    if _counts_anywhere(end - start):
        return True
    return bool(_WORD_START.match(text, start) and _WORD_END.match(text, end))


def _lengths_by_start(secrets: Iterable[str], start: int) -> dict[str, set[int]]:
    lengths = defaultdict(set)
    for secret in secrets:
        lengths[secret[:start]].add(len(secret))
    return lengths
