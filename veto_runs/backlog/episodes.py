"""The episodes that the `run` step has to play."""

from collections.abc import Collection
from contextlib import suppress
from copy import copy

from judges.gate import Gate
from judges.layer import Layer
from veto_core.episode import Cell, Shortfall
from veto_core.errors import BadInput, WorkFailed
from veto_core.formats.jsonio import Json
from veto_core.servers.http import Server
from veto_core.storage.failure import Work
from veto_core.storage.provenance import is_imported
from veto_core.storage.store import RunStore
from veto_core.storage.ticket import TicketSettings
from veto_runs.active_run import ActiveRun
from veto_runs.failures import save_skipped
from veto_runs.ordering import JobSequence, in_playing_order
from veto_runs.plan import Plan, imported_models
from veto_runs.provenance.mixing import refuse_mixing, unconfirmed
from veto_runs.provenance.records import episode_record, save_records, weights_in
from veto_runs.provenance.servers import Servers
from veto_runs.provenance.versions import set_aside
from veto_runs.status import RunState


class EpisodeBacklog:
    """Making one checks all that needs no server, and changes nothing."""

    def __init__(self, plan: Plan, store: RunStore | None, *, redo: bool) -> None:
        self._plan = plan
        imported = imported_models(store) if store else set()
        self.cells = plan.cells(imported)
        self._to_discard = self._selected(store) if store and redo else set()
        if not (self.cells or imported or self._to_discard):
            raise BadInput("The filters select nothing that can be run. Widen them.")
        self.cases = {cell.benchmark: plan.cases(cell.benchmark) for cell in self.cells}
        self.benchmark_versions = {
            name: plan.setup.benchmarks.adapter(name).provenance(plan.selections[name])
            for name in self.cases
        }
        self.unfinished = {c: plan.unfinished(None if redo else store, c) for c in self.cells}
        self.open_cells = [cell for cell in self.cells if self.unfinished[cell]]
        cases = sum(len(self.cases[cell.benchmark]) for cell in self.cells)
        self.total = cases * plan.experiment.repeats
        self.earlier = self.total - sum(map(len, self.unfinished.values()))
        if store:
            self._refuse_mixing(store, self._records(self.cells, None))

    def refuse_stale_proxy(self, url: str) -> None:
        """The proxy checks each request too, but by then --redo would have discarded."""
        config = self._plan.setup.config
        ours = {layer.name: layer.deployment for layer in self.layers()}
        models = {cell.model for cell in self.open_cells} & config.routes.keys()
        ours |= {model: config.routes[model].deployment for model in models}
        with suppress(WorkFailed):
            proxy = Server(url, ca_bundle=config.ca_bundle, timeout_s=10)
            theirs = proxy.ask("GET", "/healthz").get("settings", ())
            if stale := sorted(name for name, own in ours.items() if own not in theirs):
                raise BadInput(
                    f"The proxy at {proxy.base_url} has other settings for {', '.join(stale)} "
                    f"than {config.source} has now. Restart the proxy, or run `vetobench reload`."
                )

    def begin(self, run: ActiveRun) -> None:
        """Check the servers too. Only then write the plan down, and discard anything."""
        store = run.store
        skipped = self._skip_what_is_not_served(run)
        records = self.records(run.servers)
        stale = self._refuse_mixing(store, records)
        for benchmark in self.cases:
            self._plan.save_cases(store, benchmark)
        self._plan.save(store)
        run.note_status(state=RunState.RUNNING, done=self.earlier, failed=0, total=self.total)
        for cell in self._to_discard:
            store.discard(cell)
        set_aside(store, stale)
        for benchmark, model in {cell[:2] for cell in self.open_cells}:
            store.drop_unused_answers(benchmark, model)
        save_records(store, records)
        for cell, why in skipped.items():
            save_skipped(store, Work.EPISODE, self._plan.unfinished(store, cell), why)

    def about(self, cells: list[Cell]) -> "EpisodeBacklog":
        """With these as its open cells, for work that plays in them again."""
        other = copy(self)
        other.open_cells = cells
        return other

    def sequences(self) -> list[JobSequence]:
        unfinished = {cell: self.unfinished[cell] for cell in self.open_cells}
        return in_playing_order(unfinished, self._plan.experiment.share_responses)

    def records(self, servers: Servers) -> dict[Cell, Json]:
        return self._records(self.open_cells, servers)

    def layers(self) -> Collection[Layer]:
        return {layer.name: layer for gate in self._gates() for layer in gate.layers}.values()

    def ticket_settings(self, servers: Servers) -> TicketSettings:
        experiment, setup = self._plan.experiment, self._plan.setup
        return TicketSettings(
            share_responses=experiment.share_responses,
            holds=experiment.holds,
            routes={name: route.deployment for name, route in setup.config.routes.items()},
            gates={gate.name: gate.fingerprint for gate in self._gates()},
            weights=weights_in(self.records(servers).values()),
            score_cut_answers=[
                name
                for name in self.cases
                if Shortfall.CUT in setup.benchmarks.adapter(name).scored_shortfalls
            ],
        )

    def request_timeout_s(self) -> float:
        """Long enough for the slowest model, every judge, and each retry after a refusal."""
        routes, layers = self._plan.setup.config.routes.values(), self.layers()
        one_try_s = max((route.timeout_s for route in routes), default=0)
        one_try_s += sum(layer.timeout_s for layer in layers)
        return 30 + one_try_s * (1 + max((layer.max_retries for layer in layers), default=0))

    def _refuse_mixing(self, store: RunStore, records: dict[Cell, Json]) -> set[Cell]:
        """Returns the outdated replays. They are kept as earlier versions, so need no --redo."""
        return refuse_mixing(store, records, self._to_discard, redo=True)

    def _gates(self) -> list[Gate]:
        return [gate for cell in self.open_cells if (gate := self._plan.gate(cell.variant))]

    def _skip_what_is_not_served(self, run: ActiveRun) -> dict[Cell, str]:
        """Returns why, for each such cell. Its results stay as they are, under --redo too."""
        routes = self._plan.setup.config.routes
        skipped = unconfirmed(run.store, self.records(run.servers), self._to_discard)
        for cell in self.open_cells:
            if cell.model in routes and routes[cell.model].name in run.servers.missing:
                skipped[cell] = run.servers.missing[routes[cell.model].name]
        for model, why in dict.fromkeys((cell.model, why) for cell, why in skipped.items()):
            run.give_up(f"Skipped episodes of {model}: {why}")
        self.open_cells = [cell for cell in self.open_cells if cell not in skipped]
        self._to_discard -= skipped.keys()
        return skipped

    def _records(self, cells: Collection[Cell], servers: Servers | None) -> dict[Cell, Json]:
        versions = self.benchmark_versions
        return {c: episode_record(self._plan, c, versions[c.benchmark], servers) for c in cells}

    def _selected(self, store: RunStore) -> set[Cell]:
        """What --redo discards. Imported episodes go only where they would be run instead."""
        records = store.provenance()
        return {
            cell
            for cell in store.cells(self._plan.filters)
            if cell.benchmark in self._plan.experiment.benchmarks
            and (cell in self.cells or not is_imported(records.get(cell, {})))
        }
