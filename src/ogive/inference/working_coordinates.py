"""Working columns for an unpenalised fit: independent, and conditioned well enough to invert."""

from dataclasses import dataclass
from functools import cached_property, partial
from typing import NamedTuple

import numpy as np
from scipy import linalg

from ogive._util.arrays import Floats, Ints
from ogive._util.limits import require_memory
from ogive.model.families.parameters import ParameterLayout
from ogive.numerics.kernels.threads import chunk_bounds, each
from ogive.numerics.matrices.dense import Dense
from ogive.numerics.matrices.design import Design, spread_over
from ogive.numerics.matrices.explicit import ExplicitMatrix
from ogive.numerics.optimize.cholesky import Cholesky, stacked_triangle
from ogive.solve.objectives.data import Block, Data

# A Gram matrix squares the condition number; with smaller pivots its inverse loses needed digits.
_SAFE_PIVOT = 1e-7
# A column is aliased if the earlier ones explain it to this relative length, as in R's glm.
_ALIASED = 1e-11


@dataclass(frozen=True)
class Basis:
    """`columns` has the data's independent columns, centred, and `working` spans the same.

    `kept` gives their places among the coefficients, with 0 only if there is an intercept.
    `working_to_centred` takes one score's working coefficients to those of `columns`.
    `aliases` has, for each place left out, a change of the coefficients that moves no score.
    `sizes` has roughly the size of each place's cells, as given.
    """

    kept: Ints
    columns: Data
    working: Data
    working_to_centred: Floats
    aliases: dict[int, Floats]
    sizes: Floats

    @property
    def places(self) -> Ints:
        """The place among the coefficients of each of the working design's columns."""
        return np.union1d(0, self.kept)

    @cached_property
    def working_to_coef(self) -> Floats:
        """Takes one score's working coefficients to those of its `places`, as given."""
        working_to_coef = self.working_to_centred.copy()
        working_to_coef[0] -= self.columns.centre @ working_to_coef[1:]
        return working_to_coef

    def to_working(self, layout: ParameterLayout, parameters: Floats) -> Floats:
        """The working coordinates of parameters over `columns`."""
        if self.working is self.columns:
            return parameters
        return np.asarray(layout.transformed(np.linalg.inv(self.working_to_centred)) @ parameters)


def find_basis(data: Data, fit_intercept: bool) -> Basis:
    """Leave out, in order, each column that depends on earlier ones."""
    data = data.centred() if fit_intercept else data
    every = np.arange(first := int(not fit_intercept), data.shape[1])
    some = data.subsample
    if some.n_rows > 4 * (enough := max(20_000, 100 * data.shape[1])):
        some = some.take(spread_over(some.n_rows, enough))
    split = _Split(every, np.empty((0, data.shape[1])), None)
    # Columns that are independent in some of the rows are independent in all.
    if not _is_safe(_gram(some)[first:, first:]):
        tamed = data.map(partial(Block.downweighted, sizes=data.subsample.design.typical_sizes))
        if not np.isfinite(gram := tamed.reduce(_gram)).all():
            data.refuse_not_finite()
        split = _by_gram(tamed, gram, every) or _by_triangle(tamed, gram, every)
    kept, aliases, triangle = split
    aliases[:, 0] -= aliases[:, 1:] @ data.centre
    by_place = dict(zip(np.setdiff1d(every, kept).tolist(), aliases, strict=True))
    sizes = data.subsample.design.typical_sizes + np.abs(np.append(0.0, data.centre))
    columns = data if len(kept) == len(every) else data.select(kept[kept > 0] - 1)
    if triangle is None or _is_safe(triangle.T @ triangle):
        return Basis(kept, columns, columns, np.eye(columns.shape[1]), by_place, sizes)
    whitening = linalg.solve_triangular(triangle, np.eye(len(kept))) * triangle[0, 0]
    if not fit_intercept:
        whitening = linalg.block_diag(1.0, whitening)
    working = columns.map(lambda block: block.with_design(_whitened(block.design, whitening)))
    return Basis(kept, columns, working, whitening, by_place, sizes)


class _Split(NamedTuple):
    """The places kept, a row of aliases for each of the others, and the kept columns' R, if any."""

    kept: Ints
    aliases: Floats
    triangle: Floats | None


