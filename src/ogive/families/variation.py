"""What a fit finds of the random effects of one grouping."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from ogive.arrays import Floats


@dataclass(frozen=True, eq=False)
class Variation:
    """`effects` and their `errors` have a row for each group."""

    covariance: Floats
    #: What the effects add to the variance of an average row's log-odds.
    variance: float
    #: Whether the effects vary in fewer directions than there are.
    is_singular: bool
    effects: Floats
    errors: Floats

    @classmethod
    def pooled(cls, each: Sequence["Variation"]) -> "Variation":
        """The mean over some imputations. The effects' errors follow Rubin's rules."""
        effects = [own.effects for own in each]
        between = (1 + 1 / len(each)) * np.var(effects, axis=0, ddof=1)
        return cls(
            np.mean([own.covariance for own in each], axis=0),
            float(np.mean([own.variance for own in each])),
            all(own.is_singular for own in each),
            np.mean(effects, axis=0),
            np.sqrt(np.mean([own.errors**2 for own in each], axis=0) + between),
        )
