"""Special codes such as -9 and 999 are found, named, and never fitted as quantities."""

import html
import re
from functools import reduce
from operator import add
from pathlib import Path

import numpy as np
import pandas as pd
import polars as pl
import pytest
import statsmodels.api as sm
from engines import ENGINES, assert_agrees
from matplotlib.figure import Figure

import ogive
from ogive import plots
from ogive.model.effect_curves import effect
from ogive.model.terms.special_codes import find_codes
from ogive.tables.summaries import N_EXTREMES, Extremes

ROWS = 600
EXAMPLES = Path(__file__).parents[3] / "examples"
COLUMNS = {
    "scale": lambda rng: rng.integers(1, 6, ROWS),
    "flag": lambda rng: rng.integers(0, 2, ROWS),
    "age": lambda rng: rng.integers(18, 76, ROWS),
    "year": lambda rng: rng.integers(1990, 2021, ROWS),
    "count": lambda rng: rng.geometric(0.2, ROWS) - 1,
    "normal": lambda rng: rng.normal(size=ROWS),
    "income": lambda rng: rng.lognormal(10.5, 0.7, ROWS).round(-2) * (rng.random(ROWS) < 0.8),
}
CLEAN = {
    "zero-inflated": lambda rng: rng.normal(5000, 20, ROWS) * (rng.random(ROWS) < 0.3),
    "top-coded": lambda rng: rng.lognormal(5.5, 1, ROWS).round().clip(0, 999),
    "top-coded count": lambda rng: rng.geometric(0.3, ROWS).clip(0, 9),
    "price list": lambda rng: rng.choice([99, 149, 199, 249, 999], ROWS),
    "cents": lambda rng: rng.choice([4.99, 9.99, 14.99, 19.99, 99.99], ROWS),
    "common price": lambda rng: np.r_[[999] * 60, rng.uniform(100, 1000, ROWS).round()],
    "long tail": lambda rng: rng.zipf(2, ROWS),
    "signs": lambda rng: rng.choice([-1, 1], ROWS),
    "signs and zero": lambda rng: rng.choice([-1, 0, 1], ROWS),
    "no middle": lambda rng: rng.choice([-5, -4, -3, -2, -1, 1, 2, 3, 4, 5], ROWS),
    "months late": lambda rng: rng.integers(-2, 12, ROWS),
    "two values": lambda rng: rng.choice([1, 999], ROWS),
    "doses": lambda rng: rng.choice([0, 1, 10, 100, 1000], ROWS),
    "thirds": lambda rng: rng.choice([1, 3, 9], ROWS),
    "short years": lambda rng: rng.integers(80, 100, ROWS),
}


def codes_of(values):
    found = find_codes(Extremes.of(np.asarray(values, float), None), 1.0, len(values) / 100)
    return [] if found is None else list(found.counts)


def survey(codes=(-9, 999), column="scale", coded=90, gaps=0):
    """The outcome rises with `x`. Its first rows are replaced by codes, and its last by gaps."""
    rng = np.random.default_rng(0)
    x, z = COLUMNS[column](rng).astype(float), rng.normal(size=ROWS)
    y = rng.logistic(size=ROWS) < (x - x.mean()) / x.std() + z / 2
    x[:coded], x[ROWS - gaps :] = np.resize(codes, coded), np.nan
    return pd.DataFrame({"x": x, "z": z, "y": y.astype(int)})


def by_hand(table, groups):
    """The design with the mean in place of codes and gaps, and an indicator for each."""
    marks = [table.x.isna()] * int(table.x.hasnans) + [table.x.isin(group) for group in groups]
    x = table.x.mask(np.any(marks, axis=0))
    return np.column_stack([np.ones(len(x)), x.fillna(x.mean()), *marks, table.z]).astype(float)


def about_x(analysis):
    return [remark for remark in analysis.remarks if remark.startswith("'x' is")]


def page_of(analysis, folder):
    analysis.report(folder / "report.html")
    page = re.sub(r"(?s)<(script|style).*?</\1>", "", (folder / "report.html").read_text("utf-8"))
    return " ".join(html.unescape(re.sub("<[^>]*>", " ", page)).split())


