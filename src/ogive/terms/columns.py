"""One term for each column of a table, and powers and products of the numeric ones."""

import math
from collections import Counter
from collections.abc import Collection, Mapping
from itertools import combinations_with_replacement

from ogive.errors import InputError, option
from ogive.limits import require_memory
from ogive.tables import LevelSummary, Summary
from ogive.tables.ticks import Ticks
from ogive.terms.codes import SpecialCodes
from ogive.terms.factors import Apply, Category, Factor, MissingIndicator, Number
from ogive.terms.inputs import CategoryEncoder, NumberEncoder, Tick
from ogive.terms.product import Term
from ogive.terms.term import Terms

MOST_DEGREE = 30
MOST_PRODUCTS = 200_000


def column_terms(
    columns: Mapping[str, Summary],
    all_levels: bool,
    fill_numbers: bool,
    fill_levels: bool,
    rare: float = 0.0,
    codes: Mapping[str, SpecialCodes] | None = None,
    ticks: Mapping[str, Ticks] | None = None,
) -> Terms:
    """Numbers as they are, and categories as indicators of all levels or all but the first.

    A filled number becomes its mean, with an indicator; a filled category gets a level for gaps.
    A number's `codes` become the mean of its other values, with indicators if they are frequent.
    A column of `ticks` gets one for each option.
    """
    numbers, categories = [], []
    factors: list[Factor] = []
    for name, column in columns.items():
        if ticks and name in ticks:
            separator, fill = ticks[name].separator.strip(), 0.0 if fill_levels else None
            for choice in ticks[name].options:
                tick, label = Tick(name, separator, choice), f"{name}[{choice}]"
                numbers.append(NumberEncoder(label, fill, tick=tick))
                factors.append(Number(label, label))
            if fill_levels and column.gaps:
                factors.append(MissingIndicator(f"{name}[missing]", label))
            continue
        if isinstance(column, LevelSummary):
            source = CategoryEncoder.learn(name, column.cells, column.weights, fill_levels, rare)
            categories.append(source)
            factors.append(Category(name, name, None if all_levels else 0))
            continue
        factors.append(Number(name, name))
        if fill_numbers and column.gaps:
            factors.append(MissingIndicator.of(name))
        number = NumberEncoder(name, None, column.is_date, column.day_first)
        mean = column.extremes.mean()
        if codes and (found := codes.get(name)):
            factors += [MissingIndicator.of(name, group) for group in found.groups]
            number.special = list(found.counts)
            number.stand_in = mean = found.mean
        number.fill = mean if fill_numbers else None
        numbers.append(number)
    return Terms(numbers, categories, [Term([factor]) for factor in factors])


def number_terms(names: Collection[str]) -> Terms:
    """The same for columns that are known to be numbers without gaps."""
    return Terms([*map(NumberEncoder, names)], [], [Term([Number(name, name)]) for name in names])


def with_powers(base: Terms, degree: int, interactions: bool, n_rows: int) -> Terms:
    """Append the terms of degree 2 to `degree`, in the order of scikit-learn's expansion."""
    if degree == 1:
        return base
    if degree > MOST_DEGREE:
        raise InputError(f"{option('degree')} is {degree}; the limit is {MOST_DEGREE}.")
    names = [number.column for number in base.numbers]
    count = math.comb(len(names) + degree, degree) - 1 if interactions else len(names) * degree
    what = f"Degree {degree} makes {count:,} terms of {len(names):,} columns."
    what += f" On {n_rows:,} rows they"
    size = 8 * n_rows * count
    require_memory(size, what)
    if count > MOST_PRODUCTS:
        limit = f"the limit is {MOST_PRODUCTS:,} terms"
        raise InputError(f"{what} would take {size / 1e9:,.1f} GB; {limit}.")
    added = []
    for total in range(2, degree + 1):
        powers = ((name,) * total for name in names)
        for columns in combinations_with_replacement(names, total) if interactions else powers:
            added.append(Term([_power(name, k) for name, k in Counter(columns).items()]))
    return Terms(base.numbers, base.categories, base.terms + added)


def _power(column: str, exponent: int) -> Number:
    if exponent == 1:
        return Number(column, column)
    quoted = column if column.isidentifier() else f"`{column}`"
    return Number(f"I({quoted} ** {exponent})", Apply("**", [column, float(exponent)]))
