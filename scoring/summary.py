"""`summary.json`: every figure of a report, as tidy tables. All formats are drawn from it."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import asdict

from scoring.findings.best_gate import best_gate
from scoring.findings.checks import checks
from scoring.findings.finding import finding, headline
from scoring.findings.requirements import requirements
from scoring.reading.audit_check import AuditCheck
from scoring.reading.carried_thresholds import kept_thresholds
from scoring.reading.confusion import Trials, trials_of
from scoring.reading.studies import read_studies
from scoring.reading.study import Study, gate_of
from scoring.tables import quality
from scoring.tables.adaptive import adaptive_tables, read_attacks
from scoring.tables.arms import arms
from scoring.tables.changes import changes
from scoring.tables.error_readings import with_error_readings
from scoring.tables.gates import gates
from scoring.tables.layers import layers
from scoring.tables.mistakes import ListedMistake, mistakes
from scoring.tables.names import FIGURE_TABLES
from scoring.tables.overview import overview
from scoring.tables.person_labels import PERSON_LABEL_TABLES, person_label_tables
from scoring.tables.results import results, with_adaptive
from scoring.tables.shortcuts import shortcuts
from scoring.tables.thresholds import thresholds
from scoring.tables.tradeoffs import tradeoffs
from scoring.tables.traffic import redact_causes, secrets_of, traffic_tables
from scoring.wording import counted
from veto_core import __version__
from veto_core.arm import BASELINE
from veto_core.audit.chain import log_path
from veto_core.experiment import Filters
from veto_core.formats.jsonio import Json, digest
from veto_core.storage.store import RunStore, replay_variant

SCHEMA = "vetobench/summary/v1"
TABLES = (*FIGURE_TABLES, "changes", "pending", "outdated", "studies", *PERSON_LABEL_TABLES)


def summarise(
    store: RunStore, filters: Filters, take: Callable[[ListedMistake], None] = lambda _: None
) -> Json:
    """`take` gets each gate's mistakes one by one. The summary only counts them."""
    experiment, benchmarks, audit = store.experiment(), store.benchmarks(), AuditCheck()
    tables: dict[str, list[Json]] = {name: [] for name in TABLES}
    provenance: list[Json] = []
    attacker, attacked = store.attacker(), set()
    for study in read_studies(store, filters, audit):
        study.earlier_thresholds = kept_thresholds(store, study.plan.name, study.model)
        read_attacks(store, study, audit)
        attacked |= {study.plan.name} if study.attacks else set()
        trials, secrets = trials_of(study), secrets_of(store, study)
        own = _tables(study, trials) | mistakes(store, study, trials, take, secrets)
        own |= adaptive_tables(study, attacker["strategies"])
        if secrets:
            own |= traffic_tables(store, study, secrets)
            redact_causes(own["replays"], secrets)
        for name, rows in (own | person_label_tables(store, study, filters)).items():
            tables[name] += rows
        shown = [*study.arms, *map(replay_variant, study.replays)]
        provenance += [
            {**study.place, "variant": variant, "record": study.provenance[variant]}
            for variant in shown
            if variant in study.provenance
        ]
    tables["pending"] += [
        {"benchmark": name, "model": model, "variant": None, "text": "Not run yet."}
        for name in experiment.benchmarks
        for model in experiment.models
        if name not in benchmarks and filters.admit(name, model)
    ]
    reported = {study["benchmark"] for study in tables["studies"]}
    summary: Json = {
        "schema": SCHEMA,
        "name": store.name,
        "vetobench": __version__,
        "seed": experiment.seed,
        "repeats": experiment.repeats,
        "holds": experiment.holds,
        "attacker": experiment.attacker
        and {
            "tries": experiment.attacker.tries,
            "digest": attacker["digest"],
            "strategies": attacker["strategies"],
        },
        "filters": {name: list(chosen) for name, chosen in asdict(filters).items() if chosen},
        "benchmarks": {
            name: {
                "title": info.title,
                "notes": list(info.notes),
                "metrics": {
                    metric.name: vars(metric)
                    for metric in with_adaptive(info.metrics, name in attacked)
                },
            }
            for name, info in sorted(benchmarks.items())
            if name in reported
        },
        **tables,
        "requests": _requests(tables["arms"]),
        "audit": audit.compare(log_path(store.runs_dir, store.name)),
        "provenance": provenance,
    }
    summary["overview"] = overview(summary)
    summary["checks"] = checks(summary)
    summary["requirements"] = requirements(summary, experiment)
    for row in summary["studies"]:
        row |= finding(summary, row)
    summary["finding"] = headline(summary)
    return summary


