"""An analysis owns its data, pickles, and works after streaming."""

import pickle

import numpy as np
import pandas as pd
import polars as pl
import pytest
from oracles import customers

import ogive
from ogive import InputError

FORMULA = "churn ~ age + plan + log(spend)"
METHODS = ["term_tests", "marginal_effects", "variance_inflation", "covariance_table"]


def assert_same(first, second, methods=METHODS):
    for method in methods:
        pd.testing.assert_frame_equal(getattr(first, method)(), getattr(second, method)())


@pytest.mark.parametrize(
    "holder", [dict, pl.DataFrame, lambda columns: pd.DataFrame(columns, copy=False)]
)
def test_later_edits_to_the_data_change_nothing(holder):
    table = customers().assign(churn=lambda t: (t.churn == "yes") * 1)
    expected = ogive.fit("churn ~ age + spend", table)
    arrays = {name: table[name].to_numpy().copy() for name in ("age", "spend", "churn")}
    analysis = ogive.fit("churn ~ age + spend", holder(arrays))
    for values in arrays.values():
        values[:200] = 1
    assert_same(analysis, expected, [*METHODS, "influence"])


@pytest.mark.slow
@pytest.mark.parametrize("suffix", [None, "csv", "parquet", "xlsx"])
@pytest.mark.parametrize("options", [{}, {"holdout": 0.2}, {"cluster": "region"}], ids=str)
def test_a_pickled_analysis_says_what_it_said(tmp_path, suffix, options):
    source = table = customers()
    if suffix:
        source = tmp_path / f"t.{suffix}"
        getattr(table, f"to_{suffix.replace('xlsx', 'excel')}")(source, index=False)
    analysis = ogive.fit(FORMULA, source, **options)
    copy = pickle.loads(pickle.dumps(analysis))
    assert str(copy) == str(analysis)
    assert np.array_equal(copy.predict_proba(table), analysis.predict_proba(table))
    assert_same(copy, analysis, [*METHODS[1:], "influence"])
    pd.testing.assert_frame_equal(copy.optimism(3), analysis.optimism(3))


@pytest.mark.parametrize("options", [{"auto": True}, {"C": "cv"}, {"hidden": 2}], ids=str)
def test_a_pickled_fit_for_prediction_writes_the_same_report(tmp_path, options):
    analysis = ogive.fit("churn", customers(), report=tmp_path / "first.html", **options)
    pickle.loads(pickle.dumps(analysis)).report(tmp_path / "second.html")
    assert (tmp_path / "first.html").read_bytes() == (tmp_path / "second.html").read_bytes()


@pytest.fixture(params=["csv", "parquet"])
def streamed(request, tmp_path):
    table, path = customers(12_000), tmp_path / f"t.{request.param}"
    getattr(table, f"to_{request.param}")(path, index=False)
    return table, lambda formula: ogive.fit(formula, path, memory="1MB")


@pytest.mark.slow
def test_results_after_streaming_are_those_of_the_whole_table(streamed):
    table, fit = streamed
    assert_same(fit(FORMULA), ogive.fit(FORMULA, table))
    pd.testing.assert_frame_equal(
        ogive.compare(fit("churn ~ age"), fit(FORMULA)),
        ogive.compare(ogive.fit("churn ~ age", table), ogive.fit(FORMULA, table)),
    )
    with pytest.raises(InputError, match="not nested"):
        ogive.compare(fit("churn ~ spend"), fit(FORMULA))


def test_a_pickled_stream_keeps_its_results_and_says_that_its_rows_are_gone(streamed):
    table, fit = streamed
    copy = pickle.loads(pickle.dumps(analysis := fit(FORMULA)))
    assert str(copy) == str(analysis)
    pd.testing.assert_frame_equal(copy.predict_intervals(table), analysis.predict_intervals(table))
    with pytest.raises(InputError, match="needs the rows again"):
        copy.term_tests()


@pytest.mark.parametrize("kind", [pd.Index, np.array, tuple, pd.Series, iter])
def test_any_sequence_lists_columns(kind):
    table = customers()
    found = ogive.fit("churn", table, ignore=kind(["age", "plan"]))
    assert found.model.terms.columns() == ["spend", "region"]


@pytest.mark.parametrize("memory", [None, "1MB"])
def test_an_unknown_keyword_is_refused_by_name(tmp_path, memory):
    (table := customers(12_000)).to_csv(tmp_path / "t.csv", index=False)
    with pytest.raises(TypeError, match=r"'seperator'\. Did you mean 'separator'"):
        ogive.evaluate(ogive.fit("churn", table), tmp_path / "t.csv", memory=memory, seperator=",")
