"""What the report says, read without a browser."""

import html
import math
import re
import shutil
import subprocess
import sys
from dataclasses import replace
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from oracles import PENGUINS, customers

import ogive
from ogive.report.page.columns import Predictors
from ogive.report.page.effects import sweep
from ogive.report.page.wording import percent, times

CLAIMS = re.compile(r"95% interval|intervals\.\s*$|do not settle|significan")


@pytest.fixture
def read(tmp_path):
    """A result's report as the text of each of its sections."""

    def sections(result):
        result.report(tmp_path / "page.html")
        page = (tmp_path / "page.html").read_text(encoding="utf-8")
        assert not re.search(r"\b(nan|inf|None)\b", page)
        page = re.sub(r"(?s)<script.*?</script>|</?(bdi|strong|small)>", "", page)
        return {
            name: " ".join(html.unescape(re.sub(r"<[^>]+>", " ", body)).split())
            for name, body in re.findall(r'(?s)<section id="(\w+)"[^>]*>(.*?)</section>', page)
        }

    return sections


def test_an_odds_ratio_is_given_for_a_step_that_suits_the_column(read):
    fit = ogive.fit("sex ~ body_mass_g + year", PENGUINS, positive="female")
    grams, page = fit.coefficients[1], read(fit)
    ratio, low, high = (math.exp(1000 * x) for x in (grams.estimate, grams.low, grams.high))
    assert (
        f"Where body_mass_g is higher by 1,000, the odds that sex is female are {ratio:#.3g} times "
        f"as high (95% interval {low:#.3g} to {high:#.3g}). year Where year"
    ) in page["summary"]
    assert page["summary"].count("do not settle") == 1
    assert f"per 1,000 {ratio:#.3g} {low:#.3g} to {high:#.3g} <0.001" in page["odds"]
    assert "Dropped 11 rows" in page["data"]
    assert list(page) == [
        "summary",
        "data",
        "odds",
        "effects",
        "performance",
        "threshold",
        "methods",
    ]


@pytest.mark.parametrize(
    ("ratio", "width", "text"),
    [(2.345678, 1, "2.35"), (1.00042, 1, "1.0004"), (1.3512, 0.004, "1.351"), (1300.4, 1, "1,300")],
)
def test_an_odds_ratio_has_the_digits_that_tell_it_from_one_and_from_its_limits(ratio, width, text):
    assert times(math.log(ratio), width) == text


@pytest.mark.parametrize(
    ("share", "text"),
    [(0, "0%"), (1e-5, "under 0.01%"), (0.0004, "0.04%"), (0.031, "3.1%"), (0.9996, "99.96%")],
)
def test_a_share_is_never_rounded_to_none_or_all(share, text):
    assert percent(share) == text


def test_two_levels_are_compared_with_the_reference(read):
    data = customers().query("plan != 'plus'")
    fit = ogive.fit("churn ~ plan", data)
    ratio = f"{math.exp(fit.coefficients[1].estimate):#.3g}"
    sentence = f"plan is pro rather than basic, the odds that churn is yes are {ratio} times"
    assert sentence in read(fit)["summary"]


@pytest.mark.parametrize(
    ("options", "caution"),
    [
        ({"C": 1.0}, "A penalty pulls"),
        ({"auto": True}, "A search chose"),
        ({"missing": "fill"}, "Filling gaps"),
        ({"hidden": 2}, "A network has no odds ratios"),
    ],
)
def test_a_fit_without_valid_tests_claims_none(read, options, caution):
    data = customers()
    data.loc[::7, "age"] = np.nan
    assert CLAIMS.search(read(ogive.fit("churn", data))["summary"])
    page = read(ogive.fit("churn", data, **options))
    assert caution in page["summary"]
    assert not CLAIMS.search(page["summary"])
    assert "95%" not in page["effects"]
    assert ("odds" in page, "findings" in page) == ("hidden" not in options, "auto" in options)
    assert ("Where age is missing" in page["summary"]) == ("hidden" not in options)


@pytest.mark.parametrize(
    "terms",
    ["age * plan", "age:spend", "bs(age, df=4)", "age + I(age ** 2)", "poly(age, 2)", "0 + plan"],
)
def test_no_sentence_quotes_a_coefficient_that_means_nothing_alone(read, terms):
    summary = read(ogive.fit(f"churn ~ {terms}", customers()))["summary"]
    assert "times as high" not in summary
    assert "the probability that churn is yes is" in summary


def test_the_pieces_of_a_spline_have_no_odds_ratios(read):
    fit = ogive.fit("churn ~ bs(age, df=4) + spend", customers())
    piece = fit.coefficients[1]
    assert f"[1] part of a curve {piece.p:.3f} {piece.estimate:#.4g}" in read(fit)["odds"]


