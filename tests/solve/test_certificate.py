"""A fit that claims convergence is at the minimum, however messy its table."""

import numpy as np
import pandas as pd
import pytest
from messy import Messy, messy, minimum, outcome, value
from oracles import coefficients, documents, objective, problem
from sklearn.exceptions import ConvergenceWarning

import ogive
from ogive import LogisticRegression
from ogive.model.families import family_of
from ogive.model.terms.matrix import matrix_design
from ogive.solve.linear import Solver, find_minimum
from ogive.solve.objectives.data import Block
from ogive.solve.objectives.logistic import LogisticObjective
from ogive.solve.objectives.penalty import Penalty

CODE = 999_999_999


def with_special_codes(seed, cells, classes=2, rows=300):
    X, y = problem(rows, 4, classes, seed, strength=2)
    rng = np.random.default_rng(seed)
    X[rng.choice(rows, cells, replace=False), rng.integers(0, 4, cells)] = CODE
    return X, y


def excess(X, y, coef, C=1.0, l1_ratio=0.0):
    settings = {"C": C, "l1_ratio": l1_ratio, "fit_intercept": True}
    case = Messy(X, y, np.ones(len(y)), settings, False)
    return value(case, coef) / minimum(case, coef) - 1


@pytest.mark.parametrize("seed", [*range(40), 47, 277, 669])
def test_no_false_claim_on_a_messy_problem(seed):
    case = messy(seed)
    claims, distance = outcome(case)
    assert distance <= 1e-6 or not claims
    assert claims or case.settings["solver"] in ("gd", "scg", "bfgs")


def test_the_independent_minimum_can_tell_a_fit_that_stopped_short():
    X, y = problem()
    X[:, 0] += y
    X[np.argmax(y == 1), 0] = CODE
    with pytest.warns(ConvergenceWarning):
        stuck = LogisticRegression(max_iter=3).fit(X, y)
    assert excess(X, y, coefficients(stuck)) > 1e-3


@pytest.mark.parametrize("l1_ratio", [0, 0.5, 1])
@pytest.mark.parametrize("seed", range(3))
def test_huge_cells_of_different_classes_in_one_column(seed, l1_ratio):
    """They tie two classes' slopes together, which a Gram matrix cannot represent."""
    X, y = problem(300, 3, 3, seed, strength=2)
    X[[np.argmax(y == 0), np.argmax(y == 1)], seed] = CODE
    model = LogisticRegression(C=1000, l1_ratio=l1_ratio).fit(X, y)
    assert excess(X, y, coefficients(model), 1000, l1_ratio) < 1e-7


@pytest.mark.parametrize("share", [0.02, 0.7])
def test_rows_that_are_codes_throughout(share):
    X, y = problem(300, 3, strength=2)
    X[: int(share * 300), :2] = CODE
    assert excess(X, y, coefficients(LogisticRegression().fit(X, y))) < 1e-7


@pytest.mark.parametrize("l1_ratio", [0, 1])
def test_a_path_and_its_folds_pass_huge_cells(l1_ratio):
    X, y = with_special_codes(0, 8)
    path = ogive.regularisation_path(X, y, Cs=[0.1, 1, 10], l1_ratio=l1_ratio)
    for C, slopes, intercepts in zip(path.Cs, path.coefs, path.intercepts, strict=True):
        assert excess(X, y, np.column_stack([intercepts, slopes]), C, l1_ratio) < 1e-7


@pytest.mark.slow
@pytest.mark.parametrize("classes", [2, 3])
@pytest.mark.parametrize("options", [{}, {"C": 1}, {"C": 1, "l1_ratio": 0.5}], ids=str)
def test_a_streamed_fit_passes_huge_cells(tmp_path, options, classes):
    X, y = with_special_codes(3, 8, classes, rows=12_000)
    table = pd.DataFrame(X, columns=list("abcd")).assign(y=y)
    table.to_parquet(tmp_path / "t.parquet")
    streamed = ogive.fit("y ~ .", tmp_path / "t.parquet", memory="1MB", classical=True, **options)
    whole = ogive.fit("y ~ .", table, classical=True, **options)
    assert streamed._results.problem.data.subsample.n_rows < len(table)
    assert not streamed.separated
    C, ratio = options.get("C", np.inf), options.get("l1_ratio", 0)
    reached, least = (objective(X, y, a.model.layers[0], C, ratio) for a in (streamed, whole))
    assert reached == pytest.approx(least, rel=1e-7)
    if classes == 2:
        assert excess(X, y, streamed.model.layers[0], C, ratio) < 1e-7


@pytest.mark.slow
@pytest.mark.parametrize("l1_ratio", [0, 0.5, 1])
def test_a_huge_cell_among_more_columns_than_a_hessian_holds(l1_ratio):
    X, y = documents(3000, 8000)
    settings = {"C": 30, "l1_ratio": l1_ratio}
    clean = LogisticRegression(**settings).fit(X, y)
    # In a row of the class that the column favours, a huge cell leaves only that row's loss behind.
    column = clean.coef_[0, :20].argmax()
    row = np.argmax(y == 1)
    weights = 1.0 * (np.arange(len(y)) != row)
    without = LogisticRegression(**settings).fit(X, y, weights)
    X = X.tolil()
    X[row, column] = CODE
    model = LogisticRegression(**settings).fit(X.tocsr(), y)
    assert model.history_[-1] == pytest.approx(without.history_[-1], rel=1e-6)


@pytest.mark.parametrize("ridge", [0.0, 1.0])
@pytest.mark.parametrize(("rows", "classes"), [(300, 2), (300, 3), (40_000, 2)])
def test_the_proved_gap_bounds_the_true_one(rows, classes, ridge):
    X, y = problem(rows, 5, classes)
    data = Block(matrix_design(X), y, family_of(classes))
    rough, exact = (
        find_minimum(LogisticObjective(data, Penalty(ridge)), Solver("lbfgs", tol))
        for tol in (1e-9, 0)
    )
    assert rough.point.value - exact.point.value - 1e-11 <= rough.gap <= 1e-6 * rough.point.value
