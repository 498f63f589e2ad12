"""The base of the families whose rows are not independent.

The conditional logit (`matched`) and the mixed model (`mixed`) have a likelihood only for whole
groups of rows. They share everything else with the family of independent rows.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, Self

import numpy as np

from ogive._util.arrays import Floats, Ints
from ogive._util.errors import InputError
from ogive.model.families.base import BlockLike, Family
from ogive.model.families.binary import Binary
from ogive.model.families.parameters import ParameterGroup


@dataclass(frozen=True)
class GroupedFamily(Family):
    """A family whose likelihood is not a sum over rows.

    A subclass gives the loss and its derivatives for a whole block of rows. Probabilities and
    parameters are those of `rows`, the family of one row given its group's effects.
    """

    rows: Family
    rows_are_independent = False

    @classmethod
    def over(cls, family: Family, **settings: Any) -> Self:
        """The grouped form of a `family` of independent rows, with any further fields.

        Raises InputError unless that family is binary.
        """
        if not isinstance(family, Binary):
            raise InputError(
                f"A model with {cls.title} needs two classes, and the target has "
                f"{family.n_classes:,}. Compare one with the others, as in I(y == 'a') ~ x."
            )
        return cls(2, family, link=family.link, **settings)

    @property
    def n_linear_predictors(self) -> int:
        return self.rows.n_linear_predictors

    @property
    def event(self) -> int | None:
        return self.rows.event

    def parameter_groups(self, classes: Sequence[str]) -> list[ParameterGroup]:
        return self.rows.parameter_groups(classes)

    def kernel_labels(self, labels: Ints) -> Ints:
        return self.rows.kernel_labels(labels)

    def null_intercepts(self, class_totals: Floats) -> Floats:
        return self.rows.null_intercepts(class_totals)

    def log_probabilities(self, eta: Floats) -> Floats:
        return self.rows.log_probabilities(eta)

    def loss_derivatives(self, eta: Floats, labels: Ints) -> Floats:
        raise InputError(f"With {self.title}, a single row has no likelihood of its own.")

    row_hessians = loss_derivatives

    @staticmethod
    def linear_predictors_in(block: BlockLike, coef: Floats) -> Floats:
        """The block's one linear predictor, as a contiguous vector of shape (rows,)."""
        return np.ascontiguousarray(block.linear_predictors(coef)[:, 0])
