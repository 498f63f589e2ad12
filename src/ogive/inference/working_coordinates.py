"""The working coordinates: a reparametrisation in which an unpenalised fit is well conditioned.

The design matrix as the user gave it may be singular or nearly so. Three linear changes mend that,
and none changes the fitted probabilities:

1. Aliased columns (linear combinations of earlier ones) are dropped, as R's `glm` drops them.
2. The other columns are centred, if the model has an intercept.
3. If they are still nearly collinear, they are made orthogonal by a QR factorisation.

The **working coordinates** x are the model's identified parameters on the resulting columns. The
likelihood, its maximum and every covariance in `ogive.inference` are in these coordinates. The
**values** are the same parameters on the user's own columns, which is what is reported: ``values =
Estimate.working_to_values @ x``. A **combination** is a row vector c that stands for the linear
function c'x, and a column's **index** is that in the full design matrix, where the intercept's
is 0.
"""

from dataclasses import dataclass
from functools import cached_property, partial
from typing import Final, NamedTuple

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
LEAST_GRAM_PIVOT: Final = 1e-7
# A column is aliased if the earlier ones explain it to this relative length, as in R's glm.
_ALIAS_TOL: Final = 1e-11


@dataclass(frozen=True)
class Basis:
    """The columns on which a model is fitted, and the way back to the user's.

    Attributes
    ----------
    kept
        The indices of the columns that are not aliased. It has 0 only if there is an intercept.
    columns
        The data with only those columns, centred if there is an intercept.
    working
        The same data on well-conditioned columns with the same span. Usually it is `columns`
        itself.
    working_to_centred
        The square matrix that takes one linear predictor's coefficients on `working` to those on
        `columns`.
    aliases
        By the index of each aliased column, a null vector v of the full design matrix (Xv = 0),
        with a 1 at that index.
    whole
        The data with all the columns, centred as `columns` is.
    """

    kept: Ints
    columns: Data
    working: Data
    working_to_centred: Floats
    aliases: dict[int, Floats]
    whole: Data

    @classmethod
    def of_all_columns(cls, data: Data, fit_intercept: bool) -> "Basis":
        """The basis of well-conditioned columns, which must be centred if there is an intercept."""
        width = data.shape[1]
        return cls(np.arange(int(not fit_intercept), width), data, data, np.eye(width), {}, data)

    @cached_property
    def indices(self) -> Ints:
        """For each column of the working design, its index in the full design matrix."""
        return self.kept if len(self.kept) == self.columns.shape[1] else np.append(0, self.kept)

    @cached_property
    def sizes(self) -> Floats:
        """The typical magnitude of each column of the full design matrix, before centring."""
        design = self.whole.subsample.design
        return np.asarray(design.typical_sizes + np.abs(np.append(0.0, design.centre)))

    @cached_property
    def working_to_coef(self) -> Floats:
        """Takes one linear predictor's working coefficients to those on the user's columns.

        It is a matrix with a row for each of the `indices`, and undoes the centring too.
        """
        working_to_coef = self.working_to_centred.copy()
        working_to_coef[0] -= self.columns.centre @ working_to_coef[1:]
        return working_to_coef

    def to_working(self, layout: ParameterLayout, parameters: Floats) -> Floats:
        """The working coordinates of `parameters` that are on the centred `columns`."""
        if self.working is self.columns:
            return parameters
        return np.asarray(layout.transformed(np.linalg.inv(self.working_to_centred)) @ parameters)


def find_basis(data: Data, fit_intercept: bool) -> Basis:
    """Drop each column that depends on earlier ones, centre, and orthogonalise if need be.

    The cheapest test that decides is used: X'WX of a subsample, then X'WX of all the rows, and
    only then a QR factorisation.
    """
    data = data.centred() if fit_intercept else data
    first = int(not fit_intercept)
    indices = np.arange(first, data.shape[1])
    subsample = data.subsample
    enough_rows = max(20_000, 100 * data.shape[1])
    if subsample.n_rows > 4 * enough_rows:
        subsample = subsample.take(spread_over(subsample.n_rows, enough_rows))

    # Columns that are independent in some of the rows are independent in all.
    if _is_well_conditioned(_gram(subsample)[first:, first:]):
        return Basis.of_all_columns(data, fit_intercept)

    # One extreme value would swamp X'WX, and reweighting rows does not change the rank.
    rows = data.map(partial(Block.downweighted, sizes=data.subsample.design.typical_sizes))
    gram = rows.reduce(_gram)
    if not np.isfinite(gram).all():
        data.refuse_not_finite()
    split = _split_by_gram(rows, gram, indices) or _split_by_qr(rows, gram, indices)
    kept, null_vectors, triangle = split
    null_vectors[:, 0] -= null_vectors[:, 1:] @ data.centre  # undoes the centring
    aliases = dict(zip(np.setdiff1d(indices, kept).tolist(), null_vectors, strict=True))
    columns = data if len(kept) == len(indices) else data.select(kept[kept > 0] - 1)
    if triangle is None or _is_well_conditioned(triangle.T @ triangle):
        return Basis(kept, columns, columns, np.eye(columns.shape[1]), aliases, data)

    # X R⁻¹ has orthogonal columns. The factor R[0, 0] leaves the first column as it is.
    whitening = linalg.solve_triangular(triangle, np.eye(len(kept))) * triangle[0, 0]
    if not fit_intercept:
        whitening = linalg.block_diag(1.0, whitening)
    working = columns.map(lambda block: block.with_design(_whitened(block.design, whitening)))
    return Basis(kept, columns, working, whitening, aliases, data)


class _ColumnSplit(NamedTuple):
    """The independent columns' indices, a null vector for each other column, and any R of a QR."""

    kept: Ints
    aliases: Floats
    triangle: Floats | None


