"""Working columns for an unpenalised fit: independent, and conditioned well enough to invert."""

from dataclasses import dataclass

import numpy as np
from scipy import linalg

from ogive.arrays import Floats, Ints
from ogive.design import Dense, Design
from ogive.design.base import spread_over
from ogive.kernels.threads import each, spans
from ogive.limits import require_memory
from ogive.objectives import Data, Dataset
from ogive.optimize import Cholesky

# A Gram matrix squares the condition number; with smaller pivots its inverse loses needed digits.
_SAFE_PIVOT = 1e-7
# A column is aliased if the earlier ones explain it to this relative length, as in R's glm.
_ALIASED = 1e-11


@dataclass
class Basis:
    """`columns` has the data's independent columns, centred, and `working` spans the same.

    `kept` gives their places among the coefficients, with 0 only if there is an intercept.
    `to_coef` takes one class's working coefficients to those places' coefficients.
    """

    kept: Ints
    columns: Data
    working: Data
    to_coef: Floats

    @property
    def has_intercept(self) -> bool:
        """Whether the working design's leading column is in use."""
        return bool(len(self.kept) and self.kept[0] == 0)


def find_basis(data: Data, fit_intercept: bool) -> Basis:
    """Leave out, in order, each column that depends on earlier ones."""
    data = data.centred() if fit_intercept else data
    every = np.arange(int(not fit_intercept), data.shape[1])
    some = data.pilot
    if some.n_rows > 4 * (enough := max(20_000, 100 * data.shape[1])):
        some = some.take(spread_over(some.n_rows, enough))
    gram = _gram(some)
    # Columns that are independent in some of the rows are independent in all.
    if some is not data and not _is_safe(gram[np.ix_(every, every)]):
        gram = data.reduce(_gram)
    if not np.isfinite(gram).all():
        data.refuse_not_finite()
    kept: Ints = every[gram.diagonal()[every] > 0]
    triangle = None
    if len(kept) and not _is_safe(gram[np.ix_(kept, kept)]):
        triangle = data.reduce(_triangle, _qr)
        uncentred = triangle + np.outer(triangle[:, 0], np.append(0.0, data.centre))
        kept = _independent(triangle, kept, np.linalg.norm(uncentred, axis=0))
        triangle = _qr(triangle[:, kept])
    columns = data if len(kept) == len(every) else data.select(kept[kept > 0] - 1)
    to_coef = np.eye(len(kept))
    if fit_intercept:
        to_coef[0, 1:] = -columns.centre
    if triangle is None or _is_safe(triangle.T @ triangle):
        return Basis(kept, columns, columns, to_coef)
    whitening = linalg.solve_triangular(triangle, np.eye(len(kept))) * triangle[0, 0]
    working = columns.map(lambda d: d.with_design(_whitened(d.design, whitening, fit_intercept)))
    return Basis(kept, columns, working, to_coef @ whitening)


def _gram(data: Dataset) -> Floats:
    with np.errstate(over="ignore", invalid="ignore"):
        return data.design.gram(np.arange(data.n_rows), data.row_weights)


def _is_safe(gram: Floats) -> bool:
    usable = np.isfinite(gram).all() and gram.diagonal().all() and len(gram)
    return bool(usable and Cholesky(gram).least_pivot >= _SAFE_PIVOT)


def _qr(*blocks: Floats) -> Floats:
    return np.asarray(np.linalg.qr(np.vstack(blocks), mode="r"))


def _triangle(data: Dataset) -> Floats:
    """The R of the weighted design's QR factorisation, block by block."""
    design, roots = data.design, np.sqrt(data.row_weights)

    def of_span(span: tuple[int, int]) -> Floats:
        triangle: Floats = np.empty((0, design.width))
        for rows in design.runs(span):
            block = design.block(rows) * roots[rows, None]
            triangle = _qr(triangle, block)
        return triangle

    parts = each(of_span, spans(design.n_rows, design.width, design.width**2))
    return _qr(*parts)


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


def _whitened(columns: Design, whitening: Floats, fit_intercept: bool) -> Design:
    require_memory(8 * columns.n_rows * columns.width, "Untangling the nearly dependent columns")
    matrix = np.empty((columns.n_rows, columns.width - 1))
    for rows in columns.runs():
        block = columns.block(rows)
        matrix[rows] = block @ whitening[:, 1:] if fit_intercept else block[:, 1:] @ whitening
    return Dense(matrix)