@pytest.mark.parametrize(
    ("column", "codes", "coded"),
    [
        ("scale", [-9, -8, -7], 60),
        ("scale", [97, 98, 99], 60),
        ("scale", [8, 9], 60),
        ("scale", [-1], 60),
        ("scale", [-999, 99, 999_999_999], 60),
        ("scale", [9999], 450),
        ("flag", [9], 60),
        ("age", [99], 60),
        ("age", [365_243], 60),
        ("year", [9999], 60),
        ("count", [-8, -7], 400),
        ("normal", [999.9], 60),
        ("normal", [float(np.float32(-99.9))], 60),
        ("normal", [-3.4e38], 60),
        ("income", [-9, 9_999_999], 60),
    ],
    ids=str,
)
def test_the_fit_is_that_of_an_indicator_for_each_code(column, codes, coded):
    table = survey(codes, column, coded)
    expected = sm.Logit(table.y, by_hand(table, [[code] for code in codes])).fit(disp=0)
    analysis = ogive.fit("y", table)
    found = analysis.coefficient_table()
    np.testing.assert_allclose(found.estimate, expected.params, rtol=1e-6)
    np.testing.assert_allclose(found.se, expected.bse, rtol=1e-6)
    (remark,) = about_x(analysis)
    assert all(f"{code:g}"[:3] in remark or str(code) in remark for code in codes)


@pytest.mark.parametrize("kind", [*COLUMNS, *CLEAN])
def test_ordinary_columns_have_no_codes(kind):
    for seed in range(20):
        assert codes_of((COLUMNS | CLEAN)[kind](np.random.default_rng(seed))) == []


def test_the_examples_have_no_codes():
    for path in EXAMPLES.glob("*.csv"):
        for _, column in pd.read_csv(path).select_dtypes("number").items():
            assert codes_of(column.dropna()) == []


def test_a_frequent_code_makes_no_code_of_a_long_tail():
    assert codes_of([*range(41), *range(20), 88, *[999] * 10]) == [999]


def test_a_rare_code_shares_the_nearest_indicator():
    table = survey([-9, 98])
    table.loc[100, "x"] = 96
    found = ogive.fit("y", table).coefficient_table()
    assert list(found.term) == ["Intercept", "x", "x[code -9]", "x[code 96 or 98]", "z"]
    expected = sm.Logit(table.y, by_hand(table, [[-9], [96, 98]])).fit(disp=0)
    np.testing.assert_allclose(found.estimate, expected.params, rtol=1e-6)


@pytest.mark.parametrize("target", ["y", "y ~ x + z"])
def test_a_rare_code_becomes_the_mean(target):
    table = survey([999], coded=3)
    analysis = ogive.fit(target, table)
    (remark,) = about_x(analysis)
    assert "is 999 in 3 observations, and otherwise 1 to 5." in remark
    expected = sm.Logit(table.y, by_hand(table, [[999]])[:, [0, 1, 3]]).fit(disp=0)
    np.testing.assert_allclose(analysis.model.layers[0][0], expected.params, rtol=1e-6)


@pytest.mark.parametrize(
    ("target", "options"),
    [("y ~ I(x) + z", {}), ("y ~ x + z", {"classical": True}), ("y", {"classical": True})],
)
def test_a_real_quantity_can_be_taken_as_written(target, options):
    table = survey([99], coded=60)
    analysis = ogive.fit(target, table, **options)
    expected = sm.Logit(table.y, sm.add_constant(table[["x", "z"]])).fit(disp=0)
    np.testing.assert_allclose(analysis.model.layers[0][0], expected.params, rtol=1e-6)
    assert not about_x(analysis)


BENT = ["x", "log(x)", "poly(x, 2)", "ns(x, df=3)", "cut(x, 3)", "I(x > median(x))", "scale(x)"]


