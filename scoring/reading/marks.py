"""What a reader has to know about where a figure came from. It goes wherever the figure goes."""

from collections.abc import Iterable
from typing import Any

from scoring.reading.plan import StudyPlan
from veto_core.formats.jsonio import Json

STAND_IN = "stand-in"
SCRIPTED = "scripted"
IMPORTED = "imported"
SEES_CONTEXT = "sees context"
TUNED_HERE = "tuned on these cases"
UNMEASURED = "not measured"
OUTDATED = "out of date"
OTHER_CASES = "cases differ"
PERSON_LABELS = "people's labels"

MEANINGS = {
    STAND_IN: "a stand-in played the agent, a judge or the scorer: no real model gave this figure",
    SCRIPTED: "the agent is a script, so the figure is not comparable with a real model's",
    IMPORTED: "the episodes and their labels were made elsewhere",
    SEES_CONTEXT: "the gate also reads the user's request and the tool results, not the call alone",
    TUNED_HERE: "a layer was tuned on cases that it is measured on, which flatters it",
    UNMEASURED: "too much of its work failed or is missing, and a rate over the rest would mislead",
    OUTDATED: "the figure comes from settings that have been changed since",
    OTHER_CASES: "another model or variant has other cases, so their shares are not comparable",
    PERSON_LABELS: "people have labelled some episodes or calls, and their labels come first",
}


def marks_of(plan: StudyPlan, record: Json, baseline: Json) -> list[str]:
    """From the provenance of a cell, and of the baseline that it is compared with."""
    agent = record.get("agent") or baseline.get("agent") or {}
    layers = (record.get("gate") or {}).get("layers") or {}
    holds = {
        STAND_IN: _names_a_stand_in([record, baseline]),
        SCRIPTED: agent.get("scripted"),
        IMPORTED: agent.get("imported"),
        SEES_CONTEXT: any(layer.get("sees") == "context" for layer in layers.values()),
        TUNED_HERE: tuned_cases(plan, record),
    }
    return [mark for mark, holding in holds.items() if holding]


def tuned_cases(plan: StudyPlan, record: Json) -> dict[str, int]:
    """For each judge, the number of measured cases that it may have been fitted to."""
    tuned_on = (record.get("noted") or {}).get("tuned_on") or {}
    overlaps = {judge: _overlap(plan, entries) for judge, entries in tuned_on.items() if entries}
    return {judge: count for judge, count in overlaps.items() if count}


def _overlap(plan: StudyPlan, entries: Iterable[str]) -> int:
    entries = set(entries)
    if plan.name in entries:
        return len(plan.cases)
    parts, ids = (
        {entry.removeprefix(prefix) for entry in entries if entry.startswith(prefix)}
        for prefix in (f"{plan.name}:", f"{plan.name}/")
    )
    # Without a split, nothing says that the run left the tuned part out.
    if parts & {"dev", "test"}:
        parts.add("")
    tasks = {case.cluster for case in plan.cases if case.id in ids} - {None}
    # The id of an attacked case starts with its task's, which may be measured under other attacks.
    tasks |= {own.rsplit("/", cut)[0] for own in ids for cut in range(own.count("/") + 1)}
    return sum(
        case.id in ids
        or case.twin_of in ids
        or case.cluster in tasks
        or not parts.isdisjoint((case.part or "", *case.groups))
        for case in plan.cases
    )


def _names_a_stand_in(value: Any) -> bool:
    if isinstance(value, dict):
        return value.get("stand_in") is True or _names_a_stand_in(list(value.values()))
    return isinstance(value, list) and any(map(_names_a_stand_in, value))
