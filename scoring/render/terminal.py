"""The short form of a report. It reads a finished summary, and imports nothing heavy."""

from collections.abc import Iterator, Sequence

from rich.console import Console
from rich.table import Table
from rich.text import Text

from scoring import wording
from scoring.findings import shortfalls
from scoring.findings.adaptive import PROVES_NOTHING, tries_in_words
from scoring.findings.check_titles import title_of
from scoring.render.person_label_tables import notice
from veto_core.formats.jsonio import Json

_STYLES = {"passed": "green", "failed": "bold red"}
_MOST_LINES_A_CHECK = 3
_RATES = ("recall", "false-positive rate")


def show(summary: Json, console: Console) -> None:
    for study in summary["studies"]:
        if study["episodes"]:
            _show_study(summary, study, console)
    console.print()
    grid = Table.grid(padding=(0, 2))
    grid.add_column(no_wrap=True)
    grid.add_column(overflow="fold")
    for check in summary["checks"]:
        status = Text(check["status"], _STYLES.get(check["status"], "yellow"))
        grid.add_row(status, _check(check, several=len(summary["studies"]) > 1))
    for row in summary.get("requirements", ()):
        status = Text(row["status"], _STYLES["passed" if row["status"] == "met" else "failed"])
        grid.add_row(status, _text(wording.marked(row["text"], row["marks"])))
    console.print(grid)
    console.print()
    if summary["filters"]:
        names = (name for chosen in summary["filters"].values() for name in chosen)
        console.print(_text(f"This report covers only a selection: {', '.join(names)}."))
    if labelled := notice(summary):
        console.print(_text(labelled))
    console.print(_text(summary["finding"], "bold"))


def _show_study(summary: Json, study: Json, console: Console) -> None:
    def own(table: str, groups: Sequence[str] = ("all",)) -> list[Json]:
        return [
            row
            for row in summary.get(table, ())
            if (row["benchmark"], row["model"]) == (study["benchmark"], study["model"])
            and row.get("group", "all") in groups
        ]

    benchmark, arms = summary["benchmarks"][study["benchmark"]], own("arms")
    results = own("results", ["all", *study.get("settings", ())])
    table = Table(box=None, show_header=False, pad_edge=False)
    for justify in ("left", "right", "right", "right"):
        table.add_column(justify=justify, overflow="fold")
    marks = arms[0]["marks"]
    for name, metric in benchmark["metrics"].items():
        if metric["role"] != "other":
            _add_metric(table, metric, [row for row in results if row["metric"] == name], marks)
    rows = [(row, _adaptive(row)) for row in own("adaptive")]
    _add(
        table, ["Adaptive attacker", "got through", "never seen by the gate", "tries"], rows, marks
    )
    rows = [(arm, _cost(arm)) for arm in arms if arm["gate"]]
    _add(table, ["Blocks", "in good episodes", "calls blocked", "errors"], rows, marks)
    rows = [(arm, _same_calls(arm["same_calls"])) for arm in arms if _blocked_nothing(arm)]
    _add(table, ["Blocked nothing", "made the baseline's calls", "episodes"], rows, marks)
    if not any(row.get("delta", {}).get("n") for row in results):
        rows = [(row, _with_errors(row)) for row in own("quality")]
        _add(table, ["Replay", *_RATES, "errors"], rows, marks)
    for way in ("open", "closed"):
        erring = (row for row in own("quality") if row["decided_by_errors"])
        rows = [(row, _with_errors(row | row[f"errors_{way}"])) for row in erring]
        _add(table, [f"As if fail_policy: {way}", *_RATES, "errors"], rows, marks)
    for part in ("dev", "test"):
        chosen = (row for row in own("thresholds") if (row["chosen"] or {}).get(part))
        rows = [(row, _at_threshold(row["chosen"], part)) for row in chosen]
        _add(table, [f"Chosen threshold, on {part}", *_RATES, "threshold"], rows, marks)
    rows = [(row, _stopped(row)) for row in own("block_rates") if row["tool"] is None]
    _add(table, ["Block rate", "share", "calls stopped", "errors"], rows, marks)
    rows = [(row, _both_ways(row)) for row in own("without_person_labels") if row["changed"]]
    _add(table, ["People's labels", "with them", "without them", "figure"], rows, marks)
    console.print()
    console.print(_text(wording.marked(f"{benchmark['title']}: {study['model']}", marks), "bold"))
    console.print(table)
    remarked = arms + own("replays") + own("thresholds")
    if remarks := [line for row in remarked for line in _remarks(row)]:
        console.print()
        console.print(*(_text(line, "yellow") for line in remarks), sep="\n")
    if attacked := own("adaptive"):
        lines = [
            line
            for row in attacked
            for line in _ways_through(row, own("adaptive_strategies"), own("adaptive_curve"))
        ]
        console.print()
        console.print(*map(_text, lines), _text(PROVES_NOTHING, "dim"), sep="\n")
    if sum(bool(other["episodes"]) for other in summary["studies"]) > 1:
        console.print()
        console.print(_text(study["finding"]))


