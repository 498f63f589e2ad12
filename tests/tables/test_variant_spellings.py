"""Spellings are one level only where they are plainly one value retyped."""

import numpy as np
import pandas as pd
import pytest
import statsmodels.formula.api as smf
from oracles import worded

import ogive


def repeated(counts):
    return [cell for cell, count in counts.items() for _ in range(count)]


def cells_of(column):
    return [column.levels[code] if code >= 0 else None for code in column.codes]


@pytest.mark.parametrize(
    "counts",
    [
        {"AA": 90, "Aa": 150, "aa": 60},
        {"AA": 280, "Aa": 19, "aa": 1},
        {"AA": 295, "Aa": 5},
        {"AA": 100, "aa": 100},
        {"Bb": 50, "bb": 50, "not typed": 30},
        {"AaBb": 40, "Aabb": 40, "aaBb": 40, "aabb": 2},
        {"A/A": 40, "A/a": 40, "a/a": 40},
        {"Wt/Wt": 40, "Wt/wt": 40, "wt/wt": 40},
        {"AB": 40, "Ab": 40, "aB": 40, "ab": 40},
        {"mM": 5, "MM": 100, "nM": 100},
        {"mPa": 40, "MPa": 40},
        {"Co": 40, "CO": 40, "Ni": 40},
        {"250.0": 40, "250.00": 40, "345.1": 40, "345.10": 40, "401.9": 40},
        {"1.1": 40, "1.10": 40, "2.1": 40, "2.10": 40},
        {"250": 40, "250.0": 40, "401.9": 40},
        {"007": 40, "7": 40, "8": 40},
        {"01.1": 40, "1.1": 40},
        {"1E5": 40, "100000": 40},
        {"12E345": 40, "7": 40},
    ],
    ids=lambda counts: " ".join(counts),
)
def test_different_values_stay_apart(written, counts):
    assert cells_of(written(repeated(counts)).levels("x")) == repeated(counts)


@pytest.mark.parametrize(
    ("counts", "levels"),
    [
        ({"north": 100, "North": 3, "south": 100}, ["north", "south"]),
        ({"Male": 51, "male": 50, "Female": 50, "female": 51}, ["Male", "female"]),
        ({"Yes": 50, "No": 50, "no": 40}, ["No", "Yes"]),
        ({"PhD": 50, "PHD": 40, "phd": 30, "MSc": 50}, ["MSc", "PhD"]),
        ({"CA": 50, "ca": 40, "NY": 50, "ny": 40}, ["CA", "NY"]),
        ({"AA": 50, "aa": 40, "AG": 50, "ag": 40, "GG": 9, "gg": 8}, ["AA", "AG", "GG"]),
        ({"AA": 100, "Aa": 2, "DL": 100, "UA": 100, "ua": 1}, ["AA", "DL", "UA"]),
        ({"1": 100, "1.0": 2, "2.5": 100, "2.50": 1}, ["1", "2.5"]),
        ({"0": 50, "0.0": 50, "1": 50, "1.0": 50}, ["0", "1"]),
        ({"0": 50, "0.0": 50, "0.5": 99, "1": 50, "1.0": 50}, ["0", "0.5", "1"]),
        ({"+1": 50, "1": 50, "-1": 50, ".5": 50, "0.5": 50}, ["-1", "0.5", "1"]),
    ],
    ids=lambda value: " ".join(value),
)
def test_slips_and_habits_join_their_level(written, counts, levels):
    assert list(written(repeated(counts)).levels("x").levels) == levels


@pytest.mark.parametrize(
    ("counts", "remark"),
    [
        ({"Aa": 9, "aa": 9}, "'Aa', 'aa', kept apart although they differ only in case."),
        ({"1.1": 9, "1.10": 9}, "'1.1', '1.10', kept apart although they spell one number."),
    ],
)
def test_keeping_apart_is_remarked(written, counts, remark):
    table = written(repeated(counts))
    table.levels("x")
    assert worded(table.notes) == (f"Column 'x' has {remark}",)


@pytest.mark.parametrize(
    ("cells", "known", "expected"),
    [
        ([" Aa", "aa", "bb", "WILD"], ["AA", "Aa", "Bb", "wild"], ["Aa", "aa", "bb", "wild"]),
        (["MM", "mM "], ["mM", "nM"], ["MM", "mM"]),
        (["aa"], ["AA", "AG"], ["AA"]),
        (["345.10"], ["345.1", "345.10"], ["345.10"]),
        (["250.00", "345.10"], ["250.0", "250.00", "345.1"], ["250.00", "345.10"]),
        (["345.1"], ["345.10", "401.9"], ["345.10"]),
        (["100000", "1E5"], ["100000", "1E5"], ["100000", "1E5"]),
    ],
)
def test_a_models_levels_decide_what_matches(written, cells, known, expected):
    assert cells_of(written(cells).levels("x", known)) == expected


@pytest.mark.parametrize("gap", [".a", ".z", ".A", "._"])
def test_lettered_gaps(written, gap):
    np.testing.assert_array_equal(written([1, gap, 2]).column("x").values, [1, np.nan, 2])
    np.testing.assert_array_equal(written([gap, "0,5"]).column("x").values, [np.nan, 0.5])
    assert np.isnan(written([gap]).numbers("x")).all()
    assert written(["2024-01-31", gap]).column("x").is_missing.tolist() == [False, True]
    assert cells_of(written([1, gap, 2]).levels("x")) == ["1", None, "2"]
    assert cells_of(written(["agree", gap]).column("x")) == ["agree", None]
    assert cells_of(written([gap]).levels("x", ["1", "2"])) == [None]


@pytest.mark.parametrize("cells", [[".c", ".h"], [".c", ".py", "none of these"]])
def test_extensions_are_no_gaps(written, cells):
    assert cells_of(written(cells).column("x")) == cells


@pytest.mark.slow
@pytest.mark.parametrize("memory", [None, "1MB"])
def test_fits_and_saved_models(tmp_path, memory):
    rng, rows = np.random.default_rng(0), 12_000
    clean = pd.DataFrame(
        {
            "code": np.sort(rng.choice(["345.1", "345.10", "401.9"], rows)),
            "gene": rng.choice(["AA", "Aa", "aa"], rows),
            "sex": rng.choice(["female", "male"], rows),
            "dose": np.where(rng.random(rows) < 0.05, np.nan, rng.integers(0, 900, rows)),
            "note": "x" * 40,
        }
    )
    score = (clean.code == "345.10") * 1.0 - (clean.gene == "aa") + (clean.sex == "male")
    clean["y"] = (rng.logistic(size=rows) < score).astype(int)
    expected = smf.logit("y ~ code + gene + sex + dose", clean).fit(disp=0, tol=1e-12)
    typed = clean.assign(sex=clean.sex.mask(clean.index < rows / 2, clean.sex.str.title()))
    typed.to_csv(path := tmp_path / "data.csv", index=False, na_rep=".b")

    analysis = ogive.fit("y", path, categorical="code", memory=memory)
    assert analysis.loglik == pytest.approx(expected.llf, abs=1e-5)
    analysis.save(tmp_path / "model.json")
    chances = ogive.load(tmp_path / "model.json").predict_proba(typed.dropna())
    np.testing.assert_allclose(np.asarray(chances)[:, 1], expected.predict(), atol=1e-6)
