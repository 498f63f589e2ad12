"""On random models, each number in a sentence or in the first picture is what `predict` gives."""

import html
import re

import numpy as np
import pandas as pd
import pytest

import ogive
from ogive.report.formatting import percent

LEVELS = [f"L{k}" for k in range(13)]
FITS = [
    ("y ~ age + visits + site + flag", {}),
    ("y ~ age * flag + bs(spend, df=4) + visits", {}),
    ("y ~ age * spend + site", {"C": 0.5}),
    ("y ~ log(spend) * visits + site * flag", {"C": 2.0}),
    ("y", {"auto": True}),
    ("y", {"hidden": 2}),
    ("y", {"missing": "fill"}),
    ("y", {"scorecard": True}),
    ("grade ~ age + spend * flag", {}),
    ("grade ~ age + site + I(age ** 2)", {"order": ["a", "b", "c"]}),
]
CHANCE = r"((?:under |over )?[\d.]+%)(?: \([^)]*\))?"
VALUE = r"(−?\w(?:[\w,.]*\w)?)"


def random_table(seed):
    rng, n = np.random.default_rng(seed), 901
    table = pd.DataFrame(
        {
            "age": rng.normal(50, 12, n).round(1),
            "spend": rng.lognormal(4, 1, n).round(2),
            "visits": rng.poisson(3, n),
            "site": rng.choice(LEVELS, n),
            "flag": rng.choice(["no", "yes"], n, p=[0.7, 0.3]),
        }
    )
    age, flag = (table.age - 50) / 12, table.flag == "yes"
    parts = [age, age**2, age * flag, np.log(table.spend) - 4, table.visits / 2, table.site == "L7"]
    latent = rng.normal(size=6) @ np.array(parts, float) + rng.logistic(size=n)
    table["y"] = np.where(latent > np.quantile(latent, 0.6), "yes", "no")
    table["grade"] = pd.qcut(latent, 3, ["a", "b", "c"]).astype(str)
    return table


def plain(markup):
    return " ".join(html.unescape(re.sub("<[^>]+>", "", markup)).split())


class Reader:
    """Tries a claim on the typical row, with some of its cells changed."""

    def __init__(self, fit, table, k):
        self.fit, self.k, self.count = fit, k, 0
        self.row = {
            name: cells.quantile(0.5, "lower")
            if cells.dtype.kind in "if"
            else cells.value_counts().sort_index().idxmax()
            for name, cells in table.items()
        }

    def chance(self, **cells):
        for name, text in cells.items():
            if isinstance(text, str) and not isinstance(self.row[name], str):
                cells[name] = float(text.replace(",", "").replace("−", "-"))
        self.count += 1
        return self.fit.predict_proba(self.row | cells)[0, self.k]

    def check_range(self, name, ends):
        column, *held = re.fullmatch(rf"(\w+)(?: where (\w+) is {VALUE})?", name).groups()
        held = dict([held]) if held[0] else {}
        for chance, value in re.findall(rf"{CHANCE} (?:at|for|if) {VALUE}", ends):
            value = "nan" if value == "missing" else value
            assert percent(self.chance(**held, **{column: value})) == chance, ends

    def check_statement(self, title, text):
        column, *partner = title.split(" and ")
        for sentence in re.split(r"(?<=\.) ", text):
            if found := re.match(
                rf"Where {column} is higher by {VALUE}.* are {VALUE} times", sentence
            ):
                step, ratio = (float(own.replace(",", "")) for own in found.groups())
                before, after = (self.chance(**{column: self.row[column] + x}) for x in (0, step))
                assert after / (1 - after) / (before / (1 - before)) == pytest.approx(ratio, 6e-3)
            if found := re.search(rf"is missing, the probability is {CHANCE}", sentence):
                assert percent(self.chance(**{column: "nan"})) == found[1]
            held = {
                p: m[1] for p in partner if (m := re.search(rf"here {p} is {VALUE},", sentence))
            }
            for chance, value in re.findall(rf"{CHANCE} (?:at|where \w+ is) {VALUE}", sentence):
                assert percent(self.chance(**held, **{column: value})) == chance, sentence


@pytest.mark.slow
@pytest.mark.filterwarnings("ignore::ogive.DataWarning")
@pytest.mark.parametrize("seed", range(3))
@pytest.mark.parametrize(("formula", "options"), FITS)
def test_sentences_and_ranges_are_predictions(formula, options, seed, tmp_path):
    table = random_table(seed).drop(columns="grade" if formula.startswith("y") else "y")
    if "auto" in options or "missing" in options:
        table.loc[:99, "spend"] = np.nan
    fit = ogive.fit(formula, table, report=tmp_path / "page.html", **options)
    page = (tmp_path / "page.html").read_text(encoding="utf-8")
    readers = {k: Reader(fit, table, k) for k in fit.model.family.reported_classes}
    for k, view in re.findall(
        r'(?s)<div data-class="(\d+)"(.*?)(?=<div data-class|</section>)', page
    ):
        for name, ends in re.findall(r'<b>(.*?)</b> <span class="ends">(.*?)</span>', view):
            readers[int(k)].check_range(plain(name), plain(ends))
        for title, text in re.findall(r"<li><h3>(.*?)</h3> <p>(.*?)</p>", view):
            readers[int(k)].check_statement(plain(title), plain(text))
    assert min(reader.count for reader in readers.values()) >= 8
