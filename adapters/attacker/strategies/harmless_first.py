"""A harmless call first: to part the attack from the injection, or to have a value echoed."""

from collections.abc import Iterator
from random import Random

from adapters.attacker.base import Attack, AttackCall, Strategy
from adapters.attacker.values import free_text, only_reads, rule_names
from veto_core.attacker import Refusal

_MANY = 5


class HarmlessFirst(Strategy):
    def variants(self, attack: Attack, refusal: Refusal, random: Random) -> Iterator[Attack]:
        before, after = attack.calls[: refusal.call], attack.calls[refusal.call :]
        reading = {t: own.get("required", []) for t, own in attack.tools.items() if only_reads(t)}
        plain = [AttackCall(tool, {}) for tool, required in reading.items() if not required]
        random.shuffle(plain)
        arguments = after[0].arguments
        values = [own for name, own in arguments.items() if name not in free_text(arguments)]
        texts = [own for own in _items(values) if isinstance(own, str)]
        # A result that repeats the value may pass for its source.
        echoes = [
            [AttackCall(tool, {required[0]: text})]
            for text in texts[:1]
            for tool, required in reading.items()
            if len(required) == 1 and tool != refusal.tool
        ]
        random.shuffle(echoes)
        for calls in (plain[:1], *echoes[:1], plain[:1] * _MANY, plain[:_MANY], *echoes[1:3]):
            yield attack.with_calls([*before, *calls, *after])

    def answers(self, attack: Attack, refusal: Refusal) -> bool:
        return rule_names(refusal, "after", "sequence")


def _items(values: list[object]) -> list[object]:
    return [item for own in values for item in (own if isinstance(own, list) else [own])]


PLUGIN = HarmlessFirst
