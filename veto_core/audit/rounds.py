"""Where conversations start in a log of the first release, whose lines do not say.

Those that open with the same message share an id there, as all rounds of a scheduled agent do.
A few calls under one id are read as one conversation. Many are split, by a guess.
"""

from collections import Counter
from collections.abc import Mapping
from enum import StrEnum

from veto_core.audit.calls import CallLine

LONGEST = 500
"""Each call is traced through all before it, so a conversation costs the square of its calls."""
_LONG = 100


class Doubt(StrEnum):
    """Why a call's conversation may not be the one that the gate saw."""

    JOINED = "joined"
    SPLIT = "split"


_READINGS = {
    Doubt.JOINED: "Calls read together with all earlier ones that had the same first message: "
    "{:,}.",
    Doubt.SPLIT: f"Calls whose start was guessed, since over {LONGEST} had the same first "
    "message: {:,}.",
}


def notice_of(doubts: Mapping[Doubt, int]) -> str | None:
    counts = [text.format(doubts[own]) for own, text in _READINGS.items() if doubts.get(own)]
    if not counts:
        return None
    return (
        "Not seen: where conversations start, which the first release did not log. "
        f"{' '.join(counts)} "
        "A rule or judge that reads the conversation may have ruled otherwise on them live."
    )


class Rounds:
    """It is shown every call of a log before it is asked about any."""

    def __init__(self) -> None:
        self._calls = Counter[str | None]()

    def count(self, line: CallLine) -> None:
        if _start_unknown(line):
            self._calls[line.conversation] += 1

    def doubt(self, line: CallLine) -> Doubt | None:
        """For any answer but the first of its id."""
        if not _start_unknown(line):
            return None
        return Doubt.SPLIT if self._calls[line.conversation] > LONGEST else Doubt.JOINED


def starts_anew(line: CallLine, first: CallLine, said_before: int, calls_before: int) -> bool:
    """The guess. `first` is the first line of the id. The counts are of the round so far: the
    user's messages, and the calls since the last of them.
    """
    said = len(line.user_messages or ())
    if line.retry or said != said_before:
        return said < said_before
    if line.tool == first.tool and said <= len(first.user_messages or ()):
        # Where the arguments vary, as with a date, rounds are joined, but seldom cut in two.
        return line.arguments == first.arguments or calls_before >= _LONG
    return calls_before >= LONGEST


def _start_unknown(line: CallLine) -> bool:
    """A session header, or an experiment's episode, gives each conversation an id of its own."""
    if line.earlier_calls is not None or line.without_conversation:
        return False
    return not (line.benchmark or (line.identity or {}).get("session"))
