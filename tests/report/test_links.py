"""Every output takes its words from the link, and its level from `confidence`."""

import html
import math
import re
import zipfile

import numpy as np
import pytest
from matplotlib.figure import Figure
from matplotlib.text import Text
from oracles import customers

import ogive
from ogive import plots

LOGIT_WORDS = re.compile(r".{0,40}(?:(?i:odds|logistic|logit)|\bORs?\b).{0,40}")
FOR_A_PAPER = {"crude": True, "contrast": "plan", "curve": "age"}
MODELS = {
    "binary": ("churn ~ rcs(age, 3) + plan + spend", FOR_A_PAPER | {"tests": True}),
    "interaction": ("churn ~ age * plan + spend + I(2 * spend)", {"holdout": 0.3}),
    "counts": ("cbind(k, m) ~ age + plan", FOR_A_PAPER),
    "ordinal": ("grade ~ age + plan", FOR_A_PAPER | {"order": ["a", "b", "c"], "tests": True}),
    "random": ("churn ~ age + plan + (1 | site)", FOR_A_PAPER),
    "penalised": ("churn ~ age + plan + gappy", {"C": 1.0}),
    "filled": ("churn ~ age + gappy", {"missing": "fill"}),
}


@pytest.fixture(scope="module")
def table():
    rng = np.random.default_rng(0)
    rows = customers()
    k = rng.binomial(8, rows.age / 100)
    grade = customers(classes=("a", "b", "c")).churn
    gappy = np.where(rows.index % 9 == 0, np.nan, rng.normal(size=len(rows)))
    return rows.assign(k=k, m=8 - k, grade=grade, gappy=gappy, site=rows.index % 20)


def words_of(markup):
    markup = re.sub(r"(?s)<(script|style).*?</\1>|</?(bdi|strong|small)>", "", markup)
    return " ".join(html.unescape(re.sub("<[^>]+>", " ", markup)).split())


def outputs(fit, table, folder):
    """The words of all that can be printed, written or drawn, by the output's name."""
    texts = {}
    evaluation = ogive.evaluate(fit, table, confidence=fit.confidence)
    for name, result in {"fit": fit, "evaluation": evaluation}.items():
        result.report(folder / "page.html")
        texts[f"{name} summary"] = " ".join(repr(result).split())
        texts[f"{name} notebook"] = words_of(result._repr_html_())
        texts[f"{name} page"] = words_of((folder / "page.html").read_text(encoding="utf-8"))
    figure = plots.curve(fit, "age", table, ax=Figure().add_subplot()).figure
    texts["plot"] = " ".join(text.get_text() for text in figure.findobj(Text))
    if not fit.as_dict()["table"]:
        return texts
    fit.write_figure(folder / "figure.svg")
    texts["figure"] = words_of((folder / "figure.svg").read_text(encoding="utf-8"))
    for suffix in ("md", "tex", "html", "csv"):
        fit.write_table(folder / f"table.{suffix}")
        texts[suffix] = (folder / f"table.{suffix}").read_text(encoding="utf-8")
    parts = {"docx": ["word/document.xml"], "xlsx": ["xl/workbook.xml", "xl/sharedStrings.xml"]}
    for suffix, names in parts.items():
        fit.write_table(folder / f"table.{suffix}")
        with zipfile.ZipFile(folder / f"table.{suffix}") as archive:
            texts[suffix] = "".join(archive.read(name).decode() for name in names)
    return texts


@pytest.mark.parametrize("link", ["probit", "cloglog"])
@pytest.mark.parametrize("model", MODELS)
def test_nothing_speaks_of_odds_or_of_another_level(model, link, table, tmp_path):
    formula, options = MODELS[model]
    fit = ogive.fit(formula, table, link=link, confidence=0.9, **options)
    texts = outputs(fit, table, tmp_path)
    said = {name: LOGIT_WORDS.findall(text) for name, text in texts.items()}
    assert {name: phrases for name, phrases in said.items() if phrases} == {}
    for name, text in texts.items():
        assert not re.findall(r"95\\?% (?:CI|interval|conf)", text), name
    for name in {"fit summary", "fit notebook", "fit page", "figure", "docx"} & set(texts):
        assert ("hazard ratio" in texts[name].lower()) == (link == "cloglog"), name


def test_a_cloglogs_sentence_is_the_ratio_of_the_predicted_hazards(table, tmp_path):
    fit = ogive.fit("churn ~ age", table, link="cloglog")
    younger, older = -np.log1p(-fit.predict_proba({"age": [40, 50]})[:, 1])
    sentence = f"higher by 10, the hazard that churn is yes is {older / younger:#.3g} times as high"
    assert sentence in outputs(fit, table, tmp_path)["fit page"]


def test_a_probit_shows_its_coefficients_and_not_their_exponentials(table, tmp_path):
    fit = ogive.fit("churn ~ age", table, link="probit")
    age = fit.coefficients[1]
    texts = outputs(fit, table, tmp_path)
    assert (
        f"{age.estimate:#.4g} {age.se:#.4g} {age.low:#.4g} to {age.high:#.4g}"
        in texts["fit summary"]
    )
    assert f"{math.exp(age.estimate):#.4g}" not in texts["fit summary"]
    steps = (10 * value for value in (age.estimate, age.low, age.high))
    assert "per 10 {:#.3g} {:#.3g} to {:#.3g}".format(*steps) in texts["fit page"]
    assert "times as high" not in texts["fit page"]


@pytest.mark.parametrize("options", [{}, {"C": 1.0}, {"auto": True}], ids=str)
def test_every_output_names_the_link(options):
    rng = np.random.default_rng(0)
    x = rng.normal(size=300)
    analysis = ogive.fit("y", {"x": x, "y": rng.normal(size=300) < x}, link="probit", **options)
    assert str(analysis).startswith("Probit regression of y")
    assert "probit" in analysis.methods()
    assert analysis.link == analysis.as_dict()["link"] == "probit"