@pytest.mark.parametrize("term", BENT)
def test_a_formulas_term_is_that_of_the_rows_without_a_code(term):
    table = survey([-9, 999], "age")
    analysis, real = (ogive.fit(f"y ~ {term}", rows) for rows in (table, table[90:]))
    assert [row.term for row in analysis.coefficients[-2:]] == ["x[code -9]", "x[code 999]"]
    np.testing.assert_allclose(analysis.model.layers[0][0, :-2], real.model.layers[0][0], 1e-6)
    risks = pd.Series(analysis.predict_proba(table)[:90, 1]).groupby(table.x).mean()
    np.testing.assert_allclose(risks, table[:90].groupby("x").y.mean(), 1e-6)


@pytest.mark.parametrize("terms", ["x + I(x == 999)", "I(x * (x < 900)) + I(x > 900)"])
def test_a_formula_may_see_to_a_code_itself(terms):
    table = survey([999], "age")
    analysis = ogive.fit(f"y ~ {terms} + z", table)
    expected = sm.Logit(table.y, by_hand(table, [[999]])).fit(disp=0)
    assert len(analysis.coefficients) == 4
    assert analysis.loglik == pytest.approx(expected.llf)


@pytest.mark.parametrize("engine", ENGINES)
def test_a_formulas_codes_are_saved_and_exported(engine, tmp_path):
    table = survey([-9, 999.9], "age")
    ogive.fit("y ~ log(x) * z + cut(x, 3)", table, out=tmp_path / "model.json")
    assert_agrees(engine, ogive.load(tmp_path / "model.json"), pl.from_pandas(table[::7]))


@pytest.mark.slow
@pytest.mark.parametrize("code", [-9, 9, 99])
@pytest.mark.parametrize("target", ["y", "y ~ z", "I(y > 0) ~ z"])
def test_a_code_in_the_target_is_no_answer(target, code, tmp_path):
    table = survey()[["y", "z"]]
    table.loc[:49, "y"] = code
    expected = sm.Logit(table.y[50:], sm.add_constant(table.z[50:])).fit(disp=0)
    analysis = ogive.fit(target, table)
    assert (analysis.loglik, analysis.dropped_rows) == (pytest.approx(expected.llf), 50)
    if not target.startswith("I("):
        assert ogive.evaluate(analysis, table).metrics.auc == pytest.approx(analysis.metrics.auc)
    pd.concat([table] * 40).to_csv(tmp_path / "rows.csv", index=False)
    streamed = ogive.fit(target, tmp_path / "rows.csv", memory="1MB")
    assert streamed.loglik == pytest.approx(40 * expected.llf)


@pytest.mark.parametrize(
    ("target", "coded", "options"),
    [
        ("y", 200, {}),
        ("y", 50, {"categorical": "y"}),
        ("y", 50, {"classical": True}),
        ("y", 50, {"order": [0, 1, 9]}),
        ("I(y == 9) ~ z", 50, {}),
        ("I(y > 5) ~ z", 50, {}),
    ],
)
def test_a_class_that_is_meant_stays(target, coded, options):
    table = survey()[["y", "z"]]
    table.loc[: coded - 1, "y"] = 9
    assert ogive.fit(target, table, **options).n == ROWS


def test_a_scorecard_gives_codes_bins_of_their_own():
    table = survey(coded=300)
    table.loc[table.x == -9, "y"] = np.resize([1, 1, 1, 1, 0], 150)
    table.loc[table.x == 999, "y"] = np.resize([0, 0, 0, 0, 1], 150)
    only_codes = table[:300]
    for rows, options in [(table, {"monotone": {"x": "up"}}), (only_codes, {"special": [-9, 999]})]:
        analysis = ogive.fit("y", rows, scorecard=True, **options)
        p = pd.Series(analysis.predict_proba(rows)[:, 1]).groupby(rows.x).mean()
        np.testing.assert_allclose(p[[-9, 999]], [0.8, 0.2], atol=0.05)
    again = ogive.fit("y", only_codes, scorecard=True, bins=analysis.card_table())
    np.testing.assert_allclose(again.predict_proba(rows), analysis.predict_proba(rows), atol=0.02)


def test_columns_with_the_same_codes_share_a_remark():
    table = survey([-9])
    table.loc[50:99, "z"] = -9
    (remark,) = (remark for remark in ogive.fit("y", table).remarks if "-9" in remark)
    assert remark.startswith("'x', 'z' are -9 in 50 to 90 observations each")


