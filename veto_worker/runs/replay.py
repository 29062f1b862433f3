"""The `replay` step: have each gate rule, offline, on the calls of the baseline."""

from judges.gate import Gate
from veto_core.arm import BASELINE
from veto_core.episode import EpisodeKey, Status
from veto_core.jsonio import Json
from veto_core.store import Cell, replay_variant
from veto_core.ticket import Terms
from veto_worker.queues import REPLAY_EPISODE, SCORING, judge_queue
from veto_worker.runs.coordinator import Coordinator
from veto_worker.runs.records import gate_record, refuse_mixing, save_records, weights_in
from veto_worker.runs.senders import TaskSender
from veto_worker.status import State


def replay(run: Coordinator, *, redo: bool = False) -> None:
    run.note_status(state=State.SCORING)
    plan, store = run.plan, run.store
    gates: dict[Cell, Gate] = {}
    wanted: dict[Cell, list[EpisodeKey]] = {}
    for baseline in store.cells():
        if baseline.variant != BASELINE or not plan.filters.admit(*baseline[:2]):
            continue
        stored = store.progress(baseline)
        keys = plan.keys(baseline, store.cases(baseline.benchmark))
        done = [key for key in keys if key in stored and stored[key].status is Status.DONE]
        for gate in plan.replayed_gates():
            cell = baseline._replace(variant=replay_variant(gate.name))
            gates[cell] = gate
            wanted[cell] = [key._replace(variant=cell.variant) for key in done]

    def records() -> dict[Cell, Json]:
        return {
            cell: gate_record(plan, gate, run.servers if cell in open_cells else None)
            for cell, gate in gates.items()
        }

    def left(cell: Cell) -> list[EpisodeKey]:
        replayed = store.replayed(cell)
        return [key for key in wanted[cell] if key not in replayed]

    open_cells = {cell for cell in gates if redo or left(cell)}
    refuse_mixing(store, records(), "replay", gates if redo else ())
    for cell in gates if redo else ():
        store.discard(cell)
    save_records(store, records())
    proven = [cell for cell in gates if store.has_results(cell)]
    for cell in open_cells:
        store.replay_silent_episodes(cell)
    if not (chains := [[key] for cell in gates if cell in open_cells for key in left(cell)]):
        run.say("No call is waiting to be replayed.")
        return

    layers = [layer for cell in open_cells for layer in gates[cell].layers if layer.judge.queue]
    broker = run.services.broker({SCORING, *map(judge_queue, layers)})
    terms = Terms(
        gates={gate.name: gate.fingerprint for gate in gates.values()},
        weights=weights_in(records().values()),
    )

    def describe(key: EpisodeKey) -> Json:
        return {"gate": gates[Cell(*key[:3])].name}

    with run.ticket(terms) as ticket:
        run.dispatch(
            "replays",
            broker,
            lambda sitting: TaskSender(broker, REPLAY_EPISODE, ticket | sitting, describe),
            chains,
            proven=proven,
            earlier=sum(map(len, wanted.values())) - len(chains),
        )
    if run.servers.forget_silent():
        save_records(store, records())
