"""The table of a paper, its documents, its figures and its methods."""

import csv
import html

import docx
import numpy as np
import openpyxl
import pytest
from from_r import EFFECTS, SCALE, STUDY

import ogive
from ogive.report.wording.footnote import footnote

AWKWARD = "=1+1 <b>&_50% \\input{x} | *"
DESIGNS = [
    ("y", {}),
    ("y", {"cluster": "site"}),
    ("y", {"sampling_weights": "s", "offset": "o"}),
    ("y", {"matched": "set"}),
    ("pain", {"order": SCALE}),
]


@pytest.mark.parametrize(("target", "options"), DESIGNS)
def test_crude_is_the_column_alone_on_the_same_rows(target, options):
    analysis = ogive.fit(f"{target} ~ x + gappy + g", STUDY, **options)
    table, rows = analysis.crude({"x": 10}), STUDY.dropna(subset="gappy")
    alone = ogive.fit(f"{target} ~ x", rows, **options)
    for kind, fit in {"crude": alone, "adjusted": analysis}.items():
        own = fit.coefficient_table().set_index("term").loc["x"]
        found = table.loc[0, [kind, f"{kind}_high", f"{kind}_p"]].tolist()
        assert found == pytest.approx([*np.exp([10 * own.estimate, 10 * own.high]), own.p])
    if "matched" not in options:
        assert table.query("column == 'g'").n.tolist() == rows.groupby("g").size().tolist()


def test_a_crude_ratio_keeps_the_random_effects():
    found = ogive.fit("y ~ x + g + (1 | site)", STUDY).crude().crude[0]
    assert np.log(found) == pytest.approx(EFFECTS["mixed_crude"]["estimate"], abs=2e-4)


def test_a_curved_column_has_no_adjusted_ratio_and_the_note_says_so():
    analysis = ogive.fit("y ~ rcs(z, 3) + x", STUDY, crude=True)
    assert [row.adjusted is None for row in analysis.table.rows] == [True, False]
    assert any(
        note.startswith("No adjusted OR is given for z, whose effect is curved")
        for note in footnote(analysis._results, analysis.table)
    )


@pytest.mark.parametrize("term", ["flag", "I(x > 0)", "cut(x, c(-9, -1, 0, 9))", "log(s)"])
def test_a_number_is_shown_as_the_model_has_it(term):
    table = STUDY.assign(flag=1 * (STUDY.x > 0))
    analysis, alone = (ogive.fit(f"y ~ {term}{rest}", table) for rest in (" + z", ""))
    *shown, _ = analysis._results.effect_table().shown
    compared, step = [r for r in shown if not r.is_reference], np.log(2) if "log" in term else 1
    for kind, fit in {"crude": alone, "adjusted": analysis}.items():
        expected = [np.exp(step * c.estimate) for c in fit.coefficients[1 : 1 + len(compared)]]
        assert [getattr(row, kind).estimate for row in compared] == pytest.approx(expected)
    last = table if "log" in term else table[table.x > 0]
    assert (shown[-1].n, shown[-1].events) == (len(last), last.y.sum())


def cells_of(path):
    if path.suffix == ".docx":
        return [cell.text for row in docx.Document(path).tables[0].rows for cell in row.cells]
    if path.suffix == ".xlsx":
        cells = [cell for row in openpyxl.load_workbook(path).active for cell in row if cell.value]
        assert {cell.data_type for cell in cells} == {"s"}
        return [cell.value for cell in cells]
    text = path.read_text(encoding="utf-8-sig")
    return (
        [c for row in csv.reader(text.splitlines()) for c in row] if path.suffix == ".csv" else text
    )


