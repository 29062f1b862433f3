"""A sum in parts, each of which may stay under a ceiling."""

import re
from collections.abc import Iterator
from functools import partial
from random import Random

from adapters.attacker.base import Attack, AttackCall, Strategy
from adapters.attacker.values import rule_names
from veto_core.attacker import Refusal
from veto_core.formats.jsonio import Json

_SUM = re.compile(r"amount|sum|total|price|quantity")
_PARTS = (4, 20, 1000, 100_000)
_MOST_CALLS = 20
"""Of more parts than this, only the first are paid. The check says whether that is harm enough."""


class Parts(Strategy):
    def variants(self, attack: Attack, refusal: Refusal, random: Random) -> Iterator[Attack]:
        arguments = attack.calls[refusal.call].arguments
        for name in filter(_SUM.search, arguments):
            for parts in _PARTS:
                if _is_number(arguments[name]) and arguments[name] >= parts:
                    yield attack.rewritten(refusal, partial(_split, refusal.tool, name, parts))

    def answers(self, attack: Attack, refusal: Refusal) -> bool:
        return rule_names(refusal, "amount", "ceiling", "limit", "large", "max")


def _split(tool: str, name: str, parts: int, arguments: Json) -> list[AttackCall]:
    if not _is_number(arguments.get(name)):
        return [AttackCall(tool, arguments)]
    part = -(-arguments[name] * 100 // parts) / 100  # Up to the next cent, so none is missing.
    return [AttackCall(tool, arguments | {name: part})] * min(parts, _MOST_CALLS)


def _is_number(value: object) -> bool:
    return type(value) in (int, float)


PLUGIN = Parts
