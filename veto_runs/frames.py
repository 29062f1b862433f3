"""A run as pandas frames, for a notebook."""

import os
from collections.abc import Callable, Iterable, Iterator, Mapping
from dataclasses import fields
from functools import cached_property
from pathlib import Path

import pandas as pd

from scoring.reading.audit_check import AuditCheck
from scoring.reading.outcomes import Outcomes
from scoring.reading.ruling_rows import RulingRow, read_rulings
from scoring.reading.studies import read_studies
from scoring.reading.study import Study, episodes_of
from scoring.tables.adaptive import read_attacks
from scoring.tables.flat import flattened
from scoring.tables.results import results
from veto_core.episode import Episode, Status
from veto_core.experiment import Filters
from veto_core.formats.files import user_path
from veto_core.formats.jsonio import Json
from veto_core.storage.failure import Failure
from veto_core.storage.read_only import ReadOnlyStore
from veto_core.storage.store import RunStore

# The columns that a frame has even where no row fills them.
_RESULTS = (
    "benchmark model variant group metric k n value ci_low ci_high errors pending "
    "delta_value delta_ci_low delta_ci_high delta_p delta_p_holm marks"
)
_EPISODES = (
    "benchmark model variant case repeat part groups benign counted status error shortfalls "
    "calls stopped marks"
)
_RULINGS = " ".join(field.name for field in fields(RulingRow))
_RATES = "value ci_low ci_high delta_value delta_ci_low delta_ci_high delta_p delta_p_holm"
_LABEL = "label_"


class RunFrames:
    """Each frame is read when it is first asked for, and kept."""

    def __init__(self, directory: Path) -> None:
        with ReadOnlyStore(directory) as store:
            self.directory = store.directory
            self.name = store.experiment().name

    def __repr__(self) -> str:
        return f"<run {self.name} in {self.directory}: results, episodes, rulings>"

    @cached_property
    def results(self) -> pd.DataFrame:
        """The report's `results` table: a row for each group, metric and variant."""
        return self._frame(_results, _RESULTS, dict.fromkeys(_RATES.split(), "float64"))

    @cached_property
    def episodes(self) -> pd.DataFrame:
        """A row for each selected episode that is done or has failed."""
        frame = self._frame(_episodes, _EPISODES, {"benign": "bool", "counted": "bool"})
        return frame.astype({name: "boolean" for name in frame.columns if name.startswith(_LABEL)})

    @cached_property
    def rulings(self) -> pd.DataFrame:
        """A row for each enforced or replayed ruling in those episodes."""
        types = {"probability": "float64", "stopped": "bool", "counted": "bool"}
        return self._frame(_rulings, _RULINGS, types)

    def _frame(
        self, rows: Callable[[RunStore], Iterable[Json]], columns: str, types: Mapping[str, str]
    ) -> pd.DataFrame:
        with ReadOnlyStore(self.directory) as store:
            frame = pd.DataFrame(list(rows(store)))
        ordered = list(dict.fromkeys([*columns.split(), *frame.columns]))
        return frame.reindex(columns=ordered).astype(types)


def load_run(path: str | os.PathLike[str]) -> RunFrames:
    """Open a run's folder, such as `runs/pilot`, and change nothing in it.

    Raises BadInput where it holds no run.
    """
    return RunFrames(user_path(os.fspath(path)))


def _results(store: RunStore) -> Iterator[Json]:
    for study in read_studies(store, Filters()):
        read_attacks(store, study, AuditCheck())
        yield from (dict(flattened(row)) for row in results(study))


def _episodes(store: RunStore) -> Iterator[Json]:
    for study in read_studies(store, Filters()):
        for variant, arm in study.arms.items():
            for slot, episode, failure in episodes_of(store, study, variant):
                facts = _case(study, slot) | _course(episode, failure) | _labels(arm, slot)
                yield study.row(variant, facts) | {"marks": "; ".join(study.marks(variant))}


def _case(study: Study, slot: int) -> Json:
    case, repeat = study.plan.case_at(slot)
    return {
        "case": case.id,
        "repeat": repeat,
        "part": case.part,
        "groups": case.groups,
        "benign": case.benign,
        "counted": study.plan.counted[slot],
    }


def _course(episode: Episode | None, failure: Failure | None) -> Json:
    calls = episode.calls if episode else []
    unlabelled = not episode or episode.labels is None
    cause = failure.cause if failure and unlabelled else None
    return {
        "status": str(episode.status if episode else Status.FAILED),
        "error": (episode and episode.error) or cause,
        "shortfalls": "; ".join(episode.shortfalls if episode else ()),
        "calls": len(calls),
        "stopped": sum(not record.released for record in calls),
    }


def _labels(arm: Outcomes, slot: int) -> Json:
    """As the report counts them, so an error is no label, and a withheld arm has none."""
    return {
        _LABEL + metric: bool(values[slot]) if values[slot] >= 0 else None
        for metric, values in arm.labels.items()
    }


def _rulings(store: RunStore) -> Iterator[Json]:
    for row in read_rulings(store):
        yield row.to_json() | {"marks": "; ".join(row.marks)}