def _split_by_gram(data: Data, gram: Floats, indices: Ints) -> _ColumnSplit | None:
    """Split the columns by the Cholesky pivots of X'WX, or return None if that cannot decide.

    A column with a small pivot is regressed on the kept ones, with one step of iterative refinement
    in a pass over the rows. It is aliased if its residuals vanish. If they do not, it is only
    nearly dependent, which needs `_split_by_qr`.
    """
    kept = indices[gram.diagonal()[indices] > 0]
    if len(kept):
        kept = kept[Cholesky(gram[np.ix_(kept, kept)]).pivots >= LEAST_GRAM_PIVOT]
    dropped = np.setdiff1d(indices, kept)
    aliases = (dropped[:, None] == np.arange(len(gram))) * 1.0
    suspects = np.flatnonzero(gram.diagonal()[dropped])  # a column of zeros needs no check
    if not suspects.size:
        return _ColumnSplit(kept, aliases, None)
    factor = linalg.cho_factor(gram[np.ix_(kept, kept)])
    aliases[:, kept] = -linalg.cho_solve(factor, gram[np.ix_(kept, dropped)]).T
    squares, sums = data.reduce(partial(_residual_sums, aliases[suspects]))
    corrections = linalg.cho_solve(factor, sums[:, kept].T).T
    aliases[np.ix_(suspects, kept)] -= corrections
    residual_squares = squares - np.vecdot(corrections, sums[:, kept])
    centre = np.append(0.0, data.centre)
    # Each column's sum of squares before centring, which sets the size of its rounding errors.
    uncentred = gram.diagonal() + centre * (2 * gram[0] + centre * gram[0, 0])
    is_aliased = residual_squares <= _ALIAS_TOL**2 * uncentred[dropped[suspects]]
    return _ColumnSplit(kept, aliases, None) if is_aliased.all() else None


def _residual_sums(aliases: Floats, block: Block) -> tuple[Floats, Floats]:
    """For each row v of `aliases`, with residuals e = Xv: e'We, and X'We."""
    squares = np.empty(len(aliases))
    sums = np.empty_like(aliases)
    for j, alias in enumerate(aliases):
        residuals = block.design.linear_predictors(alias[None])
        weighted = block.weighted(residuals)
        squares[j] = weighted @ residuals
        sums[j] = block.design.sums(weighted)[0]
    return squares, sums


def _split_by_qr(data: Data, gram: Floats, indices: Ints) -> _ColumnSplit:
    """Split the columns by a QR factorisation, which tells nearly dependent from aliased ones."""
    triangle = data.reduce(_qr_triangle, stacked_triangle)
    uncentred = triangle + np.outer(triangle[:, 0], np.append(0.0, data.centre))
    candidates = indices[gram.diagonal()[indices] > 0]
    kept = _independent_columns(triangle, candidates, np.linalg.norm(uncentred, axis=0))
    dropped = np.setdiff1d(indices, kept)
    reordered = stacked_triangle(triangle[:, np.append(kept, dropped)])[: len(kept)]
    of_kept, of_dropped = np.split(reordered, [len(kept)], axis=1)
    aliases = (dropped[:, None] == np.arange(len(gram))) * 1.0
    aliases[:, kept] = -linalg.solve_triangular(of_kept, of_dropped).T
    return _ColumnSplit(kept, aliases, of_kept)


def _gram(data: Block) -> Floats:
    """X'WX, with W the rows' weights. An overflow shows as entries that are not finite."""
    with np.errstate(over="ignore", invalid="ignore"):
        return data.design.gram(np.arange(data.n_rows), data.row_weights)


def _is_well_conditioned(gram: Floats) -> bool:
    """Whether X'WX can be inverted without losing digits that are reported."""
    usable = np.isfinite(gram).all() and gram.diagonal().all() and len(gram)
    return bool(usable and Cholesky(gram).least_pivot >= LEAST_GRAM_PIVOT)


def _qr_triangle(data: Block) -> Floats:
    """The R of the QR factorisation of √W X, built from chunks of rows."""
    design = data.design
    roots = np.sqrt(data.row_weights)

    def of_chunk(bounds: tuple[int, int]) -> Floats:
        triangle: Floats = np.empty((0, design.width))
        for rows in design.row_chunks(bounds):
            block = design.block(rows) * roots[rows, None]
            triangle = stacked_triangle(triangle, block)
        return triangle

    triangles = each(of_chunk, chunk_bounds(design.n_rows, design.width, design.width**2))
    return stacked_triangle(*triangles)


def _independent_columns(triangle: Floats, candidates: Ints, lengths: Floats) -> Ints:
    """The candidates that earlier ones do not explain, by Gram-Schmidt on the columns of R.

    A column's residual is judged against its norm before centring, which `lengths` holds.
    """
    orthonormal = np.empty((len(candidates), len(triangle)))
    kept: list[int] = []
    for j in candidates:
        residual = triangle[:, j]
        earlier = orthonormal[: len(kept)]
        for _ in range(2):  # once more, to remove what rounding left
            residual = residual - (earlier @ residual) @ earlier
        if (length := np.linalg.norm(residual)) > _ALIAS_TOL * lengths[j]:
            orthonormal[len(kept)] = residual / length
            kept.append(j)
    return np.array(kept)


def _whitened(columns: Design, whitening: Floats) -> Design:
    """The design times `whitening`, as a new dense matrix."""
    require_memory(8 * columns.n_rows * columns.width, "Untangling the nearly dependent columns")
    matrix = np.empty((columns.n_rows, columns.width - 1))
    for rows in columns.row_chunks():
        matrix[rows] = columns.block(rows) @ whitening[:, 1:]
    return ExplicitMatrix(matrix) if isinstance(columns, ExplicitMatrix) else Dense(matrix)
