"""The elastic-net penalty."""

from dataclasses import dataclass

import numpy as np

from ogive._util.arrays import Floats, Ints


@dataclass(frozen=True)
class Penalty:
    """sum(lasso * |w|) + sum(ridge * w ** 2) / 2, with one strength or one for each column."""

    ridge: float | Floats = 0.0
    lasso: float | Floats = 0.0

    @classmethod
    def of(cls, C: float, l1_ratio: float = 0.0, scales: float | Floats = 1.0) -> "Penalty":
        """scikit-learn's penalty, as it would fall on the columns divided by `scales`."""
        return cls((1 - l1_ratio) / C * scales**2, l1_ratio / C * scales)

    @property
    def has_lasso(self) -> bool:
        """Whether it sets coefficients to exactly zero."""
        return bool(np.count_nonzero(self.lasso))

    def select(self, columns: Ints) -> "Penalty":
        """The penalty on some columns of X."""
        return Penalty(*(s[columns] if np.ndim(s) else s for s in (self.ridge, self.lasso)))  # type: ignore[index]
