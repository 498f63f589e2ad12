"""The option `where`, against the same fit of a table that has only those rows."""

import pickle

import numpy as np
import pandas as pd
import pytest
from from_r import STUDY, values

import ogive

FORMULA = "y ~ ns(x, 3) + gappy + g"
WHERE = "z > -0.5 & site %% 5 != 0"
INSIDE = STUDY[(STUDY.z > -0.5) & (STUDY.site % 5 != 0)]


def assert_same(first, second):
    assert (first.n, first.dropped_rows) == (second.n, second.dropped_rows)
    for one, other in zip(first.model.layers, second.model.layers, strict=True):
        np.testing.assert_allclose(one, other, rtol=1e-6, atol=1e-9)
    if first.coefficients and first.coefficients[-1].se:
        np.testing.assert_allclose(values(first, "se"), values(second, "se"), rtol=1e-6)


@pytest.mark.parametrize(
    ("target", "options"),
    [
        (FORMULA, {}),
        (FORMULA, {"weights": "w", "holdout": 0.25}),
        (FORMULA, {"cluster": "site", "link": "probit"}),
        (FORMULA, {"sampling_weights": "s"}),
        ("y ~ x + gappy", {"missing": "impute"}),
        ("y ~ x + strata(site)", {}),
        ("y ~ x + (1 | site)", {}),
        ("pain ~ x", {}),
        ("y", {"only": ["x", "z", "g"], "C": "cv"}),
        ("y", {"only": ["x", "z", "g"], "scorecard": True}),
    ],
)
def test_it_is_the_fit_of_a_table_without_the_other_rows(target, options):
    assert_same(
        ogive.fit(target, STUDY, where=WHERE, **options), ogive.fit(target, INSIDE, **options)
    )


def test_the_other_rows_are_not_called_missing():
    analysis = ogive.fit("y ~ x", STUDY, where=WHERE)
    assert analysis.dropped_rows == 0
    assert f"{len(INSIDE)} rows used where {WHERE}." in " ".join(analysis.summary().split())
    paragraph = analysis.methods()
    assert f"leaves out {len(STUDY) - len(INSIDE)} other rows" in paragraph
    assert "missing" not in paragraph
    assert pickle.loads(pickle.dumps(analysis)).methods() == paragraph


def test_a_row_is_incomplete_if_a_missing_value_leaves_the_condition_open():
    analysis = ogive.fit("y ~ x", STUDY, where="gappy > 0 | z > 0")
    assert analysis.n == ((STUDY.gappy > 0) | (STUDY.z > 0)).sum()
    assert analysis.dropped_rows == (STUDY.gappy.isna() & (STUDY.z <= 0)).sum() > 0
    assert ogive.fit("y ~ x", STUDY, where="!is.na(gappy)").dropped_rows == 0


def test_faults_in_the_other_rows_do_not_matter():
    is_other = STUDY.z < 0
    table = STUDY.assign(y=STUDY.y.mask(is_other, STUDY.x), w=STUDY.w.mask(is_other, -1))
    analysis = ogive.fit("y ~ x", table, where="z >= 0", weights="w")
    assert_same(analysis, ogive.fit("y ~ x", STUDY[~is_other], weights="w"))


@pytest.mark.parametrize("where", ["town == 'rare'", "day >= '2020-03-01' and x < 1"])
def test_a_streamed_table_gives_the_same_fit_however_few_its_rows(where, tmp_path):
    rng = np.random.default_rng(0)
    n = 60_000
    table = pd.DataFrame({"x": rng.normal(size=n), "town": rng.choice(["a", "b"], n)})
    table["day"] = pd.Timestamp("2020-01-01") + pd.to_timedelta(np.arange(n) // 200, "D")
    table.loc[40_000:40_150, "town"] = "rare"
    table["y"] = np.where(table.x + rng.logistic(size=n) > 0, "yes", "no")
    table.to_csv(path := tmp_path / "long.csv", index=False)
    streamed = ogive.fit("y ~ ns(x, 2)", path, where=where, memory="1MB")
    assert streamed._results.problem.source.is_streamed
    assert_same(streamed, ogive.fit("y ~ ns(x, 2)", table.query(where)))
    assert streamed.methods() == ogive.fit("y ~ ns(x, 2)", path, where=where).methods()
    with pytest.raises(ogive.InputError, match="'rarer' is not a level of 'town'"):
        ogive.fit("y ~ x", path, where="town != 'rarer'", memory="1MB")


@pytest.mark.parametrize(
    ("where", "message"),
    [
        ("x > 100", "no row for which x > 100 holds"),
        ("x", "must be true or false"),
        ("g == blue", "no column 'blue'.* a level goes in 'quotes'"),
        ("g != 'blue'", "'blue' is not a level of 'g'"),
        ("x = 1", "A comparison is written =="),
        ("x > mean(x)", "would change with the rows"),
        ("1 < 2", "uses no column"),
        ("open('file')", "cannot use the function 'open'"),
        (STUDY.x > 0, "must be a condition as text"),
    ],
)
def test_a_bad_condition_is_refused_by_its_cause(where, message):
    with pytest.raises(ogive.InputError, match=message):
        ogive.fit("y ~ x", STUDY, where=where)
