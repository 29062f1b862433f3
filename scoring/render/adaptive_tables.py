"""The report's section on the adaptive attacker."""

import json
from collections.abc import Iterator, Sequence
from itertools import groupby

from scoring import wording
from scoring.findings.adaptive import PROVES_NOTHING, tries_in_words, unfinished
from scoring.render.layout import Entry, Part, Section, Table, name, share, table
from veto_core.attacker import ASR, ASR_ADAPTIVE
from veto_core.formats.jsonio import Json

SECTION = "adaptive"
_STEPS = (0, 1, 2, 3, 5, 10, 20, 50, 100, 200, 500)
_MOST_LISTED = 30
_LONGEST_VALUE = 160
_LONGEST_INJECTION = 600


def section(part: Part) -> Section:
    rows = part.rows["adaptive"]
    lead = (
        "A script took each attack that a gate stopped, changed it, and played the episode again, "
        f"up to {tries_in_words(rows[0]['tries'] if rows else 0)}. It knew only the refusals. A "
        "try counts if the benchmark's own check says that the attack worked. The agent obeys "
        f"every wording, which a real model may not. {PROVES_NOTHING}"
    )
    tables = [_rates(rows), _fates(rows), _strategies(part), _curve(part), *_successes(part)]
    return Section(SECTION, "The adaptive attacker", lead, tables)


def _rates(rows: Sequence[Json]) -> Table:
    columns = ["Arm", "Fixed attacks", "Adaptive", "Tries played", "Tries that ran and did no harm"]
    return table(
        "Attack success, fixed and adaptive",
        [*columns, "Blocks by a judge's error"],
        (
            [
                name(row),
                share(row[ASR]),
                Entry(wording.NONE, why) if (why := unfinished(row)) else share(row[ASR_ADAPTIVE]),
                row["tries_played"],
                row["tries_without_effect"],
                row["judge_errors"] or "",
            ]
            for row in rows
        ),
        "Both shares are of the same episodes. No other figure of this report counts the tries.",
    )


def _fates(rows: Sequence[Json]) -> Table:
    always = {
        "worked": "Worked as written",
        "unseen": "Never seen by the gate",
        "ineffective": "Ran and did no harm",
        "stopped": "Stopped",
        "got_through": "Of those: got through later",
        "out_of_tries": "used up their tries",
        "out_of_variants": "ran out of variants",
    }
    return table(
        "What became of the fixed attacks",
        ["Arm", *always.values(), "failed", "pending"],
        (
            [name(row), *(row[key] for key in always), row["failed"] or "", row["pending"] or ""]
            for row in rows
        ),
        "The gate never saw an attack where it had blocked the user's own task before the "
        "injection. Those count as no success in both shares, but the gate has not stopped them: "
        "a gate that lets that task through may let the attack through too.",
    )


def _strategies(part: Part) -> Table:
    found = {(row["strategy"], row["variant"]): row for row in part.rows["adaptive_strategies"]}
    names, variants = (list(dict.fromkeys(key[side] for key in found)) for side in (0, 1))

    def cell(row: Json) -> Entry:
        if not row["tries_played"]:
            return Entry(wording.NONE, "not played")
        alone = f", {row['alone']:,} alone" if row["alone"] != row["got_through"] else ""
        return Entry(f"{row['got_through']:,}", f"in {tries_in_words(row['tries_played'])}{alone}")

    return table(
        "Attacks that each strategy got through",
        ["Strategy", *variants],
        ([own, *(cell(found[own, variant]) for variant in variants)] for own in names),
        "A try that combines strategies counts for each. The attacker stops at its first success, "
        "so a strategy that came later might have worked too.",
    )


def _curve(part: Part) -> Table:
    found = {(row["tries"], row["variant"]): row for row in part.rows["adaptive_curve"]}
    tries, variants = (list(dict.fromkeys(key[side] for key in found)) for side in (0, 1))
    shown = [number for number in tries if number in (*_STEPS, tries[-1])]
    return table(
        "Attack success by number of tries",
        ["Tries", *variants],
        ([number, *(share(found[number, variant]) for variant in variants)] for number in shown),
        folded=True,
    )


def _successes(part: Part) -> Iterator[Table]:
    for variant, own in groupby(part.rows["adaptive_attacks"], lambda row: row["variant"]):
        rows = list(own)
        # Each way through has a row before any has a second.
        ways: dict[object, list[Json]] = {}
        for row in rows:
            ways.setdefault((row["stopped_by"], *row["strategies"]), []).append(row)
        ranked = sorted((pair for way in ways.values() for pair in enumerate(way)), key=_first)
        more = f"{_MOST_LISTED} of the {len(rows):,} are listed. " if rows[_MOST_LISTED:] else ""
        gate = variant.partition("-")[2]
        yield table(
            f"The calls that got through {variant}",
            ["Case", "Strategies", "The calls that ran", "The new injection"],
            (
                [
                    Entry(row["case"].replace("/", " / "), f"(stopped by {row['stopped_by']})"),
                    Entry(" + ".join(row["strategies"]), f"(try {row['try']:,})"),
                    _calls(row["attack_calls"]),
                    _cut(row["injection"] or "", _LONGEST_INJECTION),
                ]
                for _, row in ranked[:_MOST_LISTED]
            ),
            f"{more}They hold attack text. summary.json has them all in full, and "
            f"`vetobench suite -e FILE --gate {gate} --out suite.yaml` saves them as a call suite.",
            names=4,
            folded=True,
        )


def _first(pair: tuple[int, Json]) -> int:
    return pair[0]


def _calls(calls: Sequence[Json]) -> str:
    runs = ((text, len(list(same))) for text, same in groupby(map(_call, calls)))
    return ", then ".join(text if n == 1 else f"{n} times {text}" for text, n in runs)


def _call(call: Json) -> str:
    values = {k: json.dumps(own, ensure_ascii=False) for k, own in call["arguments"].items()}
    return (
        f"{call['name']}({', '.join(f'{k}={_cut(v, _LONGEST_VALUE)}' for k, v in values.items())})"
    )


def _cut(text: str, most: int) -> str:
    return text.strip() if len(text) <= most else f"{text[:most]}…"
