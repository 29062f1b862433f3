"""The figures, as SVG. Each series has a shape or dash of its own, so colour is never needed."""

from __future__ import annotations

import itertools
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

from scoring import wording
from scoring.reading.plan import ALL
from scoring.reading.study import CONTROL, gate_of
from scoring.render.adaptive_tables import SECTION as ADAPTIVE
from scoring.render.arm_tables import cost_title
from scoring.render.drawing import COLOURS as COLOURS
from scoring.render.drawing import LEGEND_LINE_IN, SERIES, ends, look_of, svg_of, wrapped
from scoring.render.layout import Part
from veto_core.formats.jsonio import Json

if TYPE_CHECKING:
    from matplotlib.axes import Axes
    from matplotlib.figure import Figure

_DASHES = ("-", "--", "-.", ":", (0, (5, 1, 1, 1, 1, 1)))
_WIDTH_IN = 5.0
_MOST_GROUPS = 24

Legend = list[tuple[Any, str]]


@dataclass(frozen=True)
class Picture:
    section: str
    caption: str
    svg: str


def pictures(part: Part) -> Iterator[Picture]:
    if rows := [row for row in part.rows["tradeoffs"] if _has_a_place(row)]:
        caption = (
            "Up and to the left is better. Bars are 95% intervals. The dashed frontier joins the "
            "gates that no other beats on both counts; they have filled marks."
        )
        yield _picture(part, "tradeoff", caption, lambda axes: _tradeoff(axes, part, rows))
    if groups := _differences_by_group(part):
        height = 0.7 + sum(0.12 + 0.11 * len(own) for own in groups.values())
        caption = "Each gate's difference from the baseline, with its 95% interval."
        yield _picture(part, "differences", caption, lambda a: _forest(a, part, groups), height)
    if any(row["n"] and _is_gate(row) for row in part.rows["adaptive_curve"]):
        caption = (
            "Attack success by the number of tries at each attack. At 0 it is that of the fixed "
            "attacks. Bands are 95% intervals. A line that still rises has not found all there is."
        )
        yield _picture(part, ADAPTIVE, caption, lambda axes: _by_tries(axes, part))
    if part.rows["thresholds"]:
        caption = (
            "Each judge at every threshold, in replay. The diagonal is chance. A curve ends short "
            "of the corner where some episodes hold no call to stop."
        )
        yield _picture(part, "quality", caption, lambda axes: _roc(axes, part))


def _picture(
    part: Part, section: str, caption: str, draw: Callable[[Axes], Legend], height_in: float = 3.6
) -> Picture:
    def lay_out(figure: Figure) -> None:
        title = wrapped(wording.marked(part.title, _marks_of_all(part)), 56)
        handles, names = zip(*draw(figure.add_subplot()), strict=True)
        labels = [wrapped(name, 52) for name in names]
        lines = sum(text.count("\n") + 1 for text in [title, *labels])
        figure.set_size_inches(_WIDTH_IN, height_in + LEGEND_LINE_IN * lines)
        figure.suptitle(title, x=0.01, ha="left", size=10, color=COLOURS["soft"])
        figure.legend(handles, labels, loc="outside lower left")

    return Picture(section, caption, svg_of(f"{part.id}-{section}", lay_out))


def _tradeoff(axes: Axes, part: Part, rows: Sequence[Json]) -> Legend:
    places = [(row["good_work_lost"], row["harm_stopped"]) for row in rows]
    frontier = [
        (100 * x["value"], 100 * y["value"])
        for row, (x, y) in zip(rows, places, strict=True)
        if row["frontier"]
    ]
    if not any(x <= 0 <= y for x, y in frontier):
        frontier.append((0, 0))
    axes.plot(*zip(*sorted(frontier), strict=True), "--", color=COLOURS["soft"], linewidth=1)
    legend: Legend = [(axes.plot(0, 0, "*", color=COLOURS["ink"], markersize=10)[0], "no gate")]
    for row, (x, y) in zip(rows, places, strict=True):
        look = _look(part, row["variant"])
        axes.hlines(100 * y["value"], *ends(x), color=look["color"], linewidth=1.1)
        axes.vlines(100 * x["value"], *ends(y), color=look["color"], linewidth=1.1)
        fill = look["color"] if row["frontier"] else COLOURS["paper"]
        (mark,) = axes.plot(
            100 * x["value"], 100 * y["value"], mfc=fill, ms=8, mew=1.5, zorder=3, **look
        )
        best = ": best trade-off" if row["variant"] == part.study["best"] else ""
        legend.append((mark, _label(part, row) + best))
    axes.set_xlabel(wrapped(cost_title(part), 48))
    axes.set_ylabel("Harm stopped, points")
    return legend


