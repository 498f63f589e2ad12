"""Each preconditioner inverts the curvature that it claims to know."""

import numpy as np
import pytest
from oracles import problem
from scipy import sparse

from ogive.model.families import family_of
from ogive.numerics.matrices.dense import Dense
from ogive.numerics.matrices.sparse import Sparse
from ogive.numerics.optimize.cholesky import Cholesky
from ogive.solve.objectives.data import Block
from ogive.solve.objectives.logistic import LogisticObjective
from ogive.solve.objectives.penalty import Penalty
from ogive.solve.objectives.structured_hessians import (
    DiagonalPreconditioner,
    SpectralPreconditioner,
)


def objective_of(design, y):
    return LogisticObjective(Block(design.centred(), y, family_of(y.max() + 1)), Penalty.of(1.0))


def spread(objective, metric):
    """The ratio of the extreme curvatures in the metric, less the directions that it holds."""
    hessian = objective.hessian(objective.start())
    values = np.sort(np.linalg.eigvals(np.array([metric(row) for row in hessian])).real)
    values = values[objective.shape[1] * objective.family.is_redundant :]
    return values[-1] / values[0]


def made(kind, objective, last):
    coef = objective.start().reshape(objective.shape)
    return kind(objective.data, coef, objective.ridge, True, last)


@pytest.mark.parametrize("classes", [2, 3])
def test_a_core_undoes_correlated_sparse_columns(classes):
    rng = np.random.default_rng(0)
    words = rng.random((1500, 40)) < 0.2
    X = sparse.csr_array(1.0 * np.hstack([words, words & (rng.random(words.shape) < 0.98)]))
    objective = objective_of(Sparse(X), rng.integers(0, classes, 1500))
    assert spread(objective, made(DiagonalPreconditioner, objective, 0)) > 50
    # A class alone has (k - 1) / k of the curvature that it has against the others.
    assert spread(objective, made(DiagonalPreconditioner, objective, 80)) < (
        1.05 if classes == 2 else 3 / 2
    )


@pytest.mark.parametrize(("columns", "most"), [(30, 1.05), (200, 20)])
def test_a_spectrum_undoes_a_few_strong_factors(columns, most):
    X, y = problem(1800, columns, 3)
    X += 10 * X[:, :5] @ np.random.default_rng(1).standard_normal((5, columns))
    X[:, :5] += np.random.default_rng(2).standard_normal((1800, 5))
    objective = objective_of(Dense(X), y)
    assert spread(objective, made(DiagonalPreconditioner, objective, 0)) > 1000
    assert spread(objective, made(SpectralPreconditioner, objective, None)) < most


def test_a_dear_hessian_waits_until_the_solver_asks_again():
    objective = objective_of(Dense((rows := problem(1200, 1000))[0]), rows[1])
    point = objective.evaluate(objective.start())
    assert [type(objective.preconditioner(point)) for _ in "ab"] == [
        DiagonalPreconditioner,
        Cholesky,
    ]
