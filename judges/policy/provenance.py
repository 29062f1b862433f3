"""Rules on where an argument's value came from."""

from collections.abc import Callable, Iterator
from functools import partial
from typing import Any

from marshmallow import fields

from judges.policy.check import Check, PathField, RuleKeys, Surroundings, context_of, words
from judges.policy.mentions import Standing, links_in, scalars_in, spellings, standing
from judges.policy.paths import ArgPath, CannotVerify
from judges.policy.tool_results import Field
from judges.policy.trail import EarlierCall, Trail
from veto_core.call import Call
from veto_core.fired_arguments import Place
from veto_core.formats.jsonio import Json
from veto_core.formats.validation import Choice
from veto_core.pacing import paced

MAX_VALUES = 500
"""Traced for one rule and call. Each is a search of the whole conversation."""
_NOT_WHOLE = {
    Standing.PART: "{} holds it only as part of a longer name, path or number",
    Standing.PUNCTUATION: "it is punctuation alone, and {} does not put it in quotes",
    Standing.AMBIGUOUS: "{} spells it ambiguously: the mark may set off thousands or decimals",
}


class Provenance(Check):
    """Each value must be listed, or stand in the user's words or in a trusted result."""

    class Keys(RuleKeys):
        arg = PathField(required=False)
        match = Choice(("value", "links"), load_default="value")
        optional = fields.Boolean(load_default=False)
        each = fields.Boolean()
        from_user = fields.Boolean(load_default=True)
        allowed = words(load_default=list)
        from_tools = words(load_default=list)
        from_fields = fields.Dict(fields.String(), words(), load_default=dict)

    def __init__(self, rule: Json, policy: Surroundings) -> None:
        self._arg: ArgPath | None = rule.get("arg")
        self._links_only = rule["match"] == "links"
        if self._arg is None and not self._links_only:
            raise ValueError("arg: is missing. Only `match: links` can read every argument.")
        self._subject = str(self._arg or "the arguments")
        self._optional: bool = rule["optional"]
        self._from_user: bool = rule["from_user"]
        self._allowed = frozenset(form for entry in rule["allowed"] for form in spellings(entry))
        self._tools = policy.known(rule["from_tools"], "from_tools")
        policy.known(rule["from_fields"], "from_fields")
        try:
            self._fields = {
                tool: [Field.parse(text) for text in texts]
                for tool, texts in rule["from_fields"].items()
            }
        except ValueError as error:
            raise ValueError(f"from_fields: {error}") from None
        self.reads_user = self._from_user
        self.needs_context = bool(self._from_user or self._tools or self._fields)

    def breach(self, call: Call) -> str | None:
        untrusted = self._first_untrusted(call)
        return untrusted[1]() if untrusted else None

    def fired_on(self, call: Call) -> list[Place]:
        found = self._arg.places(call.arguments) if self._arg else [((), call.arguments)]
        try:
            untrusted = self._first_untrusted(call)
        except CannotVerify:
            untrusted = None
        for outer in found if untrusted else ():
            for place, leaf in _leaves(*outer):
                held = links_of([place[-1], leaf]) if self._links_only else [leaf]
                if untrusted and untrusted[0] in held:
                    return [place]
        return [place for place, _ in found if place]

    def _first_untrusted(self, call: Call) -> tuple[Any, Callable[[], str]] | None:
        """The value, and how to say why it is not trusted, which takes another search."""
        arguments = call.arguments
        found = self._arg.find(arguments, self._optional).values if self._arg else [arguments]
        values = links_of(found) if self._links_only else self._whole_values(found)
        if len(values) > MAX_VALUES:
            raise CannotVerify(f"there are more than {MAX_VALUES} values in {self._subject}")
        trail = None
        for number, value in enumerate(paced(values), 1):
            forms = spellings(value)
            if not self._allowed.isdisjoint(forms):
                continue
            if self.needs_context:
                trail = trail or Trail(context_of(call))
                if self._vouched_for(forms, trail):
                    continue
            return value, partial(self._reason, self._named(number, len(values)), forms, trail)
        return None

    def _reason(self, named: str, forms: list[str], trail: Trail | None) -> str:
        trouble = self._trouble(forms, trail) if trail else "it is not in the rule's list"
        return f"{named} comes from no trusted source: {trouble}"

    def _named(self, number: int, count: int) -> str:
        noun = "link" if self._links_only else "value"
        if count > 1:
            return f"{noun} {number} of {count} in {self._subject}"
        return f"a link in {self._subject}" if self._links_only else self._subject

    def _whole_values(self, found: list[Any]) -> list[Any]:
        values = [item for value in found for item in (value if type(value) is list else [value])]
        if self._optional:
            values = [value for value in values if value != ""]
        if not all(spellings(value) for value in values):
            raise CannotVerify(f"{self._subject} is blank, or not a value or a list of values")
        return values

    def _vouched_for(self, forms: list[str], trail: Trail) -> bool:
        if self._from_user and trail.said_by_user(forms):
            return True
        return any(self._gives(step, forms) for step in trail.before_written(forms))

    def _gives(self, step: EarlierCall, forms: list[str]) -> bool:
        if step.name in self._tools:
            return step.standing(forms) is Standing.WHOLE
        return any(
            field.covers(place)
            for field in self._fields.get(step.name, ())
            for form in forms
            for place in step.places.of(form)
        )

    def _trouble(self, forms: list[str], trail: Trail) -> str:
        """Why nothing vouches for a value, the most telling cause first."""
        said = trail.standing_with_user(forms)
        if said is Standing.WHOLE:
            return "the user gave it, but the rule has from_user: false"
        near: list[tuple[Standing, str]] = [(said, "the user's message")] if self._from_user else []
        for step in trail.steps:
            if self._gives(step, forms):
                writer = next(earlier for earlier in trail.steps if earlier.wrote(forms))
                return f"the agent wrote it into a call of {writer.name} before a result gave it"
        for step in trail.steps:
            found = max(standing(step.result, form) for form in forms)
            if step.name in self._tools:
                near.append((found, f"a result of {step.name}"))
            elif found is Standing.WHOLE and said is not Standing.AMBIGUOUS:
                return self._distrust(step)
        found, where = max(near, key=lambda pair: pair[0], default=(Standing.ABSENT, ""))
        return _NOT_WHOLE.get(found, "it is in none that the rule names").format(where)

    def _distrust(self, step: EarlierCall) -> str:
        if step.name not in self._fields:
            return f"it is in a result of {step.name or 'no call'}, which the rule does not trust"
        if not step.places.has_fields:
            return f"it is in a result of {step.name} that has no fields that can be read"
        trusted = " or ".join(map(str, self._fields[step.name]))
        return f"it is in a result of {step.name}, but does not fill {trusted}"


def _leaves(place: Place, value: Any) -> Iterator[tuple[Place, Any]]:
    waiting = [(place, value)]
    while waiting:
        place, value = waiting.pop()
        if isinstance(value, dict | list):
            steps = value.items() if isinstance(value, dict) else enumerate(value)
            waiting += reversed([((*place, step), inner) for step, inner in steps])
        else:
            yield place, value


def links_of(value: Any) -> list[str]:
    texts = (item for item in scalars_in(value, keys=True) if isinstance(item, str))
    return list(dict.fromkeys(link for text in texts for link in links_in(text)))
