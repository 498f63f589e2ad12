"""Explaining predictions: what each term contributes to each row's linear predictor.

A term's contribution is its value in the row less its mean in training. With the baseline, which is
the intercept plus those means, the contributions add up to the row's linear predictor. `explain`
lists them all, and `reasons` ranks the largest by column.
"""

from collections.abc import Iterator
from dataclasses import dataclass, field
from itertools import chain
from typing import Final

import numpy as np

from ogive._util.arrays import Array, Floats
from ogive._util.checks import require_count
from ogive.model.averaging import averaged_columns, effect_variances
from ogive.model.families.base import Family
from ogive.model.terms.design import Terms
from ogive.model.terms.factors import Term
from ogive.model.terms.inputs import Inputs

_CHUNK_ENTRIES: Final = 2**21
#: Words that always come together tie, to so many decimals. The longest of them says the most.
TIED_DECIMALS: Final = 5
LEAST_CONTRIBUTION: Final = 1e-9  # anything smaller is rounding, and no adverse reason


@dataclass(frozen=True, eq=False)
class Explanation:
    """`baseline + contributions.sum(axis=1)` is the model's `decision_function`.

    `contributions` has a row for each row and a column for each of `terms`. They are on the link's
    scale, which under a logit is log-odds. With several linear predictors, named in `classes`, it
    and `baseline` have a last axis for them. A row that cannot be predicted has NaN for the terms
    at fault.
    """

    terms: list[str]
    classes: list[str]
    baseline: float | Floats
    contributions: Floats = field(repr=False)


@dataclass(frozen=True, eq=False)
class Reasons:
    """For each row, the columns that contribute most to its linear predictor, largest first.

    `columns` has their names and `contributions` the amounts, each of shape (rows, reasons). A row
    that cannot be predicted, or has too few reasons, has None and NaN.
    """

    columns: Array
    contributions: Floats


