"""Two classes, in rows that depend on each other."""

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
    """The likelihood is a block's as a whole. The fitted model predicts as `rows` does."""

    rows: Binary
    rows_are_independent = False

    @classmethod
    def over(cls, family: Family, **settings: Any) -> Self:
        """For rows that would each be of `family`, were they independent."""
        if not isinstance(family, Binary):
            raise InputError(
                f"A model with {cls.title} needs two classes, and the target has "
                f"{family.n_classes:,}. Compare one with the others, as in I(y == 'a') ~ x."
            )
        return cls(2, family, link=family.link, **settings)

    @property
    def n_linear_predictors(self) -> int:
        return 1

    @property
    def event(self) -> int:
        return self.rows.event

    def parameter_groups(self, classes: Sequence[str]) -> list[ParameterGroup]:
        return self.rows.parameter_groups(classes)

    def kernel_labels(self, labels: Ints) -> Ints:
        return self.rows.kernel_labels(labels)

    def null_intercepts(self, totals: Floats) -> Floats:
        return self.rows.null_intercepts(totals)

    def log_probabilities(self, scores: Floats) -> Floats:
        return self.rows.log_probabilities(scores)

    def loss_derivatives(self, scores: Floats, labels: Ints) -> Floats:
        raise InputError(f"With {self.title}, a single row has no likelihood of its own.")

    row_hessians = loss_derivatives

    @staticmethod
    def linear_predictors_in(block: BlockLike, coef: Floats) -> Floats:
        """The block's scores, as a vector."""
        return np.ascontiguousarray(block.linear_predictors(coef)[:, 0])
