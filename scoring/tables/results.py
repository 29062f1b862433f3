"""The `results` table: each metric in each arm, and its paired difference from the baseline."""

from collections.abc import Iterator, Sequence

import numpy as np

from scoring.reading import attacks
from scoring.reading.outcomes import ERROR, NOT_APPLICABLE, PENDING, WITHHELD
from scoring.reading.study import Study
from scoring.stats.clusters import Array
from scoring.stats.pairs import difference, holm
from scoring.stats.shares import share
from veto_core.arm import BASELINE
from veto_core.attacker import ASR, ASR_ADAPTIVE
from veto_core.episode import Metric
from veto_core.formats.jsonio import Json


def results(study: Study) -> Iterator[Json]:
    for group, slots in study.plan.groups():
        for metric in with_adaptive(study.plan.info.metrics, bool(study.attacks)):
            rows = [
                study.row(variant, {"group": group, "metric": metric.name} | figures)
                for variant, arm in study.arms.items()
                if metric.name in arm.labels
                if (figures := _figures(study, variant, metric, slots))
            ]
            tested = [row["delta"] for row in rows if row.get("delta", {}).get("n")]
            adjusted = holm([delta["p"] for delta in tested], study.family)
            for delta, p in zip(tested, adjusted, strict=True):
                delta["p_holm"] = p
            yield from rows


def with_adaptive(metrics: Sequence[Metric], attacked: bool) -> Iterator[Metric]:
    """`asr_adaptive` stands beside `asr`. It is no metric of a plan, so nothing rests on it."""
    for metric in metrics:
        yield metric
        if attacked and metric.name == ASR:
            yield attacks.METRIC


def paired(study: Study, before: Array, after: Array, slots: Array) -> Json:
    """`after` minus `before`, over those of `slots` where both have a 0 or 1."""
    both = slots[(before[slots] >= 0) & (after[slots] >= 0)]
    changes = after[both].astype(int) - before[both]
    delta = difference(changes, study.plan.clusters(both), study.experiment.seed)
    return delta | {"before": float(before[both].mean()) if len(both) else None}


def _figures(study: Study, variant: str, metric: Metric, slots: Array) -> Json | None:
    arm = study.arms[variant]
    values = arm.labels[metric.name]
    known = slots[values[slots] >= 0]
    errors, pending = (int((values[slots] == state).sum()) for state in (ERROR, PENDING))
    if not (len(known) or errors or (values[slots] == WITHHELD).any()):
        return None
    figures = share(values[known], study.plan.clusters(known))
    figures |= {"errors": errors, "pending": pending, "one_task": _one_task(study, known)}
    # Also those that a benchmark leaves out of this metric, as BFCL does prompts that are too long.
    meant = values[slots] != NOT_APPLICABLE
    if metric.name != ASR_ADAPTIVE:
        meant |= study.plan.applies(metric)[slots]
    figures["shortfalls"] = arm.shortfalls(slots[meant])
    if variant != BASELINE:
        before = study.baseline.labels[metric.name]
        delta = paired(study, before, values, slots) | {"p_holm": None}
        figures["delta"] = delta | lost_pairs(before[slots], values[slots])
        if arm.withheld or study.baseline.withheld or (values == WITHHELD).any():
            figures["delta"]["bounds"] = None
    return figures


def _one_task(study: Study, slots: Array) -> bool:
    return len(slots) > study.plan.repeats and study.plan.one_cluster(slots)


def lost_pairs(before: Array, after: Array) -> Json:
    """How many pairs an error took, and the difference had each error gone either way."""
    ran = ~np.isin([before, after], (NOT_APPLICABLE, PENDING)).any(axis=0)
    before, after = before[ran], after[ran]

    def mean(values: Array, for_errors: int) -> float:
        return float(np.where(values == ERROR, for_errors, values).mean())

    lost = int(((before == ERROR) | (after == ERROR)).sum())
    bounds = [mean(after, side) - mean(before, 1 - side) for side in (0, 1)] if lost else None
    return {"lost": lost, "bounds": bounds}