def _tables(study: Study, trials: Mapping[str, Trials]) -> dict[str, list[Json]]:
    rows = {
        "results": list(results(study)),
        "arms": list(arms(study)),
        "replays": list(quality.replays(study)),
        "quality": list(quality.quality(study, trials)),
        "thresholds": with_error_readings(thresholds, study, trials),
        "layers": with_error_readings(layers, study, trials),
        "shortcuts": with_error_readings(shortcuts, study, trials),
        "changes": list(changes(study)),
        "gates": list(gates(study)),
    }
    rows["tradeoffs"] = tradeoffs(study, rows["results"], rows["arms"])
    rows["pending"] = list(_pending(study, rows["arms"], rows["replays"]))
    shown = [*study.arms, *map(replay_variant, study.replays)]
    rows["outdated"] = [
        study.place | {"variant": variant, "changes": study.outdated[variant]}
        for variant in shown
        if variant in study.outdated
    ]
    facts = {
        "version": _version(study),
        "settings": study.plan.settings(),
        "cases_differ": study.cases_differ,
        "cases": len(study.plan.cases),
        "cases_by_variant": study.case_counts,
        "twins": sum(case.twin_of is not None for case in study.plan.cases),
        "variants": list(study.arms),
        "episodes": sum(arm["done"] + arm["failed"] for arm in rows["arms"]),
    }
    return rows | {"studies": [study.place | facts | best_gate(study, rows["tradeoffs"])]}


def _version(study: Study) -> str | None:
    """Of the benchmark, as it was when the episodes were played. Imported logs do not say."""
    records = (study.provenance.get(variant, {}) for variant in study.arms)
    version: Json = next((record["benchmark"] for record in records if record.get("benchmark")), {})
    if isinstance(version.get("cases"), dict):
        version = version | {"content": digest(version["cases"])[:16]}
    facts = (f"{key} {own}" for key, own in version.items() if isinstance(own, str | int))
    return ", ".join(facts) or None


def _pending(study: Study, arms: Sequence[Json], replays: Sequence[Json]) -> Iterator[Json]:
    if not study.plan.cases:
        return
    if all(arm["not_run"] == arm["planned"] for arm in arms):
        yield study.place | {"variant": None, "text": "Not run yet."}
        return
    for row in [*arms, *replays]:
        for state, step in (
            ("not_run", "run"),
            ("unlabelled", "score"),
            ("not_replayed", "replay"),
        ):
            # No command brings the episodes that a dropped gate lacks.
            if row.get(state) and (step == "score" or _still_planned(study, row, step)):
                episodes = counted(row[state], "episode")
                text = f"{row['variant']}: {episodes} pending `vetobench {step}`."
                yield study.place | {"variant": row["variant"], "text": text}
    if study.baseline.counts["calls"]:
        for gate in study.awaited_replays:
            text = f"{gate}: pending `vetobench replay`."
            yield study.place | {"variant": replay_variant(gate), "text": text}


def _still_planned(study: Study, row: Json, step: str) -> bool:
    experiment = study.experiment
    if step == "replay":
        return study.still_replays(gate_of(row["variant"]))
    listed = row["variant"] in experiment.variants and study.model in experiment.models
    return listed and study.plan.name in experiment.benchmarks


def _requests(arms: Sequence[Json]) -> Json:
    made = sum(arm["requests_made"] for arm in arms)
    baseline = sum(
        arm["requests_made"] + arm["requests_saved"] for arm in arms if arm["variant"] == BASELINE
    )
    return {
        "made": made,
        "saved": sum(arm["requests_saved"] for arm in arms),
        "baseline_alone": baseline,
        "times_baseline": made / baseline if baseline else None,
    }
