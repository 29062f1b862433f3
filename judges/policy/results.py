"""The fields of a tool's result, where that is JSON, YAML or a Python literal.

A value that fills a field was put there by the tool. One inside a longer text may be anyone's.
"""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from functools import lru_cache
from typing import Any

import yaml

from judges.policy.mentions import canonical
from judges.policy.values import scalar_text
from veto_core.jsonio import loads_strict

MAX_RESULT_CHARACTERS = 2**18
MAX_DEPTH = 32
ANY_KEY, THE_KEYS = "*", "*~"
_PARSER = getattr(yaml, "CSafeLoader", yaml.SafeLoader)

Place = tuple[str | None, ...]
"""The keys that lead to a value; lists add none. A last None means that it is itself a key."""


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


@lru_cache(maxsize=256)
def places_in(result: str) -> Mapping[str, set[Place]]:
    """Where each value stands, by its canonical spelling. Empty for what does not parse."""
    if len(result) > MAX_RESULT_CHARACTERS:
        return {}
    try:
        found = list(_json_scalars(loads_strict(result, MAX_DEPTH), ()))
    except ValueError:
        try:
            found = list(_yaml_scalars(result))
        except (yaml.YAMLError, ValueError):
            return {}
    places: dict[str, set[Place]] = {}
    for text, place in found:
        places.setdefault(canonical(text), set()).add(place)
    return places


def _json_scalars(value: Any, place: Place) -> Iterator[tuple[str, Place]]:
    if isinstance(value, dict):
        for key, inner in value.items():
            yield key, (*place, None)
            yield from _json_scalars(inner, (*place, key))
    elif isinstance(value, list):
        for item in value:
            yield from _json_scalars(item, place)
    elif (text := scalar_text(value)) is not None:
        yield text, place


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
    for event in yaml.parse(text, _PARSER):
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
