"""A row, in any form, is scored as it is within a large table."""

import pickle
import warnings
from dataclasses import replace
from datetime import UTC, date, datetime
from decimal import Decimal

import numpy as np
import pandas as pd
import polars as pl
import pytest
from handmade import category, every_factor, model_of, rows
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse

import ogive
from ogive._util.errors import DataWarning, InputError
from ogive.model.terms.encoders.dates import DateEncoder
from ogive.model.terms.encoders.numbers import NumberEncoder
from ogive.model.terms.factors import Category, Number
from ogive.tables.short_frames import SHORT

pytestmark = pytest.mark.filterwarnings("ignore::ogive._util.errors.DataWarning")
LONG = SHORT + 1


def forms(frame, k):
    """A pandas frame's row in each form."""
    cells = frame.iloc[k : k + 1].to_dict("records")[0]
    return [cells, frame.iloc[k], frame.iloc[k : k + 1], pl.from_pandas(frame.iloc[k : k + 1])]


def lengthened(frame):
    return frame.iloc[np.arange(LONG) % len(frame)]


def outcome(method, data):
    """The first row's answer and whether it came with a warning, or else the refusal."""
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always")
        try:
            answer = method(data)[0].tobytes()
        except InputError as error:
            return str(error)
    return answer, [str(warning.message).split(" in ")[:2] for warning in caught]


@pytest.mark.parametrize(
    "options", [{}, {"offset": "exposure"}, {"classes": ("a", "b", "c")}, {"hidden": (3,)}]
)
def test_rows_and_batches_equal_those_of_a_large_table(options):
    model, frame = every_factor(**options), rows().to_pandas()
    expected = model.linear_predictors(lengthened(frame))
    assert 0.3 < np.isfinite(expected).mean() < 1
    rounding = 1e-12 if "hidden" in options else 0
    for k in range(60):
        for row in forms(frame, k):
            assert_allclose(model.linear_predictors(row), expected[k : k + 1], 0, rounding)
    for count in (2, 9, 64, 65, 1000, 1100):
        part = lengthened(frame).iloc[:count]
        for batch in (part, pl.from_pandas(part), part.to_dict("list")):
            assert_allclose(model.linear_predictors(batch), expected[:count], 0, rounding)


def test_a_row_is_explained_as_in_a_table():
    model, frame = every_factor(offset="exposure"), rows(10).to_pandas()
    model = replace(model, means=np.linspace(1, 2, model.terms.width))
    expected = model.explain(lengthened(frame)).contributions
    for k in range(len(frame)):
        for row in forms(frame, k):
            assert_array_equal(model.explain(row).contributions, expected[k : k + 1])


GAPS = [None, np.nan, pd.NA, pd.NaT, "", "n/a"]
CELLS = {
    "x": [
        *(3, True, np.float32(0.1), 2**60 + 1, Decimal("1.5"), -9, np.inf, date(2024, 1, 1), 1j),
        *("2.5", "$1,200.50", "many"),
    ],
    "day": [
        *(date(2024, 2, 29), datetime(1969, 5, 6, 7, 8, 9, 10), pd.Timestamp(10**18 + 999), 5),
        *(datetime(2024, 1, 1, tzinfo=UTC), np.datetime64("2024-03-04")),
        *("2024-02-29", "2023-02-29", "31/01/2024", "03/04/2024"),
    ],
    "plan": ["pro", "PRO", " pro", "gold", "Gold  x", "None", "NA", "(other)", 7, np.str_("pro")],
    "size": [1, 1.0, True, "1", "1.0", 2.5, np.float32(2.5), np.int64(10), 4, "ten"],
}


@pytest.mark.parametrize("column", CELLS)
def test_odd_cells_get_the_answers_warnings_and_refusals_of_a_long_column(column):
    numbers = [NumberEncoder("x", 0.5, special=[-9.0]), DateEncoder("day", 19e3)]
    levels = [category("plan", ["basic", "pro"], fills_missing=True)]
    levels.append(category("size", ["1", "2.5", "10"]))
    terms = [[Number(n, n)] for n in ("x", "day")] + [[Category(n, n)] for n in ("plan", "size")]
    model = model_of(numbers, levels, terms)
    for cell in CELLS[column] + GAPS:
        row = {"x": 1.5, "day": date(2020, 1, 1), "plan": "pro", "size": 10} | {column: cell}
        expected = outcome(
            model.linear_predictors, {name: [value] * LONG for name, value in row.items()}
        )
        assert outcome(model.linear_predictors, row) == expected, cell
        assert outcome(model.linear_predictors, pd.Series(row)) == expected, cell


