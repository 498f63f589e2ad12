"""Two troubles at once: separation with huge cells, copies with weights, leaks through gaps."""

import numpy as np
import pandas as pd
import pytest
import statsmodels.formula.api as smf
from oracles import diagnosed

import ogive
from ogive.methods.duplicates import units_after_joins
from ogive.methods.preparation.target_classes import positive_class
from ogive.numerics.chunks import Streamed


def straight(rows, seed=0, classes=2):
    rng = np.random.default_rng(seed)
    table = pd.DataFrame(rng.normal(size=(rows, 5)), columns=list("abcde"))
    noise = rng.gumbel(size=(rows, classes))
    table["y"] = (np.outer(table.a, np.arange(classes)) + noise).argmax(axis=1)
    return table, rng


def added(analysis):
    return [finding.name for finding in analysis.findings if finding.kind in ("curve", "pair")]


@pytest.mark.parametrize("options", [{}, {"intervals": "profile"}, {"firth": True}])
def test_a_huge_cell_in_a_separated_row_leaves_the_slope_to_the_others(options):
    table, rng = straight(500)
    table["g"] = rng.choice(list("pqr"), 500)
    table.loc[table.g == "r", "y"] = 0
    table.loc[table.index[table.g == "r"][0], "a"] = 987_654_321
    analysis = ogive.fit("y ~ a + g", table, **options)
    overlapping = smf.logit("y ~ a + g", table[table.g != "r"]).fit(disp=0)
    slope = analysis.coefficient_table().set_index("term").loc["a"]
    expected = [overlapping.params["a"], *overlapping.conf_int().loc["a"]]
    assert [slope.estimate, slope.low, slope.high] == pytest.approx(expected, abs=0.04)
    assert diagnosed(analysis, "separated_extreme_rows")[0].n_rows == 1


@pytest.mark.parametrize("classes", [2, 3])
def test_copies_count_once_under_sampling_weights(classes):
    table, rng = straight(400, classes=classes)
    copies = table.loc[table.index.repeat(8)].assign(w=rng.uniform(1, 2, 3200))
    once = table.assign(w=copies.w.groupby(level=0).sum())
    found, expected = (ogive.fit("y", t, auto=True, sampling_weights="w") for t in (copies, once))
    assert added(found) == added(expected)
    assert len(added(found)) <= 1


@pytest.mark.parametrize("brought", [["item"], ["amount"], ["item", "amount"]])
def test_a_join_that_brings_columns_still_shows_its_parents(brought):
    table, rng = straight(400)
    joined = table.loc[table.index.repeat(8)].reset_index(drop=True)
    extra = {"item": rng.choice(list("pqrs"), 3200), "amount": rng.normal(size=3200)}
    analysis = ogive.fit("y", joined.assign(**{name: extra[name] for name in brought}), auto=True)
    assert len(added(analysis)) <= 1
    assert diagnosed(analysis, "repeated_rows")[0].n_independent == 400


@pytest.mark.parametrize("is_rule", [False, True])
@pytest.mark.parametrize("digits", [0, 1, 2])
def test_rounded_columns_are_not_parents(digits, is_rule):
    table, _ = straight(5000)
    columns = [table[name].round(digits).to_numpy() for name in "abcde"]
    labels = 1 * (columns[0] + columns[1] > 0) if is_rule else table.y.to_numpy()
    assert not units_after_joins(columns, labels, np.ones(5000)).are_clusters


@pytest.mark.slow
@pytest.mark.parametrize("memory", [None, "1MB"])
def test_gaps_that_give_away_the_target_are_named_though_their_rows_are_dropped(tmp_path, memory):
    table, _ = straight(12_000)
    table["y"] = 1 * (table.a > 1)
    table.loc[table.index[table.y == 1][40:], "e"] = np.nan
    table.drop(columns="a").to_csv(path := tmp_path / "gaps.csv", index=False)
    (leak,) = diagnosed(ogive.fit("y", path, memory=memory), "leak_by_missingness")
    assert (leak.severity, leak.columns) == ("warning", ("e",))
    table.assign(e=table.e.where(table.y == 0)).to_csv(path, index=False)
    with pytest.raises(ogive.InputError, match=r"only one class.*missing values in 'e'"):
        ogive.fit("y", path, memory=memory)


def test_coefficients_that_reach_into_an_empty_cell_have_no_claims(tmp_path):
    table, rng = straight(900)
    table["g"], table["h"] = rng.choice(list("pqr"), 900), rng.choice(list("uv"), 900)
    table = table[(table.g != "p") | (table.h != "u")]
    analysis = ogive.fit("y ~ a + g * h", table, report=tmp_path / "report.html")
    assert "interacts with" not in (tmp_path / "report.html").read_text(encoding="utf-8")
    found = analysis.coefficient_table().set_index("term")
    assert found.loc["h[T.v]", ["se", "p", "low", "high", "odds_ratio"]].isna().all()
    by_cell = smf.logit("y ~ a + C(g + h)", table).fit(disp=0)
    assert found.se["a"] == pytest.approx(by_cell.bse["a"])


@pytest.mark.slow
@pytest.mark.parametrize("options", [{}, {"C": 1, "l1_ratio": 0.5}])
def test_huge_cells_cost_a_streamed_fit_few_passes(tmp_path, monkeypatch, options):
    table, _ = straight(12_000, classes=3)
    table.loc[1:4, "a"] = 999_999_999
    table.to_csv(path := tmp_path / "huge.csv", index=False)
    passes, reduce = [], Streamed.reduce
    monkeypatch.setattr(Streamed, "reduce", lambda *given: passes.append(1) or reduce(*given))
    streamed = ogive.fit("y ~ a + b", path, memory="1MB", classical=True, **options)
    whole = ogive.fit("y ~ a + b", path, classical=True, **options)
    assert streamed.metrics.log_loss == pytest.approx(whole.metrics.log_loss, rel=1e-6)
    assert 0 < len(passes) < 40


@pytest.mark.parametrize(
    ("event", "other"),
    [
        ("HIV+", "HIV-"),
        ("+", "-"),
        ("non-smoker ER+", "non-smoker ER-"),
        ("default (no payment)", "paid"),
        ("infection", "infection cleared"),
        ("Ja", "Nein"),
    ],
)
def test_signs_and_brackets_in_the_names_of_classes(event, other):
    assert positive_class("y", [event, other], None) == 0
    assert positive_class("y", [other, event], None) == 1
