"""The fields of a tool's result, where that is JSON, YAML or printed by Python.

A value that fills a field was put there by the tool. One inside a longer text may be anyone's.
"""

import re
from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any

import yaml

from judges.policy.characters import plain_form
from judges.policy.links import canonical
from judges.policy.numerals import readings
from judges.policy.places import Place as Place
from judges.policy.places import Places
from judges.policy.printed import read_printed
from judges.policy.text_cache import cached_by_text
from judges.policy.values import scalar_text
from veto_core.formats.jsonio import loads_strict
from veto_core.pacing import Pace, paced

MAX_RESULT_CHARACTERS = 2**18
"""A released name. A result of any size is read."""
MAX_DEPTH = 100
ANY_KEY, THE_KEYS = "*", "*~"
_PARSER = getattr(yaml, "CSafeLoader", yaml.SafeLoader)
_PYTHON_ESCAPE = re.compile(r"\s*[\[{].*?\\'", re.DOTALL)
_MAY_BE_GROUPED = re.compile(r"(?!\d+$)(?:[A-Za-z]{2}|[+(-]*)\d.*")

Texts = defaultdict[Place, dict[str, None]]
"""Those of each place once, in the order of the result."""


@dataclass(frozen=True)
class Field:
    """`$` is the result or its items, `$.a.b` a field, `*` any key, and a last `*~` the keys."""

    keys: tuple[str, ...]

    @classmethod
    def parse(cls, text: str) -> "Field":
        root, *keys = text.split(".")
        if root != "$" or not all(keys) or THE_KEYS in keys[:-1] or "[" in text:
            raise ValueError(
                f'"{text}" is not a field. Write it like $, $.email or $.owner.*, with no [*].'
            )
        return cls(tuple(keys))

    def __str__(self) -> str:
        return ".".join(("$", *self.keys))

    def covers(self, place: Place) -> bool:
        return len(place) == len(self.keys) and all(
            wanted == THE_KEYS if key is None else wanted != THE_KEYS and wanted in (key, ANY_KEY)
            for wanted, key in zip(self.keys, place, strict=True)
        )


@cached_by_text
def places_in(result: str) -> Places:
    """Where each value stands, by its canonical spelling. Empty for what does not parse."""
    try:
        texts = _texts_by_place(result.removeprefix("\ufeff"))
    except (yaml.YAMLError, ValueError):
        return Places()
    return Places(
        (place, (form for text in paced(own) for form in _forms(text)))
        for place, own in texts.items()
    )


def _forms(text: str) -> Sequence[str]:
    if len(text) < 64 and _MAY_BE_GROUPED.fullmatch(text):
        return [canonical(text), *readings(plain_form(text))]
    return (canonical(text),)


def _texts_by_place(result: str) -> Texts:
    texts: Texts = defaultdict(dict)
    for read in (partial(loads_strict, pausing=True), read_printed):
        try:
            value = read(result, MAX_DEPTH)
        except ValueError:
            continue
        _collect(value, (), texts, Pace())
        return texts
    if _PYTHON_ESCAPE.match(result):
        raise ValueError("YAML would end a string at an escaped quote, and read fields in its rest")
    for text, place in _yaml_scalars(result):
        texts[place][text] = None
    return texts


def _collect(value: Any, place: Place, texts: Texts, pace: Pace) -> None:
    if isinstance(value, dict):
        texts[*place, None].update(dict.fromkeys(value))
        for key, inner in value.items():
            _collect(inner, (*place, key), texts, pace)
            pace()
    elif isinstance(value, list):
        for item in value:
            _collect(item, place, texts, pace)
            pace()
    elif (text := scalar_text(value)) is not None:
        texts[place][text] = None
        if isinstance(value, float):
            texts[place][text.removesuffix(".0")] = None


@dataclass
class _Open:
    """A list or mapping that the parser is inside."""

    place: Place
    keys: set[str] | None
    key: str | None = None


def _yaml_scalars(text: str) -> Iterator[tuple[str, Place]]:
    """From the parser's events, so that no alias is expanded and no object built."""
    stack = [_Open((), None)]
    documents = 0
    for event in paced(yaml.parse(text, _PARSER)):
        inside = stack[-1]
        documents += isinstance(event, yaml.DocumentStartEvent)
        if documents > 1 or len(stack) > MAX_DEPTH:
            raise ValueError("not one shallow document")
        if isinstance(event, yaml.CollectionEndEvent):
            stack.pop()
        elif not isinstance(event, yaml.NodeEvent):
            continue
        elif inside.keys is not None and inside.key is None:
            # A key that stands twice is how text pasted into a result would forge a field.
            if not isinstance(event, yaml.ScalarEvent) or event.value in inside.keys:
                raise ValueError("not a plain, new key")
            inside.key = event.value
            inside.keys.add(event.value)
            yield event.value, (*inside.place, None)
        else:
            place = inside.place if inside.key is None else (*inside.place, inside.key)
            inside.key = None
            if isinstance(event, yaml.ScalarEvent):
                yield event.value, place
            elif isinstance(event, yaml.CollectionStartEvent):
                is_mapping = isinstance(event, yaml.MappingStartEvent)
                stack.append(_Open(place, set() if is_mapping else None))
