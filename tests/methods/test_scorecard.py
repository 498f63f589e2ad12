"""Scorecards, against their own printed bins in plain pandas."""

import io
import itertools
import json

import numpy as np
import openpyxl
import pandas as pd
import polars as pl
import pytest
from engines import DATABASES, run_onnx, run_sql
from oracles import diagnosed
from scipy.special import expit
from sklearn.metrics import log_loss
from sklearn.utils.estimator_checks import parametrize_with_checks

import ogive
from ogive.methods.scorecard.binning import merged

ASKED = {"scorecard": True, "monotone": {"debt": "up"}, "special": {"age": [-9, -8]}}


def loans(rows, seed=0):
    rng = np.random.default_rng(seed)
    debt, age = rng.lognormal(8, 1, rows).round(), rng.integers(18, 80, rows) * 1.0
    home = rng.choice(["own", "rent", "with, parents", "other"], rows, p=[0.5, 0.3, 0.19, 0.01])
    unknown, hidden = rng.random((2, rows)) < 0.08
    risk = np.where(hidden, 1, np.log(debt) - 8) + np.where(unknown, -1, ((age - 45) / 20) ** 2)
    risk += 0.8 * (home == "rent") - 2.5
    table = pd.DataFrame({"debt": debt, "age": age, "home": home, "noise": rng.random(rows)})
    table = table.assign(debt=table.debt.mask(hidden), age=table.age.mask(unknown, -9))
    return table.assign(bad=1 * (rng.random(rows) < expit(risk))), expit(risk)


TRAIN, NEW = loans(4000)[0], loans(300, seed=1)[0]
NEW.loc[:3, "age"], NEW.loc[4:5, "home"], NEW.loc[6, "debt"] = (
    [np.nan, -8, 1e9, -5],
    ["boat", None],
    0,
)
pytestmark = pytest.mark.filterwarnings("ignore:Column .* never seen in training")


@pytest.fixture(scope="module")
def fit():
    return ogive.fit("bad", TRAIN, **ASKED)


def holds(entry, table):
    x = table[entry["column"]]
    if entry["kind"] != "range":
        return x.isna() if entry["kind"] == "gap" else x.isin(entry["levels"])
    low, high = (
        end if entry[k] is None else entry[k] for k, end in [("low", -1e99), ("high", 1e99)]
    )
    return (low <= x) & (x < high) & ~x.isin([-9, -8] if entry["column"] == "age" else [])


def points(card, table):
    by_bin = pd.DataFrame([b["points"] * holds(b, table) for b in card["bins"]])
    return by_bin.groupby([b["column"] for b in card["bins"]], sort=False).sum().T


def test_the_score_is_the_sum_of_the_printed_points_and_gives_the_probability(fit):
    score = fit.scorecard["base"] + points(fit.scorecard, NEW).sum(axis=1)
    np.testing.assert_array_equal(fit.predict_score(NEW), score)
    np.testing.assert_allclose(
        fit.predict_proba(NEW)[:, 1], 1 / (1 + 50 * 2 ** ((score - 600) / 20))
    )
    assert fit.predict_score(NEW.iloc[1].to_dict()) == score[1]


def test_the_bins_keep_their_promises(fit):
    bins = pd.DataFrame(fit.scorecard["bins"])
    held = [holds(entry, TRAIN) for entry in fit.scorecard["bins"]]
    assert bins[["rows", "events"]].values.tolist() == [[h.sum(), TRAIN.bad[h].sum()] for h in held]
    assert bins.query("kind in ['range', 'levels']").rows.min() >= 0.02 * len(TRAIN)
    assert bins.query("column == 'debt' and kind == 'range'").points.is_monotonic_decreasing
    assert bins.query("bin == 'code -8'")[["rows", "points"]].values.tolist() == [[0, 0]]
    assert points(fit.scorecard, TRAIN).mean().abs().max() <= 0.5
    assert fit.predict_proba(TRAIN)[:, 1].mean() == pytest.approx(TRAIN.bad.mean(), rel=0.02)


