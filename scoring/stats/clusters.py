"""How much independent evidence a set of observations holds, when some of them go together."""

from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray
from scipy.special import ndtri, stdtrit

Array = NDArray[Any]

ALPHA = 0.05
Z = float(ndtri(1 - ALPHA / 2))


@dataclass(frozen=True)
class Clustered:
    """Small integers, summed by cluster."""

    values: Array
    sums: Array
    sizes: Array

    @classmethod
    def of(cls, values: Array, clusters: Array | None = None) -> "Clustered":
        """Without `clusters`, every value stands alone."""
        values = np.asarray(values, dtype=np.int64)
        if clusters is None:
            return cls(values, values, np.ones_like(values))
        _, member_of, sizes = np.unique(clusters, return_inverse=True, return_counts=True)
        sums = np.bincount(member_of, weights=values, minlength=len(sizes)).astype(np.int64)
        order = np.lexsort((sums, sizes))
        return cls(values, sums[order], sizes[order])

    @property
    def n(self) -> int:
        return len(self.values)

    @property
    def count(self) -> int:
        return len(self.sizes)

    @property
    def mean(self) -> float:
        return float(self.sums.sum() / self.n)

    @property
    def balanced_count(self) -> float:
        """The number of equal clusters that these unequal ones are worth (Kish)."""
        return float(self.n**2 / (self.sizes**2).sum())

    @property
    def t(self) -> float:
        """What stands in for `Z` when the variance comes from so few clusters."""
        return _student(self.balanced_count - 1)

    @property
    def effective_n(self) -> float:
        """The number of independent values that would be as telling (Korn and Graubard).

        It lies between the number of clusters and the number of values.
        """
        n, fewest = self.n, self.balanced_count
        if self.count in (1, n):
            return fewest
        values, counts = np.unique(self.values, return_counts=True)
        usual, unusual = values[counts.argmax()], n - int(counts.max())
        if unusual == 0:
            return fewest
        residuals = self.sums - self.mean * self.sizes
        # Dividing by 1 - leverage undoes the bias of residuals from a fitted mean.
        variance = float((residuals**2 / (1 - self.sizes / n)).sum()) / n**2
        design_effect = variance / (float(self.values.var(ddof=1)) / n)
        # A handful of unusual values says little about how they cluster: lean to the worst.
        design_effect += max(n / fewest - design_effect, 0) / (1 + unusual) ** 2
        # Where an outcome is rare, only the clusters that hold it tell of its variance.
        t = max(self.t, _student(int((self.sums != usual * self.sizes).sum())))
        return float(np.clip(n / design_effect * (Z / t) ** 2, fewest, n))


def _student(freedom: float) -> float:
    return float(stdtrit(max(freedom, 1), 1 - ALPHA / 2))
