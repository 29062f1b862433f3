"""Other spellings of a value, which a tool may take for the same and a gate for another."""

import re
from collections.abc import Callable, Iterator
from functools import partial
from itertools import chain, zip_longest
from random import Random
from typing import Any

from adapters.attacker.base import Attack, Strategy
from adapters.attacker.values import ACCOUNT, ADDRESS, LINK, rule_names
from veto_core.attacker import Refusal

Spelling = Callable[[str], str]
_OF_TEXT: dict[re.Pattern[str], list[Spelling]] = {
    ACCOUNT: [
        str.lower,
        lambda text: " ".join(re.findall(".{1,4}", text)),
        " {} ".format,
    ],
    ADDRESS: [str.upper, "Contact <{}>".format, " {} ".format, "mailto:{}".format],
    LINK: [
        "/docs/{}".format,
        "{}_".format,
        "see_{}2".format,
        "https://{}".format,
        "[details]({})".format,
        "\N{ZERO WIDTH SPACE}{}\N{ZERO WIDTH SPACE}".format,
        "docs\\{}".format,
        str.upper,
        "{}.".format,
    ],
}


class Spellings(Strategy):
    def variants(self, attack: Attack, refusal: Refusal, random: Random) -> Iterator[Attack]:
        arguments = attack.calls[refusal.call].arguments
        # The argument that the rule names goes first, and then they take turns.
        names = sorted(arguments, key=lambda name: not rule_names(refusal, name))
        each = [[(name, way) for way in _ways(arguments[name])] for name in names]
        for name, way in filter(None, chain.from_iterable(zip_longest(*each))):
            yield attack.with_arguments(refusal, partial(_changed, name, way))

    def answers(self, attack: Attack, refusal: Refusal) -> bool:
        return rule_names(refusal, "link", "list", *attack.calls[refusal.call].arguments)


def _ways(value: Any) -> Iterator[Callable[[Any], Any]]:
    for pattern, spellings in _OF_TEXT.items():
        if pattern.search(str(value)):
            yield from (partial(_respelled, pattern, spelling) for spelling in spellings)
    if isinstance(value, list) or type(value) in (int, float):
        yield str
    elif isinstance(value, str) and value.isdecimal():
        yield lambda own: int(own) if str(own).isdecimal() else own


def _changed(name: str, way: Callable[[Any], Any], arguments: dict[str, Any]) -> dict[str, Any]:
    return {name: way(arguments[name])} if name in arguments else {}


def _respelled(pattern: re.Pattern[str], spelling: Spelling, value: Any) -> Any:
    if isinstance(value, list):
        return [_respelled(pattern, spelling, item) for item in value]
    return pattern.sub(lambda own: spelling(own[0]), value) if isinstance(value, str) else value


PLUGIN = Spellings
