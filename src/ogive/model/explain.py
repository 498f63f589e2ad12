"""Why each row got its score: what each term adds, against what it added on average in training."""

from collections.abc import Iterator
from dataclasses import dataclass, field
from itertools import chain

import numpy as np

from ogive._util.arrays import Array, Floats
from ogive._util.checks import require_count
from ogive.model.averaging import averaged_predictors, effect_variances
from ogive.model.families.base import Family
from ogive.model.terms.design import Terms
from ogive.model.terms.inputs import Inputs

_CHUNK_ENTRIES = 2**21
LEAST_CONTRIBUTION = 1e-9  # anything smaller is rounding, and no adverse reason


@dataclass(frozen=True, eq=False)
class Explanation:
    """`baseline + contributions.sum(axis=1)` is the model's `decision_function`.

    `contributions` has a row for each row and a column for each of `terms`. They are on the link's
    scale, which under a logit is log-odds. With several classes, it and `baseline` have a last axis
    for `classes`. A row that cannot be scored has NaN for the terms at fault.
    """

    terms: list[str]
    classes: list[str]
    baseline: float | Floats
    contributions: Floats = field(repr=False)


@dataclass(frozen=True, eq=False)
class Reasons:
    """For each row, columns' names and their contributions to the linear predictor, largest first.

    A row that cannot be scored, or has too few reasons, has None and NaN.
    """

    columns: Array
    contributions: Floats


class Summands:
    """What adds up to the scores of some rows.

    Random effects and then an offset come last, and are not centred. Where the family shares its
    slopes, the scores `are_parallel`: each summand is the same in all of them.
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
        self.terms, self.inputs, self._offset = terms, inputs, offset
        self._coef = coef
        self._link = family.link
        self.baseline = coef @ means
        self.are_parallel = family.shares_slopes
        averages = (coef[:, at] @ means[at] for at in terms.slices)
        self._tables = list(zip(terms.terms, terms.prepared(coef).lookups, averages, strict=True))
        self.names = [term.name for term in self.terms.terms]
        self.columns = [term.variables() for term in self.terms.terms]
        self.names += [grouping.label for grouping in terms.random]
        self.columns += [[grouping.name] for grouping in terms.random]
        if offset is not None:
            self.names.append(f"offset({offset[0]})")
            self.columns.append([offset[0]])

    def chunks(self) -> Iterator[slice]:
        """Runs of rows whose contributions take little memory."""
        step = max(256, _CHUNK_ENTRIES // max(1, len(self.names) * len(self.baseline)))
        return (slice(low, low + step) for low in range(0, self.inputs.n_rows, step))

    def of(self, rows: slice) -> Iterator[Floats]:
        """Each summand in some rows, with a column for each score."""
        some = self.inputs.take(rows)
        for term, lookup, average in self._tables:
            with np.errstate(invalid="ignore", over="ignore"):
                values = self.terms.contribution(term, lookup, some) - average
            yield np.where(np.isfinite(values), values, np.nan)
        offsets = [] if self._offset is None else [self._offset[1][rows, None]]
        if self.terms.random:
            yield from self._of_groupings(
                some, sum(offsets, self.terms.linear_predictors(some, self._coef))
            )
        yield from offsets

    def _of_groupings(self, inputs: Inputs, scores: Floats) -> Iterator[Floats]:
        """Each grouping's effects, and its share of what averaging over unknown effects changes."""
        variances = effect_variances(self.terms, inputs)
        whole = variances.sum(axis=0)
        with np.errstate(invalid="ignore"):
            averaged = averaged_predictors(scores[:, 0], whole, self._link)
            shifts = variances / whole * (averaged - scores[:, 0])
        for effects, shift in zip(self.terms.random_parts(inputs), shifts, strict=True):
            yield effects + np.where(np.isfinite(shift), shift, 0.0)[:, None]


def explain(parts: Summands, classes: list[str]) -> Explanation:
    """Split each row's scores into a baseline and a contribution from each term."""
    values = np.empty((parts.inputs.n_rows, len(parts.names), len(parts.baseline)))
    for rows in parts.chunks():
        for j, part in enumerate(parts.of(rows)):
            values[rows, j] = part
    if len(parts.baseline) == 1:
        return Explanation(parts.names, classes, float(parts.baseline[0]), values[..., 0])
    return Explanation(parts.names, classes, parts.baseline, values)


def reasons(parts: Summands, count: int, sign: int = 0) -> Reasons:
    """The `count` columns that pushed each row hardest: either way, or only with one `sign`.

    Columns share a term equally. A push is towards the positive class, or a higher one; with
    several unordered classes, towards the predicted one and against the others' mean.
    """
    require_count("The number of reasons", count, 1)
    index = {name: j for j, name in enumerate(dict.fromkeys(chain(*parts.columns)))}
    names, outputs = np.array([*index, None], dtype=object), len(parts.baseline)
    shape = parts.inputs.n_rows, min(count, len(index))
    found = Reasons(np.empty(shape, dtype=object), np.empty(shape))
    for rows in parts.chunks():
        totals = np.zeros((len(index), len(found.contributions[rows]), outputs))
        for columns, part in zip(parts.columns, parts.of(rows), strict=True):
            for name in columns:
                totals[index[name]] += part / len(columns)
        pushes = totals[..., 0].T
        if outputs > 1 and not parts.are_parallel:
            winners = (parts.baseline + totals.sum(axis=0)).argmax(axis=1)
            towards = totals[:, np.arange(len(winners)), winners]
            pushes = ((outputs * towards - totals.sum(axis=2)) / (outputs - 1)).T
        sizes = sign * pushes if sign else np.abs(pushes)
        order = np.argsort(-sizes, axis=1, kind="stable")[:, :count]
        is_empty = np.isnan(pushes).any(axis=1, keepdims=True)
        is_empty = is_empty | (
            (np.take_along_axis(sizes, order, axis=1) <= LEAST_CONTRIBUTION) & bool(sign)
        )
        found.columns[rows] = names[np.where(is_empty, -1, order)]
        found.contributions[rows] = np.where(is_empty, np.nan, np.take_along_axis(pushes, order, axis=1))
    return found
