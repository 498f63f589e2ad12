"""Working columns for an unpenalised fit: independent, and conditioned well enough to invert."""

from dataclasses import dataclass

import numpy as np
from scipy import linalg

from ogive.arrays import Floats, Ints
from ogive.design import Dense, Design
from ogive.kernels.threads import each, spans
from ogive.limits import require_memory
from ogive.objectives import Dataset
from ogive.optimize import Cholesky

# A Gram matrix squares the condition number; with smaller pivots its inverse loses needed digits.
_SAFE_PIVOT = 1e-7
# A column is aliased if the earlier ones explain it to this relative length, as in R's glm.
_ALIASED = 1e-11


@dataclass
class Basis:
    """`columns` holds the design's independent columns, centred, and `working` spans the same.

    `kept` gives their places among the coefficients, with 0 only if there is an intercept.
    `to_coef` takes one class's working coefficients to those places' coefficients.
    """

    kept: Ints
    columns: Design
    working: Design
    to_coef: Floats

    @property
    def has_intercept(self) -> bool:
        """Whether the working design's leading column is in use."""
        return bool(len(self.kept) and self.kept[0] == 0)


def find_basis(data: Dataset, fit_intercept: bool) -> Basis:
    """Leave out, in order, each column that depends on earlier ones."""
    design = data.design.centred() if fit_intercept else data.design
    weights = data.weighted(np.ones(design.n_rows))
    with np.errstate(over="ignore", invalid="ignore"):
        gram = design.gram(np.arange(design.n_rows), weights)
    if not np.isfinite(gram).all():
        design.refuse_not_finite()
    kept: Ints = np.flatnonzero(gram.diagonal())
    kept = kept if fit_intercept else kept[1:]
    triangle = None
    if len(kept) and Cholesky(gram[np.ix_(kept, kept)]).least_pivot < _SAFE_PIVOT:
        triangle = _triangle(design, np.sqrt(weights))
        uncentred = triangle + np.outer(triangle[:, 0], np.append(0.0, design.centre))
        kept = _independent(triangle, kept, np.linalg.norm(uncentred, axis=0))
        triangle = _qr(triangle[:, kept])
    columns = design if len(kept) == design.width else design.select(kept[kept > 0] - 1)
    to_coef = np.eye(len(kept))
    if fit_intercept:
        to_coef[0, 1:] = -columns.centre
    if triangle is None or Cholesky(triangle.T @ triangle).least_pivot >= _SAFE_PIVOT:
        return Basis(kept, columns, columns, to_coef)
    whitening = linalg.solve_triangular(triangle, np.eye(len(kept))) * triangle[0, 0]
    return Basis(kept, columns, _whitened(columns, whitening, fit_intercept), to_coef @ whitening)


def _qr(*blocks: Floats) -> Floats:
    return np.asarray(np.linalg.qr(np.vstack(blocks), mode="r"))


def _triangle(design: Design, roots: Floats) -> Floats:
    """The R of the weighted design's QR factorisation, block by block."""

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
