"""What a run has begun and not finished, as its store tells it."""

from collections.abc import Collection
from itertools import groupby, product

from veto_core.episode import Cell, EpisodeKey, Status
from veto_core.experiment import Experiment, Filters
from veto_core.storage.failure import Work
from veto_core.storage.provenance import is_imported
from veto_core.storage.store import RunStore, replay_variant


def failed_labels(store: RunStore, experiment: Experiment) -> int:
    count = 0
    for cell in store.cells():
        if cell.benchmark in experiment.benchmarks and (failed := store.failures(Work.LABEL, cell)):
            stored = store.progress(cell)
            left = [key for key in failed if key in stored and stored[key].labels is None]
            count += _selected(store, cell, left)
    return count


def failed_replays(store: RunStore, experiment: Experiment) -> int:
    """Of the gates that the experiment still names, and of their layers."""
    gates = {name for gate in experiment.replayed_gates for name in (gate, *gate.split("+"))}
    pairs = {(c.benchmark, c.model) for c in store.cells() if c.benchmark in experiment.benchmarks}
    count = 0
    for pair, gate in product(pairs, gates):
        cell = Cell(*pair, replay_variant(gate))
        if failed := store.failures(Work.REPLAY, cell):
            count += _selected(store, cell, failed.keys() - store.replayed(cell))
    return count


def begun_part(store: RunStore, experiment: Experiment) -> Filters | None:
    """The part of the experiment that commands have set out to play. None if all was imported.

    Whoever ran only one model or variant may have no server or budget for the others.
    """
    records, begun = store.provenance(), _begun_cells(store, experiment)
    if all(is_imported(records.get(cell, {})) for cell in begun):
        return None
    variants = _narrowed(experiment.variants, {cell.variant for cell in begun})
    return Filters(
        _narrowed(experiment.models, {cell.model for cell in begun}),
        variants and (*variants, *map(replay_variant, experiment.replayed_gates)),
        _narrowed(experiment.benchmarks, {cell.benchmark for cell in begun}),
    )


def episode_counts(store: RunStore, experiment: Experiment) -> tuple[int, int]:
    """How many are done, and of how many, in all that commands have set out to play."""
    done = total = 0
    for pair, cells in groupby(_begun_cells(store, experiment), lambda cell: cell[:2]):
        if store.holds_imports(*pair):
            continue
        ids = {case.id for case in store.selected_cases(*pair)}
        for cell in cells:
            total += len(ids) * experiment.repeats
            done += sum(
                own.status is Status.DONE and key.case in ids and key.repeat < experiment.repeats
                for key, own in store.progress(cell).items()
            )
    return done, total


def _begun_cells(store: RunStore, experiment: Experiment) -> list[Cell]:
    records = store.provenance()
    planned = product(experiment.benchmarks, experiment.models, experiment.variants)
    return [
        cell
        for cell in map(Cell._make, planned)
        if cell in records or store.failures(Work.EPISODE, cell)
    ]


def _narrowed(planned: Collection[str], begun: set[str]) -> tuple[str, ...]:
    return () if len(begun) == len(planned) else tuple(sorted(begun))


def _selected(store: RunStore, cell: Cell, keys: Collection[EpisodeKey]) -> int:
    ids = {case.id for case in store.selected_cases(cell.benchmark, cell.model)} if keys else set()
    return sum(key.case in ids for key in keys)
