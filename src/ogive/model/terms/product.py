"""A term: the product of some factors."""

from collections.abc import Iterator
from functools import reduce
from itertools import product

import numpy as np

from ogive._util.arrays import Floats
from ogive.model.terms.factors import Category, DenseFactor, Factor, MissingIndicator, SparseBlock
from ogive.model.terms.inputs import Inputs, Record


class Term(Record):
    """The product of its factors. In its design columns the first factor varies fastest."""

    factors: list[Factor]

    @property
    def name(self) -> str:
        """As it is written in a formula."""
        return ":".join(factor.name for factor in self.factors)

    @property
    def categories(self) -> list[Category]:
        """Its factors whose indicators stay codes."""
        return [factor for factor in self.factors if isinstance(factor, Category)]

    @property
    def dense_factors(self) -> list[DenseFactor]:
        """Its factors whose design columns are computed."""
        return [f for f in self.factors if not isinstance(f, (Category, SparseBlock))]

    @property
    def block(self) -> SparseBlock | None:
        """The sparse block that it is, if it is one."""
        first = self.factors[0]
        return first if isinstance(first, SparseBlock) else None

    @property
    def is_indicator(self) -> bool:
        """Whether it only marks a column's missing values or special codes."""
        return isinstance(self.factors[0], MissingIndicator)

    def columns(self) -> list[str]:
        """The dense and coded variables that it reads."""
        return list(dict.fromkeys(name for factor in self.factors for name in factor.columns()))

    def variables(self) -> list[str]:
        """All the variables that it reads: those, or else its sparse block."""
        return self.columns() or [f.column for f in self.factors if isinstance(f, SparseBlock)]

    def bases(self, inputs: Inputs) -> Iterator[Floats]:
        """Each product of its dense factors' columns, the last factor varying fastest."""
        bases = [factor.basis(inputs) for factor in self.dense_factors]
        return (reduce(np.multiply, columns) for columns in product(*bases) if columns)