def test_estimators_and_categories_take_the_values_as_they_are():
    table = survey()
    assert ogive.LogisticRegression().fit(table[["x", "z"]], table.y).coef_.shape == (1, 2)
    assert not about_x(ogive.fit("y", table, categorical="x"))
    assert not about_x(ogive.fit("y ~ C(x)", table))


def test_gaps_and_codes_stay_apart():
    table = survey(gaps=40)
    expected = sm.Logit(table.y, by_hand(table, [[-9], [999]])).fit(disp=0)
    filled = ogive.fit("y", table, missing="fill")
    np.testing.assert_allclose(filled.predict_proba(table)[:, 1], expected.predict(), rtol=1e-6)
    np.testing.assert_allclose(filled.model.layers[0][0], expected.params, rtol=1e-6)
    unscored = np.isnan(ogive.fit("y", table).decision_function(table))
    np.testing.assert_array_equal(unscored, table.x.isna())


@pytest.mark.parametrize("options", [{"C": 0.05}, {"C": 1.0, "l1_ratio": 1.0}, {"hidden": 2}])
def test_a_penalty_sees_the_columns_made_by_hand(options):
    table = survey(gaps=40)
    made = pd.DataFrame(by_hand(table, [[-9], [999]])[:, 1:], columns=[*"abcde"]).assign(y=table.y)
    found, expected = (
        ogive.fit("y", rows, **options).decision_function(rows) for rows in (table, made)
    )
    np.testing.assert_allclose(found, expected, atol=1e-3 if "hidden" in options else 1e-6)


@pytest.mark.parametrize(
    "options", [{"degree": 3}, {"auto": True}, {"C": "cv", "holdout": 0.3}], ids=str
)
def test_the_size_of_a_code_changes_nothing(options, tmp_path):
    small, large = (survey(codes, "age", gaps=40) for codes in ([-9, 999], [-9999, 999_999_999]))
    expected = ogive.fit("y", small, **options).decision_function(small)
    analysis = ogive.fit("y", large, out=tmp_path / "model.json", **options)
    found = ogive.load(tmp_path / "model.json").decision_function(large)
    np.testing.assert_array_equal(found, analysis.decision_function(large))
    np.testing.assert_allclose(found, expected, atol=1e-9)


def test_the_search_gives_each_code_its_own_odds():
    table = survey(coded=300, gaps=40)
    table.loc[table.x == -9, "y"] = np.resize([0, 0, 0, 0, 1], 150)
    table.loc[table.x == 999, "y"] = np.resize([1, 1, 1, 1, 0], 150)
    analysis = ogive.fit("y", table, auto=True)
    p = pd.Series(analysis.predict_proba(table)[:, 1]).groupby(table.x).mean()
    np.testing.assert_allclose(p[[-9, 999]], [0.2, 0.8], atol=0.04)
    drawn = effect(analysis.model, "x", analysis.findings)
    assert drawn.scales[0].points[[0, -1]].tolist() == [1, 5]
    shares = table.x[table.x.between(1, 5)].value_counts(normalize=True)
    np.testing.assert_allclose(drawn.density.shares[[0, -1]], shares[[1, 5]])


