"""What a fit finds of the random effects of one grouping."""

from collections.abc import Sequence
from dataclasses import dataclass
from enum import Enum
from typing import NamedTuple

import numpy as np

from ogive._util.arrays import Floats


class Integration(Enum):
    """The ways to integrate the effects out of the likelihood."""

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
    def pooled(cls, each: Sequence["ConditionalDistribution"]) -> "ConditionalDistribution":
        """The mixture over some imputations, by its mean and covariance."""
        means = np.mean([table.means for table in each], axis=0)
        roots = [np.dstack([table.roots, table.means - means]) for table in each]
        return cls(means, _mean_root(roots))


@dataclass(frozen=True, eq=False)
class VarianceComponent:
    """`effects` are conditional modes. They and their `errors` have a row for each group."""

    #: A square root of the effects' covariance.
    root: Floats
    #: What the effects add to the variance of an average row's linear predictor.
    variance: float
    #: Whether the effects vary in fewer directions than there are.
    is_singular: bool
    effects: Floats
    standard_errors: Floats
    integration: Integration
    #: Only where groups are so small that their modes would predict with a bias.
    conditional: ConditionalDistribution | None = None

    @property
    def covariance(self) -> Floats:
        """That of one group's effects."""
        return self.root @ self.root.T

    @classmethod
    def pooled(cls, each: Sequence["VarianceComponent"]) -> "VarianceComponent":
        """The mean over some imputations. The effects' errors follow Rubin's rules."""
        effects = [table.effects for table in each]
        between = (1 + 1 / len(each)) * np.var(effects, axis=0, ddof=1)
        conditionals = [table.conditional for table in each if table.conditional]
        return cls(
            _mean_root([table.root for table in each]),
            float(np.mean([table.variance for table in each])),
            all(table.is_singular for table in each),
            np.mean(effects, axis=0),
            np.sqrt(np.mean([table.standard_errors**2 for table in each], axis=0) + between),
            each[0].integration,
            ConditionalDistribution.pooled(conditionals) if conditionals else None,
        )


def _mean_root(roots: Sequence[Floats]) -> Floats:
    """A square root of the mean of ``root @ root.T``, over the last two axes."""
    side_by_side = np.concatenate(roots, axis=-1) / np.sqrt(len(roots))
    return np.asarray(np.linalg.qr(side_by_side.mT, mode="r")).mT
