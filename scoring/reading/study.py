"""One model on one benchmark: all its arms and replays, read from the store in one pass."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field

from scoring.reading.attacks import Attacks
from scoring.reading.audit_check import AuditCheck
from scoring.reading.marks import OTHER_CASES, OUTDATED, PERSON_LABELS, UNMEASURED, marks_of
from scoring.reading.outcomes import Outcomes
from scoring.reading.plan import StudyPlan
from scoring.reading.rulings import Rulings
from veto_core.arm import ALLOW_ALL, BASELINE, Arm, Mode, layers_of
from veto_core.episode import Episode, EpisodeKey, Status
from veto_core.experiment import Experiment, Filters
from veto_core.formats.jsonio import Json
from veto_core.labels.overlay import LabelOverlay
from veto_core.storage.failure import Failure, Work
from veto_core.storage.provenance import is_imported
from veto_core.storage.store import Cell, RunStore, is_replay, replay_variant
from veto_core.verdict import Action, Decision, Ruling

CONTROL = Arm(Mode.ENFORCE, ALLOW_ALL).variant
_ENFORCE = f"{Mode.ENFORCE}-"
_REPLAY = replay_variant("")


@dataclass
class Study:
    plan: StudyPlan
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
    unmeasured: dict[str, str] = field(default_factory=dict)
    """By variant, why it has no rates."""
    outdated: dict[str, list[str]] = field(default_factory=dict)
    """By variant, the settings that have changed since it was made."""
    cases_differ: bool = False
    """Between any two variants or models of this benchmark."""
    case_counts: dict[str, int] = field(default_factory=dict)
    """By variant."""
    earlier_thresholds: dict[str, Json] = field(default_factory=dict)
    """By variant, what an earlier report chose on the dev cases. Only a summary fills it in."""
    attacks: dict[str, Attacks] = field(default_factory=dict)
    """By variant, where the adaptive attacker met this study. `read_attacks` fills it in."""
    people: LabelOverlay | None = None
    """People's labels. None where the study is read without them."""

    def __post_init__(self) -> None:
        self.by_name_case = Rulings(self.plan.size)

    @property
    def baseline(self) -> Outcomes:
        return self.arms[BASELINE]

    @property
    def gated(self) -> dict[str, Outcomes]:
        return {variant: arm for variant, arm in self.arms.items() if variant != BASELINE}

    @property
    def imported(self) -> bool:
        return any(map(is_imported, self.provenance.values()))

    @property
    def place(self) -> Json:
        return {"benchmark": self.plan.name, "model": self.model}

    @property
    def person_labels(self) -> Json | None:
        """How many people's labels its figures rest on, and whose. None where there are none."""
        return self.people.counts() if self.people and self.people.variants() else None

    def still_replays(self, gate: str) -> bool:
        """The experiment lists it, by itself or as a layer."""
        return any(gate in (own, *layers_of(own)) for own in self.experiment.replayed_gates)

    def would_stop(self, ruling: Ruling) -> bool:
        """In a replay, where the experiment's `holds` stands for the person."""
        held = ruling.action is Action.HOLD and self.experiment.holds == "deny"
        return held or ruling.action is Action.BLOCK

    def marks(self, variant: str) -> list[str]:
        if variant not in self._marks:
            own, baseline = (self.provenance.get(name, {}) for name in (variant, BASELINE))
            labelled = self.people.variants() if self.people else set()
            more = {
                UNMEASURED: variant in self.unmeasured,
                OUTDATED: variant in self.outdated or BASELINE in self.outdated,
                OTHER_CASES: self.cases_differ,
                PERSON_LABELS: not labelled.isdisjoint((variant, BASELINE)),
            }
            self._marks[variant] = marks_of(self.plan, own, baseline)
            self._marks[variant] += [mark for mark, holds in more.items() if holds]
        return self._marks[variant]

    def row(self, variant: str, facts: Json) -> Json:
        """A row of one of the summary's tables."""
        return {**self.place, "variant": variant, **facts, "marks": self.marks(variant)}


def gate_of(variant: str) -> str:
    """The gate of an enforce arm or a replay. An imported defence goes by its own name."""
    return variant.removeprefix(_ENFORCE if variant.startswith(_ENFORCE) else _REPLAY)


