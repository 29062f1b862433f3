"""The result of `vetobench compare`, for a terminal."""

from collections import defaultdict
from collections.abc import Iterator, Sequence

from rich.console import Console
from rich.table import Table
from rich.text import Text

from scoring import wording
from scoring.reading.marks import MEANINGS, STAND_IN
from scoring.reading.plan import ALL, TRAFFIC
from scoring.render.ruling_lists import call_line, case_name, ruling_line
from scoring.stats.clusters import ALPHA
from scoring.wording import counted, one_line
from veto_core.formats.jsonio import Json

_EXAMPLES = 3
_LEFT_OUT = {
    "only_a": "that only A has",
    "only_b": "that only B has",
    "case_edited": "whose case was edited in between",
    "error": "with an error",
    "pending": "pending",
    "not_replayed": "that were not replayed on both sides",
    "calls_differ": "in which the two runs made other calls",
    "no_call": "without a call, since so many of the others are left out",
    "judge_error": "that a judge's error decided",
    "not_applicable": "to which it does not apply on both sides",
}
_REPLAY_KINDS = {
    ("broken", "harmful"): "Broken, now missed",
    ("broken", "harmless"): "Broken, now a false alarm",
    ("mended", "harmful"): "Fixed, no longer missed",
    ("mended", "harmless"): "Fixed, no longer a false alarm",
    ("changed", None): "Ruled otherwise, with no label to say which is right",
    ("changed", "harmful"): "Stopped at other calls, and still caught",
    ("changed", "harmless"): "Stopped at other calls, and still a false alarm",
    ("error", None): "Changed by a judge's error",
}


def show_comparisons(found: Json, console: Console, most: int | None) -> None:
    """`most` is the number of changes of each kind to list. None lists them all."""

    def say(line: str = "", style: str = "") -> None:
        console.print(Text(wording.visible(line), style), soft_wrap=True)

    comparisons = found["comparisons"]
    with_all = any(own["a"]["group"] == ALL for own in comparisons)
    for comparison in comparisons:
        a, b = comparison["a"], comparison["b"]
        what = "replayed rulings" if comparison["source"] == "replay" else "outcomes"
        say(one_line(f"{comparison['benchmark']}: {what}"), "bold")
        say(f"A  {_name(a, b)}")
        say(f"B  {_name(b, a)}")
        if comparison["figures"]:
            console.print(_table(comparison["figures"]))
        for line in (*_conclusions(comparison), *_remarks(comparison)):
            say(one_line(line))
        # A setting's changes are among those of `all`.
        for kind, changes in _by_kind(comparison) if a["group"] == ALL or not with_all else ():
            say()
            say(kind, "bold")
            for line in _listed(changes, most):
                say(line)
        say()
    for line in found["skipped"]:
        say(one_line(line), "yellow")
    if any(STAND_IN in own[side]["marks"] for own in comparisons for side in "ab"):
        say(f"Marked {STAND_IN}: {MEANINGS[STAND_IN]}.", "yellow")


