"""Dask collections, and a real cluster of processes on loopback, give the fit in memory."""

import os
import signal

import dask.array as da
import dask.dataframe as dd
import numpy as np
import pytest
from distributed import Client, LocalCluster
from large import assert_same_fit, awkward
from oracles import coefficients, customers, problem

import ogive
from ogive import InputError, LogisticRegression
from ogive._util import progress

TABLE = awkward()
CHUNKS = (900, 0, 100, 5000)


def partitioned(table):
    cuts = [(0, 3000), (0, 0), (3000, len(table) - 20), (len(table) - 20, len(table))]
    return dd.from_map(lambda cut: table[slice(*cut)], cuts, meta=table[:0])


@pytest.mark.parametrize("classes", [2, 3])
@pytest.mark.parametrize(
    "settings",
    [{}, {"C": np.inf}, {"l1_ratio": 1, "C": 0.01}, {"class_weight": "balanced", "degree": 2}],
    ids=str,
)
def test_arrays_sorted_by_label(settings, classes):
    X, y = problem(6000, 5, classes)
    X, y, weights = (
        X[np.argsort(y)] + 1e3 * ("degree" not in settings),
        np.sort(y),
        np.arange(6000) % 3,
    )
    lazy = da.from_array(X, (CHUNKS, (2, 3)))
    found = LogisticRegression(**settings).fit(lazy, da.from_array(y, 700), weights)
    expected = LogisticRegression(tol=1e-15, **settings).fit(X, y, weights)
    np.testing.assert_allclose(found.coef_, expected.coef_, atol=1e-6)
    for method in ("predict", "predict_proba", "decision_function"):
        answer = getattr(found, method)(lazy)
        assert isinstance(answer, da.Array)
        np.testing.assert_allclose(answer.compute(), getattr(found, method)(X))


def test_many_coefficients():
    X, y = problem(3000, 260, 3)
    found = LogisticRegression(tol=1e-14).fit(da.from_array(X, (1000, -1)), y)
    np.testing.assert_allclose(
        found.coef_, LogisticRegression(tol=1e-14).fit(X, y).coef_, atol=1e-6
    )


def test_a_frame_whose_partitions_lack_levels():
    table = customers(4000).sort_values("region", ignore_index=True)
    frame = partitioned(table)
    found = LogisticRegression().fit(frame.drop(columns="churn"), frame.churn)
    expected = LogisticRegression().fit(table.drop(columns="churn"), table.churn)
    assert found.coef_names_ == expected.coef_names_
    np.testing.assert_allclose(coefficients(found), coefficients(expected), atol=1e-6)
    assert found.score(frame, frame.churn) == expected.score(table, table.churn)


@pytest.mark.parametrize("target", ["churn", "churn ~ bs(age, df=4) + region"])
def test_an_analysis_of_a_frame(target):
    table = TABLE.astype({"plan": "category"})
    table["plan"] = table.plan.cat.reorder_categories(["pro", "basic", "plus"])
    assert_same_fit(ogive.fit(target, partitioned(table)), ogive.fit(target, table))


def test_bad_input_is_named():
    X, y = problem(6000)
    X[4321, 2] = np.nan
    with pytest.raises(InputError, match=r"NaN in column 2 \(row 4321\)"):
        LogisticRegression().fit(da.from_array(X, (CHUNKS, -1)), y)
    with pytest.raises(InputError, match="6000 rows but y has 5999"):
        LogisticRegression().fit(da.from_array(X), y[1:])
    with pytest.raises(InputError, match=r"Gathering X from Dask.* would need 1,600,000.0 GB"):
        ogive.LogisticRegressionCV().fit(
            da.ones((10**12, 100), chunks=-1), da.ones(10**12, chunks=-1)
        )


@pytest.fixture(scope="module")
def cluster():
    settings = {"host": "127.0.0.1", "dashboard_address": "127.0.0.1:0", "silence_logs": 50}
    with LocalCluster(n_workers=2, threads_per_worker=1, **settings) as cluster:
        yield cluster


@pytest.mark.slow
@pytest.mark.filterwarnings(
    "ignore::ResourceWarning", "ignore::pytest.PytestUnraisableExceptionWarning"
)
def test_a_cluster_reads_files_and_survives_a_killed_worker(cluster, tmp_path):
    TABLE.to_parquet(path := tmp_path / "t.parquet", row_group_size=2000)
    with Client(cluster) as client:
        victims = list(client.run(os.getpid).values())[:1]

    def kill(report):
        if report.startswith("iteration 1") and victims:
            os.kill(victims.pop(), signal.SIGKILL)

    calm = ogive.fit("churn", path, scheduler=cluster.scheduler_address)
    with progress.reporting_to(kill):
        shaken = ogive.fit("churn", path, scheduler=cluster.scheduler_address)
    assert not victims
    assert shaken.coefficients == calm.coefficients
    assert_same_fit(calm, ogive.fit("churn", TABLE))


@pytest.mark.slow
@pytest.mark.filterwarnings(
    "ignore::ResourceWarning", "ignore::pytest.PytestUnraisableExceptionWarning"
)
def test_a_cluster_keeps_shuffled_rows_with_their_labels(cluster):
    table, columns = customers(900), ["age", "plan"]
    expected, analysis = (
        LogisticRegression().fit(table[columns], table.churn),
        ogive.fit("churn", table),
    )
    with Client(cluster):
        frame = dd.from_pandas(table, 3).shuffle("age").map_partitions(lambda p: p.sample(frac=1))
        found = LogisticRegression().fit(frame[columns], frame.churn)
        intervals = analysis.predict_intervals(frame).sort_index()
    np.testing.assert_allclose(found.coef_, expected.coef_, atol=1e-5)
    np.testing.assert_allclose(intervals, analysis.predict_intervals(table))
