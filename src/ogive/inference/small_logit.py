"""The maximum likelihood of a small binary logit, where nothing is irregular.

On a few hundred rows, the separate tests of rank, convergence and separation cost several times
the arithmetic of the fit. In the usual case, Newton's last step settles all three. Say that it
changes row i's linear predictor by δᵢ, with every |δᵢ| far below 1, and that its Hessian X'WX is
well conditioned. Then:

- The columns are independent, since X'WX is not singular.
- The probabilities pᵢ + pᵢ(1 - pᵢ)δᵢ lie strictly between 0 and 1, and solve the likelihood
  equations. By Stiemke's lemma, the classes are therefore not separated.
- They are also a dual point, whose duality gap is at most Σ Wᵢδᵢ² (see `duality_gap`).

Anything else, such as a step that overshoots, is left to the general route in `estimate`.
"""

from typing import Final

import numpy as np
from scipy.linalg import lapack

from ogive._util.arrays import Floats
from ogive.inference.working_coordinates import LEAST_GRAM_PIVOT
from ogive.model.families.binary import Binary
from ogive.numerics.matrices.explicit import ExplicitMatrix
from ogive.numerics.optimize.objective import Point
from ogive.solve.objectives.data import Block, Data

_MOST_STEPS: Final = 12
#: A step is the last if δ is no longer than this. That also bounds its Hessian's relative error.
_LAST_LENGTH: Final = 1e-10


def is_small_logit(data: Data) -> bool:
    """Whether the data are a binary logit's independent rows, in a matrix that NumPy holds."""
    is_logit = isinstance(data.family, Binary) and data.family.link.is_canonical
    return is_logit and isinstance(data, Block) and isinstance(data.design, ExplicitMatrix)


@np.errstate(all="ignore")  # an overflow gives NaN, which passes no test
def regular_maximum(rows: Block, fit_intercept: bool, max_iter: int) -> tuple[Point, Floats] | None:
    """Take Newton's full steps from the null model, and prove that they reach the one maximum.

    Returns the negative log-likelihood's minimum and its Hessian there, in the coefficients of the
    design's columns, or of all but the first without `fit_intercept`. Returns None without a proof.
    """
    labels, _, offset = rows.targets
    weights = rows.weights
    # A row's margin is the log-odds of its own class: its linear predictor times its sign.
    signs = 2.0 * labels - 1.0
    first = 0 if fit_intercept else 1
    signed = np.multiply(rows.design.block(np.arange(rows.n_rows)).T[first:], signs, order="C")
    if not len(signed):
        return None
    x = np.zeros(len(signed))
    if fit_intercept:
        x[0] = rows.family.null_intercepts(rows.class_totals)[0]
        x[0] -= offset.mean() if len(offset) else 0.0
    margins = x @ signed + (signs * offset if len(offset) else 0.0)

    for _ in range(min(max_iter, _MOST_STEPS)):
        odds = np.exp(margins)
        other_class = 1.0 / (1.0 + odds)  # its probability, without the cancellation of 1 - p
        residuals = other_class if weights is None else other_class * weights
        score = signed.dot(residuals)
        hessian = (signed * (residuals * other_class * odds)).dot(signed.T)
        upper, step, is_singular = lapack.dposv(hessian, score)
        if is_singular:
            return None
        changes = step.dot(signed)
        x += step
        margins += changes
        if changes.dot(changes) <= _LAST_LENGTH**2:
            break
    else:
        return None
    if not (upper.diagonal() ** 2 >= LEAST_GRAM_PIVOT * hessian.diagonal()).all():
        return None
    loss = rows.weighted(np.log1p(np.exp(-margins))).sum()
    return Point(x, float(loss), hessian.dot(step) - score), hessian
