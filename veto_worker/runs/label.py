"""The `score` step: have a benchmark's scorer label the episodes that need one."""

from collections import defaultdict
from functools import partial

from veto_core.episode import Case, EpisodeKey, Status
from veto_core.jsonio import Json
from veto_core.store import Cell
from veto_core.ticket import Terms
from veto_worker.queues import LABEL_EPISODE, SCORING
from veto_worker.runs.coordinator import Coordinator
from veto_worker.runs.plan import is_imported
from veto_worker.runs.records import refuse_mixing, save_records
from veto_worker.runs.senders import TaskSender
from veto_worker.status import State


def label(run: Coordinator, *, redo: bool = False) -> None:
    run.note_status(state=State.SCORING)
    cells = run.store.cells(run.plan.filters)
    worked = [
        _label_benchmark(run, name, own, redo)
        for name in run.plan.experiment.benchmarks
        if (own := [cell for cell in cells if cell.benchmark == name])
    ]
    if not any(worked):
        run.say("No episode is waiting for a label.")


def _label_benchmark(run: Coordinator, benchmark: str, cells: list[Cell], redo: bool) -> bool:
    store, adapter = run.store, run.plan.setup.shelf.adapter(benchmark)
    cases = {case.id: case for case in store.cases(benchmark)}
    records = store.provenance()
    # Only a scorer's labels can be made again; those that came with an episode stay.
    imported = {cell for cell in cells if is_imported(records[cell])}
    doomed = {cell for cell in cells if redo and "scorer" in records[cell]} - imported
    chains: dict[tuple[str, int], list[EpisodeKey]] = defaultdict(list)
    labelled: dict[Cell, int] = defaultdict(int)
    for cell in cells:
        stored = store.progress(cell)
        for key in run.plan.keys(cell, cases.values()):
            if key not in stored or stored[key].status is not Status.DONE:
                continue
            labels = stored[key].labels
            unreadable = labels and None in labels.values() and cell not in imported
            if cell in doomed or labels is None or unreadable:
                # One after another, so that an identical transcript finds its label.
                chains[key.case, key.repeat].append(key)
            else:
                labelled[cell] += 1
    if not chains:
        return False

    endpoint = adapter.scorer()
    served = run.servers.served(endpoint)
    if endpoint and endpoint.route.name in run.servers.missing:
        run.give_up(f"Skipped scoring {benchmark}: {run.servers.missing[endpoint.route.name]}")
        return True
    scorer = adapter.scorer_provenance()
    touched = {Cell(*key[:3]) for chain in chains.values() for key in chain}
    cells = [cell for cell in cells if cell in touched or cell not in imported]
    new = {cell: {"scorer": scorer | served} for cell in cells}
    # A record is worth keeping only beside a label that it explains.
    blank = [cell for cell in cells if not labelled[cell]]
    refuse_mixing(store, new, "score", blank)
    for cell in blank:
        if cell in doomed:
            store.discard_labels(cell)
        store.save_provenance(cell, {k: v for k, v in records[cell].items() if k != "scorer"})
    save_records(store, new)

    broker = run.services.broker([SCORING])
    with run.ticket(Terms()) as ticket:
        common = ticket | {"scorer": scorer, "weights": served}
        describe = partial(_describe, cases)
        run.dispatch(
            "labels",
            broker,
            lambda sitting: TaskSender(broker, LABEL_EPISODE, common | sitting, describe),
            chains.values(),
            proven=[cell for cell in cells if labelled[cell]],
            earlier=sum(labelled.values()),
        )
    if not served and run.servers.forget_silent():
        save_records(store, {cell: {"scorer": run.servers.served(endpoint)} for cell in cells})
    return True


def _describe(cases: dict[str, Case], key: EpisodeKey) -> Json:
    return {"case": cases[key.case].to_json()}
