"""Copies that cannot be told from chance one by one, but show in the rows' overdispersion."""

import numpy as np

from ogive.arrays import Floats, Ints
from ogive.search.rows import Rows

_NEGLIGIBLE = 1.3
_CLEAR = 2.5  # standard errors


def dispersion(rows: Rows, p: Floats, fitted: float, patterns: Ints, most: float) -> float:
    """The factor by which the residuals of equal rows vary more than independent ones would.

    It is 1 unless it is clearly more, and at most `most`. The probabilities `p` come from `fitted`
    coefficients for each score.
    """
    slopes, curvatures = rows.derivatives_at(p)
    observed = np.sum([np.bincount(patterns, column) ** 2 for column in slopes.T], axis=0)
    expected = np.bincount(patterns, rows.freedom * curvatures.sum(axis=1))
    left = 1 - fitted / np.count_nonzero(np.bincount(patterns))
    excess = observed - left * expected
    if left < 0.25 or excess.sum() <= _CLEAR * np.linalg.norm(excess):
        return 1.0
    factor = min(most, float(observed.sum() / (left * expected.sum() + 1e-300)))
    return factor if factor > _NEGLIGIBLE else 1.0
