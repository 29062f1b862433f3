"""Writing down what produces a cell, and refusing to go on where that has changed."""

import time
from collections.abc import Collection, Mapping
from datetime import UTC, datetime

from judges.gate import Gate
from veto_core import __version__
from veto_core.endpoint import Endpoint, NotListed
from veto_core.errors import BadInput, Unreachable, WorkFailed
from veto_core.jsonio import Json, merged
from veto_core.provenance import PAIRED_SECTIONS, changes
from veto_core.store import Cell, RunStore
from veto_worker.runs.plan import Plan, is_imported

_PROBE = {"messages": [{"role": "user", "content": "Hi"}], "max_tokens": 1}


class Servers:
    """What each model's server says that it runs, asked once."""

    def __init__(self) -> None:
        self.missing: dict[str, str] = {}
        """By route, why its model is known not to be there."""
        self._served: dict[str, Json] = {}

    def served(self, endpoint: Endpoint | None) -> Json:
        """`{served: ...}`, or nothing where it won't say. The work itself then finds out why."""
        if endpoint is None:
            return {}
        name = endpoint.route.name
        if name not in self._served:
            self._served[name] = self._ask(endpoint)
        return self._served[name]

    def forget_silent(self) -> bool:
        """Have those that did not say asked again. Returns whether there were any."""
        before = len(self._served)
        self._served = {k: v for k, v in self._served.items() if v or k in self.missing}
        return len(self._served) < before

    def _ask(self, endpoint: Endpoint) -> Json:
        for pause_s in (0.0, 0.5):
            time.sleep(pause_s)
            try:
                return {"served": endpoint.served()}
            except NotListed as absent:
                try:
                    endpoint.chat(_PROBE, timeout_s=30)
                except WorkFailed:
                    self.missing[endpoint.route.name] = str(absent)
                    return {}
                return {"served": absent.served}
            except Unreachable:
                continue
            except WorkFailed:
                break
        return {}


def episode_record(plan: Plan, cell: Cell, benchmark: Json, servers: Servers | None) -> Json:
    """Without `servers`, it holds only what can be told without a request."""
    experiment = plan.experiment
    scripted = plan.scripted(cell.benchmark, cell.model)
    agent: Json = {"scripted": scripted, "imported": False}
    noted: Json = {}
    if not scripted:
        endpoint = plan.setup.endpoint(cell.model)
        agent |= {"route": endpoint.route.identity} | (servers.served(endpoint) if servers else {})
        noted["addresses"] = {cell.model: endpoint.route.base_url}
    return merged(
        gate_record(plan, plan.gate(cell.variant), servers),
        {
            "agent": agent,
            "benchmark": benchmark,
            "run": {"seed": experiment.seed, "share_responses": experiment.share_responses},
            "noted": noted,
        },
    )


def gate_record(plan: Plan, gate: Gate | None, servers: Servers | None) -> Json:
    now = datetime.now(UTC).isoformat(timespec="seconds")
    noted: Json = {"version": __version__, "time": now}
    if gate is None:
        return {"noted": noted}
    judges = {layer.name: layer.judge for layer in gate.layers}
    noted["tuned_on"] = {name: judge.tuned_on() for name, judge in judges.items()}
    noted["addresses"] = {
        judge.endpoint.route.name: judge.endpoint.route.base_url
        for judge in judges.values()
        if judge.endpoint
    }
    layers = {
        name: identity | (servers.served(judges[name].endpoint) if servers else {})
        for name, identity in gate.identity.items()
    }
    holds = any(layer.escalate == "hold" for layer in gate.layers)
    settings = {
        "holds": plan.experiment.holds if holds else None,
        "unoffered_calls": plan.setup.config.unoffered_calls,
    }
    return {"gate": settings | {"layers": layers}, "noted": noted}


def weights_in(records: Collection[Json]) -> dict[str, str]:
    """By judge, the weights that its server named."""
    return {
        name: str(layer["served"]["root"] or layer["served"]["id"])
        for record in records
        for name, layer in record.get("gate", {}).get("layers", {}).items()
        if "served" in layer
    }


def refuse_mixing(
    store: RunStore, records: Mapping[Cell, Json], command: str, doomed: Collection[Cell] = ()
) -> None:
    """Raise BadInput if these records differ from those of results that stay."""
    kept = {
        cell: record
        for cell, record in store.provenance().items()
        if cell not in doomed and store.has_results(cell)
    }
    for cell, record in records.items():
        for other, before in kept.items():
            if other[:2] != cell[:2] or (other != cell and is_imported(before)):
                continue
            shared = changes(before, record, PAIRED_SECTIONS)
            own = changes(before, record, ("gate",)) if other == cell else []
            if shared or own:
                raise _mixing(store.name, other, shared + own, command, every_arm=bool(shared))


def save_records(store: RunStore, records: Mapping[Cell, Json]) -> None:
    stored = store.provenance()
    for cell, record in records.items():
        before = stored.get(cell, {}) if store.has_results(cell) else {}
        combined = merged(before, record)
        versions = {*before.get("noted", {}).get("versions", ()), __version__}
        combined["noted"] = combined.get("noted", {}) | {"versions": sorted(versions)}
        store.save_provenance(cell, combined)


def _mixing(run: str, cell: Cell, found: list[str], command: str, every_arm: bool) -> BadInput:
    listed = "".join(f"\n  {change}" for change in found[:8])
    more = f"\n  and {len(found) - 8} more" if len(found) > 8 else ""
    variant = "" if every_arm else f" --variant {cell.variant}"
    return BadInput(
        f'The run "{run}" holds results for {cell.model} on {cell.benchmark} ({cell.variant}) '
        f"that new ones must not be mixed with:{listed}{more}\n"
        "Undo the change, give the experiment a new name, or discard those results with "
        f"`vetobench {command} --redo --model {cell.model} --bench {cell.benchmark}{variant}`."
    )
