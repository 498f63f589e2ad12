"""A quick look at what a straight model misses."""

from dataclasses import dataclass

import numpy as np

from ogive.arrays import Floats, Ints
from ogive.design.base import spread_over
from ogive.search.axes import learn_column
from ogive.search.candidates import Candidates
from ogive.search.find import Cells
from ogive.search.rows import Rows
from ogive.search.shortlist import Residuals

_MOST_CELLS, _MOST_ROWS, _MOST_COLUMNS = 400_000, 20_000, 200
_CLEAR = 2.5  # log evidence beyond what the search asks for
_WORTHWHILE = 0.002  # the least gain, as a share of the loss


@dataclass(frozen=True)
class Missed:
    """A column whose effect is not straight, or two that act together."""

    columns: tuple[str, ...]
    gain: float

    def __str__(self) -> str:
        if len(self.columns) == 1:
            return f"The effect of {self.columns[0]!r} is clearly not a straight line."
        return "The effect of {!r} clearly depends on {!r}.".format(*self.columns)


def screen(
    columns: Cells, labels: Ints, probabilities: Floats, weights: Floats | None = None
) -> Missed | None:
    """The curve or pair that a model most clearly lacks, if there is one.

    `probabilities` has the model's fit to these rows, with a column for each value of `labels`.
    Weights are counts. The cost is bounded: it reads a sample of the rows, and 200 columns.
    """
    names, n_classes = list(columns)[:_MOST_COLUMNS], probabilities.shape[1]
    size = min(_MOST_ROWS, _MOST_CELLS // max(1, len(names) * (n_classes - 1)))
    chosen = spread_over(len(labels), size)
    chosen = chosen if weights is None else chosen[weights[chosen] > 0]
    if not len(chosen):
        return None
    counts = np.ones(len(chosen)) if weights is None else weights[chosen]
    rows, fitted = Rows(labels[chosen], n_classes, counts), probabilities[chosen]
    candidates = Candidates([learn_column(n, columns[n].take(chosen), counts) for n in names])
    residuals = Residuals(rows, *rows.derivatives_at(fitted))
    gains = candidates.best_curves(residuals, 1) | candidates.best_pairs(residuals, 1)
    loss = -counts @ np.log(fitted[np.arange(len(rows)), rows.labels].clip(1e-300))
    clear = [
        Missed(tuple(axis.column for axis in grid), float(gain))
        for grid, gain in gains.items()
        if gain > max(candidates.threshold(grid) + _CLEAR, _WORTHWHILE * loss)
    ]
    return max(clear, key=lambda missed: missed.gain, default=None)