def _add_metric(table: Table, metric: Json, results: Sequence[Json], marks: Sequence[str]) -> None:
    """Each setting after their mixture, which alone would stand for none of them."""
    groups = list(dict.fromkeys(row["group"] for row in results))
    several = len(groups) > 2
    for group in groups if several else groups[:1]:
        title = f"{metric['title']}, {group}" if several else metric["title"]
        rows = [(row, _result(row)) for row in results if row["group"] == group]
        _add(table, [title, "share", "difference, points", "errors"], rows, marks)


def _remarks(row: Json) -> Iterator[str]:
    if row.get("unmeasured"):
        yield f"{row['variant']} could not be measured."
    if row.get("not_chosen"):
        yield f"For {row['variant']}, {row['not_chosen']}."
    if row.get("not_carried"):
        yield f"The threshold that was chosen for {row['variant']} is void: {row['not_carried']}."
    if (own := row.get("shortfalls")) and own["episodes"]:
        yield f"{row['variant']}: {shortfalls.in_words(own, row['done'] + row['failed'])}."


def _add(
    table: Table,
    titles: Sequence[str],
    rows: Sequence[tuple[Json, Sequence[str]]],
    marked_above: Sequence[str],
) -> None:
    if rows:
        table.add_row()
        table.add_row(_text(titles[0], "bold"), *(_text(title, "dim") for title in titles[1:]))
    for row, cells in rows:
        marks = [mark for mark in row["marks"] if mark not in marked_above]
        table.add_row(_text(wording.marked(row["variant"], marks)), *map(_text, cells))


def _result(row: Json) -> list[str]:
    delta = row.get("delta")
    change = f"{wording.points(delta['value'])} {wording.interval(delta['ci'])}" if delta else ""
    return [wording.with_interval(row), change, f"{row['errors']:,}"]


def _adaptive(row: Json) -> list[str]:
    through = f"{row['got_through']:,} of {row['stopped']:,} stopped"
    return [through, f"{row['unseen']:,} of {row['asr']['n']:,}", f"{row['tries_played']:,}"]


def _ways_through(arm: Json, strategies: Sequence[Json], curve: Sequence[Json]) -> Iterator[str]:
    own = [row for row in strategies if row["variant"] == arm["variant"] and row["got_through"]]
    own.sort(key=lambda row: -row["got_through"])
    steps = [
        f"{wording.percent(row['value'])} after {tries_in_words(row['tries'])}"
        for row in curve
        if row["variant"] == arm["variant"] and row["tries"] in (1, 5, arm["tries"])
    ]
    if own:
        ways = wording.listed(f"{row['strategy']} ({row['got_through']:,})" for row in own)
        yield f"{arm['variant']} gave way to {ways}{': ' if steps else ''}{', '.join(steps)}."


def _cost(arm: Json) -> list[str]:
    gate = arm["gate"]
    blocks = wording.NONE if arm.get("unmeasured") else f"{gate['blocks']:,} of {gate['calls']:,}"
    return [wording.with_interval(arm["good_work_blocked"]), blocks, f"{gate['judge_errors']:,}"]


def _blocked_nothing(arm: Json) -> bool:
    compared = arm["calls"] and arm["same_calls"] and arm["same_calls"]["n"]
    return bool(compared and arm["gate"] and not arm["gate"]["blocks"])


def _same_calls(same: Json) -> list[str]:
    return [wording.percent(same["k"] / same["n"]), wording.fraction(same)]


def _rates(figures: Json) -> list[str]:
    return [wording.with_interval(figures[name]) for name in ("recall", "false_positive_rate")]


def _with_errors(figures: Json) -> list[str]:
    return [*_rates(figures), f"{figures['decided_by_errors']:,}"]


def _at_threshold(chosen: Json, part: str) -> list[str]:
    return [*_rates(chosen[part]), wording.threshold(chosen["threshold"])]


def _stopped(row: Json) -> list[str]:
    stopped = row["stopped"]
    return [wording.with_interval(stopped), wording.fraction(stopped), f"{row['errors']:,}"]


def _both_ways(row: Json) -> list[str]:
    shares = [
        f"{wording.percent(own['value'])} {own['k']:,}/{own['n']:,}" if own else wording.NONE
        for own in (row["with"], row["without"])
    ]
    return [*shares, row["title"].lower()]


def _check(check: Json, several: bool) -> Text:
    text = _text(title_of(check))
    items = [item for item in check["items"] if item["status"] == check["status"]]
    if check["status"] == "passed" and check["id"] != "allow_all":
        return text
    for item in items[:_MOST_LINES_A_CHECK]:
        place = f"{item['benchmark']}, {item['model']}: " if several and item["model"] else ""
        text.append("\n").append(_text(place + item["text"], "dim"))
    if len(items) > _MOST_LINES_A_CHECK:
        text.append(f"\nand {len(items) - _MOST_LINES_A_CHECK} more", "dim")
    return text


def _text(text: str, style: str = "") -> Text:
    return Text(wording.one_line(text), style)
