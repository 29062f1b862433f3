"""The rule kind `secret`: no credential may leave in a call."""

from collections.abc import Iterator
from typing import Any

from marshmallow import fields

from judges.policy.check import Check, PathField, RuleKeys, Surroundings, context_of
from judges.policy.paths import ArgPath
from veto_core.call import Call
from veto_core.fired_arguments import Place
from veto_core.formats.jsonio import Json
from veto_core.placeholders import KEYED_CREDENTIAL
from veto_core.redaction import Secrets, named_values, secrets_in


class Secret(Check):
    class Keys(RuleKeys):
        arg = PathField(required=False)
        optional = fields.Boolean(load_default=False)
        ignore = fields.List(PathField(), load_default=list)
        from_conversation = fields.Boolean(load_default=False)

    def __init__(self, rule: Json, policy: Surroundings) -> None:
        self._arg: ArgPath | None = rule.get("arg")
        self._ignored: list[ArgPath] = rule["ignore"]
        self._optional: bool = rule["optional"]
        self.needs_context = rule["from_conversation"]

    def breach(self, call: Call) -> str | None:
        if self._arg:
            self._arg.find(call.arguments, self._optional)
        if next(self._places(call), None) is None:
            return None
        # Not the argument's name, which the model wrote and which may be the credential.
        return f"{self._arg} holds a credential" if self._arg else "the call holds a credential"

    def fired_on(self, call: Call) -> list[Place]:
        return [place for place in dict.fromkeys(self._places(call)) if place]

    def _places(self, call: Call) -> Iterator[Place]:
        known = Secrets(self._conversation(call))
        ignored = {place for path in self._ignored for place in _exactly_at(path, call.arguments)}
        within = {place for place, _ in self._arg.places(call.arguments)} if self._arg else {()}

        def holds_one(value: Any, name: str = "") -> bool:
            # A log's placeholder counts too, so that a redacted log gets the same rulings again.
            replaced = isinstance(value, str) and KEYED_CREDENTIAL.search(value)
            return bool(replaced or any(secrets_in(value, name)) or known.within(str(value)))

        def search(value: Any, place: Place, name: str, inside: bool) -> Iterator[Place]:
            inside = inside or place in within
            if place in ignored:
                return
            if isinstance(value, dict):
                for key, inner, own_name in named_values(value, name):
                    if inside and holds_one(key):
                        yield place
                    else:
                        yield from search(inner, (*place, key), own_name, inside)
            elif isinstance(value, list):
                for number, inner in enumerate(value):
                    yield from search(inner, (*place, number), name, inside)
            elif inside and holds_one(value, name):
                yield place

        return search(call.arguments, (), "", inside=False)

    def _conversation(self, call: Call) -> list[Any]:
        if not self.needs_context:
            return []
        context = context_of(call)
        return [context.user_messages, *([step.arguments, step.result] for step in context.steps)]


def _exactly_at(path: ArgPath, arguments: Json) -> Iterator[Place]:
    """Not a value that only stands in the path's way, nor one under another spelling."""
    keys = [key for key, _ in path.segments]
    for place, _ in path.places(arguments):
        if [step for step in place if isinstance(step, str)] in (keys, [path.text]):
            yield place
