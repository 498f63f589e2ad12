"""Summaries of numeric columns against pandas, whether the columns are sorted together or not."""

import numpy as np
import pandas as pd
import pytest

from ogive.model.terms.special_codes import find_codes, may_have_codes
from ogive.tables.columns import Numbers
from ogive.tables.summaries import N_EXTREMES, summarise


@pytest.mark.parametrize("is_weighted", [False, True])
@pytest.mark.parametrize("n_rows", [0, 1, 45, 3000, 30_000])
def test_a_summary_has_each_columns_ends_and_mean(n_rows, is_weighted):
    rng = np.random.default_rng(0)
    weights = rng.uniform(0.5, 2, n_rows) if is_weighted else None
    columns = [
        rng.normal(size=n_rows),
        np.full(n_rows, np.nan),
        np.where(rng.random(n_rows) < 0.3, np.nan, rng.normal(size=n_rows).round(1)),
        rng.integers(0, 2, n_rows) * 1.0,
        np.ones(n_rows),
        np.where(np.arange(n_rows) == 40, 0.5, rng.integers(0, 9, n_rows)),
        np.arange(n_rows) % (2 * N_EXTREMES) * 1.0,
        np.arange(n_rows) % (2 * N_EXTREMES + 1) * 1.0,
    ]
    summaries = summarise([Numbers(values) for values in columns], weights)
    for values, summary in zip(columns, summaries, strict=True):
        rows = pd.Series(np.ones(n_rows) if weights is None else weights).groupby(values)
        totals = rows.sum()
        ends = totals.drop(totals.index[N_EXTREMES:-N_EXTREMES])
        assert summary.n_missing == np.isnan(values).sum() == n_rows - summary.n_observed
        np.testing.assert_array_equal(summary.extremes.values, ends.index)
        np.testing.assert_allclose(summary.extremes.weights, ends)
        mean = np.average(totals.index, weights=totals) if len(totals) else 0.0
        assert summary.extremes.overall_mean == pytest.approx(mean)
        if (totals.index % 1).any():
            assert summary.integers is None
        else:
            np.testing.assert_array_equal(summary.integers.counts, rows.size())


def test_the_screen_for_special_codes_misses_none():
    rng = np.random.default_rng(0)
    codes = [999, -9, -1, 99.9, 9.8, float(np.float32(999.9)), 7, 12345.6, -500.5, 4.2]
    columns = [
        Numbers(np.append(rng.random(200) * scale, [code] * 10))
        for code in codes
        for scale in (0.1, 3, 50)
    ]
    extremes = [summary.extremes for summary in summarise(columns, None)]
    has_codes = np.array([find_codes(column, 1.0, 2.0) is not None for column in extremes])
    is_suspect = np.array(may_have_codes(extremes))
    assert has_codes.sum() > 15
    assert is_suspect[has_codes].all()
    assert not is_suspect.all()
