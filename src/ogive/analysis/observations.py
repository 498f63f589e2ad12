"""A table's rows with their classes and weights."""

from dataclasses import dataclass, replace

import numpy as np

from ogive.analysis.options import Options
from ogive.arrays import Array, Floats, Ints, Mask
from ogive.checks import MOST_CLASSES
from ogive.design import Design
from ogive.errors import InputError
from ogive.objectives import Dataset
from ogive.tables import Label, Levels, Table, read_table
from ogive.tables.spelling import listed

_MOST_NUMERIC_CLASSES = 20
_AFFIRMATIVE = {"yes", "y", "true", "t", "1", "+1", "1.0"}


@dataclass(frozen=True)
class Observations:
    """`outcome` has a code for each row. `remarks` is shared with the table."""

    table: Table
    target: str
    outcome: Levels
    weights: Floats | None

    def __len__(self) -> int:
        return len(self.table)

    @property
    def remarks(self) -> list[str]:
        """What has been decided or noticed so far."""
        return self.table.remarks

    @property
    def total_weight(self) -> float:
        """The number of observations that the rows stand for."""
        return float(len(self) if self.weights is None else self.weights.sum())

    def take(self, rows: Ints) -> "Observations":
        """Some of the rows."""
        weights = None if self.weights is None else self.weights[rows]
        return Observations(self.table.take(rows), self.target, self.outcome.take(rows), weights)

    def without(self, unwanted: Mask, why: str) -> "Observations":
        """Drop rows, and say how many and why."""
        if not (dropped := int(unwanted.sum())):
            return self
        if dropped == len(self):
            raise InputError(f"No rows are left after dropping those {why}.")
        self.remarks.append(f"Dropped {dropped:,} row{'s' * (dropped > 1)} {why}.")
        return self.take(np.flatnonzero(~unwanted))

    def usable(self) -> "Observations":
        """The rows that have a class and some weight."""
        rows = self.without(self.outcome.gaps, f"without a value of {self.target!r}")
        if rows.weights is None:
            return rows
        return rows.without(~(rows.weights > 0), "whose weight is zero or missing")

    def with_present_classes(self) -> "Observations":
        """Forget classes that no row has. Two must remain."""
        outcome = self.outcome
        present = np.bincount(outcome.codes, minlength=len(outcome.levels)) > 0
        kept = np.flatnonzero(present)
        if len(kept) < 2:
            raise InputError(
                f"The target {self.target!r} has only one class, {outcome.levels[kept[0]]!r}, in "
                "the rows used. A fit needs two or more."
            )
        if len(kept) == len(present):
            return self
        lost = [level for level, there in zip(outcome.levels, present, strict=True) if not there]
        self.remarks.append(f"No row that is used has the class {listed(lost)}.")
        codes = (np.cumsum(present, dtype=np.int32) - 1)[outcome.codes]
        levels, labels = (tuple(side[k] for k in kept) for side in (outcome.levels, outcome.labels))
        return replace(self, outcome=Levels(codes, levels, labels))  # type: ignore[arg-type]

    def with_classes_of(self, other: "Observations") -> "Observations":
        """The rows whose class `other` has, numbered as there."""
        known = other.outcome.levels
        recode = [known.index(level) if level in known else -1 for level in self.outcome.levels]
        codes = np.array(recode, np.int32)[self.outcome.codes]
        rows = replace(self, outcome=replace(other.outcome, codes=codes))
        return rows.without(codes < 0, "of a class that no training row has")

    @property
    def classes(self) -> Array:
        """The labels, as the table typed them."""
        return np.array(self.outcome.labels)

    def clusters(self, column: str | None) -> Ints | None:
        """Each row's cluster, numbered from 0."""
        if column is None:
            return None
        return np.unique(self.table.levels(column).codes, return_inverse=True)[1]

    def dataset(self, design: Design, positive: int, offset: str | None = None) -> Dataset:
        """The rows under a design. Of two classes, the positive one is numbered 1."""
        labels = self.outcome.codes if positive else 1 - self.outcome.codes
        shifts = None if offset is None else self.table.numbers(offset)
        return Dataset(design, labels, len(self.outcome.levels), self.weights, shifts)


def observe(table: Table, target: str, options: Options) -> Observations:
    """The rows that have a target and a weight."""
    outcome = table.levels(target)
    if target not in options.categorical:
        _refuse_continuous(target, outcome)
    if len(outcome.levels) > MOST_CLASSES:
        raise InputError(
            f"The target {target!r} has {len(outcome.levels):,} classes; "
            f"the limit is {MOST_CLASSES:,}."
        )
    if target in options.special_columns:
        raise InputError(f"The target {target!r} cannot also be a weight, offset or cluster.")
    column = options.weights or options.sampling_weights
    weights = None if column is None else read_weights(table, column, column == options.weights)
    rows = Observations(table, target, outcome, weights).usable()
    for lost in np.setdiff1d(outcome.codes[~outcome.gaps], rows.outcome.codes) if column else []:
        raise InputError(f"The weights of class {outcome.levels[lost]!r} are all zero.")
    if options.offset is not None:
        rows = rows.without(np.isnan(rows.table.numbers(options.offset)), "without an offset")
    if options.cluster is not None:
        rows = rows.without(rows.table.levels(options.cluster).gaps, "without a cluster")
    return rows.with_present_classes()


def read_weights(table: Table, column: str, counts: bool) -> Floats:
    """A column of weights, which must be whole if they are `counts`. Others get a mean of 1."""
    weights = table.numbers(column)
    for row in np.flatnonzero(weights < 0)[:1]:
        raise InputError(
            f"Weights cannot be negative, but {column!r} is {weights[row]:g} in {table.where(row)}."
        )
    for row in np.flatnonzero(weights % 1 > 0)[:1] if counts else []:
        raise InputError(
            f"--weights are counts, but {column!r} is {weights[row]:g} in {table.where(row)}. "
            "Survey weights go in --sampling-weights."
        )
    return weights if counts or not (weights > 0).any() else weights / weights[weights > 0].mean()


def _refuse_continuous(target: str, outcome: Levels) -> None:
    count = len(outcome.labels)
    numeric = all(isinstance(label, int | float) for label in outcome.labels)
    fractional = numeric and any(float(label) % 1 for label in outcome.labels)
    if (numeric and count > _MOST_NUMERIC_CLASSES) or (fractional and count > 2):
        kind = "continuous"
    elif count > max(_MOST_NUMERIC_CLASSES, len(outcome.codes) / 2):
        kind = "like an identifier"
    else:
        return
    raise InputError(
        f"The target {target!r} looks {kind}: it has {count:,} distinct values, such as "
        f"{listed(outcome.levels[:3])}. Logistic regression predicts classes. If these are "
        "classes, name the target in --categorical."
    )


def positive_class(rows: Observations, wanted: Label | None) -> int:
    """The wanted class, else the one that reads as yes, else the later one."""
    levels = rows.outcome.levels
    if wanted is None:
        affirms = [level.casefold() in _AFFIRMATIVE for level in levels]
        return 0 if affirms == [True, False] else 1
    if len(levels) > 2:
        raise InputError(
            f"--positive needs a target with two classes, and {rows.target!r} has {len(levels)}."
        )
    cell = read_table({"positive": [str(wanted)]}).levels("positive", levels)
    if cell.gaps[0] or (spelled := cell.levels[cell.codes[0]]) not in levels:
        raise InputError(
            f"The positive class {wanted!r} is not a value of {rows.target!r}, "
            f"whose classes are {listed(levels)}."
        )
    return levels.index(spelled)