def test_a_short_frame_keeps_each_column_s_type():
    levels = [category("id", [str(2**53), str(2**53 + 1), "0.1"], fills_missing=True)]
    model = model_of(
        [NumberEncoder("x", 0.5)], levels, [[Number("x", "x")], [Category("id", "id")]]
    )
    ids = [[2**53 + 1, 2**53], np.float32([0.1, np.nan]), pd.Categorical([2**53, None])]
    for x in ([1, 2], [0.5, np.nan], pd.array([1, None]), [True, False]):
        for column in ids:
            frame = lengthened(pd.DataFrame({"x": x, "id": column}))
            for count in (1, 2, 20, 100):
                assert_array_equal(
                    model.linear_predictors(frame.iloc[:count]),
                    model.linear_predictors(frame)[:count],
                )


@pytest.fixture(scope="module")
def trial():
    rng = np.random.default_rng(0)
    frame = pd.DataFrame({"dose": rng.normal(size=400), "arm": rng.choice(["a", "b"], 400)})
    return frame, frame.dose**2 + (frame.arm == "a") + rng.logistic(size=400) > 1.5


def test_an_analysis_takes_a_row(trial):
    frame, y = trial
    analysis = ogive.fit("y ~ dose + arm", frame.assign(y=y))
    for row in [*forms(frame, 3), {"DOSE": frame.dose[3], "Arm": frame.arm[3], "other": None}]:
        assert_array_equal(analysis.predict(row), analysis.predict(frame)[3:4])
        assert_allclose(analysis.predict_intervals(row), analysis.predict_intervals(frame)[3:4])
    with pytest.warns(DataWarning, match=r"\('c'\) in 1 of 1 rows") as caught:
        analysis.model.predict({"dose": 1, "arm": "c"})
    assert caught[0].filename == __file__
    for row, cause in [
        ({"dose": 1}, "no column 'arm'"),
        ({"dose": 1, "arm": ["a"]}, "'dose' must be a list"),
        (pd.Series([1, "a", "b"], ["dose", "arm", "arm"]), "Duplicate column names"),
    ]:
        with pytest.raises(InputError, match=cause):
            analysis.predict(row)


@pytest.mark.parametrize("name", ["LogisticRegression", "AutoLogisticRegression", "NeuralNetwork"])
def test_an_estimator_takes_a_row_and_is_not_changed_by_it(trial, name):
    frame, y = trial
    estimator = getattr(ogive, name)().fit(frame, y)
    state, size = dict(vars(estimator)), len(pickle.dumps(estimator))
    expected = estimator.predict_proba(lengthened(frame))[3:4]
    for row in forms(frame, 3):
        assert_allclose(estimator.predict_proba(row), expected, 1e-12)
    assert vars(estimator).keys() == state.keys()
    assert len(pickle.dumps(estimator)) == size
    with pytest.raises(InputError, match="which is text, not a number"):
        estimator.predict({"dose": "1", "arm": "a"})


@pytest.mark.parametrize("is_named", [False, True])
def test_changes_to_fitted_attributes_take_effect(trial, is_named):
    frame, y = trial
    X = frame[["dose"]] if is_named else frame[["dose"]].to_numpy()
    estimator, row = ogive.LogisticRegression().fit(X, y), X[:1]
    estimator.predict(row)
    estimator.coef_[:] = 2.0
    estimator.intercept_ += 10 - estimator.intercept_
    assert_allclose(estimator.decision_function(row), 10 + 2 * frame.dose[0])
    estimator.classes_ = np.array(["no", "yes"])
    assert estimator.predict(row) == "yes"
    estimator.threshold = 1.0
    assert estimator.predict(row) == "no"


@pytest.mark.parametrize("classes", [2, 5])
def test_a_few_rows_of_a_matrix(classes):
    rng = np.random.default_rng(0)
    X = sparse.random_array((30_000, 60), density=0.05, format="csr", rng=rng)
    estimator = ogive.LogisticRegression().fit(X[:500], rng.integers(classes, size=500))
    model, expected = estimator.model_, estimator.predict_proba(X)
    by_row = replace(model, layers=[model.layers[0].copy(order="C")])
    assert not np.diff(X.indptr[:41]).all()
    for part in [slice(40), *(slice(k, k + 1) for k in range(40))]:
        for scorer in (estimator, model, by_row):
            for some in (X[part], X[part].toarray()):
                assert_allclose(scorer.predict_proba(some), expected[part], 1e-12)
    cells = X[:1].toarray()[0]
    for row in (pd.Series(cells), pd.Series(cells).add_prefix("x")[::-1]):
        assert_allclose(model.predict_proba(row), expected[:1], 1e-12)
    for scorer in (estimator, model):
        with pytest.raises(InputError, match="NaN in column 0"):
            scorer.predict(np.full((1, 60), np.nan))
        for column in (-1, 60):
            astray = sparse.csr_array(([1.0], [column], [0, 1]), (1, 60))
            with pytest.raises(InputError, match="malformed"):
                scorer.predict(astray)
