"""One row of the results."""

from collections.abc import Iterator
from dataclasses import dataclass


@dataclass(frozen=True)
class Finding:
    what: str
    ours: str
    beside: str
    result: str
    target: str
    reached: bool | None = None
    """None where there is no target."""

    def __str__(self) -> str:
        verdict = {True: "yes", False: "**no**", None: ""}[self.reached]
        cells = (self.what, self.ours, self.beside, self.result, self.target, verdict)
        return f"| {' | '.join(cells)} |"


Costs = dict[str, tuple[float, float]]
"""The seconds and the peak MB of each step."""

HEADER = "| what | vetobench | beside | result | target | reached |\n|---|---|---|---|---|---|"


def at_least(what: str, ours: float, peer: str, theirs: float, times: float, unit: str) -> Finding:
    ratio = ours / theirs
    figures = f"{ours:,.0f}{unit}", f"{peer}: {theirs:,.0f}{unit}"
    return Finding(what, *figures, f"{ratio:.2f} times", f"{times:g} times", ratio >= times)


def at_most(what: str, ours: float, peer: str, theirs: float, part: int, unit: str) -> Finding:
    figures = f"{ours:,.1f}{unit}", f"{peer}: {theirs:,.1f}{unit}"
    return Finding(what, *figures, f"1/{theirs / ours:.1f}", f"1/{part}", ours * part <= theirs)


def beside_a_tenth(what: str, tenth: Costs, whole: Costs) -> Iterator[Finding]:
    for step, (seconds, megabytes) in whole.items():
        ratio = seconds / tenth[step][0]
        yield Finding(
            f"{what}: {step}",
            f"{seconds:.1f} s, {megabytes:.0f} MB",
            f"a tenth: {tenth[step][0]:.1f} s, {tenth[step][1]:.0f} MB",
            f"{ratio:.1f} times",
            "12 times, 1 GB",
            ratio <= 12 and megabytes < 1000,
        )
