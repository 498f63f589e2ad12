"""The log-determinant of a large matrix M with a unit diagonal, from its products with vectors.

With g(λ) = log λ - (λ - 1), log det M is the trace of g(M), since M - I has no trace. Leaving out
that linear term removes most of the noise from the estimate Σ z'g(M)z over random *probes* z, whose
outer products add up to the identity on average (Hutchinson, 1990). Each z'g(M)z is found by
Lanczos quadrature (Ubaru, Chen and Saad, 2017). For fixed probes the estimate is a smooth function
of M, and its own gradient comes with it, so it can be minimised like any other.

M must be positive definite. A `Product` multiplies it by the columns of a matrix.
"""

from collections.abc import Callable
from typing import Final, NamedTuple

import numpy as np

from ogive._util.arrays import Floats, Ints

Product = Callable[[Floats], Floats]

# The relative residual at which Lanczos's steps end. The gradient's relative error is about this,
# and the value's about its square.
_TOLERANCE: Final = 1e-6
_MOST_STEPS: Final = 300
_POWER_STEPS: Final = 6
_LEAST_EIGENVALUE: Final = 1e-14  # only rounding gives less


class LogDeterminant(NamedTuple):
    """Some probes' part of log det M. Its gradient by M is ``vectors * factors @ vectors.T``."""

    value: float
    vectors: Floats
    factors: Floats


def draw_probes(product: Product, order: Ints, count: int, rng: np.random.Generator) -> Floats:
    """An even `count` of probes for matrices that resemble M, as the columns of a matrix.

    Half of them span M's eigenvectors whose eigenvalues lie furthest from 1, and take that part of
    the trace without noise (Meyer, Musco, Musco and Woodruff, 2021). The others hold random signs,
    projected off that span. Each of M's rows has its sign in only one of them, taken in turns along
    `order`, so the entries between rows that are near in that order add no noise.
    """
    size = len(order)
    half = count // 2
    basis = rng.standard_normal((size, half))
    for _ in range(_POWER_STEPS):
        basis = np.ascontiguousarray(np.linalg.qr(product(basis) - basis)[0])
    signs = np.zeros((size, half))
    signs[order, np.arange(size) % half] = rng.choice([-1.0, 1.0], size)
    return np.hstack([basis, signs - basis @ (basis.T @ signs)])


def log_determinant(product: Product, probes: Floats) -> LogDeterminant:
    """Σ z'g(M)z over the columns z of `probes`, and its gradient by M."""
    lengths = np.linalg.norm(probes, axis=0)
    bases, tridiagonals = _tridiagonalise(product, probes / lengths)
    eigenvalues, eigenvectors = np.linalg.eigh(tridiagonals)
    eigenvalues = np.maximum(eigenvalues, _LEAST_EIGENVALUE)
    coordinates = lengths[:, None] * eigenvectors[:, 0]  # each probe's, along its Ritz vectors
    value = np.sum(coordinates**2 * (np.log(eigenvalues) - (eigenvalues - 1)))

    # Along the Ritz vectors, the derivative of g(M) multiplies by g's divided differences (Daleckii
    # and Krein, 1965). Their matrix has a low numerical rank, which keeps the gradient small.
    differences = _divided_differences(eigenvalues) - 1
    factors, axes = np.linalg.eigh(differences * coordinates[:, :, None] * coordinates[:, None, :])
    is_kept = np.abs(factors) > _TOLERANCE**1.5 * np.abs(factors).max()
    vectors = [
        (rotation[:, kept].T @ bases[:, :, probe]).T
        for probe, (rotation, kept) in enumerate(zip(eigenvectors @ axes, is_kept, strict=True))
    ]
    return LogDeterminant(float(value), np.ascontiguousarray(np.hstack(vectors)), factors[is_kept])


def _tridiagonalise(product: Product, starts: Floats) -> tuple[Floats, Floats]:
    """Lanczos's process from each column of `starts`, which have unit length.

    Returns the bases V, of shape (steps, rows, columns), and each V'MV, of shape (columns, steps,
    steps). It ends once conjugate gradients would have solved with M for every column.
    """
    bases = [starts]
    diagonals = []
    lengths = [np.zeros(starts.shape[1])]
    residuals = np.ones(starts.shape[1])
    pivots = np.ones(starts.shape[1])
    while True:
        # Subtracting the identity gives a basis that has run out an eigenvalue of 1, where g is 0.
        following = product(bases[-1]) - bases[-1]
        excess = np.einsum("ij,ij->j", following, bases[-1])
        following -= excess * bases[-1]
        if len(bases) > 1:
            following -= lengths[-1] * bases[-2]
        diagonals.append(1 + excess)
        pivots = diagonals[-1] - lengths[-1] ** 2 / pivots
        length = np.sqrt(np.einsum("ij,ij->j", following, following))
        residuals *= length / np.abs(pivots)
        if not residuals.max() > _TOLERANCE or len(bases) == _MOST_STEPS:
            break
        lengths.append(length)
        bases.append(following / np.where(length > 0, length, 1.0))
    steps = np.arange(len(bases))
    tridiagonals = np.zeros((starts.shape[1], len(steps), len(steps)))
    tridiagonals[:, steps, steps] = np.transpose(diagonals)
    tridiagonals[:, steps[1:], steps[:-1]] = np.transpose(lengths)[:, 1:]
    return np.array(bases), tridiagonals


def _divided_differences(points: Floats) -> Floats:
    """(log a - log b) / (a - b) for each pair along the last axis, or 1 / b where a equals b."""
    b = points[..., None, :]
    excess = points[..., :, None] / b - 1
    ratios = np.divide(np.log1p(excess), excess, out=np.ones_like(excess), where=excess != 0)
    return np.asarray(ratios / b)
