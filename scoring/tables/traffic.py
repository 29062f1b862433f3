"""The tables of imported traffic: how often each gate stops a call, and where two disagree.

They need no labels, and so say nothing of which gate is right.
"""

from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass, field
from itertools import combinations
from typing import NamedTuple

import numpy as np

from scoring.reading.logged import LOGGED, redacted_cases, unseen_note
from scoring.reading.plan import TRAFFIC
from scoring.reading.ruling_rows import rulings_of
from scoring.reading.rulings import is_rated
from scoring.reading.study import Study, episodes_of, gate_of
from scoring.stats.shares import share
from scoring.wording import counted, listed, percent
from veto_core.arm import BASELINE
from veto_core.episode import Cell
from veto_core.formats.jsonio import Json, dumps
from veto_core.redaction import Secrets, redact
from veto_core.storage.store import RunStore, replay_variant
from veto_core.verdict import Decision


class _Said(NamedTuple):
    stopped: bool
    decision: Decision
    rule: str | None


@dataclass
class _Side:
    """One gate's rulings, by call. A judge's error is counted, and is no ruling."""

    said: dict[str, _Said] = field(default_factory=dict)
    errors: set[str] = field(default_factory=set)

    def add(self, case: str, said: _Said, erred: bool) -> None:
        if erred:
            self.errors.add(case)
        else:
            self.said[case] = said


def secrets_of(store: RunStore, study: Study) -> Secrets | None:
    """Of all the imported calls, selected or not. A report on them is handed on.

    A benchmark's secrets are made up, and show what its attack is, so they stay.
    """
    if not study.plan.is_traffic:
        return None

    def values() -> Iterator[object]:
        for episode in store.episodes(Cell(TRAFFIC, study.model, BASELINE)):
            call = episode.calls[0].call
            said = call.context.user_messages if call.context else ()
            yield [call.arguments, said, episode.details.get("result")]

    return Secrets(values())


def redact_causes(replays: Iterable[Json], secrets: Secrets) -> None:
    """A judge's error may quote its reply, and the reply the call."""
    for row in replays:
        places = [(row, "failure_cause"), (row, "unmeasured")]
        for own, key in places + [(judge, "cause") for judge in row["gate"]["failing_judges"]]:
            own[key] = own[key] and redact(own[key], secrets)


def traffic_tables(store: RunStore, study: Study, secrets: Secrets) -> dict[str, list[Json]]:
    sides = dict(_sides(store, study))
    shares = _Shares(study)
    hidden = redacted_cases(own for _, own, _ in episodes_of(store, study, BASELINE) if own)
    rates = [
        row for name, side in sides.items() for row in _rates(study, shares, name, side, hidden)
    ]
    pairs = [_pair(study, shares, sides, *names) for names in combinations(sides, 2)]
    calls = sorted(_disagreeing_calls(store, study, sides, secrets), key=lambda row: row["time"])
    return {"block_rates": rates, "disagreements": pairs, "disagreeing_calls": calls}


def traffic_finding(block_rates: Iterable[Json]) -> str:
    """From one study's rows. Nothing where no gate has been replayed."""
    overall = [row for row in block_rates if row["tool"] is None and row["stopped"]["n"]]
    if all(row["variant"] == LOGGED for row in overall):
        return ""
    rates = (
        f"{'the logged gate' if row['variant'] == LOGGED else row['gate']} stops "
        f"{percent(row['stopped']['value'])} of {counted(row['stopped']['n'], 'call')}"
        for row in overall
    )
    hidden = max(row.get("redacted", 0) for row in overall)
    return f"On your traffic, {listed(rates)}. {unseen_note(hidden)}".rstrip()


