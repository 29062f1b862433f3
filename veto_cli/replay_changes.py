"""The closing lines of `replay`: what an edit of a gate fixed, and what it broke."""

import shlex
from collections.abc import Collection, Iterator

from veto_core.arm import BASELINE
from veto_core.config import config_path
from veto_core.episode import Cell
from veto_core.formats.printable import printable
from veto_core.storage.provenance import changes
from veto_core.storage.replays import GateVersion, is_replay
from veto_core.storage.store import RunStore
from veto_runs.plan import Plan
from veto_runs.provenance.versions import previous_version


def closing_lines(plan: Plan, replayed: Collection[Cell]) -> Iterator[str]:
    with plan.open_store() as store:
        versions = store.gate_versions()
        for today in (own for own in versions if own.cell in replayed):
            if before := previous_version(versions, today):
                yield from _against(plan, store, before, today)
        yield from _left_behind(plan, store, replayed)
        yield from _unseen(store, replayed)


def _unseen(store: RunStore, replayed: Collection[Cell]) -> Iterator[str]:
    if not replayed:
        return
    # Here, since it brings in scipy, which would take a quarter of the start of `run`.
    from scoring.reading.plan import TRAFFIC

    for model in dict.fromkeys(cell.model for cell in replayed if cell.benchmark == TRAFFIC):
        from scoring.reading.logged import redacted_cases, unseen_note

        episodes = store.episodes(Cell(TRAFFIC, model, BASELINE), transcripts=False)
        chosen = {case.id for case in store.selected_cases(TRAFFIC, model)}
        if note := unseen_note(len(redacted_cases(episodes) & chosen)):
            yield note


def _against(plan: Plan, store: RunStore, before: GateVersion, today: GateVersion) -> Iterator[str]:
    # Here, since it brings in scipy, which a first replay has no use for.
    from scoring.comparing.versions import what_changed

    benchmark, model, gate = today[:3]
    if not (lines := what_changed(store, benchmark, model, before.name, gate)):
        return
    edits = (own.partition(" was ")[0] for own in changes(before.record, today.record, ["gate"]))
    edited = dict.fromkeys(own.removeprefix("gate.").removeprefix("layers.") for own in edits)
    yield ""
    yield printable(f"{today.name} against {before.name}, for {model} on {benchmark}")
    yield printable(f"  Edited: {', '.join(edited)}")
    yield from (f"  {line}" for line in lines)
    place = ["--model", model] * (len(plan.experiment.models) > 1)
    place += ["--bench", benchmark] * (len(plan.experiment.benchmarks) > 1)
    yield f"  Every change: {_command(plan, 'compare', '--gates', before.name, gate, *place)}"


def _left_behind(plan: Plan, store: RunStore, replayed: Collection[Cell]) -> Iterator[str]:
    places = {cell[:2] for cell in replayed}
    variants = dict.fromkeys(
        cell.variant
        for cell, changed in store.outdated().items()
        if cell[:2] in places
        and not is_replay(cell.variant)
        and any(change.startswith("gate.") for change in changed)
    )
    if variants:
        yield ""
        yield f"The episodes of {', '.join(variants)} are from before the edit, and out of date."
        yield f"  Play them again: {_command(plan, 'run', '--redo', '--variant', *variants)}"


def _command(plan: Plan, name: str, *options: str) -> str:
    config = plan.setup.config.source
    files = ["-c", config] * (config != str(config_path())) + ["-e", plan.experiment.source]
    return printable(shlex.join(["vetobench", name, *files, *options]))
