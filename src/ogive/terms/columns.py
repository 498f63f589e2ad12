"""One term for each column of a table."""

from collections.abc import Mapping

import numpy as np

from ogive.arrays import Floats
from ogive.tables import Levels, Numbers
from ogive.terms.factors import Category, Factor, Gap, Number
from ogive.terms.inputs import CategoryInput, NumberInput
from ogive.terms.term import Term, Terms


def column_terms(
    columns: Mapping[str, Numbers | Levels],
    weights: Floats | None,
    *,
    all_levels: bool,
    fill_numbers: bool,
    fill_levels: bool,
    rare: float = 0.0,
) -> Terms:
    """Numbers as they are, and categories as indicators of all levels or all but the first.

    A filled number becomes its mean, with an indicator; a filled category gets a level for gaps.
    """
    numbers, categories = [], []
    factors: list[Factor] = []
    for name, cells in columns.items():
        if isinstance(cells, Levels):
            categories.append(CategoryInput.learn(name, cells, weights, fill_levels, rare))
            factors.append(Category(name, name, None if all_levels else 0))
            continue
        factors.append(Number(name, name))
        fill = None
        if fill_numbers:
            present = ~cells.gaps if weights is None else ~cells.gaps * weights
            values = np.where(cells.gaps, 0.0, cells.values)
            fill = float(np.average(values, weights=present)) if present.any() else 0.0
            factors += [Gap(f"{name}[missing]", name)] if cells.gaps.any() else []
        numbers.append(NumberInput.learn(name, cells, fill))
    return Terms(numbers, categories, [Term([factor]) for factor in factors])
