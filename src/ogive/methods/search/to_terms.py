"""Converting the term search's fitted smooths to the ordinary terms of a model.

A *smooth* is one additive part of the model, on a *grid*: the knots or levels (the *nodes*) of one
column or two. The smooths on one grid are summed to a table of values at its nodes. Each table
becomes one term that gives the same values. The model then predicts, saves and exports like any
other.
"""

from collections.abc import Iterator, Sequence
from functools import reduce

import numpy as np

from ogive._util.arrays import Floats
from ogive.methods.search.axes import CONSTANT, Axis, ColumnAxes, Grid
from ogive.methods.search.rows import Rows
from ogive.methods.search.smooths import Smooth, node_values
from ogive.model.terms.design import Terms
from ogive.model.terms.encoders.base import DenseEncoder
from ogive.model.terms.factors import Category, Curve, Factor, MissingIndicator, Term

#: A term, its coefficients of shape (design columns, linear predictors), and its columns' means.
FittedTerm = tuple[Term, Floats, Floats]


def name_of(grid: Grid, curved: bool) -> str:
    """The name of a grid's term: "age", "curve(age)" or "age:plan"."""
    name = ":".join(axis.column for axis in grid)
    return f"curve({name})" if curved and len(grid) == 1 else name


def as_terms(
    columns: Sequence[ColumnAxes], smooths: Sequence[Smooth], rows: Rows
) -> tuple[Terms, Floats, Floats]:
    """The model's terms, its coefficients, and the training means of its design's columns.

    The coefficients have shape (linear predictors, 1 + design columns). Each input column's terms
    come in turn, and then the interactions.
    """
    tables = node_values(smooths)
    intercept = tables.pop((CONSTANT,))[0]
    added = {smooth.grid for smooth in smooths if smooth.added}
    shares = rows.weights[:, None] / rows.weights.sum()

    def term_of(grid: Grid, indicator: MissingIndicator | None = None) -> FittedTerm:
        table = tables.pop(grid)
        mass = rows.on(grid).node_sums(shares)[:, 0]
        if grid in added:
            factors, bases = zip(*_spanning_factors(grid, table), strict=True)
        else:
            factor, basis = _straight_factor(grid[0], indicator)
            factors = (factor,)
            bases = (basis,)
        term = Term(list(factors))
        if bases[0] is None and len(grid) == 1:  # a category has a coefficient for each node
            return term, table, mass
        design = _design_at_nodes(grid, bases)
        if grid in added:
            return term, np.linalg.lstsq(design, table)[0], mass @ design
        # A line or an indicator has the customary slope, and the intercept takes the rest.
        slope = (table[-1:] - table[:1]) / (design[-1] - design[0])
        intercept[:] += table[0] - design[0] @ slope
        return term, slope, mass @ design

    fitted = []
    for column in columns:
        if column.fine:
            fitted.append(term_of((column.fine,)))
        else:
            fitted.append(_constant_term(column, rows.n_linear_predictors))
        for axis, indicator in column.missing_indicators.items():
            fitted.append(term_of((axis,), indicator))
    fitted += [term_of(pair) for pair in list(tables)]
    term_list, coefs, means = zip(*fitted, strict=True)
    terms = Terms([column.source for column in columns], list(term_list))
    return terms, np.vstack([intercept, *coefs]).T.copy(), np.concatenate([[1.0], *means])


def _design_at_nodes(grid: Grid, bases: Sequence[Floats | None]) -> Floats:
    """A term's design columns at each node, given each factor's; None stands for a category's."""
    matrices = [
        np.eye(axis.size) if basis is None else basis
        for axis, basis in zip(grid, bases, strict=True)
    ]
    product = reduce(np.kron, matrices)
    # A term's first factor varies fastest, and a grid's last axis.
    widths = [matrix.shape[1] for matrix in matrices]
    return product.reshape(len(product), *widths).reshape(len(product), -1, order="F")


def _straight_factor(
    axis: Axis, indicator: MissingIndicator | None
) -> tuple[Factor, Floats | None]:
    """The factor of a line, category or indicator, and its values at the nodes.

    A category has None for those values.
    """
    if indicator is not None:
        return indicator, np.array([[0.0], [1.0]])
    if axis.knots is None:
        return Category(axis.column, axis.column), None
    ends = axis.knots[[0, -1]]
    return _curve(axis.column, axis.column, ends, ends[:, None]), axis.knots[:, None]


def _constant_term(column: ColumnAxes, n_linear_predictors: int) -> FittedTerm:
    """A term with no effect, by which a constant column keeps its place among the inputs."""
    factor: Factor = Category(column.name, column.name)
    if isinstance(column.source, DenseEncoder):
        factor = Curve(column.name, column.name, [], [0.0], [[[1.0]]])
    return Term([factor]), np.zeros((1, n_linear_predictors)), np.ones(1)


def _spanning_factors(grid: Grid, table: Floats) -> Iterator[tuple[Factor, Floats | None]]:
    """For each axis, a factor with the fewest columns that span the table, and its node values.

    They come from a singular value decomposition. The curve of a two-class model is thus one
    column, and so is each side of a plain product.
    """
    tensor = table.reshape(*(axis.size for axis in grid), -1)
    for k, axis in enumerate(grid):
        if axis.knots is None:
            yield Category(axis.column, axis.column), None
            continue
        unfolded = np.moveaxis(tensor, k, 0).reshape(axis.size, -1)
        vectors, singular_values, right_vectors = np.linalg.svd(unfolded, full_matrices=False)
        rank = max(1, int((singular_values > 1e-11 * singular_values[0]).sum()))
        basis = vectors[:, :rank] * np.copysign(singular_values[0] or 1.0, right_vectors[:rank, 0])
        yield _curve(name_of((axis,), len(grid) == 1), axis.column, axis.knots, basis), basis


def _curve(name: str, column: str, knots: Floats, values: Floats) -> Curve:
    """The factor with these `values` at the knots: linear between them, and level beyond."""
    slopes = np.pad(np.diff(values, axis=0) / np.diff(knots)[:, None], ((1, 1), (0, 0)))
    pieces = np.stack([np.vstack([values[0], values]).T, slopes.T], axis=-1)
    return Curve(name, column, knots.tolist(), [float(knots[0]), *knots.tolist()], pieces.tolist())