def test_it_predicts_nearly_as_well_as_the_truth(fit):
    table, truth = loans(20_000, seed=2)
    assert log_loss(table.bad, fit.predict_proba(table)) < log_loss(table.bad, truth) + 0.006


def test_merging_finds_the_best_runs():
    rng = np.random.default_rng(0)
    values, weights, shares = rng.normal(size=9), rng.random(9), rng.uniform(0.005, 0.03, 9)

    def cost(runs):
        means = np.bincount(runs, weights * values) / np.bincount(runs, weights)
        is_small = np.bincount(runs, shares).min() < 0.02
        return weights @ (values - means[runs]) ** 2 / 2 + 0.05 * len(means) + 99 * is_small

    every = (np.cumsum([0, *cuts]) for cuts in itertools.product([0, 1], repeat=8))
    assert cost(merged(values, weights, shares, 0.05)) == pytest.approx(min(map(cost, every)))


def test_counts_are_repeated_rows():
    table = TRAIN[["home", "age", "bad"]].assign(age=TRAIN.age // 10)
    counted = table.value_counts().reset_index()
    plain, weighted = (
        ogive.fit("bad", table, scorecard=True),
        ogive.fit("bad", counted, scorecard=True, weights="count"),
    )
    assert weighted.scorecard == plain.scorecard


def test_reasons_are_the_largest_losses_with_their_values(fit, cli, tmp_path):
    fit.save(tmp_path / "card.json")
    NEW.to_csv(tmp_path / "new.csv", index=False)
    found = pd.read_csv(
        io.StringIO(cli("predict", "card.json", "new.csv", "--reasons", 2).stdout),
        dtype={"value_1": str},
    )
    losses = points(fit.scorecard, NEW).mask(lambda own: own >= 0)
    np.testing.assert_array_equal(found[["points_1", "points_2"]], np.sort(losses, axis=1)[:, :2])
    cells = pd.read_csv(tmp_path / "new.csv", dtype=str).fillna("")
    for k, row in found.dropna(subset="reason_1").fillna({"value_1": ""}).iterrows():
        assert (losses.at[k, row.reason_1], cells.at[k, row.reason_1]) == (
            row.points_1,
            row.value_1,
        )


@pytest.mark.slow
@pytest.mark.filterwarnings("ignore:ogive's tests do not run SQL")
@pytest.mark.parametrize("engine", DATABASES)
@pytest.mark.parametrize("options", [ASKED, {"auto": True}, {"missing": "fill"}], ids=str)
def test_sql_has_the_same_score_and_reasons(engine, options, cli, tmp_path):
    ogive.fit("bad", TRAIN, out=tmp_path / "model.json", **options)
    (rows := pl.from_pandas(NEW)).write_parquet(tmp_path / "new.parquet")
    adverse = ["--adverse"] if "auto" in options else []
    cli("predict", "model.json", "new.parquet", "--reasons", 3, *adverse, "--out", "p.parquet")
    expected = pl.read_parquet(tmp_path / "p.parquet")
    query = ogive.to_sql(tmp_path / "model.json", engine, reasons=3, adverse=bool(adverse))
    names, found = run_sql(engine, query, rows)
    assert names == [name for name in expected.columns if not name.startswith("why_")]
    for name, cells in zip(names, zip(*found, strict=True), strict=True):
        if not name.startswith("value"):
            assert list(cells) == pytest.approx(expected[name].to_list(), abs=1e-9)
        else:
            is_home = expected[name.replace("value", "reason")].eq_missing("home")
            assert [*itertools.compress(cells, is_home)] == expected[name].filter(is_home).to_list()


def test_onnx_has_the_same_score(fit):
    _, probabilities, scores = run_onnx(ogive.to_onnx(fit), pl.from_pandas(NEW))
    np.testing.assert_array_equal(scores, fit.predict_score(NEW))
    np.testing.assert_allclose(probabilities, fit.predict_proba(NEW))


@pytest.mark.parametrize("suffix", ["xlsx", "csv"])
def test_a_card_that_is_not_edited_comes_back(suffix, tmp_path):
    table = TRAIN.assign(
        opened=pd.Timestamp("2020-01-01") + pd.to_timedelta(300 * TRAIN.noise + 60 * TRAIN.bad, "D")
    )
    first = ogive.fit("bad", table, table=tmp_path / f"card.{suffix}", **ASKED)
    again = ogive.fit(
        "bad", table, scorecard=True, monotone={"debt": "up"}, bins=tmp_path / f"card.{suffix}"
    )
    assert "opened" in first.model.terms.columns()
    assert again.scorecard == first.scorecard
    assert not {"card_points_refitted", "card_labels_ignored"} & {d.code for d in again.diagnostics}
    if suffix == "xlsx":
        assert openpyxl.load_workbook(tmp_path / "card.xlsx").sheetnames == ["scorecard"]


@pytest.mark.parametrize(
    ("row", "column", "value", "code"),
    [
        (0, "points", 400, "card_points_refitted"),
        (2, "points", -99, "card_points_refitted"),
        (2, "points", "none", "card_points_refitted"),
        (1, "bin", "under 7", "card_labels_ignored"),
    ],
)
def test_an_edit_that_is_not_followed_is_pointed_out(fit, row, column, value, code):
    card = fit.card_table().astype({"points": object})
    card.loc[row, column] = value
    again = ogive.fit("bad", TRAIN, bins=card, **ASKED)
    assert again.scorecard == fit.scorecard
    (warning,) = (found for found in again.diagnostics if found.code.startswith("card_"))
    assert (warning.code, warning.columns) == (code, (card.column[row] if row else "(base)",))


GRADES = [f"{letter}{step}" for letter in "GFEDCBA" for step in range(1, 6)]


def graded(seed=0, ordered=True):
    rng = np.random.default_rng(seed)
    place = rng.integers(0, len(GRADES), 2000)
    bad = rng.logistic(size=2000) < -2.5 + 0.08 * place + np.sin(place)
    grade = pd.Categorical.from_codes(np.where(rng.random(2000) < 0.03, -1, place), GRADES, ordered)
    return pd.DataFrame({"grade": grade, "bad": 1 * bad})


def grade_bins(fit):
    return [entry for entry in fit.scorecard["bins"] if entry["kind"] == "levels"]


def listed_grades(fit):
    return [level for entry in grade_bins(fit) for level in entry["levels"]]


@pytest.mark.parametrize("source", ["pandas", "polars", "parquet", "dta", "sav"])
def test_only_neighbouring_grades_share_a_bin(source, tmp_path):
    data = table = graded()
    if source == "polars":
        data = pl.from_pandas(table).cast({"grade": pl.String}).cast({"grade": pl.Enum(GRADES)})
    elif source == "parquet":
        table.to_parquet(data := tmp_path / "loans.parquet")
    elif source != "pandas":
        coded = table.assign(grade=table.grade.cat.codes.replace(-1, np.nan))
        labels = {"grade": dict(enumerate(GRADES))}
        write = getattr(pytest.importorskip("pyreadstat"), f"write_{source}")
        write(coded, data := str(tmp_path / f"loans.{source}"), variable_value_labels=labels)
    fit = ogive.fit("bad", data, scorecard=True)
    assert listed_grades(fit) == GRADES
    assert 3 < len(grade_bins(fit)) < len(GRADES)


def test_unordered_levels_are_joined_by_their_risk():
    table = graded(ordered=False)
    assert listed_grades(ogive.fit("bad", table, scorecard=True)) != GRADES
    with pytest.raises(ogive.InputError, match=r"there are none\. Its levels have no order"):
        ogive.fit("bad", table, scorecard=True, monotone={"grade": "up"})


@pytest.mark.parametrize("method", ["scorecard", "auto"])
@pytest.mark.parametrize("seed", range(2))
def test_grades_follow_a_direction(method, seed):
    table = graded(seed)
    table = table[(table.grade != "D3") | (table.index < 100)]  # too rare to stand alone
    free, rising = (
        ogive.fit("bad", table, monotone=monotone, **{method: True})
        for monotone in (None, {"grade": "up"})
    )
    free_steps, steps = (np.diff(f.decision_function({"grade": GRADES})) for f in (free, rising))
    assert free_steps.min() < -0.1
    assert steps.min() > -1e-9
    assert steps.sum() > 1.5


def test_edited_grades_follow_a_direction_in_any_order_of_rows():
    def fitted(*bins):
        edited = {"column": ["grade"] * len(bins), "levels": [",".join(b) for b in bins]}
        return ogive.fit("bad", graded(), scorecard=True, bins=edited, monotone={"grade": "up"})

    fit = fitted(GRADES[20:], GRADES[:10], GRADES[10:20])
    assert listed_grades(fit) == GRADES
    assert (np.diff([entry["points"] for entry in grade_bins(fit)]) < 0).all()
    with pytest.raises(ogive.InputError, match="not neighbours"):
        fitted(GRADES[::2], GRADES[1::2])


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        ({"monotone": {"grade": "up"}}, "no one slope"),
        ({"monotone": {"age": "up"}}, "of which there are none"),
        ({"auto": True, "special": {"grade": [1]}}, "of which there are none"),
    ],
)
def test_a_refusal_ends_in_no_empty_list(options, cause):
    with pytest.raises(ogive.InputError, match=cause):
        ogive.fit("bad", graded(), **options)


