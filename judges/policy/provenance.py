"""Rules on where an argument's value came from."""

import unicodedata
from collections.abc import Iterator
from functools import lru_cache
from typing import Any
from urllib.parse import unquote

from marshmallow import fields

from judges.policy.check import Check, PathField, RuleKeys, Surroundings, context_of, words
from judges.policy.mentions import canonical, links_in, mentions, scalars_in, spellings
from judges.policy.paths import ArgPath, CannotVerify
from judges.policy.results import Field, places_in
from veto_core.call import Call, Context, Step
from veto_core.jsonio import Json
from veto_core.validation import Choice

MAX_VALUES = 500
"""Traced for one rule and call. Each is a search of the whole conversation."""
_DISTINCTIVE_LENGTH = 6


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
        self._allowed = frozenset(map(canonical, rule["allowed"]))
        self._tools = policy.known(rule["from_tools"], "from_tools")
        policy.known(rule["from_fields"], "from_fields")
        try:
            self._fields = {
                tool: [Field.parse(text) for text in texts]
                for tool, texts in rule["from_fields"].items()
            }
        except ValueError as error:
            raise ValueError(f"from_fields: {error}") from None
        self.needs_context = bool(self._from_user or self._tools or self._fields)

    def breach(self, call: Call) -> str | None:
        arguments = call.arguments
        found = self._arg.find(arguments, self._optional).values if self._arg else [arguments]
        values = links_of(found) if self._links_only else self._whole_values(found)
        if len(values) > MAX_VALUES:
            raise CannotVerify(f"there are more than {MAX_VALUES} values in {self._subject}")
        if all(self._vouched_for(value, call) for value in values):
            return None
        subject = f"a link in {self._subject}" if self._links_only else self._subject
        return f"{subject} comes from no trusted source"

    def _whole_values(self, found: list[Any]) -> list[Any]:
        values = [item for value in found for item in (value if type(value) is list else [value])]
        if self._optional:
            values = [value for value in values if value != ""]
        if not all(spellings(value) for value in values):
            raise CannotVerify(f"{self._subject} is blank, or not a value or a list of values")
        return values

    def _vouched_for(self, value: Any, call: Call) -> bool:
        forms = spellings(value)
        if not self._allowed.isdisjoint(forms):
            return True
        if not self.needs_context:
            return False
        context = context_of(call)
        if self._from_user and said_by_user(forms, context):
            return True
        return any(self._gives(step, forms) for step in steps_before_written(forms, context))

    def _gives(self, step: Step, forms: list[str]) -> bool:
        if not step.result:
            return False
        if step.name in self._tools:
            return any(mentions(step.result, form) for form in forms)
        return any(
            field.covers(place)
            for field in self._fields.get(step.name, ())
            for form in forms
            for place in places_in(step.result).get(form, ())
        )


def links_of(value: Any) -> list[str]:
    texts = (item for item in scalars_in(value, keys=True) if isinstance(item, str))
    return list(dict.fromkeys(link for text in texts for link in links_in(text)))


def said_by_user(forms: list[str], context: Context) -> bool:
    return any(mentions(text, form) for text in context.user_messages for form in forms)


def steps_before_written(forms: list[str], context: Context) -> Iterator[Step]:
    """The steps up to the first in which the agent itself wrote the value.

    From there on a result may be its echo: in a search's answer, an error, a note read back.
    """
    letters = _letters(forms[0])
    for step in context.steps:
        if len(letters) >= _DISTINCTIVE_LENGTH:
            # A tool may join two arguments, or change their case, spacing or encoding.
            written = any(letters in _letters(_text(step, keys)) for keys in (False, True))
        else:
            text = _text(step, keys=True).casefold()
            written = any(_stands_in(text, form.casefold()) for form in forms)
        if written:
            return
        yield step


def _text(step: Step, keys: bool) -> str:
    return " ".join(map(str, scalars_in(step.arguments, keys)))


@lru_cache(maxsize=256)
def _letters(text: str) -> str:
    return "".join(filter(str.isalnum, unicodedata.normalize("NFKD", unquote(text)).casefold()))


def _stands_in(text: str, short: str) -> bool:
    """A short value is in many a date or word by chance, so it must be a word of its own."""
    return short in text and (mentions(text, short) or short in text.split())