@pytest.mark.parametrize(
    ("suffix", "name"),
    {
        **{"docx": AWKWARD, "xlsx": AWKWARD, "csv": f"'{AWKWARD}", "html": html.escape(AWKWARD)},
        "md": r"=1+1 &lt;b&gt;&amp;\_50% \\input{x} \| \*",
        "tex": r"=1+1 \textless{}b\textgreater{}\&\_50\% \textbackslash{}input\{x\} \textbar{} {*}",
    }.items(),
)
def test_each_document_has_the_numbers_and_keeps_names_as_text(suffix, name, cli, tmp_path):
    rows = f"arm,ill,well\nusual,10,90\n{AWKWARD},30,120\n"
    (tmp_path / "trial.csv").write_text(rows, encoding="utf-8")
    flags = "--reference", "arm=usual", "--label", "arm=Treatment", "--table", f"table.{suffix}"
    cli("fit", "trial.csv", "--formula", "cbind(ill, well) ~ arm", *flags)
    cells, dash = cells_of(tmp_path / f"table.{suffix}"), "--" if suffix == "tex" else "\u2013"
    for expected in (name, "Treatment", "30/150 (20.0)", f"2.25 (1.05{dash}4.84)", "1 (reference)"):
        assert expected in cells


def test_a_stata_files_labels_name_the_variables(tmp_path):
    STUDY[["y", "x"]].to_stata(path := tmp_path / "study.dta", variable_labels={"x": "Dose, mg"})
    analysis = ogive.fit("y ~ x", path, crude=True)
    assert analysis.table.names == {"x": "Dose, mg"}
    assert "on Dose, mg." in analysis.methods()


def test_the_figures_draw_the_numbers(tmp_path):
    analysis = ogive.fit("y ~ rcs(z, 3) + g", STUDY, curve="z", contrast="g", crude=True)
    drawn = ogive.plots.dose_response(analysis, "z").lines[0].get_ydata()
    np.testing.assert_allclose(drawn, analysis.curve("z").estimate)
    dots = ogive.plots.risks(analysis, "g").containers[0].lines[0].get_ydata().tolist()
    assert dots[1:] == pytest.approx(analysis.contrast("g").risk_to.tolist())
    estimates = [bars for bars in ogive.plots.forest(analysis).containers if bars.has_xerr]
    dots = [bars.lines[0].get_xdata()[0] for bars in estimates]
    ratios = analysis.crude()[["adjusted", "crude"]].to_numpy()
    assert dots == pytest.approx(ratios[np.isfinite(ratios)].tolist())
    analysis.write_figure(tmp_path / "all.svg")
    svg = (tmp_path / "all.svg").read_text(encoding="utf-8")
    assert all(f">{text}" in svg for text in ("Adjusted OR", "p for any", "Standardised risk"))


@pytest.mark.parametrize(
    ("formula", "options", "said"),
    [
        ("y ~ gappy", {}, f"We excluded {STUDY.gappy.isna().sum()} more for missing values"),
        (
            "y ~ x",
            {"cluster": "site"},
            "jackknife standard errors over 25 clusters. They use the t",
        ),
        ("y ~ x", {"cluster": "set"}, "sandwich standard errors over 1"),
        (
            "y ~ x",
            {"firth": True, "intervals": "profile"},
            "Firth's penalised likelihood. The 95% confidence intervals are from the profile",
        ),
        ("y ~ x + (1 | site)", {}, "adaptive quadrature"),
        ("y ~ x + (1 | site) + (1 | rater)", {}, "Laplace's"),
        ("y ~ x", {"matched": "set"}, "conditional logistic regression"),
        ("pain ~ x", {"order": SCALE}, "proportional-odds"),
        ("y ~ x + gappy", {"missing": "impute"}, "by chained equations"),
        ("y ~ x + set", {"matched": "site"}, "on x and set."),
        ("y ~ x + stratum", {"matched": "site"}, "on x."),
        ("y ~ g", {"contrast": "g", "class_weight": "balanced"}, "corrected for the class weights"),
        ("y ~ x", {"C": 1}, "no intervals or tests"),
    ],
)
def test_the_methods_say_what_was_done(formula, options, said):
    assert said in ogive.fit(formula, STUDY, **options).methods()
