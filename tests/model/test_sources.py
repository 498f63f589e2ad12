"""Every method takes every source, and a table of results has its rows' index."""

import dask.dataframe as dd
import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
import statsmodels.api as sm
import statsmodels.formula.api as smf
from numpy.testing import assert_allclose, assert_array_equal
from oracles import customers
from pandas.testing import assert_index_equal

import ogive
from ogive import DataWarning, InputError

FORMULA = "churn ~ age + plan"
TABLE = customers(30_000, classes=(0, 1))
TABLE.loc[[5, 20_000], "age"] = np.nan


@pytest.fixture(scope="module")
def analysis():
    return ogive.fit(FORMULA, TABLE[:500])


@pytest.fixture(scope="module")
def sources(tmp_path_factory):
    folder = tmp_path_factory.mktemp("rows")
    (folder / "parts").mkdir()
    for k in range(3):
        TABLE[10_000 * k : 10_000 * (k + 1)].to_parquet(folder / f"parts/{k}.parquet")
    TABLE.to_csv(text := folder / "rows.csv", sep=";", decimal=",", index=False)
    return {
        "folder": lambda: (folder / "parts", {}),
        "streamed glob": lambda: (f"{folder}/parts/*.parquet", {"memory": "1MB"}),
        "options": lambda: (text, {"separator": ";", "decimal": ","}),
        "streamed text": lambda: (str(text), {"memory": "1MB"}),
        "dask": lambda: (dd.from_pandas(TABLE, 3), {}),
        "lazy": lambda: (pl.from_pandas(TABLE).lazy(), {}),
        "batches": lambda: (pa.table(TABLE).to_reader(7000), {}),
    }


@pytest.mark.slow
@pytest.mark.parametrize(
    "kind", ["folder", "streamed glob", "options", "streamed text", "dask", "lazy", "batches"]
)
def test_every_method_takes_every_source(analysis, sources, kind):
    def answer(owner, method):
        data, reading = sources[kind]()
        return getattr(owner, method)(data, **reading)

    reference = smf.logit(FORMULA, TABLE[:500]).fit(disp=0, tol=1e-12)
    assert_allclose(answer(analysis, "predict_proba")[:, 1], reference.predict(TABLE), 1e-7)
    for method in ("predict", "predict_log_proba", "decision_function"):
        assert_array_equal(answer(analysis, method), getattr(analysis, method)(TABLE))
    explained = answer(analysis, "explain")
    assert_array_equal(explained.contributions, analysis.explain(TABLE).contributions)
    for method in ("predict_intervals", "calibration"):
        pd.testing.assert_frame_equal(answer(analysis, method), getattr(analysis, method)(TABLE))


def test_pieces_give_one_warning_and_options_are_checked(analysis, tmp_path):
    TABLE.replace({"pro": "gold"}).to_csv(path := tmp_path / "new.csv", index=False)
    count = (TABLE.plan == "pro").sum()
    with pytest.warns(DataWarning, match=f"in {count:,} of 30,000 rows") as caught:
        analysis.model.predict(path, memory="1MB")
    assert [warning.filename for warning in caught] == [__file__]
    with pytest.raises(InputError, match="sheet does not apply"):
        analysis.predict(TABLE, sheet=2)
    with pytest.raises(TypeError, match="no keyword 'memroy'"):
        analysis.predict(path, memroy="1MB")
    row = {"age": 40.0, "plan": "pro"}
    assert analysis.decision_function(row | {"age": "40,000"}, decimal=",") == pytest.approx(
        analysis.decision_function(row)
    )


def test_a_model_of_a_matrix_takes_rows_and_lazy_frames(tmp_path):
    frame, y = TABLE.loc[10:400, ["age", "spend"]], TABLE.churn[10:401]
    estimator = ogive.LogisticRegression().fit(frame.to_numpy(), y)
    expected = frame.to_numpy() @ estimator.coef_[0] + estimator.intercept_
    named = frame.set_axis(["x0", "x1"], axis=1)[["x1", "x0"]]
    named.to_csv(path := tmp_path / "rows.csv", index=False)
    for owner in (estimator, estimator.model_):
        for row in (frame.iloc[3], named.iloc[3], named.iloc[3].to_dict()):
            assert_allclose(owner.decision_function(row), expected[3:4])
            assert owner.explain(row).contributions.shape == (1, 2)
        for data in (pl.from_pandas(frame).lazy(), dd.from_pandas(frame, 2), path):
            assert_allclose(np.asarray(owner.decision_function(data)), expected)
            found = owner.explain(data)
            assert_allclose(found.baseline + found.contributions.sum(axis=1), expected)


def test_one_row_is_evaluated(analysis):
    row = TABLE.iloc[7]
    chance = analysis.predict_proba(row)[0, row.churn]
    assert ogive.evaluate(analysis, row).metrics.log_loss == pytest.approx(-np.log(chance))
    assert analysis.calibration(row.to_dict()).isna().all(axis=None)


@pytest.mark.parametrize(
    "index",
    [
        pd.Index([f"c{k}" for k in range(300)], name="id"),
        pd.MultiIndex.from_product([range(30), list("abcdefghij")]),
        pd.Index(np.arange(300)[::-1] // 2),
    ],
    ids=["text", "levels", "repeats"],
)
def test_results_by_row_have_the_index(index):
    rows = TABLE[:300].set_axis(index)
    complete = rows.dropna()
    reference = smf.glm(FORMULA, complete, family=sm.families.Binomial()).fit(tol=1e-12)
    for data in (rows, dict(rows.items())):
        analysis = ogive.fit(FORMULA, data)
        assert_index_equal((influence := analysis.influence()).index, complete.index)
        assert_allclose(influence.leverage, reference.get_influence().hat_matrix_diag, 1e-6)
        assert_index_equal(analysis.predict_intervals(data).index, index)
    assert analysis.predict_intervals(rows.iloc[9]).index.tolist() == [index[9]]
    by_place = ogive.fit(FORMULA, pl.from_pandas(rows), holdout=0.3).influence()
    held = ogive.fit(FORMULA, rows, holdout=0.3).influence()
    assert len(held) < 220
    assert_index_equal(held.index, index[by_place.index])


def test_a_shuffled_dask_frame_joins_back(analysis):
    found = analysis.predict_intervals(dd.from_pandas(TABLE[:900], 3).shuffle("age"))
    assert_allclose(found.p_1.sort_index(), analysis.predict_proba(TABLE[:900])[:, 1])
