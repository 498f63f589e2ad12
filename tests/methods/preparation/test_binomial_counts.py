"""Successes among trials, against R's glm."""

import numpy as np
import pandas as pd
import pytest
from from_r import FAMILIES, STUDY, assert_same_fit, repeated, values
from oracles import diagnosed

import ogive

R = FAMILIES["counts"]
TABLE = STUDY.assign(misses=STUDY.m - STUDY.hits, share=STUDY.hits / STUDY.m)
WAYS = [
    ("cbind(hits, misses) ~ x + g", {}),
    ("cbind(hits, m - hits) ~ x + g", {}),
    ("hits ~ x + g", {"trials": "m"}),
    ("hits", {"trials": "m", "ignore": [*TABLE.columns.difference(["hits", "m", "x", "g"])]}),
    ("share ~ x + g", {"weights": "m"}),
]


@pytest.mark.parametrize(("target", "options"), WAYS)
def test_every_way_gives_the_numbers_of_glm(target, options):
    analysis = ogive.fit(target, TABLE, classical=True, **options)
    assert_same_fit(analysis, R)
    assert (analysis.deviance, analysis.dispersion) == pytest.approx(
        (R["deviance"], R["dispersion"])
    )
    assert (
        analysis.n
        == analysis.metrics.n
        == (TABLE.m > 0).sum()
        == len(TABLE) - analysis.dropped_rows
    )
    assert diagnosed(analysis, "uncorrected_overdispersion")[0].is_significant
    assert ogive.evaluate(analysis, TABLE).metrics.log_loss == pytest.approx(
        analysis.metrics.log_loss
    )
    for kind in ("HC1", "HC3"):
        robust = ogive.fit(target, TABLE, cov=kind, **options)
        np.testing.assert_allclose(values(robust, "se"), R[kind], 1e-7)


def test_binomial_counts_get_no_remark():
    table = TABLE.assign(hits=np.random.default_rng(0).binomial(TABLE.m, 0.4))
    analysis = ogive.fit("hits ~ x", table, trials="m")
    assert analysis.dispersion == pytest.approx(1, abs=0.15)
    assert "overdispersed" not in " ".join(analysis.remarks)


@pytest.mark.slow
def test_weights_repeat_rows_and_a_stream_changes_nothing(tmp_path):
    table = TABLE.assign(w=TABLE.w * 15)
    repeated(table).to_csv(path := tmp_path / "long.csv", index=False)
    weighted = ogive.fit("hits ~ x + g", table, trials="m", weights="w", cov="HC3")
    streamed = ogive.fit("hits ~ x + g", path, trials="m", memory="1MB", cov="HC3")
    assert streamed._results.problem.source.read is not None
    assert_same_fit(streamed, weighted)
    assert (streamed.deviance, streamed.dispersion) == pytest.approx(
        (weighted.deviance, weighted.dispersion)
    )
    assert ogive.evaluate(streamed, path, memory="1MB").metrics.n == streamed.n


def test_a_holdout_keeps_a_rows_trials_together():
    analysis = ogive.fit("hits ~ x", TABLE, trials="m", holdout=0.25)
    trained, held = (set(rows.table.row_indices()) for rows in analysis._results.scored)
    assert trained.isdisjoint(held)
    assert analysis.holdout.n == pytest.approx((TABLE.m > 0).sum() / 4, abs=2)


@pytest.mark.parametrize(
    ("target", "options", "cause"),
    [
        (
            "m ~ x",
            {"trials": "hits"},
            r"m is \d in row \d+, which is more than its \d trials in hits",
        ),
        ("cbind(hits, misses - 20) ~ x", {}, "misses - 20 is -19 in row 1"),
        ("cbind(-m, hits) ~ x", {}, "must be whole and not negative"),
        ("share ~ x", {"trials": "m"}, "Give a share's trials as weights"),
        ("cbind(hits, misses, m) ~ x", {}, "needs two counts"),
        ("cbind(hits, misses) ~ x", {"trials": "m"}, "leave out trials"),
        ("cbind(hits, misses) ~ hits", {}, "on both sides"),
        ("hits", {"trials": "n"}, "There is no column 'n'"),
        ("g ~ x", {"trials": "m"}, "Column 'g' has"),
    ],
)
def test_refusals_name_their_cause(target, options, cause):
    with pytest.raises(ogive.InputError, match=cause):
        ogive.fit(target, TABLE, **options)


def test_any_names_serve_and_gaps_are_dropped():
    table = pd.DataFrame(
        {"no. ill": [1, 4, None, 7], "at risk": [10, 9, 5, 8], "dose": [1, 2, 3, 4]}
    )
    analysis = ogive.fit("no. ill", table, trials="at risk")
    assert (analysis.n, analysis.dropped_rows) == (3, 1)
    fitted = analysis.predict_proba(table.dropna())[:, 1] @ table.dropna()["at risk"]
    assert fitted == pytest.approx(12)


@pytest.mark.parametrize("term", ["I(x > median(x))", "ns(x, df=3)"])
def test_weights_repeat_rows_for_a_formulas_statistics(term):
    table = TABLE.assign(w=np.where(TABLE.x > 0, 5, 1))
    formula = f"cbind(hits, misses) ~ {term}"
    expected = values(ogive.fit(formula, repeated(table)))
    np.testing.assert_allclose(values(ogive.fit(formula, table, weights="w")), expected, 1e-6)
