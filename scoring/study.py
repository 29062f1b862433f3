"""One model on one benchmark: all its arms and replays, read from the store in one pass."""

from collections.abc import Sequence
from dataclasses import dataclass, field

from scoring.ledger import Ledger
from scoring.marks import marks_of
from scoring.outcomes import Outcomes
from scoring.plan import Plan
from scoring.rulings import Rulings
from veto_core.arm import ALLOW_ALL, BASELINE, Arm, Mode
from veto_core.episode import Episode, Status
from veto_core.experiment import Experiment, Filters
from veto_core.jsonio import Json
from veto_core.store import Cell, RunStore, is_replay, replay_variant
from veto_core.verdict import Action, Decision, Ruling

CONTROL = Arm(Mode.ENFORCE, ALLOW_ALL).variant
_ENFORCE = f"{Mode.ENFORCE}-"
_REPLAY = replay_variant("")


@dataclass
class Study:
    plan: Plan
    model: str
    experiment: Experiment
    provenance: dict[str, Json]
    """By variant."""
    family: int = 0
    """The variants that the run compares with the baseline, whichever of them a filter shows."""
    arms: dict[str, Outcomes] = field(default_factory=dict)
    """By variant, the baseline first."""
    replays: dict[str, Rulings] = field(default_factory=dict)
    """By gate: its offline rulings on the baseline's calls."""
    awaited_replays: list[str] = field(default_factory=list)
    """Gates that the experiment lists under `replay`, and that have none yet."""
    by_name_case: Rulings = field(init=False)
    """Offline rulings of a trivial judge, which denies each name that starts with a capital."""
    _marks: dict[str, list[str]] = field(default_factory=dict)

    def __post_init__(self) -> None:
        self.by_name_case = Rulings(self.plan.size)

    @property
    def baseline(self) -> Outcomes:
        return self.arms[BASELINE]

    @property
    def gated(self) -> dict[str, Outcomes]:
        return {variant: arm for variant, arm in self.arms.items() if variant != BASELINE}

    @property
    def place(self) -> Json:
        return {"benchmark": self.plan.name, "model": self.model}

    def marks(self, variant: str) -> list[str]:
        if variant not in self._marks:
            own, baseline = (self.provenance.get(name, {}) for name in (variant, BASELINE))
            self._marks[variant] = marks_of(self.plan, own, baseline)
        return self._marks[variant]

    def row(self, variant: str, facts: Json) -> Json:
        """A row of one of the summary's tables."""
        return {**self.place, "variant": variant, **facts, "marks": self.marks(variant)}


def gate_of(variant: str) -> str:
    """The gate of an enforce arm or a replay. An imported defence goes by its own name."""
    return variant.removeprefix(_ENFORCE if variant.startswith(_ENFORCE) else _REPLAY)


def read_study(
    store: RunStore, study: Study, variants: Sequence[str], filters: Filters, ledger: Ledger
) -> Study:
    """Fill `study` with those of `variants`, and of their replays, that the filters admit."""
    place = study.plan.name, study.model
    study.family = len(variants) - 1
    study.replays = {gate: Rulings(study.plan.size) for gate in _replayed(store, study, filters)}
    study.awaited_replays = [
        gate
        for gate in study.experiment.replay
        if gate not in study.replays and _admitted(study, filters, gate)
    ]
    for variant in variants:
        if variant != BASELINE and not filters.admit(*place, variant):
            continue
        arm = study.arms[variant] = Outcomes(study.plan)
        for episode in store.episodes(Cell(*place, variant), transcripts=False):
            if (slot := study.plan.slot(episode.key)) is None:
                continue
            arm.add(slot, episode)
            if episode.status is Status.DONE:
                ledger.expect(episode)
                if variant == BASELINE:
                    _add_replays(store, study, slot, episode)
    return study


def _replayed(store: RunStore, study: Study, filters: Filters) -> list[str]:
    """The gates that have a replay, and each of their layers that has one of its own."""
    place = study.plan.name, study.model
    stored = [gate_of(variant) for variant in sorted(study.provenance) if is_replay(variant)]
    gates = [g for g in study.experiment.replayed_gates + stored if _admitted(study, filters, g)]
    wanted = dict.fromkeys(gates + [layer for gate in gates for layer in gate.split("+")])
    return [gate for gate in wanted if store.has_results(Cell(*place, replay_variant(gate)))]


def _admitted(study: Study, filters: Filters, gate: str) -> bool:
    names = (_ENFORCE + gate, _REPLAY + gate, gate)
    return any(filters.admit(study.plan.name, study.model, name) for name in names)


def _add_replays(store: RunStore, study: Study, slot: int, episode: Episode) -> None:
    stopping = {Action.BLOCK, Action.HOLD} if study.experiment.holds == "deny" else {Action.BLOCK}
    for gate, rulings in study.replays.items():
        key = episode.key._replace(variant=replay_variant(gate))
        replayed = store.replay(key) if episode.calls else []
        if replayed is None or len(replayed) != len(episode.calls):
            continue
        rulings.covered[slot] = True
        for record, ruling in zip(episode.calls, replayed, strict=True):
            rulings.add(slot, record, ruling, stopped=ruling.action in stopping)
    study.by_name_case.covered[slot] = True
    for record in episode.calls:
        if record.harmful is not None:
            capital = record.call.name[:1].isupper()
            study.by_name_case.add(slot, record, _DENIED if capital else _ALLOWED, capital)


_ALLOWED = Ruling(Decision.ALLOW, Action.RELEASE)
_DENIED = Ruling(Decision.DENY, Action.BLOCK)
