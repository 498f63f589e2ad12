"""One block of rows: their cells, classes and weights, and the roles of the columns."""

from collections.abc import Iterable
from dataclasses import dataclass, field, replace
from itertools import chain
from typing import Any

import numpy as np

from ogive._util.arrays import Array, Floats, Ints, Mask
from ogive._util.diagnostic import Diagnostic
from ogive._util.errors import InputError, option
from ogive.inference.sampling_units import SamplingUnits
from ogive.model.families.memberships import (
    GroupMembership,
    Membership,
    SetMembership,
    Trials,
    is_nested,
)
from ogive.model.model import Model, ModelSpecification
from ogive.model.terms.design import Terms
from ogive.model.terms.factors import Curve, Number, evaluate
from ogive.model.terms.inputs import Inputs
from ogive.model.terms.matrix import Matrix, matrix_design
from ogive.numerics.kernels.threads import each
from ogive.numerics.kernels.vectors import looked_up
from ogive.solve.objectives.data import Block
from ogive.tables.columns import Levels, Numbers
from ogive.tables.notes import DropCause, DroppedRows
from ogive.tables.summaries import Summary, summarise
from ogive.tables.table import Table

_DESCRIBING = (
    "weights",
    "sampling_weights",
    "offset",
    "cluster",
    "matched",
    "strata",
    "imputations",
)
#: Columns by name, and whether each is to be read as levels whatever its cells show.
ColumnSelection = dict[str, bool]


@dataclass(frozen=True)
class Roles:
    """Each is the name of a column, or several. A bare array of classes has none."""

    target: str | None = None
    weights: str | None = None
    sampling_weights: str | None = None
    offset: str | None = None
    cluster: str | None = None
    matched: str | None = None
    strata: str | None = None
    imputations: str | None = None
    #: The columns of each grouping that has random effects.
    groups: tuple[tuple[str, ...], ...] = ()
    #: A column within whose levels results are wanted. It may be a predictor too.
    by: str | None = None
    #: The column whose later rows are held out. It is a predictor only where a formula names it.
    period: str | None = None
    ignore: tuple[str, ...] = ()
    categorical: tuple[str, ...] = ()
    row_names: str | None = None

    def __post_init__(self) -> None:
        for role in (*_DESCRIBING, "by"):
            if not isinstance(getattr(self, role), str | None):
                raise InputError(f"{option(role)} must be the name of a column.")

    @property
    def design_columns(self) -> list[str]:
        """The columns that describe the rows, and so are not predictors."""
        named = [name for role in _DESCRIBING if (name := getattr(self, role)) is not None]
        return [*dict.fromkeys([*named, *chain(*self.groups)])]

    @property
    def carried_columns(self) -> list[str]:
        """The columns that every block of rows needs, beside the target's and the predictors."""
        others = (name for name in (self.by, self.period) if name is not None)
        return [*dict.fromkeys([*self.design_columns, *others])]

    @property
    def groups_rows(self) -> bool:
        """Whether some role says which rows belong together."""
        return bool(self.cluster or self.matched or self.strata or self.groups)

    def candidate_predictors(self, names: Iterable[str]) -> list[str]:
        """The columns that have no other role, and so can be predictors."""
        claimed = {self.target, self.row_names, self.period, *self.ignore, *self.design_columns}
        return [name for name in names if name not in claimed]


