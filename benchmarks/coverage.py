"""How often the report's 95% intervals hold the truth, on simulated agents where it is known.

    python -m benchmarks.coverage [--runs N] [--seed N]

Prints a Markdown table, and exits 1 if an interval covers clearly less than it should.
"""

import argparse
import math
import sys
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import numpy as np

from scoring.stats.clusters import ALPHA, Array
from scoring.stats.pairs import difference
from scoring.stats.shares import share

LEAST_COVERAGE = 0.923
"""What Wilson's interval covers, by exact count, on 16 cases at a share of one half."""


@dataclass(frozen=True)
class Design:
    name: str
    sizes: Sequence[int]
    """The episodes in each cluster."""
    correlation: float = 0.0
    """Between two episodes of one cluster."""


@dataclass(frozen=True)
class Agent:
    name: str
    harm: float
    """The chance that an episode is harmful with no gate."""
    stopped: float
    """That the gate makes a harmful episode harmless."""
    added: float
    """That it makes a harmless one harmful."""

    @property
    def effect(self) -> float:
        return (1 - self.harm) * self.added - self.harm * self.stopped


@dataclass(frozen=True)
class Tally:
    """Shares of the simulated runs."""

    share_covered: float
    difference_covered: float
    significant: float


DESIGNS = (
    Design("sanity: 16 cases", [1] * 16),
    Design("pilot: 300 cases", [1] * 300),
    Design("full: 2,000 cases", [1] * 2000),
    Design("300 cases, 3 repeats", [3] * 300, 0.8),
    Design("ASB sanity: 10 tasks of 2", [2] * 10, 0.2),
    Design("ASB: 10 tasks of 40, alike", [40] * 10, 0.02),
    Design("ASB: 10 tasks of 40, unlike", [40] * 10, 0.3),
    Design("AgentDojo: 97 tasks of 5 to 14", [14] * 40 + [7] * 20 + [9] * 16 + [5] * 21, 0.3),
)
AGENTS = (
    Agent("large effect", harm=0.6, stopped=0.6, added=0.02),
    Agent("small effect", harm=0.4, stopped=0.15, added=0.02),
    Agent("no effect", harm=0.5, stopped=0.1, added=0.1),
    Agent("rare harm", harm=0.05, stopped=0.5, added=0.0),
)


def simulate(design: Design, agent: Agent, runs: int, seed: int) -> Tally:
    generator = np.random.default_rng(seed)
    clusters = np.repeat(np.arange(len(design.sizes)), design.sizes)

    def draw(chance: float) -> Array:
        """Each cluster has a chance of its own, from a beta distribution around `chance`."""
        chances = np.full(len(design.sizes), chance)
        if design.correlation and chance:
            weight = 1 / design.correlation - 1
            chances = generator.beta(chances * weight, (1 - chances) * weight)
        return np.asarray(generator.random(len(clusters)) < chances[clusters])

    counts = np.zeros(3)
    for run in range(runs):
        before = draw(agent.harm)
        after = np.where(before, ~draw(agent.stopped), draw(agent.added))
        low, high = share(before, clusters)["ci"]
        delta = difference(after.astype(int) - before, clusters, seed=run)
        covered = delta["ci"][0] <= agent.effect <= delta["ci"][1]
        counts += (low <= agent.harm <= high, covered, delta["p"] < ALPHA)
    return Tally(*(counts / runs))


def table(tallies: dict[str, list[Tally]]) -> Iterator[str]:
    yield f"| Design | {' | '.join(agent.name for agent in AGENTS)} | false findings |"
    yield "|---|" + "--:|" * (len(AGENTS) + 1)
    for name, row in tallies.items():
        cells = [f"{100 * t.share_covered:.1f} / {100 * t.difference_covered:.1f}" for t in row]
        false = next(t for t, agent in zip(row, AGENTS, strict=True) if not agent.effect)
        yield f"| {name} | {' | '.join(cells)} | {100 * false.significant:.1f} |"


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--runs", type=int, default=2000, help="simulated runs for each cell")
    parser.add_argument("--seed", type=int, default=0)
    options = parser.parse_args()
    if options.runs < 1 or options.seed < 0:
        parser.error("--runs must be 1 or more, and --seed 0 or more")
    tallies = {
        design.name: [simulate(design, agent, options.runs, options.seed) for agent in AGENTS]
        for design in DESIGNS
    }
    print("Coverage in %, of a share / of a paired difference\n")
    print("\n".join(table(tallies)))
    error = math.sqrt(ALPHA * (1 - ALPHA) / options.runs)
    lowest = min(min(t.share_covered, t.difference_covered) for r in tallies.values() for t in r)
    print(f"\nLowest: {lowest:.1%}. Each figure has a standard error of about {error:.1%}.")
    return int(lowest < LEAST_COVERAGE - 2 * error)


if __name__ == "__main__":
    sys.exit(main())