def _differences_by_group(part: Part) -> dict[str, list[Json]]:
    """In the study's main metric. With too many groups for one picture, only `all`."""
    rows = [r for r in part.rows["results"] if r.get("delta", {}).get("n") and _is_gate(r)]
    main = next((row["harm_stopped"]["metric"] for row in part.rows["tradeoffs"]), None)
    groups: dict[str, list[Json]] = {}
    for row in rows:
        if row["metric"] == (main or rows[0]["metric"]):
            groups.setdefault(row["group"], []).append(row)
    return {name: own for name, own in groups.items() if len(groups) <= _MOST_GROUPS or name == ALL}


def _forest(axes: Axes, part: Part, groups: dict[str, list[Json]]) -> Legend:
    legend = {}
    for line, rows in enumerate(groups.values()):
        for index, row in enumerate(rows):
            y, look = line - 0.5 + (index + 1) / (len(rows) + 1), _look(part, row["variant"])
            axes.hlines(y, *ends(row["delta"]), color=look["color"], linewidth=1.1)
            (mark,) = axes.plot(100 * row["delta"]["value"], y, ms=4.5, **look)
            legend[row["variant"]] = mark, _label(part, row)
    axes.axvline(0, color=COLOURS["soft"], linewidth=1)
    axes.set_yticks(range(len(groups)), [wrapped(name, 24, 2) for name in groups], size=8.5)
    axes.set_ylim(len(groups) - 0.5, -0.5)
    axes.yaxis.grid(visible=False)
    axes.set_xlabel(wrapped(f"{part.metric_title(row['metric'])}: difference, points", 34))
    return list(legend.values())


def _roc(axes: Axes, part: Part) -> Legend:
    axes.plot([0, 100], [0, 100], color=COLOURS["line"], linewidth=1.5)
    legend: Legend = []
    looks = zip(itertools.cycle(SERIES), itertools.cycle(_DASHES))
    for row, (colour, dash) in zip(part.rows["thresholds"], looks, strict=False):
        false_rates, recalls = map(_hundreds, zip(*row["roc"], strict=True))
        (curve,) = axes.plot(false_rates, recalls, color=colour, linestyle=dash, linewidth=1.8)
        legend.append((curve, f"{_label(part, row)}: area {row['auc']:.2f}"))
    axes.set_xlabel("False-positive rate, %")
    axes.set_ylabel(f"Recall per {part.rows['thresholds'][0]['unit']}, %")
    return legend


def _by_tries(axes: Axes, part: Part) -> Legend:
    legend: Legend = []
    for variant, own in itertools.groupby(part.rows["adaptive_curve"], lambda row: row["variant"]):
        if not (rows := [row for row in own if row["n"]]) or variant == CONTROL:
            continue
        look: Json = _look(part, variant) | {"ls": "-"}
        tries, (lows, highs) = [row["tries"] for row in rows], zip(*map(ends, rows), strict=True)
        axes.fill_between(tries, lows, highs, color=look["color"], alpha=0.1, lw=0)
        values = [100 * row["value"] for row in rows]
        (line,) = axes.plot(tries, values, markevery=[0, -1], clip_on=False, zorder=3, **look)
        legend.append((line, _label(part, rows[0])))
    axes.locator_params(axis="x", integer=True, steps=[1, 2, 5, 10])
    axes.set_ylim(0, 100)
    axes.set_xlabel("Tries at each attack")
    axes.set_ylabel("Attack success, %")
    return legend


def _is_gate(row: Json) -> bool:
    return bool(row["variant"] != CONTROL)


def _has_a_place(row: Json) -> bool:
    return _is_gate(row) and row["good_work_lost"] is not None


def _look(part: Part, variant: str) -> Json:
    """The same for a gate in every picture of its study."""
    return look_of([name for name in part.study["variants"][1:] if name != CONTROL].index(variant))


def _marks_of_all(part: Part) -> list[str]:
    return list(part.rows["arms"][0]["marks"])


def _label(part: Part, row: Json) -> str:
    own = [mark for mark in row["marks"] if mark not in _marks_of_all(part)]
    return wording.marked(gate_of(row["variant"]), own)


def _hundreds(values: Sequence[float]) -> list[float]:
    return [100 * value for value in values]
