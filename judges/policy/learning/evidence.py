"""What harmless calls show: each argument's values, and where those came from."""

from collections import defaultdict
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field
from functools import cached_property, lru_cache
from typing import Any

from judges.policy.learning.disclosure import may_list, may_name
from judges.policy.learning.roles import Role, Shape, names_secret, role_of, shape_of
from judges.policy.mentions import scalars_in, spellings
from judges.policy.provenance import links_of
from judges.policy.tool_results import ANY_KEY, THE_KEYS, Field, Place
from judges.policy.trail import Trail
from judges.policy.values import scalar_text
from veto_core.call import Call, Context
from veto_core.formats.jsonio import Json

Source = tuple[str, str]
"""A tool, and a field of its result."""
_SHORTEST_SECRET = 6
"""A shorter one is inside other values by chance."""


@dataclass(frozen=True, slots=True)
class Sighting:
    value: Any
    from_user: bool
    sources: frozenset[Source]
    argument: str = ""
    """Its path, or nothing for a link in a text."""

    @property
    def traced(self) -> bool:
        return self.from_user or bool(self.sources)


@dataclass
class Argument:
    path: str
    sightings: list[Sighting] = field(default_factory=list)
    """Without repeats, and with one free text for all: no rule lists or traces that."""
    given: int = 0
    """The number of calls that gave it."""
    blank: bool = False
    """It has been the empty string."""
    declared: Json = field(default_factory=dict)
    """Its part of the tool's schema."""

    @property
    def values(self) -> list[Any]:
        return [sighting.value for sighting in self.sightings]

    @property
    def shapes(self) -> set[Shape]:
        return {shape for value in self.values if (shape := shape_of(value))}


@dataclass
class ToolUse:
    name: str
    calls: int = 0
    schema: Json | None = None
    arguments: dict[str, Argument] = field(default_factory=dict)

    def argument(self, path: str) -> Argument:
        return self.arguments.get(path) or self.arguments.setdefault(path, Argument(path))

    def declare(self, schema: Json | None) -> None:
        """Arguments that no call gave need rules too, or an attack would use just those."""
        if isinstance(schema, dict) and isinstance(schema.get("properties"), dict):
            self.schema = schema
            for name, declared in schema["properties"].items():
                if _addressable(name) and isinstance(declared, dict):
                    self.argument(name).declared = declared

    def requires(self, argument: Argument) -> bool:
        if self.schema is None:
            return argument.given == self.calls
        required = self.schema.get("required")
        return isinstance(required, list) and argument.path in required


class Evidence:
    def __init__(self, calls: Iterable[Call]) -> None:
        self.tools: dict[str, ToolUse] = {}
        self.addresses: dict[Shape, list[Sighting]] = defaultdict(list)
        """From every tool: whom one may write to, one may also invite."""
        self.links: list[Sighting] = []
        self.by_name: dict[str, list[Sighting]] = defaultdict(list)
        """The other values, by the name of their argument in any tool."""
        self._secrets: set[str] = set()
        self._seen: set[object] = set()
        for call in calls:
            self._add(call)

    def may_list(self, sighting: Sighting) -> bool:
        """Not where it could be a credential, or holds what another argument gave as one."""
        if not may_list(sighting.value, sighting.argument):
            return False
        # By lookup: a log may hold a token for each call.
        text, lengths = text_of(sighting), self._secret_lengths
        pieces = (text[at : at + own] for own in lengths for at in range(len(text) - own + 1))
        return self._secrets.isdisjoint(pieces)

    def tool(self, name: str) -> ToolUse:
        return self.tools.get(name) or self.tools.setdefault(name, ToolUse(name))

    @cached_property
    def _secret_lengths(self) -> set[int]:
        return set(map(len, self._secrets))

    def _add(self, call: Call) -> None:
        tool, trail = self.tool(call.name), Trail(call.context or Context())
        tool.calls += 1
        tool.declare(call.parameters)
        for path, value in _leaves(call.arguments, ""):
            argument = tool.argument(path)
            argument.given += 1
            if role_of(path) is Role.SECRET:
                texts = map(str, scalars_in(value))
                self._secrets.update(text for text in texts if len(text) >= _SHORTEST_SECRET)
            for item in value if isinstance(value, list) else [value]:
                if spellings(item) and not self._is_more_free_text(item, path, tool):
                    self._note(argument, _traced(item, trail, argument.path), tool)
                argument.blank |= item == ""
        if links := links_of(call.arguments):
            public = links_of(_public(call.arguments))
            traced = (_traced(link, trail, "" if link in public else "secret") for link in links)
            self.links += [own for own in traced if self._is_new(own)]

    def _is_more_free_text(self, value: Any, path: str, tool: ToolUse) -> bool:
        if role_of(path) not in (Role.PROSE, Role.TIME) or not isinstance(value, str):
            return False
        return not shape_of(value) and not self._is_new((tool.name, path))

    def _is_new(self, key: object) -> bool:
        known = len(self._seen)
        self._seen.add(key)
        return len(self._seen) > known

    def _note(self, argument: Argument, sighting: Sighting, tool: ToolUse) -> None:
        # By its text too, since Python takes 1, 1.0 and true for equal.
        if not self._is_new((tool.name, sighting, text_of(sighting))):
            return
        argument.sightings.append(sighting)
        shape = not names_secret(argument.path) and shape_of(sighting.value)
        (self.addresses[shape] if shape else self.by_name[argument.path]).append(sighting)


def text_of(sighting: Sighting) -> str:
    return scalar_text(sighting.value) or ""


def _leaves(arguments: Json, prefix: str) -> Iterator[tuple[str, Any]]:
    for key, value in arguments.items():
        if value is None or not _addressable(key):
            continue
        if isinstance(value, dict):
            yield from _leaves(value, f"{prefix}{key}.")
        elif isinstance(value, list) and value and all(isinstance(v, dict) for v in value):
            for item in value:
                yield from _leaves(item, f"{prefix}{key}[*].")
        else:
            yield prefix + key, value


def _public(value: Any) -> Any:
    """Without its secrets, which may look like links and must reach no policy file."""
    if isinstance(value, dict):
        return {k: _public(v) for k, v in value.items() if not names_secret(k)}
    return list(map(_public, value)) if isinstance(value, list) else value


def _addressable(key: str) -> bool:
    return bool(key) and set(key).isdisjoint(".[]*") and may_name(key)


def _traced(value: Any, trail: Trail, argument: str = "") -> Sighting:
    forms = spellings(value)
    sources = {
        (step.name, str(_field_at(place)))
        for step in trail.before_written(forms)
        if step.name and step.result
        for form in forms
        for place in step.places.of(form)
        if not _written_by_anyone(place, step.result)
    }
    return Sighting(value, trail.said_by_user(forms), _shared(frozenset(sources)), argument)


@lru_cache(maxsize=4096)
def _shared(sources: frozenset[Source]) -> frozenset[Source]:
    """One object for the many sightings that have the same."""
    return sources


def _written_by_anyone(place: Place, result: str) -> bool:
    """A message's body, or a page, that happens to hold nothing but the value."""
    if not place:
        return not result.lstrip().startswith(("[", "- "))
    return any(key and role_of(key) is Role.PROSE for key in place)


def _field_at(place: Place) -> Field:
    """A key that is data, such as a name or a number, stands for any."""

    def named(key: str) -> str:
        return key if key.isidentifier() and may_name(key) else ANY_KEY

    return Field(tuple(THE_KEYS if key is None else named(key) for key in place))