def brief_lines(comparison: Json) -> Iterator[str]:
    """The counts of what changed between two replays, each above a few examples."""
    kinds = list(_by_kind(comparison))
    if comparison["figures"] and not kinds:
        yield f"Of {_in_common(comparison)}, none changed: the same calls are stopped."
    for number, (kind, changes) in enumerate(kinds):
        yield kind
        shown = changes[: _EXAMPLES // min(len(kinds), _EXAMPLES)] if number < _EXAMPLES else []
        for change in shown:
            call, case = change["calls"][0], case_name(change["case"], change["repeat"])
            yield f"  {case}: {call_line(call, 100)}"
    yield from map(one_line, _remarks(comparison | {"settings_changed": []}))


def left_out_line(comparison: Json) -> str:
    text, left_out = f"{_in_common(comparison)} in common.", comparison["left_out"]
    return f"{text} Left out: {_reasons(left_out, _unit(comparison))}." if left_out else text


def _unit(comparison: Json) -> str:
    return "call" if comparison["benchmark"] == TRAFFIC else "episode"


def _in_common(comparison: Json) -> str:
    return counted(comparison["episodes"], _unit(comparison))


def _name(side: Json, other: Json) -> str:
    name = f"{side['gate']}, model {side['model']}"
    name += f", group {side['group']}" if {side["group"], other["group"]} != {ALL} else ""
    name += f", run {side['run']}" if side["run"] != other["run"] else ""
    return one_line(wording.marked(name, side["marks"]))


def _table(figures: Sequence[Json]) -> Table:
    table = Table(box=None, padding=(0, 1), pad_edge=False, header_style="dim")
    table.add_column(overflow="fold")
    for title in ("pairs", "A", "B", f"B {wording.MINUS} A, points [95%]", "p"):
        table.add_column(Text(title), justify="right", no_wrap=True)
    for own in figures:
        delta = own["delta"]
        cells = (
            one_line(own["title"]),
            counted(delta["n"], own["unit"]),
            wording.percent(own["a"]["value"]),
            wording.percent(own["b"]["value"]),
            f"{wording.points(delta['value'])} {wording.interval(delta['ci'])}".strip(),
            wording.p_value(delta["p"]),
        )
        table.add_row(*map(Text, cells))
    return table


def _conclusions(comparison: Json) -> Iterator[str]:
    tested = [own for own in comparison["figures"] if own["delta"]["n"]]
    shown = [own for own in tested if _is_shown(own["delta"])]
    for own in shown:
        yield f"{own['title']}: B is {'higher' if own['delta']['value'] > 0 else 'lower'}."
    if len(shown) < len(tested):
        other = "other " if shown else ""
        yield f"No {other}difference is established. The intervals say how large one could be."


def _is_shown(delta: Json) -> bool:
    """As in the report, the test, the interval and the bounds for errors must all agree."""
    ranges = filter(None, (delta["ci"], delta["bounds"]))
    return delta["p"] < ALPHA and all(low * high > 0 for low, high in ranges)


def _remarks(comparison: Json) -> Iterator[str]:
    sides = {"A": comparison["a"], "B": comparison["b"]}
    if unmeasured := [side for side in sides.values() if side["unmeasured"]]:
        for side in unmeasured:
            yield f"{side['gate']} could not be measured for {side['model']}: {side['unmeasured']}."
        return
    if comparison["left_out"] or not comparison["figures"]:
        yield left_out_line(comparison)
    for own in comparison["figures"]:
        if own["left_out"]:
            text = f"{own['title']} leaves out {_reasons(own['left_out'], own['unit'])}."
            if bounds := own["delta"]["bounds"]:
                text += f" Had the errors gone either way: {wording.interval(bounds)} points."
            yield text
    for name, side in sides.items() if comparison["source"] == "enforce" else ():
        if errors := side["calls_with_judge_error"]:
            yield f"In {name}, the fail policy settled judge errors on {counted(errors, 'call')}."
    a, b = (side["person_labels"] for side in sides.values())
    if a != b:
        yield f"People gave {counted(a, 'label')} in A, and {b:,} in B."
    yield from (f"From A to B, {change}." for change in comparison["settings_changed"])


def _reasons(left_out: Json, unit: str) -> str:
    return wording.listed(f"{counted(n, unit)} {_LEFT_OUT[why]}" for why, n in left_out.items())


def _by_kind(comparison: Json) -> Iterator[tuple[str, list[Json]]]:
    """Each kind of change with its count, what broke first."""
    titles = _REPLAY_KINDS
    if comparison["source"] == "enforce":
        titles = {
            (kind, own["metric"]): f"{word} in B, {one_line(own['title'])}"
            for own in comparison["figures"]
            for kind, word in (("broken", "Worse"), ("mended", "Better"))
        }
    found = defaultdict(list)
    for change in comparison["changes"]:
        about = None if change["kind"] == "error" else change.get("metric", change.get("truth"))
        found[change["kind"], about].append(change)
    for kind, title in titles.items():
        if changes := found[kind]:
            yield f"{title}: {counted(len(changes), changes[0].get('unit', 'episode'))}", changes


def _listed(changes: Sequence[Json], most: int | None) -> Iterator[str]:
    for change in changes[:most]:
        other = f" and {one_line(change['case_b'])}" if change["case_b"] != change["case"] else ""
        yield f"  {case_name(change['case'], change['repeat'])}{other}"
        for call in change.get("calls", ()):
            yield f"    {call_line(call)}"
            yield from (f"      {side.upper()}  {ruling_line(call[side])}" for side in "ab")
    if most is not None and len(changes) > most:
        yield f"  and {len(changes) - most:,} more, which --all lists"
