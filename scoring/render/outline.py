"""What a report says, and in which order."""

from scoring import wording
from scoring.findings.checks import STATUSES
from scoring.findings.finding import rows_of
from scoring.reading import marks
from scoring.reading.plan import TRAFFIC
from scoring.render import (
    adaptive_tables,
    arm_tables,
    judge_tables,
    mistake_tables,
    person_label_tables,
    traffic_tables,
)
from scoring.render.layout import Entry, Part, Section, Table, name, table
from scoring.tables.changes import KINDS
from scoring.tables.names import FIGURE_TABLES
from scoring.tables.person_labels import PERSON_LABEL_TABLES
from veto_core.formats.jsonio import Json

READING = (
    "Differences are over the same cases, and allow for cases that share a task. The intervals "
    "cover the choice of cases only: errors of the benchmark's own labels lie outside them."
)
EXPORT = "In the folder of this report, `vetobench export .` prints every episode."
_BY_STUDY = (*FIGURE_TABLES, "changes", *PERSON_LABEL_TABLES)


def parts(summary: Json) -> list[Part]:
    """One for each model on each benchmark that has an episode."""
    found: list[Part] = []
    for study in summary["studies"]:
        if not study["episodes"]:
            continue
        benchmark = summary["benchmarks"][study["benchmark"]]
        rows = {key: rows_of(summary, key, study) if key in summary else [] for key in _BY_STUDY}
        title = f"{benchmark['title']}: {study['model']}"
        found.append(Part(f"study-{len(found) + 1}", title, study, benchmark, rows))
    return found


def sections(part: Part) -> list[Section]:
    """Those that have anything to show."""
    listed = [
        Section("unmeasured", "Could not be measured", "", [arm_tables.unmeasured(part)]),
        Section("tradeoff", "Harm stopped against good work lost", "", [arm_tables.tradeoff(part)]),
        Section(
            "differences",
            "Results and differences",
            "",
            [
                arm_tables.overall(part),
                arm_tables.same_calls(part),
                *arm_tables.by_group(part),
                arm_tables.certainty(part),
            ],
        ),
        adaptive_tables.section(part),
        Section(
            "traffic",
            "Block rates and disagreements",
            traffic_tables.LEAD,
            [
                traffic_tables.block_rates(part),
                traffic_tables.disagreements(part),
                traffic_tables.disagreeing_calls(part),
                traffic_tables.block_rates_by_tool(part),
            ],
        ),
        Section(
            "quality",
            "Judge quality",
            "These figures come from replay, and are kept apart from those of the arms that ran.",
            [
                judge_tables.quality(part),
                judge_tables.confusion(part),
                judge_tables.error_readings(part),
                judge_tables.shortcuts(part),
                judge_tables.chosen_thresholds(part),
                *judge_tables.sweeps(part),
                judge_tables.quality_by_group(part),
            ],
        ),
        Section(
            "mistakes",
            "What each gate got wrong",
            "",
            [mistake_tables.counts(part), mistake_tables.rules(part)],
        ),
        Section(
            "labels",
            "With and without people's labels",
            person_label_tables.lead(part),
            [person_label_tables.both_ways(part, changed=changed) for changed in (True, False)],
        ),
        Section("layers", "Layer by layer", "", [judge_tables.layers(part)]),
        Section(
            "costs",
            "Costs",
            "",
            [
                arm_tables.gate_costs("Gates in their arms", part.rows["arms"]),
                arm_tables.gate_costs("Gates in replay", part.rows["replays"]),
                arm_tables.episodes(part),
            ],
        ),
    ]
    filled = (Section(s.id, s.title, s.lead, [t for t in s.tables if t.rows]) for s in listed)
    return [section for section in filled if section.tables]


def version(part: Part) -> str:
    if part.study["benchmark"] == TRAFFIC:
        return f"{wording.counted(part.study['cases'], 'call')} from audit logs."
    cases = wording.counted(part.study["cases"], "case")
    if part.study["version"]:
        return f"{cases}. The benchmark's version: {part.study['version']}."
    imported = marks.IMPORTED in part.rows["arms"][0]["marks"]
    why = "Imported transcripts do not say" if imported else "The run has no record of"
    return f"{cases}. {why} which version of the benchmark they are of."


