"""What an estimator must offer to get standard errors, intervals and tests.

An estimate θ solves Σ ψᵢ(θ) = 0 over independent units i, where ψᵢ is a unit's *score*. With the
*bread* B = (-Σ ∂ψᵢ/∂θ)⁻¹, its covariance is B if the model is right, and B (Σ ψᵢψᵢ') B in any
case (Zeileis, 2006). Neither needs a likelihood. Only profile intervals, likelihood-ratio tests
and AIC do, and they take an `Estimate`.
"""

from collections.abc import Iterator
from typing import Any, Protocol

import numpy as np

from ogive._util.arrays import Floats, Ints

#: A dense or sparse matrix, with a row for each linear combination of the parameters.
Combinations = Any


class EstimatingEquations(Protocol):
    """Solved equations in p parameters. A likelihood's `Estimate` is one kind."""

    @property
    def parameters(self) -> Floats:
        """The solution θ, of shape (p,), in whatever coordinates the estimator works in."""

    def bread(self) -> Floats:
        """An upper triangular W of shape (p, p), such that the bread is W W'.

        The root loses half as many digits as the bread itself would. It is asked for often, so
        keep it.
        """

    def unit_scores(self, units: Ints) -> Iterator[tuple[Ints, Floats]]:
        """The scores of the units, given each row's unit as a number from 0.

        It yields a few units at a time: their numbers in rising order, and their weighted scores,
        of shape (units, p). Each unit that has a row comes once. The scores' sign is immaterial.
        """


def model_errors(combinations: Combinations, equations: EstimatingEquations) -> Floats:
    """Each combination's standard error if the model is right and the rows are independent."""
    return np.asarray(np.linalg.norm(combinations @ equations.bread(), axis=-1))


def enclosed(meat: Floats, equations: EstimatingEquations) -> Floats:
    """The sandwich B M B, for a `meat` M of shape (p, p)."""
    root = equations.bread()
    return root @ (root.T @ meat @ root) @ root.T
