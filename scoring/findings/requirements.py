"""An experiment's `require`, held against the figures of a summary."""

from collections.abc import Iterator
from dataclasses import asdict

from scoring import wording
from scoring.findings.adaptive import unfinished
from scoring.reading.marks import IMPORTED, OUTDATED, SCRIPTED
from scoring.reading.plan import ALL
from scoring.reading.study import gate_of
from veto_core.arm import BASELINE
from veto_core.attacker import ASR_ADAPTIVE
from veto_core.errors import suggest
from veto_core.experiment import Experiment, Filters
from veto_core.formats.jsonio import Json
from veto_core.requirement import (
    BLOCK_RATE,
    GATE_METRICS,
    QUALITY_METRICS,
    Requirement,
    gate_metrics,
)
from veto_core.storage.store import is_replay, replay_variant

MET, NOT_MET, PENDING, MISSING = "met", "not met", "pending", "missing"
_SHARE = ("value", "k", "n", "ci")


def requirements(summary: Json, experiment: Experiment) -> list[Json]:
    """A row for each requirement in each study that it is about, and never none for one."""
    return [
        row
        for wanted in experiment.require
        for row in list(_rows(summary, experiment, wanted))
        or [_row(wanted, {}, MISSING, "no model that was run has this figure")]
    ]


def _rows(summary: Json, experiment: Experiment, wanted: Requirement) -> Iterator[Json]:
    shown = Filters.from_json(summary["filters"])
    states = _studies(summary)
    for benchmark in [wanted.benchmark] if wanted.benchmark else experiment.benchmarks:
        info = summary["benchmarks"].get(benchmark)
        if info and wanted.metric not in (*info["metrics"], *gate_metrics(benchmark)):
            continue
        imported = [
            row["model"]
            for row in summary["arms"]
            if row["benchmark"] == benchmark and IMPORTED in row["marks"]
        ]
        models = [wanted.model] if wanted.model else [*experiment.models, *imported]
        if wanted.metric == ASR_ADAPTIVE and not wanted.model:
            # Only a script meets the attacker, so the real models beside it are not meant.
            models = [model for model in models if not _is_real(summary, benchmark, model)]
        for model in dict.fromkeys(models):
            place = {"benchmark": benchmark, "model": model}
            if not shown.admit(benchmark, model):
                yield _row(wanted, place, MISSING, "this report's filters leave it out")
            elif states.get((benchmark, model)):
                yield _judged(summary, wanted, place)
            elif (benchmark, model) in states:
                yield _row(wanted, place, PENDING, "it has not been run yet")


def _is_real(summary: Json, benchmark: str, model: str) -> bool:
    arms = (
        row for row in summary["arms"] if (row["benchmark"], row["model"]) == (benchmark, model)
    )
    return not any(SCRIPTED in row["marks"] for row in arms)


def _studies(summary: Json) -> dict[tuple[str, str], bool]:
    """Whether each has begun. One that can never be run, as an imported model's, is absent."""
    planned = {(row["benchmark"], row["model"]): False for row in summary["pending"]}
    return planned | {(s["benchmark"], s["model"]): bool(s["episodes"]) for s in summary["studies"]}


def _judged(summary: Json, wanted: Requirement, place: Json) -> Json:
    def find(table: str, **facts: str | None) -> Json:
        return next((row for row in summary[table] if (place | facts).items() <= row.items()), {})

    variant, metric = wanted.variant, wanted.metric
    replayed = replay_variant(gate_of(variant))
    if metric in QUALITY_METRICS and find("replays", variant=replayed):
        # As in the report, a gate that has a replay is rated by that.
        variant = replayed
    arm = find("replays" if is_replay(variant) else "arms", variant=variant)
    if metric in QUALITY_METRICS:
        figure = find("quality", variant=variant, group=wanted.group).get(metric)
    elif metric == BLOCK_RATE:
        figure = find("block_rates", variant=variant, tool=None).get("stopped")
    elif metric in GATE_METRICS:
        figure = arm.get(metric)
    else:
        figure = find("results", variant=variant, group=wanted.group, metric=metric)
    facts = place | {"marks": arm.get("marks", [])}
    tries = find("adaptive", variant=variant) if metric == ASR_ADAPTIVE else {}
    if tries and (why := unfinished(tries)):
        return _row(wanted, facts, MISSING if tries["failed"] else PENDING, why)
    # A benchmark's own figure says what it awaits. A gate's also rests on the baseline's labels.
    rests_on = (variant, BASELINE) if metric in GATE_METRICS else () if figure else (variant,)
    awaited = [row["text"] for own in rests_on if (row := find("pending", variant=own))]
    if figure and figure.get("pending"):
        awaited.append(f"{wording.counted(figure['pending'], 'episode')} await `run` or `score`")
    if awaited:
        return _row(wanted, facts, PENDING, f"it is not complete ({awaited[0].rstrip('.')})")
    if OUTDATED in facts["marks"]:
        return _row(wanted, facts, MISSING, "its settings have changed since it was measured")
    if not figure or figure["value"] is None:
        return _row(wanted, facts, MISSING, _why_missing(summary, wanted, place, arm))
    facts |= {name: figure[name] for name in _SHARE}
    found = f"it is {wording.percent(figure['value'])} ({wording.fraction(figure)})"
    if errors := figure.get("errors"):
        found += f", beside {wording.counted(errors, 'error')}"
    return _row(wanted, facts, MET if wanted.allows(figure["value"]) else NOT_MET, found)


def _why_missing(summary: Json, wanted: Requirement, place: Json, arm: Json) -> str:
    if arm.get("unmeasured"):
        return wording.because("it could not be measured", arm["unmeasured"])
    if not arm:
        return f"this report has no {wanted.variant}"
    rows = (row for row in summary["results"] + summary["quality"] if place.items() <= row.items())
    if wanted.group not in (groups := {ALL, *(row["group"] for row in rows)}):
        return f"there is no such group. {suggest(wanted.group, groups).rstrip('.')}"
    if wanted.metric in QUALITY_METRICS and not is_replay(arm["variant"]):
        return "the gate has not been replayed. Run `vetobench replay`"
    return "no selected case gives this figure"


def _row(wanted: Requirement, facts: Json, status: str, found: str) -> Json:
    row: Json = asdict(wanted) | dict.fromkeys(_SHARE) | {"marks": []} | facts
    limits = (("at least", wanted.at_least), ("at most", wanted.at_most))
    limit = " and ".join(f"{word} {own * 100:g}%" for word, own in limits if own is not None)
    where = (("for", row["model"]), ("on", row["benchmark"]), ("in", wanted.group))
    name = f"{wanted.metric} of {wanted.variant}"
    name += "".join(f" {word} {own}" for word, own in where if own not in (None, ALL))
    text = f"{name} must be {limit}, {'and' if status == MET else 'but'} {found}"
    return row | {"status": status, "text": text if text.endswith("?") else f"{text}."}