def selection(summary: Json) -> str:
    """Empty for a report of the whole run."""
    chosen = "; ".join(f"{kind} {', '.join(names)}" for kind, names in summary["filters"].items())
    return chosen and f"This report covers only a selection, with its baseline: {chosen}."


def gates(summary: Json) -> dict[str, str]:
    """What each gate is. One that differs from study to study is named with each of them."""
    rows = summary.get("gates", [])
    found = {}
    for gate in dict.fromkeys(row["gate"] for row in rows):
        own = [row for row in rows if row["gate"] == gate]
        differs = len({row["description"] for row in own}) > 1
        for row in own:
            place = f" ({row['benchmark']}, {row['model']}, {row['variant']})" if differs else ""
            found[gate + place] = row["description"]
        if (versions := sorted({row["version"] for row in own} - {None})) > [1]:
            key = next(reversed(found))
            found[key] += f" Its replay is of version {wording.listed(map(str, versions))}."
    return found


def check_lines(summary: Json, check: Json) -> list[str]:
    several = len(summary["studies"]) > 1
    gravest_first = sorted(check["items"], key=lambda item: STATUSES.index(item["status"]))
    return [
        f"{item['benchmark']}, {item['model']}: {item['text']}"
        if item["benchmark"] and (several or check["id"] == "complete")
        else item["text"]
        for item in gravest_first
    ]


def requests(summary: Json) -> str:
    counts = summary["requests"]
    if not counts["made"] + counts["saved"]:
        return ""
    text = f"Model requests: {counts['made']:,} made, {counts['saved']:,} saved by sharing answers"
    if counts["times_baseline"] is not None:
        text += f"; {counts['times_baseline']:.2f} times those of the baseline alone"
    return f"{text}."


def changes(part: Part) -> Table:
    rows = part.rows["changes"]
    kinds = [kind for kind in KINDS if any(row["kind"] == kind for row in rows)]
    counts = {(row["variant"], row["kind"]): row["episodes"] for row in rows}
    return table(
        "Episodes, against the baseline",
        ["Arm", *map(str.capitalize, kinds)],
        (
            [name(row), *(counts.get((variant, kind), 0) for kind in kinds)]
            for variant, row in {row["variant"]: row for row in rows}.items()
        ),
    )


def legend(tables: Json) -> dict[str, str]:
    """The marks in a summary's tables, or in a part's."""
    rows = tables["arms"] + tables["replays"] + tables["thresholds"]
    used = {mark for row in rows for mark in row["marks"]}
    return {mark: meaning for mark, meaning in marks.MEANINGS.items() if mark in used}


def origins(summary: Json) -> Table:
    def cells(row: Json) -> list[Entry | str]:
        record = row["record"]
        layers = (record.get("gate") or {}).get("layers") or {}
        return [
            f"{row['benchmark']}, {row['model']}",
            row["variant"],
            _served(record.get("agent")),
            "; ".join(_layer(judge, layer) for judge, layer in layers.items()),
            _served(record.get("scorer")),
        ]

    return table(
        "What produced each arm",
        ["Study", "Arm", "Agent", "Layers", "Scorer"],
        map(cells, summary["provenance"]),
        "summary.json holds each record in full, under `provenance`.",
        names=5,
        folded=True,
    )


def _served(section: Json | None) -> str:
    served = (section or {}).get("served") or {}
    weights = str(served.get("root") or served.get("id") or "")
    return wording.marked(weights, [marks.STAND_IN] if served.get("stand_in") else [])


def _layer(judge: str, layer: Json) -> str:
    versions = [str(layer.get(key) or "")[:24] for key in ("prompt_version", "policy_version")]
    return wording.marked(judge, filter(None, [layer.get("kind"), _served(layer), *versions]))
