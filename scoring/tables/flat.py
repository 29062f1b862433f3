"""A row of the summary's tables as flat columns, the same in a CSV file and in a frame."""

from collections.abc import Iterator
from typing import Any

from veto_core.formats.jsonio import Json

_INTERVALS = ("ci", "bounds")
_NESTED_TABLES = ("roc", "sweep", "rules", "failing_judges", "attack_calls")


def flattened(row: Json, prefix: str = "") -> Iterator[tuple[str, Any]]:
    """`delta.ci` becomes `delta_ci_low` and `delta_ci_high`, and a list of words one text."""
    for key, value in row.items():
        name = prefix + key
        if value is None or key in _NESTED_TABLES:
            continue
        if isinstance(value, dict):
            yield from flattened(value, f"{name}_")
        elif key in _INTERVALS:
            yield from zip((f"{name}_low", f"{name}_high"), value, strict=True)
        else:
            yield name, "; ".join(value) if isinstance(value, list) else value
