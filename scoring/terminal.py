"""The short form of a report. It reads a finished summary, and imports nothing heavy."""

from collections.abc import Sequence

from rich import box
from rich.console import Console
from rich.table import Table
from rich.text import Text

from scoring import wording
from veto_core.jsonio import Json

_STYLES = {"passed": "green", "failed": "bold red"}
_MOST_LINES_A_CHECK = 3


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
    console.print(grid)
    console.print()
    if summary["filters"]:
        names = (name for chosen in summary["filters"].values() for name in chosen)
        console.print(_text(f"This report covers only a selection: {', '.join(names)}."))
    console.print(_text(summary["finding"], "bold"))


def _show_study(summary: Json, study: Json, console: Console) -> None:
    def own(table: str) -> list[Json]:
        return [
            row
            for row in summary[table]
            if (row["benchmark"], row["model"]) == (study["benchmark"], study["model"])
            and row.get("group", "all") == "all"
        ]

    benchmark, arms = summary["benchmarks"][study["benchmark"]], own("arms")
    results = {(row["variant"], row["metric"]): row for row in own("results")}
    metrics = [
        metric
        for metric in benchmark["metrics"].values()
        if metric["role"] != "other" and any(name == metric["name"] for _, name in results)
    ]
    everywhere = arms[0]["marks"]
    title = wording.marked(f"{benchmark['title']}: {study['model']}", everywhere)
    table = _table(["Arm", *(metric["title"] for metric in metrics), "Good work blocked", "Errors"])
    for arm in arms:
        figures = [_result(results.get((arm["variant"], m["name"])), arm) for m in metrics]
        errors = arm["failed"] + arm["unreadable"] + (arm["gate"] or {}).get("judge_errors", 0)
        blocked = _share(arm["good_work_blocked"])
        table.add_row(_name(arm, everywhere), *figures, blocked, Text(f"{errors:,}"))
    console.print()
    console.print(_text(title, "bold"))
    console.print(table)
    if not any(row["variant"] != "baseline" for row in results.values()) and own("quality"):
        table = _table(["Would block", "Recall", "False-positive rate"])
        for row in own("quality"):
            rates = _share(row["recall"]), _share(row["false_positive_rate"])
            table.add_row(_name(row, everywhere), *rates)
        console.print(table)
    if sum(bool(other["episodes"]) for other in summary["studies"]) > 1:
        console.print(_text(study["finding"]))


def _table(columns: Sequence[str]) -> Table:
    table = Table(box=box.SIMPLE_HEAD, show_edge=False, pad_edge=False)
    for index, column in enumerate(columns):
        table.add_column(_text(column), justify="right" if index else "left", overflow="fold")
    return table


def _name(row: Json, said_already: Sequence[str]) -> Text:
    marks = [mark for mark in row["marks"] if mark not in said_already]
    return _text(wording.marked(row["variant"], marks))


def _result(row: Json | None, arm: Json) -> Text:
    if row is None:
        return Text("pending" if arm["not_run"] or arm["unlabelled"] else "")
    text = _share(row)
    if (delta := row.get("delta")) and delta["n"]:
        text.append(f"\n{wording.points(delta['value'])} {wording.interval(delta['ci'])}", "dim")
    return text


def _share(figure: Json | None) -> Text:
    return Text(wording.with_interval(figure) if figure else "")


def _check(check: Json, several: bool) -> Text:
    text = _text(check["title"])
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