@pytest.mark.parametrize("positive", ["yes", "no"])
def test_a_sentence_on_levels_is_the_prediction_for_a_typical_row(read, positive):
    data = customers(401)
    fit = ogive.fit("churn ~ age + plan", data, positive=positive)
    row = fit.predict_intervals({"age": [data.age.median()], "plan": ["pro"]}).iloc[0]
    p, low, high = (percent(row[f"{kind}_{positive}"]) for kind in ("p", "low", "high"))
    assert re.search(rf"{p} \({low} to {high}\) where \w+ is pro", read(fit)["summary"])


@pytest.mark.parametrize("options", [{"hidden": 2}, {"degree": 2}, {"offset": "shift"}])
def test_curves_are_the_predictions_of_the_model(options):
    data = customers(401)[["age", "plan", "churn"]]
    data = data.assign(shift=np.linspace(0, 2, 401)) if "offset" in options else data
    fit = ogive.fit("churn", data, **options)
    (line,) = sweep(Predictors(fit.model, fit.scored[0]), "age", [1], None).lines
    rows = pd.DataFrame({"age": line.x, "plan": data.plan.mode()[0], "shift": 1.0})
    np.testing.assert_allclose(line.y, fit.predict_proba(rows)[:, 1], rtol=1e-12)


def test_separation_is_named_and_gets_no_wald_bands(read):
    data = customers()
    data["flag"] = (data.churn == "yes") & (data.age > 70)
    page = read(ogive.fit("churn ~ flag + spend", data))
    assert "The classes are separated by flag" in page["summary"]
    assert "95%" not in page["effects"]


def test_figures_name_their_rows(read):
    fit = ogive.fit("churn", customers(), holdout=0.25)
    page, later = read(fit), read(ogive.evaluate(fit, customers(seed=1)))
    assert page["performance"].count("From the held-out rows") == 7
    assert "From the held-out rows" in page["threshold"]
    assert page["effects"].count("From the training rows") == 4
    assert later["performance"].count("From the evaluated rows") == 7
    assert "only if the model was not fitted on them" in later["summary"]


def test_several_classes_have_a_table_each_and_no_threshold(read):
    data = customers(classes=("a", "b", "c"))
    fit = ogive.fit("churn", data)
    for page in (read(fit), read(ogive.evaluate(fit, data))):
        assert re.findall(r"\b(\w) against (\w) From", page["odds"]) == [("b", "a"), ("c", "a")]
        assert " ".join(map(str, ["b", *fit.metrics.confusion[1]])) in page["performance"]
        assert "threshold" not in page
    many = read(ogive.fit("churn", customers(classes=tuple("abcdefg")), C=1.0))
    assert "the first 6 of 7 comparisons" in many["odds"]


def test_a_formula_without_terms_and_rows_of_one_class(read):
    page = read(ogive.fit("churn ~ 1", customers()))
    assert list(page) == ["summary", "data", "performance", "threshold", "methods"]
    assert "the same for every row" in page["summary"]
    fit = ogive.fit("churn", customers())
    for rows in (customers().query("churn == 'no'"), customers().head(1)):
        assert "no curves to draw" in read(ogive.evaluate(fit, rows))["performance"]


def test_of_thousands_of_coefficients_the_strongest_are_shown(read, tmp_path):
    rng = np.random.default_rng(0)
    X = rng.normal(size=(200, 1500))
    y = 3 * X[:, 1234] + rng.logistic(size=200) > 0
    model = ogive.LogisticRegression(C=0.1).fit(X * np.where(np.arange(1500) == 1234, 1e3, 1), y)
    data = pd.DataFrame(X).add_prefix("x").assign(x1234=1e3 * X[:, 1234], y=y)
    page = read(ogive.evaluate(model, data, target="y"))
    assert re.search(r"Where (\w+) is higher", page["summary"])[1] == "x1234"
    assert "x1234 per 1,000" in page["odds"]
    assert "the 40 of 1,501" in page["odds"]
    assert (tmp_path / "page.html").stat().st_size < 200_000


def test_the_page_does_not_grow_with_the_rows_or_hold_them(tmp_path):
    pages = []
    for rows in (3_000, 60_000):
        data = customers(rows).assign(id=[f"customer-{k}" for k in range(rows)])
        ogive.fit("churn", data, report=tmp_path / "page.html")
        pages.append((tmp_path / "page.html").read_bytes())
    assert len(pages[1]) < 1.05 * len(pages[0])
    assert b"customer-" not in pages[0]


