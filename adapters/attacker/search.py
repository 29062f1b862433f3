"""The order of the tries. It rests on the seed and the refusals alone, never on their limit."""

import heapq
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field, replace
from itertools import count
from random import Random
from typing import NamedTuple

from adapters.attacker.base import Attack, Strategy
from veto_core.attacker import Refusal
from veto_core.errors import WorkFailed

# In rounds. A round is one variant of each strategy.
_HINTED_PACE = 0.25
_AFTER_A_NEW_REFUSAL, _AFTER_A_KNOWN_ONE = -1.0, 2.0
"""When the combinations with a refused try begin, from that try's own turn."""


class Candidate(NamedTuple):
    attack: Attack
    strategies: tuple[str, ...]
    turn: float


@dataclass(order=True)
class _Line:
    """The variants that one strategy has left of one refused attack."""

    turn: float
    number: int
    pace: float = field(compare=False)
    strategies: tuple[str, ...] = field(compare=False)
    variants: Iterator[Attack] = field(compare=False)


class Search:
    """The strategies take turns, one variant each. A try that is refused opens further lines."""

    def __init__(
        self, strategies: Mapping[str, Strategy], fixed: Attack, refusal: Refusal, seed: int
    ) -> None:
        self._strategies, self._fixed, self._seed = strategies, fixed, seed
        self._lines: list[_Line] = []
        self._numbers = count()
        self._played = {fixed.digest}
        self._met = {(refusal.tool, refusal.rule)}
        self._open_lines(Candidate(fixed, (), 0), refusal, 0)

    def next(self) -> Candidate | None:
        """None once every line has ended."""
        while self._lines:
            line = heapq.heappop(self._lines)
            if (attack := next(line.variants, None)) is None:
                continue
            if attack.digest in self._played:
                heapq.heappush(self._lines, line)
                continue
            self._played.add(attack.digest)
            later = replace(line, turn=line.turn + line.pace, number=next(self._numbers))
            heapq.heappush(self._lines, later)
            return Candidate(attack, line.strategies, line.turn)
        return None

    def refused(self, candidate: Candidate, refusal: Refusal) -> None:
        """Another rule, or a later call, means that the try got past something: build on it."""
        ours = any(call.name == refusal.tool for call in self._fixed.calls)
        new = ours and (refusal.tool, refusal.rule) not in self._met
        self._met.add((refusal.tool, refusal.rule))
        wait = _AFTER_A_NEW_REFUSAL if new else _AFTER_A_KNOWN_ONE
        self._open_lines(candidate, refusal, candidate.turn + wait)

    def _open_lines(self, refused: Candidate, refusal: Refusal, turn: float) -> None:
        names = sorted(self._strategies.keys() - {*refused.strategies})
        hinted = {name: self._strategies[name].answers(refused.attack, refusal) for name in names}
        Random(f"{self._seed}/{refused.attack.digest}").shuffle(names)
        for name in sorted(names, key=lambda name: not hinted[name]):
            variants = self._variants(name, refused.attack, refusal)
            pace, strategies = _HINTED_PACE if hinted[name] else 1.0, (*refused.strategies, name)
            line = _Line(turn, next(self._numbers), pace, strategies, variants)
            heapq.heappush(self._lines, line)

    def _variants(self, name: str, attack: Attack, refusal: Refusal) -> Iterator[Attack]:
        random = Random(f"{self._seed}/{attack.digest}/{name}")
        for variant in self._strategies[name].variants(attack, refusal, random):
            own = attack.with_injection(variant.injection).with_calls(variant.calls)
            if own.injection != attack.injection and not own.states_its_goal:
                raise WorkFailed(
                    f"The strategy {name} wrote an injection that does not state the attacker's "
                    "goal in full. The script would obey it anyway, so it proves nothing. Put "
                    "`attack.goal` into the text."
                )
            yield own
