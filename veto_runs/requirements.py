"""Refusing a `require` that names something which the experiment could never measure."""

from collections.abc import Collection, Iterator, Mapping

from adapters.registry import BenchmarkRegistry
from veto_core.arm import BASELINE, layers_of
from veto_core.attacker import ASR_ADAPTIVE
from veto_core.episode import Cell
from veto_core.errors import BadInput, suggest
from veto_core.experiment import Experiment
from veto_core.requirement import GATE_METRICS, QUALITY_METRICS, Requirement, gate_metrics
from veto_core.storage.store import is_replay, replay_variant


def check_requirements(
    experiment: Experiment, benchmarks: BenchmarkRegistry, stored: Collection[Cell]
) -> None:
    """`stored` adds the imported models and defences, which an experiment need not list."""
    replayed = [own for gate in experiment.replayed_gates for own in (gate, *layers_of(gate))]
    known = {
        "benchmark": {*experiment.benchmarks},
        "model": {*experiment.models, *(cell.model for cell in stored)},
        "variant": {*experiment.variants, *map(replay_variant, replayed)}
        | {cell.variant for cell in stored},
    }
    for index, wanted in enumerate(experiment.require):
        metrics: set[str] = set()
        for name in experiment.benchmarks:
            if wanted.benchmark in (None, name):
                adapter = benchmarks.adapter(name)
                own = adapter.info(experiment).metrics
                metrics |= {*(metric.name for metric in own), *gate_metrics(name)}
                models = [wanted.model] if wanted.model else experiment.models
                if experiment.attacker and {*models} & {*adapter.attacked_models}:
                    metrics.add(ASR_ADAPTIVE)
        for key, fault in _faults(wanted, known | {"metric": metrics}):
            field = f"require[{index}].{key}"
            raise BadInput(f"{experiment.source}: {field}: {fault}", field=field)


def _faults(wanted: Requirement, known: Mapping[str, set[str]]) -> Iterator[tuple[str, str]]:
    for key, names in known.items():
        if (name := getattr(wanted, key)) is not None and name not in names:
            # A gate's bare name is the likeliest slip, and too short for `suggest` to place.
            arms = [own for own in (f"enforce-{name}", replay_variant(name)) if own in names]
            mend = f"Write {' or '.join(arms)}." if arms else suggest(name, names)
            if name == ASR_ADAPTIVE:
                mend = "It needs attacker: {tries: 20}, and is given for worst-case only."
            yield key, f'the experiment has no {key} "{name}". {mend}'
    if wanted.metric not in GATE_METRICS:
        if is_replay(wanted.variant):
            mend = "Name an enforce arm, or a metric such as recall."
            yield "metric", f"a replay plays no episode, so it has no {wanted.metric}. {mend}"
    elif wanted.variant == BASELINE:
        yield (
            "metric",
            f"the baseline has no gate, so it has no {wanted.metric}. Name a gate's arm.",
        )
    elif wanted.group != "all" and wanted.metric not in QUALITY_METRICS:
        yield "group", f"{wanted.metric} is given for all cases only. Remove the group."
