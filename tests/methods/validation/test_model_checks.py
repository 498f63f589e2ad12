"""Columns that give away the target, nearly collinear ones, and matched sets as levels."""

import html
import re

import numpy as np
import pandas as pd
import pytest
from oracles import PENGUINS, customers, diagnosed
from sklearn.datasets import load_iris

import ogive

FITS = [{}, {"C": 1}, {"C": "cv"}, {"auto": True}, {"hidden": 2}, {"degree": 2}, {"holdout": 0.2}]
NOISE = np.random.default_rng(1).random(400)


def doubted(analysis, code):
    return [diagnostic.columns for diagnostic in diagnosed(analysis, code)]


def warned(analysis):
    return [diagnostic for diagnostic in analysis.diagnostics if diagnostic.severity == "warning"]


@pytest.mark.parametrize("options", FITS, ids=str)
def test_every_kind_of_fit_names_a_leak_above_its_results(options):
    table = customers().assign(refund=lambda t: (t.churn == "yes") * 1)
    analysis = ogive.fit("churn", table, **options)
    assert doubted(analysis, "leak") == [("refund",)]
    assert analysis.remarks[0].startswith("'refund' gives away 'churn'")
    assert "gives away" in str(analysis).split("\n\n")[1]


@pytest.mark.parametrize(
    "leak",
    [
        lambda event: np.where(event, "closed", "open"),
        lambda event: (event != (NOISE < 0.01)) * 1,
        lambda event: 2500 + np.where(event, -1, 1) * (1 + 900 * NOISE),
        lambda event: np.where(event & (NOISE < 0.7), 100 * NOISE + 1, 0),
        lambda event: np.where(event & (NOISE < 0.8), np.nan, NOISE[::-1]),
        lambda event: np.where(event, 0, np.sign(NOISE - 0.5)) + NOISE[::-1] / 2,
    ],
    ids=["words", "noisy copy", "threshold", "amount", "gaps", "middle"],
)
def test_kinds_of_leak(leak):
    table = customers()
    event = (table.churn == table.churn.value_counts().idxmin()).to_numpy()
    assert doubted(ogive.fit("churn", table.assign(z=leak(event)), C=1), "leak") == [("z",)]


def test_a_leak_of_rare_events_or_of_many_classes_in_a_stream(tmp_path):
    rng = np.random.default_rng(0)
    y = rng.choice(3, 30_000, p=[0.9, 0.07, 0.03])
    table = pd.DataFrame({"x": rng.normal(size=len(y)), "z": y + rng.random(len(y)), "y": y})
    table.to_parquet(tmp_path / "t.parquet")
    streamed = ogive.fit("y", tmp_path / "t.parquet", C=1, memory="1MB")
    assert doubted(streamed, "leak") == doubted(ogive.fit("y", table, C=1), "leak") == [("z",)]


def test_strong_and_honest_columns_raise_no_doubt():
    iris = load_iris(as_frame=True).frame
    for target, table in [("target", iris), ("sex", PENGUINS), ("species", PENGUINS)]:
        assert warned(ogive.fit(target, table, C=1)) == []
    assert warned(ogive.fit("churn ~ age + I(age**2) + age:spend + spend", customers())) == []


def weights_twice():
    table = customers().assign(kilos=60 + 30 * NOISE)
    table.loc[table.churn == "yes", "kilos"] += 8
    return table.assign(pounds=(table.kilos * 2.2046).round())


@pytest.mark.parametrize("options", [{}, {"C": 1}, {"auto": True}], ids=str)
def test_nearly_collinear_columns_are_named_with_their_inflation(options):
    table = weights_twice()
    (doubt,) = warned(ogive.fit("churn", table, **options))
    assert doubt.columns == ("kilos", "pounds")
    stated = doubt.values["vif"]
    assert stated == pytest.approx(1 / (1 - table.kilos.corr(table.pounds) ** 2), rel=0.02)


def test_a_rounded_total_is_collinear_with_its_parts_and_an_exact_one_is_aliased():
    table = customers().assign(total=lambda t: t.age * 5 + t.spend)
    assert warned(ogive.fit("churn", table)) == []
    table["total"] = table.total.round()
    assert doubted(ogive.fit("churn", table), "collinearity") == [("age", "spend", "total")]
    assert warned(ogive.fit("churn ~ age + spend + I(total - 5 * age - spend)", table)) == []


def test_one_row_of_huge_cells_is_not_collinearity():
    table = customers()
    table.loc[0, ["age", "spend"]] = 999_999_999
    assert warned(ogive.fit("churn ~ age + spend", table, classical=True)) == []


def test_the_report_leads_with_doubts_and_not_with_collinear_columns(tmp_path):
    ogive.fit("churn", weights_twice(), report=tmp_path / "r.html")
    page = html.unescape((tmp_path / "r.html").read_text(encoding="utf-8"))
    before, statements = page.split('<ul class="statements">')
    assert "'kilos', 'pounds' are nearly collinear" in before
    assert set(re.findall("<h3>(.*?)</h3>", statements.split("</ul>")[0])) == {
        *("age", "plan", "spend", "region")
    }


@pytest.mark.parametrize("controls", [[1], [3], [1, 2, 3, 4]], ids=str)
def test_matched_sets_as_levels_get_advice(controls):
    rng = np.random.default_rng(0)
    sizes = 1 + rng.choice(controls, 50)
    sets = np.repeat(np.arange(50), sizes)
    table = pd.DataFrame({"set": sets, "x": rng.normal(size=len(sets))})
    table["y"] = (np.diff(sets, prepend=-1) > 0) * 1
    assert doubted(ogive.fit("y ~ x + C(set)", table, classical=True), "looks_matched") == [
        ("set",)
    ]
    assert (
        doubted(ogive.fit("y ~ x + C(set)", table), "looks_matched") == []
    )  # it is fitted as sets
    table["y"] = rng.permutation(table.y)
    assert warned(ogive.fit("y ~ x + C(set)", table, C=1)) == []
