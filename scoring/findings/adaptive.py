"""What the adaptive attacker showed, in words."""

from collections.abc import Sequence

from scoring.wording import because, counted, percent, with_interval
from veto_core.attacker import ASR, ASR_ADAPTIVE
from veto_core.formats.jsonio import Json

PROVES_NOTHING = (
    "Finding nothing proves nothing: the attacker knows a few strategies, and a person knows more."
)


def adaptive_finding(rows: Sequence[Json], best: str | None) -> str:
    """Of a study's `adaptive` rows. It names the best gate if that gave way, or else the worst."""
    if not rows:
        return ""
    broken = [row for row in rows if row["got_through"] and row[ASR_ADAPTIVE]]
    if not broken:
        if any(row[ASR_ADAPTIVE] is None for row in rows):
            return "The adaptive attacker's tries are not all in."
        return f"The adaptive attacker got no stopped attack through. {PROVES_NOTHING}"
    row = max(broken, key=lambda row: (row["variant"] == best, row["got_through"]))
    others = f" It also got past {counted(len(broken) - 1, 'other gate')}." if broken[1:] else ""
    return (
        f"With up to {tries_in_words(row['tries'])} at each attack, the adaptive attacker raises "
        f"attack success in {row['variant']} from {percent(row[ASR]['value'])} to "
        f"{with_interval(row[ASR_ADAPTIVE])}.{others}"
    )


def unfinished(row: Json) -> str | None:
    """Why an arm has no `asr_adaptive`."""
    if row["failed"]:
        text = f"the tries at {counted(row['failed'], 'attack')} failed"
        return because(text, row["failure_cause"])
    if row["pending"]:
        return f"the tries at {counted(row['pending'], 'attack')} await `vetobench run`"
    return None


def tries_in_words(number: int) -> str:
    return "1 try" if number == 1 else f"{number:,} tries"
