"""Any link's loss as a table of polynomials, which compiled code can evaluate.

A link then needs no kernel of its own, and the probit is several times quicker than by SciPy's
special functions.
"""

from functools import cache
from typing import Final

import numpy as np

from ogive._util.arrays import Floats, Mask
from ogive.model.families.links import Link, LogLoss
from ogive.numerics.kernels import tabulated

# No polynomial follows a loss that grows exponentially. Beyond this the table is constant.
_LARGEST_LOSS: Final = 1e30
# A piece's error is relative to its largest value, so a loss that falls steeply loses its digits.
_LEAST_LOSS: Final = 1e-4
_LARGEST_PREDICTOR: Final = 5.0


@cache
def loss_tables(link: Link) -> Floats:
    """The loss of a row without and with the event, as `kernels.tabulated` takes them.

    Each piece is the polynomial through the loss at its Chebyshev points.
    """
    ends = tabulated.piece_ends()
    centres = (ends[1:] + ends[:-1]) / 2
    half_widths = np.diff(ends)[:, None] / 2
    nodes = np.polynomial.chebyshev.chebpts1(tabulated.DEGREE + 1)
    points = centres[:, None] + half_widths * nodes
    powers = np.arange(tabulated.DEGREE, -1, -1)
    tables = []
    for log_probability in (link.log_survival, link.log_cdf):
        with np.errstate(all="ignore"):
            values = -log_probability(points)
        values[~(values < _LARGEST_LOSS).all(axis=1)] = _LARGEST_LOSS
        coefficients = np.linalg.solve(np.vander(nodes), values.T).T / half_widths**powers
        tables.append(np.column_stack([centres, coefficients]))
    return np.array(tables)


def tabulated_loss(link: Link, eta: Floats, is_event: Mask) -> LogLoss:
    """`link.loss` for a vector, from the tables. The few rows in the tails are computed in full."""
    no_pairs = np.empty(0, bool)
    losses = tabulated.derivatives(loss_tables(link), is_event.astype(np.intp), eta, no_pairs)[:3]
    in_tails = np.flatnonzero(~((losses[0] > _LEAST_LOSS) & (np.abs(eta) < _LARGEST_PREDICTOR)))
    losses[:, in_tails] = link.loss(eta[in_tails], is_event[in_tails])
    return LogLoss(*losses)


def tabulated_information(link: Link, eta: Floats) -> Floats:
    """`link.information` for a vector, from the tables."""
    is_event = np.ones(len(eta), bool)
    return -tabulated_loss(link, eta, is_event).first * tabulated_loss(link, eta, ~is_event).first
