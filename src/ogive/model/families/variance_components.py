"""The results of a mixed model for one random term: its covariance and its predicted effects.

Covariances are held as square roots, so that they stay positive semi-definite. Results from
multiply imputed tables can be pooled.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from enum import Enum
from typing import NamedTuple

import numpy as np

from ogive._util.arrays import Floats


class Integration(Enum):
    """The ways to integrate the random effects out of the likelihood.

    Adaptive quadrature is the most accurate, and needs a single effect in each row. Otherwise
    expectation propagation serves for small groups, and Laplace's approximation for large ones.
    """

    QUADRATURE = "quadrature"
    PROPAGATION = "propagation"
    LAPLACE = "laplace"


class ConditionalDistribution(NamedTuple):
    """The normal distribution of each group's effects, given the outcomes."""

    #: Of shape (groups, effects).
    means: Floats
    #: Of shape (groups, effects, effects). A group's covariance is ``root @ root.T``.
    roots: Floats

    @classmethod
    def pooled(
        cls, by_imputation: Sequence["ConditionalDistribution"]
    ) -> "ConditionalDistribution":
        """The normal distribution with the mean and covariance of the mixture over imputations."""
        means = np.mean([one.means for one in by_imputation], axis=0)
        roots = [np.dstack([one.roots, one.means - means]) for one in by_imputation]
        return cls(means, _mean_root(roots))


@dataclass(frozen=True, eq=False)
class VarianceComponent:
    """The estimated distribution of one random term's effects, and each group's prediction."""

    #: A square root of the effects' covariance.
    root: Floats
    #: What the effects add to the variance of an average row's linear predictor.
    variance: float
    #: Whether the effects' covariance is singular, or nearly so.
    is_singular: bool
    #: The conditional modes, of shape (groups, effects); and their conditional standard deviations.
    effects: Floats
    standard_errors: Floats
    integration: Integration
    #: The effects' distribution given the outcomes. It is kept only where groups are so small that
    #: their modes would predict with a bias.
    conditional: ConditionalDistribution | None = None
    #: If it is pooled, the `covariance` that each imputed table gave.
    by_imputation: tuple[Floats, ...] = ()

    @property
    def covariance(self) -> Floats:
        """The covariance matrix of one group's effects."""
        return self.root @ self.root.T

    @classmethod
    def pooled(cls, by_imputation: Sequence["VarianceComponent"]) -> "VarianceComponent":
        """The mean over some imputations. The effects' standard errors follow Rubin's rules."""
        effects = [one.effects for one in by_imputation]
        between = (1 + 1 / len(by_imputation)) * np.var(effects, axis=0, ddof=1)
        conditionals = [one.conditional for one in by_imputation if one.conditional]
        return cls(
            _mean_root([one.root for one in by_imputation]),
            float(np.mean([one.variance for one in by_imputation])),
            all(one.is_singular for one in by_imputation),
            np.mean(effects, axis=0),
            np.sqrt(np.mean([one.standard_errors**2 for one in by_imputation], axis=0) + between),
            by_imputation[0].integration,
            ConditionalDistribution.pooled(conditionals) if conditionals else None,
            tuple(one.covariance for one in by_imputation),
        )


def _mean_root(roots: Sequence[Floats]) -> Floats:
    """A square root of the mean of ``root @ root.T``, over the last two axes."""
    side_by_side = np.concatenate(roots, axis=-1) / np.sqrt(len(roots))
    return np.asarray(np.linalg.qr(side_by_side.mT, mode="r")).mT