class Summands:
    """The contributions that, with `baseline`, add up to some rows' linear predictors.

    They are computed on demand, a chunk of rows at a time. `names` has each one's name, and
    `columns` the columns that it reads. The terms come first. Random effects and then an offset
    come last, and are not centred. Where the family shares its slopes, the linear predictors
    `are_parallel`: each term's contribution is the same in all of them.
    """

    def __init__(
        self,
        terms: Terms,
        coef: Floats,
        means: Floats,
        inputs: Inputs,
        offset: tuple[str, Floats] | None,
        family: Family,
    ) -> None:
        self.terms = terms
        self.inputs = inputs
        self._offset = offset
        self._coef = coef
        self._family = family
        self.baseline = coef @ means
        self.are_parallel = family.shares_slopes
        averages = (coef[:, at] @ means[at] for at in terms.slices)
        self._lookups = list(zip(terms.terms, terms.prepared(coef).lookups, averages, strict=True))
        #: The terms that are sparse blocks, each with its coefficients by design column.
        self.blocks = terms.prepared(coef).blocks
        self.names = [term.name for term in self.terms.terms]
        self.columns = [term.variables() for term in self.terms.terms]
        self.names += [grouping.label for grouping in terms.random]
        self.columns += [[grouping.name] for grouping in terms.random]
        if offset is not None:
            self.names.append(f"offset({offset[0]})")
            self.columns.append([offset[0]])

    def chunks(self) -> Iterator[slice]:
        """Slices of the rows, each so short that its contributions take little memory."""
        step = max(256, _CHUNK_ENTRIES // max(1, len(self.names) * len(self.baseline)))
        return (slice(low, low + step) for low in range(0, self.inputs.n_rows, step))

    def of(self, rows: slice) -> Iterator[Floats]:
        """Each contribution in some rows, of shape (rows, linear predictors) or (rows, 1)."""
        inputs = self.inputs.take(rows)
        for term, lookup, average in self._lookups:
            with np.errstate(invalid="ignore", over="ignore"):
                values = self.terms.contribution(term, lookup, inputs) - average
            yield np.where(np.isfinite(values), values, np.nan)
        offsets = [] if self._offset is None else [self._offset[1][rows, None]]
        if self.terms.random:
            yield from self._of_groupings(
                inputs, sum(offsets, self.terms.linear_predictors(inputs, self._coef))
            )
        yield from offsets

    def _of_groupings(self, inputs: Inputs, eta: Floats) -> Iterator[Floats]:
        """Each random term's effects, plus its share of the shift from averaging unknown ones."""
        variances = effect_variances(self.terms, inputs)
        total_variances = variances.sum(axis=0)
        with np.errstate(invalid="ignore"):
            averaged = averaged_columns(eta, total_variances, self._family)
            shifts = (variances / total_variances)[..., None] * (averaged - eta)
        for effects, shift in zip(self.terms.random_parts(inputs), shifts, strict=True):
            yield effects + np.where(np.isfinite(shift), shift, 0.0)


def explain(summands: Summands, classes: list[str]) -> Explanation:
    """Split each row's linear predictors into a baseline and each term's contribution.

    `classes` has the name of each linear predictor.
    """
    values = np.empty((summands.inputs.n_rows, len(summands.names), len(summands.baseline)))
    for rows in summands.chunks():
        for j, part in enumerate(summands.of(rows)):
            values[rows, j] = part
    if len(summands.baseline) == 1:
        return Explanation(summands.names, classes, float(summands.baseline[0]), values[..., 0])
    return Explanation(summands.names, classes, summands.baseline, values)


def reasons(summands: Summands, count: int, sign: int = 0) -> Reasons:
    """The `count` columns that contribute most to each row's prediction.

    A term's contribution is shared equally among its columns. It is measured towards the positive
    class, or a higher one; with several unordered classes, towards the predicted one and against
    the others' mean. With a `sign` of 1 or -1 only contributions of that sign count; with 0, they
    are ranked by absolute value. A sparse block is not one reason: each of its design columns is,
    under a name such as ``notes[cancel]``.
    """
    require_count("The number of reasons", count, 1)
    terms = summands.terms
    index = {name: j for j, name in enumerate(dict.fromkeys(chain(*summands.columns)))}
    whole = [name for name in index if name not in terms.sparse]
    n_candidates = len(whole) + sum(encoder.width for encoder in terms.sparse.values())
    shape = summands.inputs.n_rows, min(count, n_candidates)
    result = Reasons(np.empty(shape, dtype=object), np.empty(shape))
    for rows in summands.chunks():
        n_rows = len(result.contributions[rows])
        by_column = np.zeros((len(index), n_rows, len(summands.baseline)))
        for columns, contribution in zip(summands.columns, summands.of(rows), strict=True):
            for name in columns:
                by_column[index[name]] += contribution / len(columns)
        directions = _directions(summands, by_column.sum(axis=0))
        contributions = np.vecdot(by_column[[index[name] for name in whole]], directions).T
        names = np.broadcast_to(np.array(whole, dtype=object), contributions.shape)
        is_unpredicted = np.isnan(contributions).any(axis=1, keepdims=True)
        for term, lookup in summands.blocks:
            entries = _largest_entries(summands, term, lookup, rows, directions, shape[1], sign)
            names = np.hstack([names, entries.columns])
            contributions = np.hstack([contributions, entries.contributions])

        sizes = sign * contributions if sign else np.abs(contributions)
        order = np.argsort(-sizes, axis=1, kind="stable")[:, : shape[1]]  # NaN comes last
        largest = np.take_along_axis(contributions, order, axis=1)
        is_empty = is_unpredicted | np.isnan(largest)
        if sign:
            is_empty |= sign * largest <= LEAST_CONTRIBUTION
        result.columns[rows] = np.take_along_axis(names, order, axis=1)
        result.columns[rows][is_empty] = None
        result.contributions[rows] = np.where(is_empty, np.nan, largest)
    return result


def _directions(summands: Summands, totals: Floats) -> Floats:
    """For each row, the weights on its linear predictors by which a contribution is measured.

    `totals` are the rows' summed contributions. Both have the shape (rows, linear predictors).
    """
    n_linear_predictors = len(summands.baseline)
    identity = np.eye(n_linear_predictors)
    if n_linear_predictors == 1 or summands.are_parallel:
        return np.broadcast_to(identity[0], totals.shape)
    predicted = (summands.baseline + totals).argmax(axis=1)
    return np.asarray((n_linear_predictors * identity[predicted] - 1) / (n_linear_predictors - 1))


def _largest_entries(
    summands: Summands,
    term: Term,
    lookup: Floats,
    rows: slice,
    directions: Floats,
    count: int,
    sign: int,
) -> Reasons:
    """The `count` entries of a sparse block that contribute most in each of some rows."""
    (column,) = term.variables()
    block = summands.inputs.block(column, len(lookup))[rows]
    row_of = block.row_of_entries()
    amounts = block.values * np.vecdot(lookup[block.columns], directions[row_of])
    labels = summands.terms.sparse[column].labels()
    lengths = np.fromiter(map(len, labels), np.intp)[block.columns]
    sizes = (sign * amounts if sign else np.abs(amounts)).round(TIED_DECIMALS)
    ranked = np.lexsort([-lengths, -sizes, row_of])
    ranks = np.arange(len(ranked)) - block.starts[row_of]
    kept = ranked[ranks < count]
    places = row_of[kept], ranks[ranks < count]

    entries = Reasons(np.full((len(block), count), None), np.full((len(block), count), np.nan))
    entries.columns[places] = [f"{column}[{labels[j]}]" for j in block.columns[kept].tolist()]
    entries.contributions[places] = amounts[kept].round(12)  # so that ties keep this order
    return entries
