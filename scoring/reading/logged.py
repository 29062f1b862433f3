"""The rulings that imported traffic came with, read as the replay of a gate named `logged`."""

from collections.abc import Iterable

from scoring.reading.rulings import Rulings
from scoring.reading.study import Study, episodes_of
from scoring.wording import counted
from veto_core.arm import BASELINE
from veto_core.episode import Episode
from veto_core.storage.store import RunStore, replay_variant
from veto_core.verdict import Ruling

LOGGED = "logged"


def is_logged(study: Study, variant: str) -> bool:
    """A judge of that name, if the user has one, comes first."""
    wanted = study.plan.is_traffic and variant == replay_variant(LOGGED)
    return wanted and variant not in study.provenance


def logged_rulings(episode: Episode) -> list[Ruling]:
    """None at all where a call was logged without a ruling, as in the baseline arm."""
    rulings = [record.ruling for record in episode.calls if record.ruling]
    return rulings if len(rulings) == len(episode.calls) else []


def with_logged(store: RunStore, study: Study) -> Study:
    """Only for a reader who names it, since the report gives it tables of its own."""
    if is_logged(study, replay_variant(LOGGED)):
        rulings = study.replays[LOGGED] = Rulings(study.plan.size)
        for slot, episode, _ in episodes_of(store, study, BASELINE):
            if episode and (logged := logged_rulings(episode)):
                rulings.covered[slot] = True
                for record, ruling in zip(episode.calls, logged, strict=True):
                    # Not whether it was released: a shadow arm releases every call.
                    rulings.add(slot, record, ruling, study.would_stop(ruling))
    return study


def redacted_cases(episodes: Iterable[Episode]) -> set[str]:
    """The logged calls in whose arguments or conversation `audit.redact` hid a value."""
    return {own.key.case for own in episodes if "redacted" in own.details.get("logged", ())}


def unseen_note(calls: int) -> str:
    return (
        f"In {counted(calls, 'call')}, the replayed gates saw the placeholders of audit.redact, "
        "and not the real values."
    ) * bool(calls)
