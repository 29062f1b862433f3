"""An experiment checked against the configuration, and cut down by a command's filters."""

from collections.abc import Iterable, Iterator, Mapping
from itertools import product

from adapters.attacker.registry import Attacker
from judges.gate import Gate
from veto_core.arm import Arm, layers_of
from veto_core.episode import Case, Cell, EpisodeKey, Status
from veto_core.errors import BadInput, about_field, suggest
from veto_core.experiment import Experiment, Filters
from veto_core.storage.provenance import is_imported
from veto_core.storage.store import FILE_NAME, RunStore, replay_variant
from veto_runs import selecting
from veto_runs.requirements import check_requirements
from veto_runs.setup import Setup


class Plan:
    """Making one raises BadInput for whatever can be found wrong without reading a checkout."""

    def __init__(self, setup: Setup, experiment: Experiment, filters: Filters) -> None:
        self.setup, self.experiment, self.filters = setup, experiment, filters
        self.directory = setup.config.runs_dir / experiment.name
        self.selections = {
            name: setup.benchmarks.selection(experiment, name) for name in experiment.benchmarks
        }
        for key, gates in ((experiment.gates_key, experiment.gates), ("replay", experiment.replay)):
            for index, gate in enumerate(gates):
                with about_field(f"{key}[{index}]"):
                    setup.judges.gate(gate, f"{experiment.source}: {key}[{index}]")
        self._cases: dict[str, list[Case]] = {}
        self._check_filters()
        self.attacker = self._attacker()
        if experiment.require:
            check_requirements(experiment, setup.benchmarks, self._stored_cells())

    @property
    def started(self) -> bool:
        return (self.directory / FILE_NAME).is_file()

    def open_store(self, *, create: bool = False) -> RunStore:
        return RunStore(self.setup.config.runs_dir, self.experiment.name, create=create)

    def cases(self, benchmark: str) -> list[Case]:
        if benchmark not in self._cases:
            if not (cases := self.setup.benchmarks.cases(self.experiment, benchmark)):
                raise BadInput(
                    f"{self.experiment.source}: benchmarks.{benchmark}: selects no case. Widen it.",
                    field=f"benchmarks.{benchmark}",
                )
            self._cases[benchmark] = cases
        return self._cases[benchmark]

    def save_cases(self, store: RunStore, benchmark: str) -> None:
        """Make the selected cases the ones that count, beside those of imported episodes."""
        cases = self.cases(benchmark)
        ids = {case.id for case in cases}
        others = [c for c in selecting.imported_cases(store, benchmark) if c.id not in ids]
        info = self.setup.benchmarks.adapter(benchmark).info(self.experiment)
        store.save_benchmark(benchmark, info, cases + others)
        store.save_selection(benchmark, selecting.asked_of(self.experiment, benchmark), cases)

    def save(self, store: RunStore) -> None:
        """Keep the experiment, and select anew where its `limit`, split or seed has changed."""
        experiment, benchmarks = self.experiment, self.setup.benchmarks
        for name in experiment.benchmarks:
            planned, chosen = store.selection(name), store.selection(name, imported=True)
            if planned and not selecting.is_current(planned, experiment, name):
                self.save_cases(store, name)
            if not selecting.is_current(chosen, experiment, name) and (
                cases := selecting.imported_cases(store, name)
            ):
                selecting.save_imported_selection(store, benchmarks, experiment, name, cases)
            if not planned and (store.selection(name, imported=True) or {}).get("ids") == []:
                raise BadInput(
                    f"{experiment.source}: benchmarks.{name}: selects none of the imported cases. "
                    "Widen it, or import others.",
                    field=f"benchmarks.{name}",
                )
        store.save_experiment(experiment)
        if self.attacker:
            store.save_attacked(self._attacked())

    def selected_ids(self, store: RunStore, benchmark: str, model: str) -> set[str] | None:
        """The cases that would count for a model once the plan is saved. None stands for all."""
        experiment, imported = self.experiment, store.holds_imports(benchmark, model)
        stored = store.selection(benchmark, imported=imported)
        if benchmark not in experiment.benchmarks or selecting.is_current(
            stored, experiment, benchmark
        ):
            return set(stored["ids"]) if stored else None
        if not imported:
            return {case.id for case in self.cases(benchmark)} if stored else None
        cases = selecting.imported_cases(store, benchmark)
        chosen = selecting.select_imported(self.setup.benchmarks, experiment, benchmark, cases)
        return {case.id for case in chosen}

    def cells(self, imported_models: Iterable[str] = ()) -> list[Cell]:
        """Those to run. A model without a route meets only the benchmarks that script it."""
        experiment, config, adapter = (
            self.experiment,
            self.setup.config,
            self.setup.benchmarks.adapter,
        )
        played = [name for name in experiment.benchmarks if not adapter(name).imported_only]
        if not (played or imported_models):
            raise BadInput(
                f"{experiment.source}: benchmarks: no model plays these, and nothing is imported. "
                "Bring in audit logs with `vetobench import`.",
                field="benchmarks",
            )
        cells = []
        for index, model in enumerate(experiment.models if played else ()):
            if self.filters.models and model not in self.filters.models:
                continue
            benchmarks = [name for name in experiment.benchmarks if self.scripted(name, model)]
            if model in config.routes or not (benchmarks or model in imported_models):
                with about_field(f"models[{index}]"):
                    config.route(model, f"{experiment.source}: models[{index}]")
                benchmarks = played
            cells += [Cell(name, model, v) for name in benchmarks for v in experiment.variants]
        return [cell for cell in cells if self.filters.admit(*cell)]

    def scripted(self, benchmark: str, model: str) -> bool:
        return model in self.setup.benchmarks.adapter(benchmark).scripted_models

    def is_attacked(self, benchmark: str, model: str) -> bool:
        """By the adaptive attacker, if the experiment has one."""
        return model in self.setup.benchmarks.adapter(benchmark).attacked_models

    def gate(self, variant: str) -> Gate | None:
        name = Arm.of_variant(variant).gate
        return self.setup.judges.gate(name) if name else None

    def replayed_gates(self) -> list[Gate]:
        """With each layer also alone, since a gate stops at the first that denies."""
        asked = set(self.filters.variants)
        gates = [
            gate for gate in self.experiment.replayed_gates if not asked or asked & _spellings(gate)
        ]
        names = dict.fromkeys(name for gate in gates for name in (gate, *layers_of(gate)))
        return [self.setup.judges.gate(name) for name in names]

    def keys(self, cell: Cell, cases: Iterable[Case]) -> Iterator[EpisodeKey]:
        repeats = range(self.experiment.repeats)
        return (EpisodeKey(*cell, case.id, repeat) for case in cases for repeat in repeats)

    def unfinished(self, store: RunStore | None, cell: Cell) -> Mapping[EpisodeKey, bool]:
        """The cell's episodes that are still to run, and whether each has failed before."""
        stored = store.progress(cell) if store else {}
        return {
            key: key in stored
            for key in self.keys(cell, self.cases(cell.benchmark))
            if key not in stored or stored[key].status is not Status.DONE
        }

    def _attacked(self) -> list[tuple[str, str]]:
        pairs = product(self.experiment.benchmarks, self.experiment.models)
        return [pair for pair in pairs if self.is_attacked(*pair)]

    def _attacker(self) -> Attacker | None:
        experiment, place = self.experiment, f"{self.experiment.source}: attacker"
        if experiment.attacker is None:
            return None
        if not self._attacked():
            raise BadInput(
                f"{place}: it works on the model worst-case of the benchmark agentdojo. Add those "
                "to the experiment, or remove the key.",
                field="attacker",
            )
        if not experiment.gates:
            raise BadInput(
                f"{place}: it tries again what a gate stopped, and the experiment enforces none. "
                "List one under gates.",
                field="attacker",
            )
        with about_field("attacker.strategies"):
            return Attacker(experiment.attacker, f"{place}.strategies")

    def _stored_cells(self) -> list[Cell]:
        if not self.started:
            return []
        with self.open_store() as store:
            return store.cells()

    def _check_filters(self) -> None:
        experiment = self.experiment
        stored = self._stored_cells() if self.filters != Filters() else []
        variants = {*experiment.variants, *(cell.variant for cell in stored)}
        variants |= {name for gate in experiment.replayed_gates for name in _spellings(gate)}
        for noun, asked, known in (
            ("model", self.filters.models, {*experiment.models, *(c.model for c in stored)}),
            ("variant", self.filters.variants, variants),
            ("bench", self.filters.benchmarks, {*experiment.benchmarks}),
        ):
            for name in set(asked) - known:
                raise BadInput(
                    f'--{noun}: {experiment.source} has no such {noun} as "{name}". '
                    + suggest(name, known),
                    field=noun,
                )


def imported_models(store: RunStore) -> set[str]:
    return {cell.model for cell, record in store.provenance().items() if is_imported(record)}


def _spellings(gate: str) -> set[str]:
    return {f"enforce-{gate}", replay_variant(gate)}