def _by_gram(data: Data, gram: Floats, every: Ints) -> _Split | None:
    """Where each column is clearly independent, or else proves to be aliased in one pass."""
    kept = every[gram.diagonal()[every] > 0]
    if len(kept):
        kept = kept[Cholesky(gram[np.ix_(kept, kept)]).pivots >= _SAFE_PIVOT]
    lost = np.setdiff1d(every, kept)
    aliases = (lost[:, None] == np.arange(len(gram))) * 1.0
    if not (doubted := np.flatnonzero(gram.diagonal()[lost])).size:
        return _Split(kept, aliases, None)
    factor = linalg.cho_factor(gram[np.ix_(kept, kept)])
    aliases[:, kept] = -linalg.cho_solve(factor, gram[np.ix_(kept, lost)]).T
    squares, sums = data.reduce(partial(_residual_sums, aliases[doubted]))
    corrections = linalg.cho_solve(factor, sums[:, kept].T).T
    aliases[np.ix_(doubted, kept)] -= corrections
    left = squares - np.vecdot(corrections, sums[:, kept])
    centre = np.append(0.0, data.centre)
    uncentred = gram.diagonal() + centre * (2 * gram[0] + centre * gram[0, 0])
    is_aliased = left <= _ALIASED**2 * uncentred[lost[doubted]]
    return _Split(kept, aliases, None) if is_aliased.all() else None


def _residual_sums(aliases: Floats, block: Block) -> tuple[Floats, Floats]:
    """The sum of squares of the scores under each row of `aliases`, and their sums by column."""
    squares, sums = np.empty(len(aliases)), np.empty_like(aliases)
    for j, alias in enumerate(aliases):
        scores = block.design.linear_predictors(alias[None])
        weighted = block.weighted(scores)
        squares[j], sums[j] = weighted @ scores, block.design.sums(weighted)[0]
    return squares, sums


def _by_triangle(data: Data, gram: Floats, every: Ints) -> _Split:
    """By a QR factorisation, which tells nearly dependent columns from aliased ones."""
    triangle = data.reduce(_triangle, stacked_triangle)
    uncentred = triangle + np.outer(triangle[:, 0], np.append(0.0, data.centre))
    candidates = every[gram.diagonal()[every] > 0]
    kept = _independent(triangle, candidates, np.linalg.norm(uncentred, axis=0))
    lost = np.setdiff1d(every, kept)
    both = stacked_triangle(triangle[:, np.append(kept, lost)])[: len(kept)]
    own, others = np.split(both, [len(kept)], axis=1)
    aliases = (lost[:, None] == np.arange(len(gram))) * 1.0
    aliases[:, kept] = -linalg.solve_triangular(own, others).T
    return _Split(kept, aliases, own)


def _gram(data: Block) -> Floats:
    with np.errstate(over="ignore", invalid="ignore"):
        return data.design.gram(np.arange(data.n_rows), data.row_weights)


def _is_safe(gram: Floats) -> bool:
    usable = np.isfinite(gram).all() and gram.diagonal().all() and len(gram)
    return bool(usable and Cholesky(gram).least_pivot >= _SAFE_PIVOT)


def _triangle(data: Block) -> Floats:
    """The R of the weighted design's QR factorisation, block by block."""
    design, roots = data.design, np.sqrt(data.row_weights)

    def of_span(span: tuple[int, int]) -> Floats:
        triangle: Floats = np.empty((0, design.width))
        for rows in design.row_chunks(span):
            block = design.block(rows) * roots[rows, None]
            triangle = stacked_triangle(triangle, block)
        return triangle

    parts = each(of_span, chunk_bounds(design.n_rows, design.width, design.width**2))
    return stacked_triangle(*parts)


def _independent(triangle: Floats, candidates: Ints, lengths: Floats) -> Ints:
    found = np.empty((len(candidates), len(triangle)))
    kept: list[int] = []
    for j in candidates:
        rest, earlier = triangle[:, j], found[: len(kept)]
        for _ in range(2):  # once more, to remove what rounding left
            rest = rest - (earlier @ rest) @ earlier
        if (length := np.linalg.norm(rest)) > _ALIASED * lengths[j]:
            found[len(kept)] = rest / length
            kept.append(j)
    return np.array(kept)


def _whitened(columns: Design, whitening: Floats) -> Design:
    require_memory(8 * columns.n_rows * columns.width, "Untangling the nearly dependent columns")
    matrix = np.empty((columns.n_rows, columns.width - 1))
    for rows in columns.row_chunks():
        matrix[rows] = columns.block(rows) @ whitening[:, 1:]
    return ExplicitMatrix(matrix) if isinstance(columns, ExplicitMatrix) else Dense(matrix)
