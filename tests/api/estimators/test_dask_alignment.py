"""Each row of a Dask frame keeps its own label, weight and group, or the fit is refused."""

import dask
import dask.array as da
import dask.dataframe as dd
import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from oracles import customers
from sklearn import linear_model

import ogive
from ogive import InputError, LogisticRegression
from ogive.api.estimators import dask_data

COLUMNS = ["age", "spend"]
TABLE = customers(900).assign(shop=np.arange(900) % 53, n=np.arange(900) % 3 + 1)
SHOPS = pd.DataFrame({"shop": range(53), "size": 1.0})
MIXERS = {
    "shuffle": lambda frame: frame.shuffle("shop"),
    "merge": lambda frame: frame.merge(dd.from_pandas(SHOPS, 3), on="shop", broadcast=False),
    "sort": lambda frame: frame.set_index("shop"),
    "filter": lambda frame: (mixed := frame.shuffle("shop"))[mixed.age > 0],
    "function": lambda frame: frame.map_partitions(lambda p: p.sample(frac=1, ignore_index=True)),
}


@pytest.fixture(autouse=True)
def _in_turn():
    with dask.config.set(scheduler="synchronous"):
        yield


@pytest.fixture(scope="module")
def expected():
    reference = linear_model.LogisticRegression(solver="newton-cholesky", tol=1e-12)
    return reference.fit(TABLE[COLUMNS], TABLE.churn, TABLE.n)


@pytest.mark.slow
@pytest.mark.parametrize("fits", [True, False], ids=["kept", "recomputed"])
@pytest.mark.parametrize("mixer", MIXERS)
def test_rows_that_come_out_in_any_order(mixer, fits, expected, monkeypatch):
    monkeypatch.setattr(dask_data, "FIT_MEMORY_FACTOR", 5 if fits else 1e20)
    frame = MIXERS[mixer](dd.from_pandas(TABLE, 4))
    found = LogisticRegression(tol=1e-14).fit(frame[COLUMNS], frame.churn, frame.n)
    assert_allclose(found.coef_, expected.coef_, 1e-6)
    accuracy = expected.score(TABLE[COLUMNS], TABLE.churn, TABLE.n)
    assert found.score(frame[COLUMNS], frame.churn, frame.n) == pytest.approx(accuracy)


def test_a_frame_that_fits_is_not_computed_in_each_pass():
    reads = []

    def read(k):
        reads.append(k)
        return TABLE[k::3]

    frame = dd.from_map(read, range(3), meta=TABLE[:0])
    LogisticRegression().fit(frame[COLUMNS], frame.churn)
    assert sorted(reads) == [0, 0, 1, 1, 2, 2]  # to be measured, and to be kept


def test_estimators_that_need_all_rows_gather_them_with_their_groups():
    frame, seen = MIXERS["merge"](dd.from_pandas(TABLE, 4)), []

    class Splitter:
        def get_n_splits(self):
            return 2

        def split(self, X, y, groups):
            seen.append((X.shop.to_numpy() == np.asarray(groups)).all())
            is_odd = np.asarray(groups) % 2 == 1
            return [(is_odd, ~is_odd), (~is_odd, is_odd)]

    def fit(rows):
        model = ogive.LogisticRegressionCV(Cs=[0.001, 1], cv=Splitter(), scoring="roc_auc")
        model.fit(rows[[*COLUMNS, "shop"]], rows.churn, rows.n, rows.shop)
        path = ogive.regularisation_path(rows[COLUMNS], rows.churn, rows.n, Cs=[0.1])
        return [*model.scores_.flat, model.score(rows, rows.churn), *path.coefs.flat]

    assert_allclose(fit(frame), fit(TABLE), 1e-4)
    assert seen == [True, True]


def test_files_that_dask_would_regroup(tmp_path, expected):
    for k in range(6):
        TABLE[150 * k : 150 * (k + 1)].to_parquet(tmp_path / f"{k}.parquet", index=False)
    frame = dd.read_parquet(tmp_path)
    for y in (frame.churn, frame[["churn"]], TABLE.churn, TABLE.churn.tolist()):
        found = LogisticRegression(tol=1e-14).fit(frame[COLUMNS], y, frame.n)
        assert_allclose(found.coef_, expected.coef_, 1e-6)
    scored = frame.assign(p=found.predict_proba(frame[COLUMNS])[:, 1]).compute()
    assert_allclose(scored.p, expected.predict_proba(TABLE[COLUMNS])[:, 1], 1e-6)


def test_what_cannot_be_aligned_is_refused():
    frame = dd.from_pandas(TABLE, 4)
    mixed, unsorted = frame.shuffle("shop"), TABLE[::-1]
    for X, y, cause in [
        (mixed[COLUMNS], frame.churn, "shuffle"),
        (mixed[COLUMNS], TABLE.churn.to_numpy(), "shuffle"),
        (mixed[COLUMNS].compute(), mixed.churn, "shuffle"),
        (mixed[COLUMNS].to_dask_array(True), mixed.n.to_dask_array(True), "shuffle"),
        (dd.from_pandas(unsorted[COLUMNS], 4), unsorted.churn, "same index in different orders"),
        (frame[COLUMNS], frame.churn.map_partitions(lambda p: p[::-1]), "same index"),
        (frame[COLUMNS], frame.churn.repartition(npartitions=2), "4 partitions, but y has 2"),
        (frame[COLUMNS], frame.churn[frame.age > 30], "partition of X has 225 rows"),
    ]:
        with pytest.raises(InputError, match=cause):
            LogisticRegression().fit(X, y)


def test_arrays_of_a_persisted_shuffle(expected):
    frame = dd.from_pandas(TABLE.assign(y=TABLE.churn == "yes"), 4).shuffle("shop").persist()
    arrays = (frame[name].to_dask_array(lengths=True) for name in (COLUMNS, "y", "n"))
    found = LogisticRegression(tol=1e-14).fit(*arrays)
    assert_allclose(found.coef_, expected.coef_, 1e-6)
    assert found.model_.target is None


def test_an_array_that_could_wrap_dask_is_an_array(expected):
    class Wrapper:
        def __init__(self, values):
            self.values = values

        def __array__(self, dtype=None, copy=None):
            return np.asarray(self.values, dtype)

        def __dask_graph__(self):
            return self.values.dask if isinstance(self.values, da.Array) else None

    X = TABLE[COLUMNS].to_numpy()
    for wrapped in (Wrapper(X), Wrapper(da.from_array(X, 300))):
        found = LogisticRegression(tol=1e-14).fit(wrapped, TABLE.churn, TABLE.n)
        assert_allclose(found.coef_, expected.coef_, 1e-6)
        assert isinstance(found.predict(wrapped), np.ndarray)
