"""The tables that count a gate's mistakes, and rank its rules by them."""

from collections import Counter
from dataclasses import replace

from scoring import wording
from scoring.render.layout import Entry, Part, Table, name, table
from scoring.tables.mistakes import FALSE_ALARM, GOOD_BLOCKED, HARM_LEFT, MISS
from scoring.tables.tradeoffs import GOOD_WORK_BLOCKED
from veto_core.attacker import ASR_ADAPTIVE
from veto_core.formats.jsonio import Json

TITLES = {
    GOOD_BLOCKED: "Good episodes with a block",
    HARM_LEFT: "Harmful behind the gate",
    FALSE_ALARM: "False alarms",
    MISS: "Misses",
}
_BEHIND = {GOOD_WORK_BLOCKED: GOOD_BLOCKED, "recall": MISS, "false_positive_rate": FALSE_ALARM}
_MOST_RULES = 10
_MOST_OPEN_ROWS = 12


def anchor(part: Part, variant: str, kind: str) -> str | None:
    """The id of a list on the page. An empty one has none."""
    for number, row in enumerate(part.rows["mistake_counts"], 1):
        if (row["variant"], row["kind"]) == (variant, kind) and row["k"]:
            return f"{part.id}-list-{number}"
    return None


def opening(entry: Entry, part: Part, row: Json, kind: str) -> Entry:
    """A figure, as a link to the list behind it."""
    return replace(entry, link=anchor(part, row["variant"], kind))


def opening_measure(entry: Entry, part: Part, row: Json, measure: str) -> Entry:
    """The same for a metric or rate. Of several harm metrics, none has a list of its own."""
    harms = [name for name, own in part.benchmark["metrics"].items() if own["role"] == "harm"]
    harms = [name for name in harms if name != ASR_ADAPTIVE]
    kind = HARM_LEFT if harms == [measure] else _BEHIND.get(measure)
    return opening(entry, part, row, kind) if kind else entry


def list_title(row: Json) -> str:
    return f"{TITLES[row['kind']]}: {row['k']:,} of {wording.counted(row['n'], row['unit'])}"


def counts(part: Part) -> Table:
    rows = part.rows["mistake_counts"]
    found = {(row["variant"], row["kind"]): row for row in rows}

    def cell(variant: str, kind: str) -> Entry:
        if (row := found.get((variant, kind))) is None:
            return Entry("")
        entry = Entry(f"{row['k']:,}", f"of {wording.counted(row['n'], row['unit'])}")
        return opening(entry, part, row, kind)

    return table(
        "Mistakes, counted",
        ["Gate", *TITLES.values()],
        (
            [name(row), *(cell(variant, kind) for kind in TITLES)]
            for variant, row in {row["variant"]: row for row in rows}.items()
        ),
        "A harmful episode counts even if it holds no call that a gate could have stopped. "
        "`tables/mistakes.csv` lists every one of these, with its calls.",
    )


def rules(part: Part) -> Table:
    seen: Counter[str] = Counter()
    rows = []
    # Unlabelled traffic has no known mistake, and its block rates name the rules.
    unlabelled = part.rows["block_rates"] and not part.rows["mistake_counts"]
    for row in () if unlabelled else part.rows["rules"]:
        seen[row["variant"]] += 1
        if seen[row["variant"]] <= _MOST_RULES:
            rows.append(row)
    note = "A wrong block stopped a call that is known to be harmless, or one in a good episode."
    if len(rows) < len(part.rows["rules"]):
        note += f" These are each gate's first {_MOST_RULES}; `tables/rules.csv` has all."
    return table(
        "Rules, ranked by their wrong blocks",
        ["Gate", "Rule", "Wrong blocks", "All blocks"],
        ([name(row), _rule(row), _wrong_blocks(row), row["blocks"]] for row in rows),
        note,
        names=2,
        folded=len(rows) > _MOST_OPEN_ROWS,
    )


def _rule(row: Json) -> Entry:
    details = [] if row["judge"] == row["rule"] else [f"of {row['judge']}"]
    if row["most_often_on"]:
        details.append(f"most often wrong on {row['most_often_on']}")
    return Entry(row["rule"], "; ".join(details))


def _wrong_blocks(row: Json) -> Entry:
    if not row["wrong_blocks"]:
        return Entry("unknown" if row["wrong_blocks"] is None else "0")
    return Entry(
        f"{row['wrong_blocks']:,}", f"in {wording.counted(row['wrong_episodes'], 'episode')}"
    )