def test_counts_are_repeated_rows():
    table = survey(coded=ROWS // 10)[["x", "y"]]
    counted = table.value_counts().rename("n").reset_index()
    whole, weighted = ogive.fit("y", table), ogive.fit("y", counted, weights="n")
    np.testing.assert_allclose(weighted.model.layers[0], whole.model.layers[0], rtol=1e-7)
    assert about_x(weighted) == about_x(whole)
    sampled = ogive.fit("y", table.assign(w=0.001), sampling_weights="w")
    assert about_x(sampled) == about_x(whole)


@pytest.mark.parametrize("weighted", [False, True])
def test_the_extremes_of_blocks_add_up(weighted):
    rng = np.random.default_rng(0)
    values = np.r_[rng.normal(size=20_000).round(2), [1e20] * 7]
    weights = rng.integers(1, 4, len(values)) * 1.0 if weighted else np.ones(len(values))
    blocks = np.split(np.arange(len(values)), [0, 5, 9000, 20_003])
    found = reduce(add, (Extremes.of(values[b], weights[b] if weighted else None) for b in blocks))
    totals = pd.Series(weights).groupby(values).sum().iloc[np.r_[:N_EXTREMES, -N_EXTREMES:0]]
    np.testing.assert_array_equal([found.values, found.weights], [totals.index, totals])
    mean = np.average(values[:-7], weights=weights[:-7])
    assert found.mean(slice(-1)) == pytest.approx(mean, rel=1e-10)


def test_a_streamed_file_gets_the_same_decisions(tmp_path):
    table = pd.concat([survey([-9, -8, 999.9], "age", gaps=40)] * 40).sort_values("x")
    table.to_csv(tmp_path / "rows.csv", index=False)
    whole, streamed = (
        ogive.fit("y", tmp_path / "rows.csv", missing="fill", memory=size) for size in (None, "1MB")
    )
    assert len(streamed._results.problem.source.rows) < len(table)
    assert about_x(streamed) == about_x(whole)
    np.testing.assert_allclose(streamed.model.layers[0], whole.model.layers[0], rtol=1e-6)


@pytest.mark.parametrize("engine", ENGINES)
@pytest.mark.parametrize("options", [{"degree": 2}, {"auto": True}], ids=str)
def test_exports_know_the_codes(engine, options):
    table = survey([-9, 999.9], gaps=40)
    assert_agrees(engine, ogive.fit("y", table, **options), pl.from_pandas(table[::7]))


def test_explanations_and_plots_leave_the_codes_out_of_the_line():
    table = survey(gaps=40)
    analysis = ogive.fit("y", table, missing="fill")
    design, coef = by_hand(table, [[-9], [999]]), analysis.model.layers[0][0]
    expected = ((design - design.mean(axis=0)) * coef)[:, 1:]
    np.testing.assert_allclose(analysis.explain(table).contributions, expected, atol=1e-9)
    drawn = effect(analysis.model, "x", data=table)
    for cause, row in {"code -9": 0, "code 999": 1, "missing": -1}.items():
        assert drawn.missing[cause] == pytest.approx(expected[row, :-1].sum())
    ax = plots.curve(analysis, "x", table, ax=Figure().add_subplot())
    assert 0 < ax.get_xlim()[0] < ax.get_xlim()[1] < 6
    assert [text.get_text() for text in ax.get_legend().get_texts()] == list(drawn.missing)


def test_the_report_compares_a_code_with_the_mean(tmp_path):
    table = survey([999], coded=400)
    analysis = ogive.fit("y", table)
    page, odds = page_of(analysis, tmp_path), analysis.coefficient_table().odds_ratio
    assert f"Where x is higher by 1, the odds that y is 1 are {odds[1]:#.3g} times" in page
    mean = table.x[400:].mean()
    assert f"x[code 999] against {mean:.3g} {odds[2]:#.3g}" in page
    row = {name: cells.quantile(0.5, "lower") for name, cells in table.items()} | {"x": 999}
    assert f"is code 999, the probability is {analysis.predict_proba(row)[0, 1]:.0%}." in page


@pytest.mark.parametrize(
    ("target", "options"),
    [("y", {}), ("y", {"C": 1.0}), ("y", {"auto": True}), ("y ~ center(claims) + flag", {})],
    ids=str,
)
def test_a_count_is_never_reported_per_fraction(target, options, tmp_path):
    rng = np.random.default_rng(0)
    claims, flag = rng.poisson(0.15, ROWS) * 1.0, rng.integers(0, 2, ROWS) * 1.0
    y = rng.logistic(size=ROWS) < claims + flag - 1
    claims[100] = 4  # far enough out for the search to cut it off
    claims[:10] = flag[10:20] = np.nan
    claims[20:50] = flag[50:80] = -9
    table = pd.DataFrame({"claims": claims, "flag": flag, "y": y})
    page = page_of(ogive.fit(target, table, missing="fill", **options), tmp_path)
    assert re.search(r"claims\)? is higher by 1,", page)
    assert "flag is 1 rather than 0" in page
    assert not re.search(r"(per|higher by) 0\.", page)
