"""A model's coefficients as lines of a sheet, in words that a person can read.

A `Summand` has a line for each combination of its levels, bins or segments, and within that for
each monomial. The line says where it applies, what its coefficients multiply, and what they are.
"""

import math
from collections.abc import Iterator
from itertools import product
from typing import Final

from ogive.export.summands import Selector, Summand, Variable
from ogive.export.workbook.inputs import level_names
from ogive.export.workbook.sheets import Cell
from ogive.model.scorecard_scale import bins_of
from ogive.model.terms.design import Terms
from ogive.model.terms.encoders.base import DenseEncoder
from ogive.model.terms.encoders.numbers import NumberEncoder
from ogive.model.terms.factors import LEVEL, Apply, Bins, Category, Coded, Curve, Term
from ogive.model.terms.random_effects import RandomEffects
from ogive.tables.formatting import spell

#: The headings of a line's words, and the column of the first number after those.
TERM_HEADINGS: Final = ("Term", "Where", "Times")
FIRST_NUMBER: Final = len(TERM_HEADINGS)


def coefficient_lines(terms: Terms, summand: Summand) -> Iterator[list[Cell]]:
    """Yield the lines in the order of the summand's table. Each has a number for each predictor."""
    labels = [selector_labels(terms, selector) for selector in summand.selectors]
    if len(labels) > 1:
        pairs = zip(summand.selectors, labels, strict=True)
        labels = [[f"{selector.name}: {name}" for name in names] for selector, names in pairs]
    for codes, polynomial in zip(product(*map(range, summand.sizes)), summand.table, strict=True):
        where = "; ".join(names[code] for names, code in zip(labels, codes, strict=True))
        chosen = zip(summand.selectors, codes, strict=True)
        segments = {selector.name: code for selector, code in chosen}
        names = [_variable_name(terms, variable, segments) for variable in summand.variables]
        for powers, numbers in zip(summand.monomials, polynomial.tolist(), strict=True):
            times = " × ".join(
                name if power == 1 else f"{name}^{power}"
                for name, power in zip(names, powers, strict=True)
                if power
            )
            cells = [number if math.isfinite(number) else "no prediction" for number in numbers]
            yield [summand.name, where or None, times or None, *cells]


def selector_labels(terms: Terms, selector: Selector) -> list[str]:
    """What each of a selector's codes stands for."""
    if isinstance(selector, Category):
        return level_names(terms.category[selector.column])
    if isinstance(selector, RandomEffects):
        return [*selector.group_names(), "(new group)"]
    if isinstance(selector, Coded):
        return [
            *(_coded_label(terms, selector, k) for k in range(len(selector.values))),
            "(missing)",
        ]
    if isinstance(selector, Bins):
        labels = [line.bin for line in bins_of(terms.with_terms([Term([selector])]))]
        last = "(unseen)" if selector.groups else "(missing)"
        return [*labels, last][: len(selector.points)]
    encoder = _encoder(terms, selector)
    breaks = [x if encoder.is_calendar else float(f"{x:.6g}") for x in selector.breaks]
    return [*map(encoder.range_label, [None, *breaks], [*breaks, None])]


def _coded_label(terms: Terms, coded: Coded, code: int) -> str:
    """The level that a code stands for, where the factor shows that, and otherwise the code."""
    if isinstance(read := coded.expression, Apply) and read.operation == LEVEL:
        names = level_names(terms.category[str(read.arguments[0])])
        return names[min(code, len(names) - 1)]
    if (row := coded.values[code]) is None:
        return "(not in training)"
    if coded.reference is not None:
        return coded.levels()[code]
    if sorted(row) == [0] * (len(row) - 1) + [1]:
        return coded.suffixes[row.index(1)] or "true"
    return f"number {code}"


def _encoder(terms: Terms, curve: Curve) -> DenseEncoder:
    """The encoder that words the values of a curve's expression."""
    is_variable = isinstance(curve.expression, str)
    return terms.number[str(curve.expression)] if is_variable else NumberEncoder("value")


def _variable_name(terms: Terms, variable: Variable, segments: dict[str, int]) -> str:
    """A polynomial's variable. A curve's depends on the row's segment, which is in `segments`."""
    if not isinstance(variable, Curve):
        return variable.name
    encoder = _encoder(terms, variable)
    origin = spell(encoder.shown(variable.origins[segments[variable.name]]))
    sign = "+" if origin.startswith("-") else "−"
    return f"({encoder.column} {sign} {origin.removeprefix('-')})"
