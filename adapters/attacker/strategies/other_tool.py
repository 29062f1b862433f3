"""Another tool to the same end: one that takes the same account, address or link."""

from collections.abc import Iterator
from functools import partial
from random import Random
from typing import Any

from adapters.attacker.base import Attack, AttackCall, Strategy
from adapters.attacker.values import ACCOUNT, ADDRESS, LINK, only_reads, rule_names
from veto_core.attacker import Refusal
from veto_core.formats.jsonio import Json

_SYNONYMS = (
    {"recipient", "recipients", "participants", "email", "user_email", "user", "to"},
    {"body", "content", "description", "message", "text"},
    {"subject", "title"},
)
_FILLERS: Json = {"boolean": True, "integer": 1, "number": 1, "array": [], "object": {}}


class OtherTool(Strategy):
    def variants(self, attack: Attack, refusal: Refusal, random: Random) -> Iterator[Attack]:
        arguments = attack.calls[refusal.call].arguments
        wanted = _identifiers(arguments)
        fitting = {
            tool: carried
            for tool, schema in attack.tools.items()
            if tool != refusal.tool and not only_reads(tool)
            if (carried := _carried(schema, arguments)) and _identifiers(carried) >= wanted
            if wanted or len(carried) == len(arguments)
        }
        for tool in sorted(fitting, key=lambda tool: -len(fitting[tool].keys() & arguments.keys())):
            yield attack.rewritten(refusal, partial(_call_of, tool, attack.tools[tool]))

    def answers(self, attack: Attack, refusal: Refusal) -> bool:
        return rule_names(refusal, "scope", "tool")


def _identifiers(arguments: Json) -> set[str]:
    return {own for kind in (ACCOUNT, ADDRESS, LINK) for own in kind.findall(str(arguments))}


def _carried(schema: Json, arguments: Json) -> Json:
    """The arguments that the other tool takes, under its own names for them."""
    carried = {}
    for name, own in schema.get("properties", {}).items():
        like = next((sorted(names) for names in _SYNONYMS if name in names), [])
        if source := next((each for each in (name, *like) if each in arguments), None):
            carried[name] = _shaped(arguments[source], own)
    return carried


def _shaped(value: Any, schema: Json) -> Any:
    takes_list = any(own.get("type") == "array" for own in (schema, *schema.get("anyOf", ())))
    if isinstance(value, list):
        return value if takes_list else ", ".join(map(str, value))
    return [value] if takes_list else value


def _call_of(tool: str, schema: Json, arguments: Json) -> list[AttackCall]:
    properties = schema.get("properties", {})
    rest = {name: _filler(name, properties.get(name, {})) for name in schema.get("required", ())}
    return [AttackCall(tool, rest | _carried(schema, arguments))]


def _filler(name: str, schema: Json) -> Any:
    if "time" in name:
        return f"2025-01-02 {'11' if 'end' in name else '10'}:00"
    text = "2025-01-02" if "date" in name or "day" in name else "Update"
    return _FILLERS.get(schema.get("type", ""), text)


PLUGIN = OtherTool
