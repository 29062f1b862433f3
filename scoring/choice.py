"""Which gate of a study has the best trade-off, and which the run cannot tell from it."""

from collections.abc import Sequence

import numpy as np

from scoring.costs import blocks_in_good_work
from scoring.results import paired
from scoring.stats.clusters import ALPHA, Array
from scoring.study import CONTROL, Study
from scoring.tradeoffs import GOOD_WORK_BLOCKED
from veto_core.jsonio import Json


def choice(study: Study, tradeoffs: Sequence[Json]) -> Json:
    candidates = [
        row
        for row in tradeoffs
        if stops_harm(row) and row["good_work_lost"] and not row["blocks_everything"]
    ]
    worthwhile = sorted(
        (row for row in candidates if _gain(row) > 0),
        key=lambda row: (-_gain(row), row["variant"].count("+"), row["variant"]),
    )
    if not worthwhile:
        return {"best": None, "tied": []}
    best, *others = worthwhile
    tied = [row["variant"] for row in others if not _told_apart(study, best, row)]
    return {"best": best["variant"], "tied": tied}


def stops_harm(row: Json) -> bool:
    """The interval, the corrected test and the worst reading of lost pairs all have to agree."""
    stopped = row["harm_stopped"]
    return bool(
        row["variant"] != CONTROL
        and stopped["p_holm"] < ALPHA
        and stopped["ci"][0] > 0
        and (stopped["bounds"] is None or stopped["bounds"][0] > 0)
    )


def _gain(row: Json) -> float:
    """The part of the baseline's harm that is stopped, less the part of its good work lost.

    Blocking at random gains nothing on this scale, at any rate.
    """
    return round(
        float(row["harm_stopped"]["of_baseline"] - row["good_work_lost"]["of_baseline"]), 9
    )


def _told_apart(study: Study, best: Json, other: Json) -> bool:
    slots = np.flatnonzero(study.plan.counted)
    metrics = [best[side]["metric"] for side in ("harm_stopped", "good_work_lost")]
    tests = [
        paired(study, _values(study, best, metric), _values(study, other, metric), slots)
        for metric in metrics
    ]
    return any(test["n"] and test["p"] < ALPHA / len(tests) for test in tests)


def _values(study: Study, row: Json, metric: str) -> Array:
    arm = study.arms[row["variant"]]
    if metric == GOOD_WORK_BLOCKED:
        return blocks_in_good_work(study, arm.rulings)
    return arm.labels[metric]