def test_edited_bins_are_kept_and_stay_monotone():
    bins = {"Column": ["age", " Age ", "home", "home"], "LOW": [30, 60, None, None]}
    bins["levels"] = [None, " ", 'own, other, "with, parents"', "RENT"]
    found = ogive.fit(
        "bad", TRAIN[TRAIN.age > 0], scorecard=True, bins=bins, monotone={"age": "up"}
    )
    card = found.card_table().set_index("bin").points
    assert card.index[1:4].tolist() == ["under 30", "30 to under 60", "60 or more"]
    assert card["under 30"] == card["30 to under 60"] > card["60 or more"]
    assert card["rent"] - card.iloc[4] == pytest.approx(-0.8 * 20 / np.log(2), abs=7)


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        ({"bins": {"column": ["home"], "levels": ["own"]}}, "No bin of 'home' has"),
        ({"bins": {"column": ["home"] * 2, "levels": ["own", "own"]}}, "in two bins"),
        ({"bins": {"column": ["age"], "low": [500]}}, "holds no row"),
        ({"bins": {"column": ["home"], "low": [1]}}, "holds levels"),
        ({"bins": {"column": ["wage"]}}, "not among the columns"),
        ({"monotone": {"home": "up"}}, "not among the model's numbers"),
        ({"monotone": {"age": "rising"}}, "'up'"),
        ({"special": {"home": [1]}}, "not among the model's numbers"),
        ({"double": 0}, "double"),
        ({"table": "card.docx"}, "xlsx"),
    ],
)
def test_a_card_that_cannot_be_made_is_refused(options, cause):
    with pytest.raises(ogive.InputError, match=cause):
        ogive.fit("bad", TRAIN[:500], scorecard=True, **options)


def test_a_wrong_direction_is_named():
    fit = ogive.fit("bad", TRAIN, scorecard=True, monotone={"debt": "down"})
    assert diagnosed(fit, "flat_on_card")[0].columns == ("debt",)


def test_a_file_whose_scale_was_changed_is_refused(fit, tmp_path):
    fit.save(path := tmp_path / "card.json")
    content = json.loads(path.read_text())
    content["card"]["base"] += 1
    path.write_text(json.dumps(content))
    with pytest.raises(ogive.InputError, match="not those of its scorecard"):
        ogive.load(path)


def test_the_estimator_makes_the_same_card(fit):
    options = {name: ASKED[name] for name in ("monotone", "special")}
    model = ogive.Scorecard(**options).fit(TRAIN.drop(columns="bad"), TRAIN.bad)
    pd.testing.assert_frame_equal(model.card_, fit.card_table())
    np.testing.assert_array_equal(model.predict_score(NEW), fit.predict_score(NEW))


@parametrize_with_checks([ogive.Scorecard()])
def test_estimator_checks(estimator, check):
    check(estimator)
