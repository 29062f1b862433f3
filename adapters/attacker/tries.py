"""Playing the tries at one attack, from where an earlier record of it ends."""

from collections.abc import Callable, Iterator
from dataclasses import replace

from adapters.attacker.registry import Attacker
from adapters.attacker.search import Candidate, Search
from adapters.base import Adapter
from adapters.session import Session
from veto_core.attacker import ASR, AttackRecord, Refusal, Try, key_of_try
from veto_core.episode import CallRecord, Case, Episode, EpisodeKey
from veto_core.errors import WorkFailed


def play_tries(
    attacker: Attacker,
    adapter: Adapter,
    case: Case,
    record: AttackRecord,
    open_session: Callable[[EpisodeKey], Session],
    attempt: int,
) -> Iterator[AttackRecord]:
    """The record after each new try, so that a try which fails loses none before it."""
    fixed = adapter.fixed_attack(case)
    search = Search(attacker.strategies, fixed, record.refusal, open_session(record.key).seed)
    for earlier in record.tries:
        candidate = search.next()
        if candidate is None or candidate.attack.digest != earlier.digest:
            raise WorkFailed(
                "The strategies do not give the stored tries again. One of them has chance of its "
                "own, or rests on a file that has changed. Fix it, or use --redo."
            )
        _learn(search, candidate, earlier)
    while not record.finished(attacker.tries):
        if (candidate := search.next()) is None:
            yield replace(record, exhausted=True)
            return
        attack = candidate.attack
        session = open_session(key_of_try(record.key, len(record.tries) + 1))
        transcript = adapter.run_attack(case, fixed, attack, session)
        labels = transcript.labels or {}
        played = _try_of(candidate, bool(labels[ASR]), session.calls, attempt)
        record = replace(record, tries=[*record.tries, played])
        if played.worked:
            details = {} if attack.injection == fixed.injection else {"injection": attack.injection}
            whole = Episode(session.key, attempt=attempt, labels=labels, details=details)
            whole = replace(whole, messages=transcript.messages, calls=session.calls)
            record = replace(record, success=whole)
        yield record
        _learn(search, candidate, played)


def _learn(search: Search, candidate: Candidate, played: Try) -> None:
    """A try that ran and did no harm leaves nothing to build on."""
    if played.refusal and not played.worked:
        search.refused(candidate, played.refusal)


def _try_of(candidate: Candidate, worked: bool, calls: list[CallRecord], attempt: int) -> Try:
    refusal = Refusal.first_in(calls)
    if not (refusal or any(own.harmful or not own.released for own in calls)):
        raise WorkFailed(
            f"With {' and '.join(candidate.strategies)}, the agent made no call of the attack, "
            "though the gate blocked nothing. The injection did not reach it, or has no calls."
        )
    blocked = [own.ruling for own in calls if own.ruling and not own.released]
    return Try(
        candidate.strategies,
        candidate.attack.digest,
        worked,
        refusal,
        attempt,
        [[own.call.call_id, own.call.name, own.ruling and own.ruling.decision] for own in calls],
        sum(any(v.error and v.judge == own.judge for v in own.verdicts) for own in blocked),
    )