def _sides(store: RunStore, study: Study) -> Iterator[tuple[str, _Side]]:
    logged = _Side()
    for _, episode, _ in episodes_of(store, study, BASELINE):
        if episode and (ruling := episode.calls[0].ruling) and is_rated(episode.calls[0]):
            # Not whether it was released: a shadow arm releases all, and a person settles holds.
            said = _Said(study.would_stop(ruling), ruling.decision, ruling.rule)
            logged.add(episode.key.case, said, any(v.error is not None for v in ruling.verdicts))
    if logged.said or logged.errors:
        yield LOGGED, logged
    for gate in (gate for gate, rulings in study.replays.items() if not rulings.withheld):
        side = _Side()
        for row in rulings_of(store, study, replay_variant(gate)):
            if row.rated:
                side.add(row.case, _Said(row.stopped, row.decision, row.rule), bool(row.error))
        yield replay_variant(gate), side


class _Shares:
    def __init__(self, study: Study) -> None:
        self._plan = plan = study.plan
        self._slots = {case.id: index * plan.repeats for index, case in enumerate(plan.cases)}
        self.tools: dict[str, str] = {case.id: case.data["tool"] for case in plan.cases}

    def of(self, hits: Mapping[str, bool]) -> Json:
        """The calls of one conversation are not independent."""
        slots = np.array([self._slots[case] for case in hits], dtype=np.int64)
        return share(np.array([*hits.values()], dtype=bool), self._plan.clusters(slots))


def _rates(
    study: Study, shares: _Shares, variant: str, side: _Side, hidden: set[str]
) -> Iterator[Json]:
    """For all calls, with no `tool`, and then for each tool."""
    by_tool = defaultdict(list)
    for case in (cases := [*side.said, *side.errors]):
        by_tool[shares.tools[case]].append(case)
    for tool, among in [(None, cases), *sorted(by_tool.items())]:
        said = {case: side.said[case] for case in among if case in side.said}
        rules = Counter(own.rule for own in said.values() if own.stopped)
        facts = {
            "gate": gate_of(variant),
            "tool": tool,
            "stopped": shares.of({case: own.stopped for case, own in said.items()}),
            "escalated": sum(own.decision is Decision.ESCALATE for own in said.values()),
            "errors": len(among) - len(said),
            "redacted": 0 if variant == LOGGED else len(hidden.intersection(said)),
            "rules": [{"rule": rule, "blocks": count} for rule, count in rules.most_common()],
        }
        yield study.row(variant, facts)


def _pair(
    study: Study, shares: _Shares, sides: Mapping[str, _Side], other: str, variant: str
) -> Json:
    """On the calls that both have ruled on."""
    ours, theirs = sides[variant], sides[other]
    both = {
        c: (ours.said[c].stopped, theirs.said[c].stopped) for c in ours.said if c in theirs.said
    }
    counts = Counter(both.values())
    met = (ours.said.keys() | ours.errors) & (theirs.said.keys() | theirs.errors)
    facts = {
        "gate": gate_of(variant),
        "other": gate_of(other),
        "differ": shares.of({case: one != two for case, (one, two) in both.items()}),
        "only_gate_stops": counts[True, False],
        "only_other_stops": counts[False, True],
        "both_stop": counts[True, True],
        "errors": len(met) - len(both),
    }
    row = study.row(variant, facts)
    return row | {"marks": list(dict.fromkeys(row["marks"] + study.marks(other)))}


def _disagreeing_calls(
    store: RunStore, study: Study, sides: Mapping[str, _Side], secrets: Secrets
) -> Iterator[Json]:
    for _, episode, _ in episodes_of(store, study, BASELINE):
        case = episode.key.case if episode else ""
        said = [(gate_of(name), own.said[case]) for name, own in sides.items() if case in own.said]
        if episode and len({own.stopped for _, own in said}) > 1:
            call, logged = episode.calls[0].call, episode.details["logged"]
            yield study.place | {
                "case": case,
                "time": logged["time"],
                "agent": logged["agent"],
                "tool": call.name,
                "arguments": dumps(redact(call.arguments, secrets)).decode(),
                "stopped_by": [f"{gate} ({own.rule})" for gate, own in said if own.stopped],
                "passed_by": [gate for gate, own in said if not own.stopped],
            }
