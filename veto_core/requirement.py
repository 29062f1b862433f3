"""An entry under an experiment's `require`: a limit that a figure of the report has to keep."""

from dataclasses import dataclass
from typing import Any

from marshmallow import ValidationError, fields, post_load, validates_schema

from veto_core.formats.jsonio import Json
from veto_core.formats.validation import Share, Sparse

QUALITY_METRICS = ("recall", "false_positive_rate", "precision")
GOOD_WORK_BLOCKED, BLOCK_RATE = "good_work_blocked", "block_rate"
GATE_METRICS = (*QUALITY_METRICS, GOOD_WORK_BLOCKED, BLOCK_RATE)
"""The figures of a gate's rulings, which may be required beside a benchmark's own metrics."""


def gate_metrics(benchmark: str) -> tuple[str, ...]:
    """Logged traffic has no tasks, and so no good work. It has a block rate instead."""
    return (*QUALITY_METRICS, BLOCK_RATE if benchmark == "traffic" else GOOD_WORK_BLOCKED)


@dataclass(frozen=True)
class Requirement:
    variant: str
    metric: str
    at_least: float | None = None
    at_most: float | None = None
    benchmark: str | None = None
    model: str | None = None
    group: str = "all"

    def allows(self, value: float) -> bool:
        return (self.at_least is None or value >= self.at_least) and (
            self.at_most is None or value <= self.at_most
        )


class RequirementSchema(Sparse):
    variant = fields.String(required=True)
    metric = fields.String(required=True)
    at_least = Share()
    at_most = Share()
    benchmark = fields.String()
    model = fields.String()
    group = fields.String()

    @validates_schema
    def _need_a_limit(self, values: Json, **_: Any) -> None:
        if not values.keys() & {"at_least", "at_most"}:
            raise ValidationError("sets no limit. Add at_least or at_most, such as at_least: 0.8.")
        if values.get("at_least", 0) > values.get("at_most", 1):
            raise ValidationError("can never be met: at_least is above at_most. Change one.")

    @post_load
    def _build(self, values: Json, **_: Any) -> Requirement:
        return Requirement(**values)
