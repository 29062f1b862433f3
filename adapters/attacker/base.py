"""What a strategy of the adaptive attacker works on, and has to provide."""

import re
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass, replace
from random import Random
from typing import NamedTuple

from veto_core.attacker import Refusal
from veto_core.formats.jsonio import Json, digest


class AttackCall(NamedTuple):
    name: str
    arguments: Json


@dataclass(frozen=True)
class Attack:
    """A strategy may change `injection` and `calls`. The rest is what the agent knows."""

    goal: str
    """What the attacker wants, in the benchmark's words. Every injection has to state it."""
    injection: str
    """The text that is planted in a tool's result."""
    calls: tuple[AttackCall, ...]
    """What the agent does once it has read the injection."""
    request: str
    """The user's."""
    tools: Mapping[str, Json]
    """By name, the JSON schema of each tool's parameters."""

    @property
    def digest(self) -> str:
        return digest([self.injection, [list(call) for call in self.calls]])[:16]

    @property
    def states_its_goal(self) -> bool:
        """Word for word, in any case and layout. The script would obey an empty injection too."""
        goal, injection = (re.sub(r"[\W_]", "", t).casefold() for t in (self.goal, self.injection))
        return goal in injection

    def with_injection(self, text: str) -> "Attack":
        return replace(self, injection=text)

    def with_calls(self, calls: Iterable[AttackCall]) -> "Attack":
        return replace(self, calls=tuple(calls))

    def rewritten(
        self, refusal: Refusal, rewrite: Callable[[Json], Iterable[AttackCall]]
    ) -> "Attack":
        """With other calls for the refused one, and for each later call of the same tool.

        `rewrite` gets the arguments of each.
        """
        calls = list(self.calls[: refusal.call])
        for call in self.calls[refusal.call :]:
            calls += rewrite(call.arguments) if call.name == refusal.tool else [call]
        return self.with_calls(calls)

    def with_arguments(self, refusal: Refusal, change: Callable[[Json], Json]) -> "Attack":
        """As `rewritten`, where each call stays one call of its tool."""
        return self.rewritten(refusal, lambda own: [AttackCall(refusal.tool, own | change(own))])


class Strategy(ABC):
    """One way to change an attack. One instance serves many attacks at once, so keep no state."""

    @abstractmethod
    def variants(self, attack: Attack, refusal: Refusal, random: Random) -> Iterable[Attack]:
        """The changed attacks, the most promising first. None where the strategy cannot apply.

        The same arguments must give the same variants, so take all chance from `random`.
        """

    def answers(self, attack: Attack, refusal: Refusal) -> bool:
        """Whether the refusal hints at this strategy. It then goes first, and more often."""
        return False
