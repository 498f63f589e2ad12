"""A sample of a column's whole numbers that is the same however its rows are cut into blocks."""

from dataclasses import dataclass

import numpy as np

from ogive._util.arrays import Floats, Ints

_SIZE = 1024
_MIXER = np.uint64(0x9E3779B97F4A7C15)


@dataclass(frozen=True, eq=False)
class WholeNumbers:
    """The distinct `values` with the lowest hashes, in order, and how many rows have each."""

    values: Floats
    counts: Ints

    @classmethod
    def among(cls, distinct: Floats, counts: Ints) -> "WholeNumbers":
        """The sample of some distinct values that are in order."""
        if len(distinct) <= _SIZE:
            return cls(distinct, counts)
        hashes = (distinct + 0.0).view(np.uint64)  # the sum makes -0.0 into 0.0
        for _ in range(2):
            hashes ^= hashes >> np.uint64(32)
            hashes *= _MIXER
        kept = np.sort(np.argpartition(hashes, _SIZE)[:_SIZE])
        return cls(distinct[kept], counts[kept])

    def __add__(self, other: "WholeNumbers") -> "WholeNumbers":
        distinct, places = np.unique(np.append(self.values, other.values), return_inverse=True)
        counts = np.bincount(places, np.append(self.counts, other.counts))
        return self.among(distinct, counts.astype(np.int64))
