"""From fitted smooths to the terms that every model is made of."""

from collections.abc import Iterator, Sequence
from functools import reduce

import numpy as np

from ogive._util.arrays import Floats
from ogive.methods.search.axes import CONSTANT, Axis, ColumnAxes, Grid
from ogive.methods.search.rows import Rows
from ogive.methods.search.smooths import Smooth, coefficients, node_values
from ogive.model.terms.design import Terms
from ogive.model.terms.encoders.base import DenseEncoder
from ogive.model.terms.factors import Category, Curve, Factor, MissingIndicator, Term

#: A term, its coefficients for each score, and its design columns' means.
Made = tuple[Term, Floats, Floats]


def name_of(grid: Grid, curved: bool) -> str:
    """What the term of a column or pair is called."""
    name = ":".join(axis.column for axis in grid)
    return f"curve({name})" if curved and len(grid) == 1 else name


def as_terms(
    columns: Sequence[ColumnAxes], smooths: Sequence[Smooth], rows: Rows
) -> tuple[Terms, Floats, Floats]:
    """The terms, coefficients and training means. Each column has terms, then each pair."""
    tables = node_values(smooths, coefficients(smooths))
    intercept = tables.pop((CONSTANT,))[0]
    added = {smooth.grid for smooth in smooths if smooth.added}
    shares = rows.weights[:, None] / rows.weights.sum()

    def part(grid: Grid, gap: MissingIndicator | None = None) -> Made:
        table, mass = tables.pop(grid), rows.node_sums(grid, shares)[:, 0]
        if grid in added:
            factors, bases = zip(*_spanning(grid, table), strict=True)
        else:  # a line or an indicator has the customary coefficients, and the intercept the rest
            factors, bases = zip(_plain(grid[0], gap), strict=True)
        if bases[0] is None and len(grid) == 1:
            return Term(list(factors)), table, mass
        matrices = [np.eye(a.size) if b is None else b for a, b in zip(grid, bases, strict=True)]
        # A term's first factor varies fastest, and a grid's last axis.
        design = reduce(np.kron, matrices).reshape(len(table), *(m.shape[1] for m in matrices))
        design = design.reshape(len(table), -1, order="F")
        if grid in added:
            return Term(list(factors)), np.linalg.lstsq(design, table)[0], mass @ design
        slope = (table[-1:] - table[:1]) / (design[-1] - design[0])
        intercept[:] += table[0] - design[0] @ slope
        return Term(list(factors)), slope, mass @ design

    parts = []
    for column in columns:
        parts.append(part((column.fine,)) if column.fine else _idle(column, rows.outputs))
        parts += [part((axis,), gap) for axis, gap in column.gaps.items()]
    parts += [part(grid) for grid in list(tables)]
    made, coefs, means = zip(*parts, strict=True)
    terms = Terms([column.source for column in columns], list(made))
    return terms, np.vstack([intercept, *coefs]).T.copy(), np.concatenate([[1.0], *means])


def _plain(axis: Axis, gap: MissingIndicator | None) -> tuple[Factor, Floats | None]:
    """The factor of a column without a curve, and its values at the nodes unless a category's."""
    if gap is not None:
        return gap, np.array([[0.0], [1.0]])
    if axis.knots is None:
        return Category(axis.column, axis.column), None
    ends = axis.knots[[0, -1]]
    return _curve(axis.column, axis.column, ends, ends[:, None]), axis.knots[:, None]


def _idle(column: ColumnAxes, outputs: int) -> Made:
    """A constant column keeps its place among the inputs, with no effect."""
    factor: Factor = Category(column.name, column.name)
    if isinstance(column.source, DenseEncoder):
        factor = Curve(column.name, column.name, [], [0.0], [[[1.0]]])
    return Term([factor]), np.zeros((1, outputs)), np.ones(1)


def _spanning(grid: Grid, table: Floats) -> Iterator[tuple[Factor, Floats | None]]:
    """For each axis, a factor with the fewest columns that give the table's values.

    The curve of a two-class model is thus one column, and so is each side of a plain product.
    """
    tensor = table.reshape(*(axis.size for axis in grid), -1)
    for k, axis in enumerate(grid):
        if axis.knots is None:
            yield Category(axis.column, axis.column), None
            continue
        unfolded = np.moveaxis(tensor, k, 0).reshape(axis.size, -1)
        vectors, sizes, turns = np.linalg.svd(unfolded, full_matrices=False)
        rank = max(1, int((sizes > 1e-11 * sizes[0]).sum()))
        basis = vectors[:, :rank] * np.copysign(sizes[0] or 1.0, turns[:rank, 0])
        yield _curve(name_of((axis,), len(grid) == 1), axis.column, axis.knots, basis), basis


def _curve(name: str, column: str, knots: Floats, values: Floats) -> Curve:
    """Straight between the knots, and level beyond them."""
    slopes = np.pad(np.diff(values, axis=0) / np.diff(knots)[:, None], ((1, 1), (0, 0)))
    pieces = np.stack([np.vstack([values[0], values]).T, slopes.T], axis=-1)
    return Curve(name, column, knots.tolist(), [float(knots[0]), *knots.tolist()], pieces.tolist())
