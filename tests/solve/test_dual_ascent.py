"""Dual coordinate ascent on its own, before any other solver could finish its work."""

import numpy as np
import pytest
from oracles import documents, objective
from scipy import sparse
from sklearn import linear_model
from sklearn.preprocessing import normalize

from ogive.model.families import family_of
from ogive.model.terms.matrix import matrix_design
from ogive.solve.dual_ascent import dual_ascent, suits_dual_ascent
from ogive.solve.objectives.data import Block
from ogive.solve.objectives.logistic import LogisticObjective
from ogive.solve.objectives.penalty import Penalty


@pytest.mark.parametrize("is_warm", [False, True])
@pytest.mark.parametrize("fit_intercept", [True, False])
@pytest.mark.parametrize("classes", [2, 4])
def test_it_reaches_the_minimum_and_its_gap_is_a_bound(classes, fit_intercept, is_warm):
    X, y = documents(600, 2000, classes)
    X.sum_duplicates()
    X = sparse.vstack([normalize(X[:590]), normalize(X[:5]), sparse.csr_array((5, 2000))], "csr")
    weights = np.random.default_rng(0).integers(0, 3, len(y)) * 1.0
    theirs = linear_model.LogisticRegression(
        C=5.0, solver="newton-cg", tol=1e-12, fit_intercept=fit_intercept
    ).fit(X, y, weights)
    best = np.column_stack([theirs.intercept_, theirs.coef_])
    least = objective(X, y, best, 5.0, weights=weights)

    data = Block(matrix_design(X), y, family_of(classes), weights)
    ridge = LogisticObjective(data, Penalty(1 / 5.0), fit_intercept)
    assert suits_dual_ascent(ridge)
    minimum = dual_ascent(ridge, best.ravel() / 2 if is_warm else ridge.start())
    value = objective(X, y, minimum.point.x.reshape(best.shape), 5.0, weights=weights)
    assert minimum.converged
    assert value == pytest.approx(least, rel=1e-7)
    assert value - least <= minimum.gap + 1e-12 * least
