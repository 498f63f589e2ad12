"""A term: the product of some factors."""

from collections.abc import Iterator
from functools import reduce
from itertools import product

import numpy as np

from ogive.arrays import Floats
from ogive.terms.factors import Category, Factor, MissingIndicator
from ogive.terms.inputs import Inputs, Record


class Term(Record):
    """The product of its factors. In its design columns the first factor varies fastest."""

    factors: list[Factor]

    @property
    def name(self) -> str:
        """As it is written in a formula."""
        return ":".join(factor.name for factor in self.factors)

    @property
    def categories(self) -> list[Category]:
        """Its categorical factors."""
        return [factor for factor in self.factors if isinstance(factor, Category)]

    @property
    def is_indicator(self) -> bool:
        """Whether it only marks a column's missing values or special codes."""
        return isinstance(self.factors[0], MissingIndicator)

    def columns(self) -> list[str]:
        """The inputs that it reads."""
        return list(dict.fromkeys(name for factor in self.factors for name in factor.columns()))

    def bases(self, inputs: Inputs) -> Iterator[Floats]:
        """Each product of its numeric factors' columns, the last factor varying fastest."""
        bases = [f.basis(inputs) for f in self.factors if not isinstance(f, Category)]
        return (reduce(np.multiply, columns) for columns in product(*bases) if columns)