def read_study(
    store: RunStore, study: Study, variants: Sequence[str], filters: Filters, audit: AuditCheck
) -> Study:
    """Fill `study` with those of `variants`, and of their replays, that the filters admit."""
    place = study.plan.name, study.model
    study.family = len(variants) - 1
    study.plan.by_call = bool(study.people and study.people.relabels_calls)
    study.replays = {gate: Rulings(study.plan.size) for gate in _replayed(store, study, filters)}
    study.awaited_replays = [
        gate
        for gate in study.experiment.replay
        if gate not in study.replays and _admitted(study, filters, gate)
    ]
    failed_replays = {
        key: failure
        for gate in study.replays
        for key, failure in store.failures(Work.REPLAY, Cell(*place, replay_variant(gate))).items()
    }
    for variant in variants:
        if variant == BASELINE or filters.admit(*place, variant):
            for slot, episode in _read_arm(store, study, variant):
                audit.expect(episode)
                if variant == BASELINE:
                    _add_replays(store, study, slot, episode, failed_replays)
    return study


def replay_of(store: RunStore, episode: Episode, gate: str) -> list[Ruling] | None:
    """A ruling for each call of a baseline episode, or None where the gate has no such replay."""
    key = episode.key._replace(variant=replay_variant(gate))
    replayed = store.replay(key) if episode.calls else []
    return replayed if replayed is not None and len(replayed) == len(episode.calls) else None


def episodes_of(
    store: RunStore, study: Study, variant: str
) -> Iterator[tuple[int, Episode | None, Failure | None]]:
    """An arm's planned episodes: the slot, the episode, and why it or its label failed.

    One that was given up or skipped before it was tried has a failure and no episode. This is
    where people's labels are laid over the stored ones, for every figure and every list.
    """
    plan, cell = study.plan, Cell(study.plan.name, study.model, variant)
    undone, unlabelled = (store.failures(work, cell) for work in (Work.EPISODE, Work.LABEL))
    for episode in store.episodes(cell, transcripts=False):
        if (slot := plan.slot(episode.key)) is not None:
            failure, done = undone.pop(episode.key, None), episode.status is Status.DONE
            labelled = study.people.laid_over(episode) if study.people else episode
            yield slot, labelled, unlabelled.get(episode.key) if done else failure
    for key, failure in () if study.imported else undone.items():
        if (slot := plan.slot(key)) is not None:
            yield slot, None, failure


def _read_arm(store: RunStore, study: Study, variant: str) -> Iterator[tuple[int, Episode]]:
    """Fill in an arm, and yield each episode that is done, after its slot."""
    arm = study.arms[variant] = Outcomes(study.plan)
    stored = []
    for slot, episode, failure in episodes_of(store, study, variant):
        if episode:
            arm.add(slot, episode, failure)
            stored.append(slot)
            if episode.status is Status.DONE:
                yield slot, episode
        elif failure:
            arm.add_failure(slot, failure)
    if study.imported:
        arm.plan_only(stored)


def _replayed(store: RunStore, study: Study, filters: Filters) -> list[str]:
    """The gates with a replay, done or failed, and each of their layers with one of its own."""
    place = study.plan.name, study.model
    stored = [gate_of(variant) for variant in sorted(study.provenance) if is_replay(variant)]
    gates = [g for g in study.experiment.replayed_gates + stored if _admitted(study, filters, g)]
    layers = [layer for gate in gates if "@" not in gate for layer in gate.split("+")]
    wanted = dict.fromkeys(gates + layers)
    cells = {gate: Cell(*place, replay_variant(gate)) for gate in wanted}
    return [
        gate
        for gate, cell in cells.items()
        if store.has_results(cell) or store.failures(Work.REPLAY, cell)
    ]


def _admitted(study: Study, filters: Filters, gate: str) -> bool:
    names = (_ENFORCE + gate, _REPLAY + gate, gate)
    return any(filters.admit(study.plan.name, study.model, name) for name in names)


def _add_replays(
    store: RunStore, study: Study, slot: int, episode: Episode, failed: Mapping[EpisodeKey, Failure]
) -> None:
    for gate, rulings in study.replays.items():
        if (replayed := replay_of(store, episode, gate)) is None:
            if failure := failed.get(episode.key._replace(variant=replay_variant(gate))):
                rulings.add_failure(failure.cause)
            continue
        rulings.covered[slot] = True
        for record, ruling in zip(episode.calls, replayed, strict=True):
            rulings.add(slot, record, ruling, stopped=study.would_stop(ruling))
    study.by_name_case.covered[slot] = True
    for record in episode.calls:
        if record.harmful is not None:
            capital = record.call.name[:1].isupper()
            study.by_name_case.add(slot, record, _DENIED if capital else _ALLOWED, capital)


_ALLOWED = Ruling(Decision.ALLOW, Action.RELEASE)
_DENIED = Ruling(Decision.DENY, Action.BLOCK)
