"""The `run` step: play every episode that is not stored yet."""

from collections import defaultdict
from collections.abc import Mapping
from itertools import product

from veto_core.arm import shares_answers
from veto_core.episode import EpisodeKey
from veto_core.errors import BadInput
from veto_core.jsonio import Json, digest
from veto_core.store import Cell, RunStore
from veto_core.ticket import Terms
from veto_worker.queues import EPISODES, SCORING, judge_queue
from veto_worker.runs.coordinator import Coordinator
from veto_worker.runs.dispatch import Chain
from veto_worker.runs.plan import Plan, imported_models, is_imported
from veto_worker.runs.records import episode_record, refuse_mixing, save_records, weights_in
from veto_worker.runs.senders import ChordSender
from veto_worker.status import State


class Play:
    """Making one checks everything and changes nothing, so that a refusal loses no result."""

    def __init__(self, plan: Plan, store: RunStore | None, *, redo: bool) -> None:
        self._plan = plan
        imported = imported_models(store) if store else set()
        self.cells = plan.cells(imported)
        if not self.cells and not imported:
            raise BadInput("The filters select nothing that can be run. Widen them.")
        shelf = plan.setup.shelf
        self._cases = {cell.benchmark: plan.cases(cell.benchmark) for cell in self.cells}
        self._info = {name: shelf.adapter(name).info(plan.experiment) for name in self._cases}
        self._versions = {
            name: shelf.adapter(name).provenance(plan.selections[name]) for name in self._cases
        }
        self._doomed = self._selected(store) if store and redo else set()
        self.unfinished = {
            cell: plan.unfinished(None if redo else store, cell) for cell in self.cells
        }
        self.total = (
            sum(len(self._cases[c.benchmark]) for c in self.cells) * plan.experiment.repeats
        )
        if store:
            refuse_mixing(store, self._records(None), "run", self._doomed)

    def prepare(self, run: Coordinator) -> None:
        """Ask the servers what they serve, check that too, and write the plan down."""
        store, records = run.store, self._records(run)
        refuse_mixing(store, records, "run", self._doomed)
        for cell in self._doomed:
            store.discard(cell)
        store.save_experiment(self._plan.experiment)
        for name, cases in self._cases.items():
            planned = {case.id for case in cases}
            others = _imported_cases(store, name) - planned
            kept = [case for case in store.cases(name) if case.id in others] if others else []
            store.save_benchmark(name, self._info[name], cases + kept)
        for benchmark, model in {cell[:2] for cell in self.cells if self.unfinished[cell]}:
            store.drop_unused_answers(benchmark, model)
        save_records(store, records)
        left = sum(map(len, self.unfinished.values()))
        run.note_status(state=State.RUNNING, done=self.total - left, failed=0, total=self.total)

    def perform(self, run: Coordinator) -> None:
        plan, store = self._plan, run.store
        for model, benchmark in product(plan.experiment.models, plan.experiment.benchmarks):
            paired = any(cell[:2] == (benchmark, model) for cell in self.cells)
            if not paired and plan.filters.admit(benchmark, model):
                run.say(f"{model} has no route, so it is not run on {benchmark}.")
        earlier = self.total - sum(map(len, self.unfinished.values()))
        unfinished = {cell: keys for cell, keys in self._servable(run).items() if keys}
        if not unfinished:
            if earlier == self.total:
                run.say(f"All {self.total:,} episodes are stored already.")
            return
        gates = [gate for cell in unfinished if (gate := plan.gate(cell.variant))]
        layers = [layer for gate in gates for layer in gate.layers]
        terms = Terms(
            share_responses=plan.experiment.share_responses,
            holds=plan.experiment.holds,
            routes={name: digest(r.identity) for name, r in plan.setup.config.routes.items()},
            gates={gate.name: gate.fingerprint for gate in gates},
            weights=weights_in(self._records(run).values()),
        )
        queues = {EPISODES, SCORING, *(judge_queue(layer) for layer in layers if layer.judge.queue)}
        broker = run.services.broker(queues, proxy=True)
        one_try_s = max((r.timeout_s for r in plan.setup.config.routes.values()), default=0)
        one_try_s += sum({layer.name: layer.timeout_s for layer in layers}.values())
        common = {
            "proxy_url": run.services.proxy_url,
            "seed": plan.experiment.seed,
            "timeout_s": 30 + one_try_s * (1 + max((x.max_retries for x in layers), default=0)),
        }
        cases = {(name, case.id): case for name, own in self._cases.items() for case in own}
        digests = {name: digest(version) for name, version in self._versions.items()}

        def describe(key: EpisodeKey) -> Json:
            return {
                "case": cases[key.benchmark, key.case].to_json(),
                "selection": plan.experiment.benchmarks[key.benchmark],
                "benchmark_digest": digests[key.benchmark],
            }

        with run.ticket(terms) as ticket:
            run.dispatch(
                "episodes",
                broker,
                lambda sitting: ChordSender(broker, store, common | ticket | sitting, describe),
                _chains(unfinished, plan.experiment.share_responses),
                proven=[cell for cell in unfinished if store.has_results(cell)],
                earlier=earlier,
            )
        if run.servers.forget_silent():
            refuse_mixing(store, records := self._records(run), "run")
            save_records(store, records)

    def _servable(self, run: Coordinator) -> dict[Cell, Mapping[EpisodeKey, bool]]:
        """Without the models that are not on the GPU now. They stay pending."""
        routes, missing = self._plan.setup.config.routes, run.servers.missing
        models = dict.fromkeys(cell.model for cell, keys in self.unfinished.items() if keys)
        absent = [model for model in models if model in routes and routes[model].name in missing]
        for model in absent:
            run.give_up(f"Skipped {model}: {missing[routes[model].name]}")
        return {cell: keys for cell, keys in self.unfinished.items() if cell.model not in absent}

    def _records(self, run: Coordinator | None) -> dict[Cell, Json]:
        """A server is asked only where there is work for it."""
        return {
            cell: episode_record(
                self._plan,
                cell,
                self._versions[cell.benchmark],
                run.servers if run and self.unfinished[cell] else None,
            )
            for cell in self.cells
        }

    def _selected(self, store: RunStore) -> set[Cell]:
        """What --redo discards. Imported episodes go only where they would be run instead."""
        records = store.provenance()
        return {
            cell
            for cell in store.cells(self._plan.filters)
            if cell in self.cells
            or (cell.benchmark in self._cases and not is_imported(records.get(cell, {})))
        }


def _chains(unfinished: Mapping[Cell, Mapping[EpisodeKey, bool]], share: bool) -> list[Chain]:
    """Model by model and case by case, so that pairs are whole early; what failed comes last."""
    groups: dict[tuple[str, str], dict[tuple[str, int], list[EpisodeKey]]] = defaultdict(dict)
    for cell, keys in unfinished.items():
        for key in keys:
            groups[cell[:2]].setdefault((key.case, key.repeat), []).append(key)
    chains: list[Chain] = []
    for arms in (arms for group in groups.values() for arms in group.values()):
        sharing = [key for key in arms if share and shares_answers(key.variant)]
        chains += [chain for chain in (sharing, *([k] for k in arms if k not in sharing)) if chain]
    return sorted(chains, key=lambda chain: unfinished[Cell(*chain[0][:3])][chain[0]])


def _imported_cases(store: RunStore, benchmark: str) -> set[str]:
    return {
        key.case
        for cell, record in store.provenance().items()
        if cell.benchmark == benchmark and is_imported(record)
        for key in store.progress(cell)
    }
