"""The terms of a model without a formula: each column's main effect, and any polynomial terms.

A column's *encoder* turns its cells into numbers or level codes. It also says which *factors* the
column enters with, such as a number and the indicator of its missing values: a factor here is one
operand of a term, and need not be categorical. The option `degree` adds the numbers' powers and
products.
"""

import math
from collections import Counter
from collections.abc import Collection, Mapping
from itertools import combinations_with_replacement
from typing import Final

from ogive._util.errors import InputError, option
from ogive._util.limits import require_memory
from ogive.model.terms.design import Terms
from ogive.model.terms.encoders import encoder_for
from ogive.model.terms.encoders.base import DenseEncoder, Policy
from ogive.model.terms.encoders.dates import DateEncoder
from ogive.model.terms.encoders.numbers import NumberEncoder
from ogive.model.terms.encoders.recency import RecencyEncoder
from ogive.model.terms.factors import Apply, Number, Term
from ogive.tables.columns import Numbers
from ogive.tables.summaries import Summary

MOST_DEGREE: Final = 30
MOST_PRODUCTS: Final = 200_000


def column_terms(
    summaries: Mapping[str, Summary], policy: Policy, as_typed: Collection[str] = ()
) -> Terms:
    """Learn each column's encoder from its summary, and make a term of each of its factors.

    `policy` says how to treat missing values, rare levels and reference levels. The columns in
    `as_typed` stay the numbers, dates or categories that the table took them for.
    """
    encoders = []
    terms = []
    for column, summary in summaries.items():
        encoder = encoder_for(summary, column in as_typed).learn(column, summary, policy)
        encoders.append(encoder)
        terms += [Term([factor]) for factor in encoder.factors(summary, policy)]
    return Terms(encoders, terms)


def encoder_of_cells(column: str, cells: Numbers, fill: float | None = None) -> DenseEncoder:
    """The encoder that reads a column as these cells were read.

    Missing values become the `fill`. So do special codes, such as -9 for "refused", which become 0
    if there is no `fill`.
    """
    codes = [code for group in cells.special for code in group]
    stand_in = fill if codes and fill else 0.0
    if cells.as_of is not None:
        return RecencyEncoder(
            column, fill, codes, stand_in, as_of=cells.as_of, day_first=cells.day_first
        )
    if cells.is_date:
        return DateEncoder(column, fill, codes, stand_in, cells.day_first)
    return NumberEncoder(column, fill, codes, stand_in)


def number_terms(names: Collection[str]) -> Terms:
    """`column_terms` for columns that are known to be numbers, with none missing."""
    return Terms([*map(NumberEncoder, names)], [Term([Number(name, name)]) for name in names])


def with_powers(base: Terms, degree: int, interactions: bool, n_rows: int) -> Terms:
    """Append the terms of degree 2 to `degree`, in the order of scikit-learn's expansion."""
    if degree == 1:
        return base
    if degree > MOST_DEGREE:
        raise InputError(f"{option('degree')} is {degree}; the limit is {MOST_DEGREE}.")
    names = list(base.number)  # the numeric variables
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
    return Terms(base.encoders, base.terms + added)


def _power(column: str, exponent: int) -> Number:
    """The factor for a power of a column, named as a formula would write it."""
    if exponent == 1:
        return Number(column, column)
    quoted = column if column.isidentifier() else f"`{column}`"
    return Number(f"I({quoted} ** {exponent})", Apply("**", [column, float(exponent)]))
