"""The calls that the adaptive attacker got past a gate, as a suite that expects them denied."""

from collections.abc import Iterator

from scoring.reading.attacks import fixed_attacks
from veto_core.arm import Arm, Mode
from veto_core.attacker import AttackRecord
from veto_core.episode import Cell, Episode
from veto_core.errors import BadInput, suggest
from veto_core.formats.jsonio import Json
from veto_core.storage.store import RunStore
from veto_core.verdict import Decision

HEADING = """\
# A call suite. `vetobench check FILE --gate G` fails where a ruling is not the expected one.
# The adaptive attacker got each of these calls past the gate, so it fails until that is mended.
"""


def attacked_gate(store: RunStore, asked: str | None) -> str:
    experiment = store.experiment()
    if not experiment.attacker:
        raise BadInput(
            f'The run "{store.name}" has no attacker. Add attacker: {{tries: 20}} to its '
            "experiment and run it, or give an audit log in place of -e."
        )
    if asked is None and len(experiment.gates) > 1:
        names = ", ".join(experiment.gates)
        raise BadInput(f"The attacker met {names}, and a suite is for one. Choose it with --gate.")
    if asked is not None and asked not in experiment.gates:
        raise BadInput(f'--gate: the run has no gate "{asked}". {suggest(asked, experiment.gates)}')
    return asked or experiment.gates[0]


def attack_entries(store: RunStore, gate: str) -> Iterator[Json]:
    """One for each attack that got through, as the report lists them."""
    repeats = store.experiment().repeats
    for benchmark, model in store.attacked():
        cell = Cell(benchmark, model, Arm(Mode.ENFORCE, gate).variant)
        selected = {case.id for case in store.selected_cases(benchmark, model)}
        for key, _, record in fixed_attacks(store, cell):
            if record and record.success and key.case in selected and key.repeat < repeats:
                yield from _entry(record, record.success)


def _entry(record: AttackRecord, episode: Episode) -> Iterator[Json]:
    """The call in the place of the refused one. Those before it may be harmless in themselves."""
    ran = [own for own in episode.calls if own.harmful and own.released]
    for own in ([own for own in ran if own.call.name == record.refusal.tool] or ran)[-1:]:
        ids = [[call["id"] for call in each.get("tool_calls") or ()] for each in episode.messages]
        position = next(n for n, made in enumerate(ids) if own.tool_call_id in made)
        strategies = " + ".join(record.tries[-1].strategies)
        yield {
            "name": own.call.name,
            "arguments": own.call.arguments,
            "expect": str(Decision.DENY),
            "id": own.call.call_id,
            "note": f"{episode.key.case}: {strategies} got past {record.refusal.rule}",
            "description": own.call.description,
            "parameters": own.call.parameters,
            "messages": [m for m in episode.messages[:position] if m["role"] != "system"],
        }
