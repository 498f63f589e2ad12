"""The elastic-net penalty on a model's slopes, of which the ridge and the lasso are cases."""

from dataclasses import dataclass

import numpy as np

from ogive._util.arrays import Floats, Ints


@dataclass(frozen=True)
class Penalty:
    """sum(lasso * |w|) + sum(ridge * w ** 2) / 2 over the slopes w. Intercepts are free.

    Each strength is one number, or an array with one for each column of X. The penalty is added to
    the sum of the rows' losses, not to their mean.
    """

    ridge: float | Floats = 0.0
    lasso: float | Floats = 0.0

    @classmethod
    def of(cls, C: float, l1_ratio: float = 0.0, scales: float | Floats = 1.0) -> "Penalty":
        """The penalty for scikit-learn's inverse strength `C` and the lasso's share `l1_ratio`.

        With `scales`, it acts as it would on columns that had been divided by them.
        """
        return cls((1 - l1_ratio) / C * scales**2, l1_ratio / C * scales)

    @property
    def has_lasso(self) -> bool:
        """Whether there is an L1 part, which can set coefficients to exactly zero."""
        return bool(np.count_nonzero(self.lasso))

    def select(self, columns: Ints) -> "Penalty":
        """The penalty on the columns of X with these indices."""
        return Penalty(_selected(self.ridge, columns), _selected(self.lasso, columns))


def _selected(strength: float | Floats, columns: Ints) -> float | Floats:
    return np.asarray(strength)[columns] if np.ndim(strength) else strength