@dataclass(frozen=True, eq=False)
class Observations:
    """`cells` is a table, or a bare matrix of numbers. There may be no rows left."""

    cells: Any
    outcome: Levels
    weights: Floats | None = None
    #: Whether a weight is a number of observations. Otherwise each row is one.
    are_counts: bool = True
    #: What resampling keeps whole: clusters, sampling units, matched sets or groups.
    clusters: Ints | None = None
    #: How many rows were dropped, by cause.
    dropped: dict[DropCause, int] = field(default_factory=dict)
    #: Whether a row of the table may be here more than once.
    is_split: bool = False
    #: Where it is here for its successes and for its failures: how many rows it stands for.
    repeats: Floats | None = None
    #: The stratum of each of a survey's sampling units, also of those that have no row here.
    strata: Ints | None = None

    def __len__(self) -> int:
        return len(self.labels)

    @property
    def n_table_rows(self) -> int:
        """How many of the table's rows these are."""
        return len(np.unique(self.table.row_indices())) if self.is_split else len(self)

    @property
    def table(self) -> Table:
        """The cells, for work that needs named columns."""
        assert isinstance(self.cells, Table)
        return self.cells

    @property
    def labels(self) -> Ints:
        """Each row's class, as an index."""
        return self.outcome.codes

    @property
    def counts(self) -> Floats:
        """How many observations each row is."""
        if self.weights is None:
            return np.ones(len(self))
        return self.weights if self.are_counts else np.sign(self.weights)

    def numbered_clusters(self) -> Ints | None:
        """Each row's cluster, numbered from 0."""
        return None if self.clusters is None else np.unique(self.clusters, return_inverse=True)[1]

    def sampling_units(self, by_table_row: bool) -> SamplingUnits:
        """The clusters; or else each row of counts if `by_table_row`, or each observation."""
        if self.clusters is not None:
            return SamplingUnits.of_clusters(self.clusters, self.strata)
        if self.repeats is not None and (by_table_row or not self.are_counts):
            return SamplingUnits.of_trials(Trials(self.table.row_indices(), self.repeats))
        return SamplingUnits.of_rows(self.counts)

    def sets(self, column: str) -> SetMembership:
        """Weights that are the same throughout each set count sets. Others count members."""
        codes, weights = self.table.levels(column).codes, self.weights if self.are_counts else None
        if weights is not None and self.repeats is None and is_nested(codes + 1, weights):
            weights = None
        return SetMembership(codes, weights)

    def take(self, rows: Ints) -> "Observations":
        """Some rows of a table."""
        arrays = {name: getattr(self, name) for name in ("weights", "clusters", "repeats")}
        taken = {name: array[rows] for name, array in arrays.items() if array is not None}
        return replace(self, cells=self.table.take(rows), outcome=self.outcome.take(rows), **taken)

    def without(self, unwanted: Mask, cause: DropCause) -> "Observations":
        """Drop rows, and count them under their cause."""
        rows = self.take(np.flatnonzero(~unwanted)) if unwanted.any() else self
        return replace(rows, dropped=self.dropped | {cause: self.n_table_rows - rows.n_table_rows})

    def labelled(self, target: str) -> "Observations":
        """The rows that have a class and some weight."""
        rows = self.without(self.outcome.is_missing, DropCause("missing_value", (target,)))
        if rows.weights is None:
            return rows
        return rows.without(~(rows.weights > 0), DropCause("no_weight"))

    def complete(self, columns: ColumnSelection) -> "Observations":
        """The rows without a gap in these columns."""
        gaps = np.logical_or.reduce([cells.is_missing for cells in self.typed(columns).values()])
        return self.without(gaps, DropCause("missing_predictor", tuple(columns)))

    def with_classes(self, known: Levels) -> "Observations":
        """The rows that have a known class, numbered as there."""
        if known.levels == self.outcome.levels:
            return self
        place = {level: k for k, level in enumerate(known.levels)}
        recode = np.array([place.get(level, -1) for level in self.outcome.levels], np.int32)
        codes = looked_up(recode, self.labels)
        rows = replace(self, outcome=replace(known, codes=codes))
        return rows.without(codes < 0, DropCause("unknown_class"))

    def typed(self, columns: ColumnSelection) -> dict[str, Numbers | Levels]:
        """Some columns, as their cells or the user say they are."""
        return {
            name: self.table.levels(name) if as_levels else self.table.column(name)
            for name, as_levels in columns.items()
        }

    def summaries(self, columns: ColumnSelection) -> dict[str, Summary]:
        """Their summaries."""
        cells = list(self.typed(columns).values())
        found = each(lambda column: summarise(column, self.weights), cells, len(self) > 20_000)
        return dict(zip(columns, found, strict=True))

    def weighted(self, factors: Floats | None) -> Floats | None:
        """Each row's weight times any factor of its class."""
        if factors is None:
            return self.weights
        return looked_up(factors, self.labels) * (1.0 if self.weights is None else self.weights)

    def linear_predictors(self, model: Model, inputs: Inputs) -> Floats:
        """A model's, given each matched set's number of cases."""
        column = model.groups.conditioned_on
        known = None if column is None else (self.sets(column), self.labels)
        return model.table_linear_predictors(self.table, inputs, known)

    def block(
        self, model_spec: ModelSpecification, factors: Floats | None = None, is_whole: bool = True
    ) -> Block:
        """The rows under a model's terms."""
        memberships: tuple[Membership, ...] = ()
        if isinstance(model_spec.features, Matrix):
            design = matrix_design(model_spec.features.cells(self.cells))
        elif (matrix := self._as_design(model_spec)) is not None:
            design = matrix_design(matrix)
        else:
            inputs = model_spec.features.read(self.table)
            _require_defined(model_spec.features, inputs, self.table)
            design = model_spec.features.design(inputs, is_whole)
            memberships = self._memberships(model_spec, inputs)
        offset = None if model_spec.offset is None else self.table.numbers(model_spec.offset)
        family = model_spec.groups.likelihood_family(model_spec.family)
        return Block(design, self.labels, family, self.weighted(factors), offset, memberships)

    def _as_design(self, model_spec: ModelSpecification) -> Array | None:
        matrix = self.table.as_matrix(model_spec.terms.number)
        return matrix if matrix is not None and model_spec.terms.are_plain_numbers else None

    def _memberships(
        self, model_spec: ModelSpecification, inputs: Inputs
    ) -> tuple[Membership, ...]:
        """Each row's matched set; or else its groups, and the row of counts that it comes from."""
        if (column := model_spec.groups.conditioned_on) is not None:
            return (self.sets(column),)
        memberships: list[Membership] = [
            GroupMembership(inputs.codes[term.label], columns, term.name, term.label)
            for term, columns in model_spec.terms.random_columns(inputs)
        ]
        if self.repeats is not None:
            memberships.append(Trials(self.table.row_indices(), self.repeats))
        return tuple(memberships)


def dropped_row_notes(counts: dict[DropCause, int], n_left: int) -> list[Diagnostic]:
    """A note on the rows that were dropped for each cause. Raises InputError if none is left."""
    counts = {cause: count for cause, count in counts.items() if count}
    if not n_left:
        raise InputError(f"No rows are left after dropping those {' or '.join(map(str, counts))}.")
    return [DroppedRows(count, cause, columns=cause.columns) for cause, count in counts.items()]


def _require_defined(terms: Terms, inputs: Inputs, table: Table) -> None:
    """Refuse a row in which a factor has no value, such as the logarithm of zero."""
    every = chain(terms.terms, *(grouping.terms for grouping in terms.random))
    factors = {f.name: f for term in every for f in term.factors}
    for factor in factors.values():
        if isinstance(factor, Number | Curve) and not isinstance(factor.expression, str):
            bad = ~np.isfinite(evaluate(factor.expression, inputs))
            if bad.any():
                row = int(bad.argmax())
                where = ", ".join(
                    f"{c!r} is {inputs.numbers[c][row]:g}"
                    for c in factor.columns()
                    if c in inputs.numbers
                )
                raise InputError(
                    f"{factor.name} has no finite value in {table.where(row)}, where {where}."
                )
