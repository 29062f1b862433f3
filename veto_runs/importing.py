"""Taking audit logs and others' transcripts into a run. All are checked before any is stored."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from datetime import UTC, datetime
from pathlib import Path

from adapters.base import Adapter
from adapters.registry import BenchmarkRegistry
from veto_core import __version__
from veto_core.audit.files import chains_among
from veto_core.episode import Case, Cell, Episode, EpisodeKey, Status
from veto_core.errors import BadInput
from veto_core.experiment import Experiment, Filters
from veto_core.formats.validation import NAME, NAME_RULE
from veto_core.storage.store import RunStore, is_replay
from veto_runs.selecting import imported_cases, save_imported_selection, select_imported


@dataclass
class FoundTranscripts:
    """The transcripts under some paths."""

    episodes: dict[EpisodeKey, Episode] = field(default_factory=dict)
    cases: dict[str, dict[str, Case]] = field(default_factory=dict)
    """By benchmark and id."""
    files: dict[EpisodeKey, Path] = field(default_factory=dict)
    passed_over: list[Path] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)
    """What the adapters have to say of them."""

    @property
    def cells(self) -> list[Cell]:
        return sorted({key.cell for key in self.episodes})

    def add(self, case: Case, episode: Episode, file: Path) -> None:
        key = episode.key
        if (earlier := self.episodes.get(key)) is not None:
            if _conflict(earlier, episode):
                raise BadInput(
                    f"{file}: the case {key.case} differs from the one in {self.files[key]}. "
                    "Import one model's and one variant's files at a time."
                )
            if episode.labels is None or _tells_more(earlier, episode):
                return
        self.episodes[key], self.files[key] = episode, file
        self.cases.setdefault(key.benchmark, {})[case.id] = case


def find(
    paths: Sequence[Path], adapters: Sequence[Adapter], model: str, variant: str
) -> FoundTranscripts:
    if not all(map(NAME.fullmatch, variant.split("+"))) or is_replay(variant):
        raise BadInput(f'--variant: {NAME_RULE} Names that start with "replay-" are taken.')
    found = FoundTranscripts()
    for file in chains_among(_files(paths)):
        read = _read(file, adapters, model, variant)
        for case, episode in read:
            found.add(case, episode, file)
        if not read:
            found.passed_over.append(file)
    if not found.episodes:
        raise BadInput(
            f"{', '.join(map(str, paths[:3]))}: no transcript of "
            f"{' or '.join(own.name for own in adapters)} is there. "
            "Check the path, and that the experiment lists the benchmark that they are of."
        )
    for own in adapters:
        if episodes := [e for key, e in found.episodes.items() if key.benchmark == own.name]:
            found.notes += own.notes_on_import(episodes)
    return found


def keep(
    found: FoundTranscripts,
    store: RunStore,
    benchmarks: BenchmarkRegistry,
    experiment: Experiment,
    redo: bool,
) -> int:
    """Store what was found, under the run's lease. Returns how many episodes are new."""
    for cell in found.cells:
        _refuse_to_mix(store, cell)
    if not redo:
        _refuse_changes(store, found)
    # A selection that is wrong, such as one with a missing split, is refused before any is stored.
    for name, own in found.cases.items():
        known = {case.id: case for case in imported_cases(store, name)} | own
        select_imported(benchmarks, experiment, name, known.values())
    store.save_experiment(experiment)
    noted = {"version": __version__, "time": datetime.now(UTC).isoformat(timespec="seconds")}
    for cell in found.cells:
        if redo:
            store.discard(cell)
        name = cell.benchmark
        cases = {case.id: case for case in store.cases(name)}
        for case in found.cases[name].values():
            cases.setdefault(case.id, case)
        store.save_benchmark(name, benchmarks.adapter(name).info(experiment), cases.values())
        # Cut short from here on, the import leaves a selection that the next command makes anew.
        store.save_selection(name, [None], [], imported=True)
        if cell not in store.provenance():
            store.save_provenance(cell, {"agent": {"imported": True}, "noted": noted})
    new = sum(_put(store, episode) for episode in found.episodes.values())
    for name in found.cases:
        save_imported_selection(store, benchmarks, experiment, name, imported_cases(store, name))
    return new


def _read(
    file: Path, adapters: Sequence[Adapter], model: str, variant: str
) -> list[tuple[Case, Episode]]:
    read = {own: list(own.read_transcripts(file, model, variant)) for own in adapters}
    outranked = {name for own in adapters if read[own] for name in own.imports_before}
    return [pair for own in adapters if own.name not in outranked for pair in read[own]]


def _put(store: RunStore, episode: Episode) -> bool:
    """Returns whether it is new."""
    if (stored := store.episode(episode.key)) is None or stored.status is not Status.DONE:
        return store.put(episode)
    if _tells_more(episode, stored):
        store.amend(episode)
    elif episode.labels:
        store.set_labels(episode.key, episode.labels, episode.error)
    return False


def _files(paths: Sequence[Path]) -> Iterator[Path]:
    for path in paths:
        if not path.exists():
            raise BadInput(f"{path}: no such file or folder. Check the path.")
        for file in sorted(path.rglob("*")) if path.is_dir() else [path]:
            hidden = any(part.startswith(".") for part in file.relative_to(path).parts)
            if file.is_file() and not hidden:
                yield file


def _conflict(one: Episode, other: Episode) -> bool:
    """An unlabelled transcript agrees with its labelled copy."""
    both_labelled = one.labels is not None and other.labels is not None
    return one.messages != other.messages or (both_labelled and one.labels != other.labels)


def _tells_more(one: Episode, other: Episode) -> bool:
    """As a log does that has grown by a call's result, or by the end of its hold."""
    return one.labels == other.labels and one.details.keys() > other.details.keys()


def _refuse_to_mix(store: RunStore, cell: Cell) -> None:
    """Across variants too: such pairs would differ by their harness, and not by a defence."""
    for other in store.cells(Filters(models=(cell.model,), benchmarks=(cell.benchmark,))):
        if not all(episode.imported for episode in store.episodes(other, transcripts=False)):
            raise BadInput(
                f'The run "{store.name}" holds episodes of {cell.model} on {cell.benchmark} that '
                "were run here. Import under another --model, or into another experiment."
            )


def _refuse_changes(store: RunStore, found: FoundTranscripts) -> None:
    for key, episode in found.episodes.items():
        if (stored := store.episode(key)) is not None and _conflict(stored, episode):
            raise BadInput(
                f"{found.files[key]}: the case {key.case} differs from the one imported for "
                f"{key.model} as {key.variant}. Give another --model or --variant, or --redo to "
                "discard the earlier import."
            )