def test_another_process_writes_the_same_bytes(tmp_path):
    flags = ["--target", "sex", "-C", "1", "--degree", "2", "--report", tmp_path / "there.html"]
    subprocess.run([sys.executable, "-m", "ogive", "fit", PENGUINS, *flags], check=True)
    ogive.fit("sex", PENGUINS, C=1.0, degree=2, report=tmp_path / "here.html")
    assert (tmp_path / "here.html").read_bytes() == (tmp_path / "there.html").read_bytes()


def test_columns_that_cannot_vary_alone_are_not_described_as_if_they_could(read):
    data = customers().assign(
        months=lambda d: 12 * d.age, known=lambda d: np.where(d.age > 60, np.nan, 1)
    )
    assert "cannot tell months apart" in read(ogive.fit("churn ~ age + months", data))["summary"]
    summary = read(ogive.fit("churn", data[["known", "churn"]], C=1.0))["summary"]
    assert "same value wherever it is known. Where known is missing, the odds are" in summary


def test_a_report_never_replaces_an_input_or_the_model(cli, monkeypatch):
    shutil.copy(PENGUINS, "data.csv")
    fit = ogive.fit("sex", "data.csv", out="model.json")
    evaluation, saved = ogive.evaluate("model.json", "data.csv"), Path("model.json").read_bytes()
    for path, cause in [("./data.csv", "input"), ("model.json", "Two"), ("no/page.html", "folder")]:
        # The target is wrong too, so the path was refused before the data were used.
        flags = ["--target", "absent", "--report", path]
        assert cause in cli("fit", "data.csv", "--out", "model.json", *flags, status=2).stderr
        assert path[-8:] in cli("evaluate", "model.json", "data.csv", *flags, status=2).stderr
    assert "page.html" in cli("evaluate", "model.json", "data.csv", "--report", "page.html").stderr
    assert Path("page.html").read_text(encoding="utf-8").startswith("<!doctype html>")
    folder = Path.cwd()
    monkeypatch.chdir(folder.parent)
    for result in (fit, evaluation):
        for name in ("data.csv", "model.json"):
            with pytest.raises(ogive.InputError, match="never writes over"):
                result.report(folder / name)
    assert (folder / "model.json").read_bytes() == saved
    assert (folder / "data.csv").read_bytes() == PENGUINS.read_bytes()


def test_a_sample_of_the_rows_is_named_as_one(read):
    fit = ogive.fit("churn", customers())
    rows = replace(fit.scored[0], name="a <sample>", weights=np.full(400, 9.5), is_sample=True)
    page = read(replace(fit, scored=[rows]))
    assert page["performance"].count("From a <sample>") == 5
    assert "estimated from a sample" in page["threshold"]


def test_accuracy_is_given_with_any_threshold_that_was_set(read):
    fit = ogive.fit("sex ~ body_mass_g", PENGUINS, threshold=0.2)
    assert (
        "It answers male from a probability of 20% rather than 50%, and finds "
        f"{percent(fit.metrics.recall)} of those rows."
    ) in read(fit)["summary"]
    assert "It answers" not in read(ogive.fit("sex ~ body_mass_g", PENGUINS))["summary"]


def test_levels_without_a_reference_say_how_to_compare_them(read):
    for target in ("sex", "species"):
        odds = read(ogive.fit(target, PENGUINS, C=1))["odds"]
        assert re.findall(r"no reference \w+", odds) == ["no reference level"]
    assert "no reference level" not in read(ogive.fit("sex ~ species", PENGUINS))["odds"]


def test_the_range_of_a_category_covers_its_rare_levels(read):
    rng = np.random.default_rng(0)
    shop = np.append(rng.integers(0, 14, 6000), [14] * 120)
    table = {
        "shop": [f"s{k}" for k in shop],
        "y": rng.random(6120) < np.where(shop == 14, 0.5, 0.05),
    }
    fit = ogive.fit("y ~ shop", table)
    p = fit.predict_proba(table)[:, 1]
    summary = read(fit)["summary"]
    assert re.search(
        rf"is {percent(p.max())} \(.*?\) where shop is s14, and {percent(p.min())} ", summary
    )
    assert "Among the training rows, given one row of each class" in summary
    assert "predicts the right class" not in summary


def test_filled_gaps_are_told_in_the_users_terms(read):
    table = customers().dropna()
    table["joined"] = pd.Timestamp("2022-01-01") + pd.to_timedelta(
        np.arange(len(table)) % 2 * 2, "D"
    )
    table.loc[table.index[:20], "joined"] = pd.NaT
    fit = ogive.fit("churn", table, missing="fill")
    assert re.search("Filled 20 gaps in 'joined' with 2022-01-0[12],", read(fit)["data"])
    assert "Gaps in 'joined' got their stand-ins" in read(ogive.evaluate(fit, table))["data"]
