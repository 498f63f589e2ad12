"""Exported workbooks give the answers of `predict`, when LibreOffice recalculates them.

Starting LibreOffice takes seconds, so all the workbooks are recalculated together.
"""

import re
import warnings
from dataclasses import replace
from datetime import date, datetime, timedelta, timezone
from functools import partial
from itertools import combinations_with_replacement, product
from typing import Any, NamedTuple

import numpy as np
import openpyxl
import polars as pl
import pytest
from handmade import category, curve, every_factor, model_of, rows
from openpyxl.formula import Tokenizer
from oracles import PENGUINS
from scipy.special import expit
from spreadsheets import assert_predicted, converted, pasted, scored

import ogive
from ogive.model.families import family_of
from ogive.model.families.links import LINKS
from ogive.model.terms.encoders.dates import DateEncoder
from ogive.model.terms.encoders.numbers import NumberEncoder
from ogive.model.terms.encoders.ticked import TickedEncoder
from ogive.model.terms.factors import ARITIES, OPERATIONS, Apply, Category, Number

pytestmark = pytest.mark.filterwarnings("ignore::ogive.DataWarning")
THREE = ("a", "b", "c")
X, Z = Number("x", "x"), Number("z", "z")
PLAIN = [NumberEncoder("x"), NumberEncoder("z")]


class Case(NamedTuple):
    model: Any
    #: By column, the values that `predict` gets, and the workbook's cells if they differ.
    data: Any
    cells: Any = None
    #: What is done to the workbook once the cells are in it.
    edit: Any = None


def columns_of(data):
    return data.to_dict(as_series=False) if isinstance(data, pl.DataFrame) else data


def customers(count=600):
    rng = np.random.default_rng(0)
    age = rng.integers(18, 80, count)
    income = rng.lognormal(10, 0.5, count).round(2)
    plan = rng.choice(["basic", "plus", "pro"], count)
    shop = rng.integers(0, 12, count)
    eta = ((age - 45) / 20) ** 2 - 1 + (plan == "pro") - np.log(income / 22_000)
    latent = eta + rng.normal(size=12)[shop] + rng.logistic(size=count)
    columns = {
        "age": np.where(rng.random(count) < 0.06, 999, age),
        "income": np.where(rng.random(count) < 0.1, np.nan, income),
        "plan": plan,
        "shop": [f"shop {k}" for k in shop],
        "heard": rng.choice(["radio", "post", "web", "radio;post", "post;web", "web;radio"], count),
        "joined": np.datetime64("2022-01-01") + rng.integers(0, 700, count),
        "churn": np.where(latent > 0, "yes", "no"),
        "grade": np.digitize(latent, [-1, 0.5, 2]),
    }
    return pl.DataFrame(columns, nan_to_null=True)


def fitted(target, **options):
    """A fit, and new rows with missing values, special codes and unseen levels."""
    data = customers()
    other = "churn" if target.startswith("grade") else "grade"
    fit = ogive.fit(target, data.drop(other), **options)
    new = data.head(24).to_dict(as_series=False)
    for row, name in enumerate(new):
        new[name][row] = None
    new["plan"][8:11] = ["gold", " PRO", "n/a"]
    new["shop"][10:13] = ["shop 99", "SHOP 1", "shop 99"]
    new["heard"][13:16] = ["Web; tv", "NA", "POST."]
    new["age"][16:19] = [999, 30, 50]
    return Case(fit, pl.DataFrame(new))


def with_link(link, kind="softmax", **options):
    model = model_of(PLAIN, [], [[X], [Z]], scale=3, **options)
    family = family_of(len(model.classes), kind, 1, LINKS[link])
    sizes = [0.0, 1e-200, 0.1, 2.0, 30.0, 240.0, 750.0, 1e5, 1e150, 1e300]
    values = [sign * size for size in sizes for sign in (1, -1)]
    return Case(replace(model, family=family), {"x": values, "z": [0.5] * len(values)})


def operation(name):
    values = [0.0, 1e-170, 1 / 3, -0.5, 2.0, -8.0, 800.0, -800.0, 1e170]
    if name in ("sin", "cos"):  # Excel refuses huge angles
        values.pop()
    pairs = list(product(values, values if ARITIES.get(name, 2) > 1 else [1.0]))
    if name != "**":  # where NumPy has an answer for 1 or 0 beside a missing value
        pairs += [(0.0, None), (None, 0.0), (2.0, None), (None, 2.0)]
    pairs = [(x, z) for x, z in pairs if x is not None or ARITIES.get(name, 2) > 1]
    applied = Apply(name, ["x", "z", 3.0][: ARITIES.get(name, 2)])
    frame = pl.DataFrame(pairs, ["x", "z"], orient="row")
    return Case(model_of(PLAIN, [], [[Number("f", applied)]]), frame)


def last_bits():
    total = Apply("+", ["x", "z"])
    expressions = [Apply(sign, [total, 0.3]) for sign in ("<", "<=", "==", "!=")]
    expressions.append(Apply("floor", [Apply("/", ["x", "z"])]))
    expressions.append(Apply("-", [0.0, Apply("**", [Apply("-", [0.0, "x"]), 2.0])]))
    model = model_of(PLAIN, [], [[Number(f"f{k}", e)] for k, e in enumerate(expressions)])
    return Case(model, {"x": [0.1, 0.15, 0.3, 0.7, -0.3], "z": [0.2, 0.15, 0.1, -0.4, 0.1]})


def levels(known, cells, shown=None):
    """A category beside a number, so that a row with an empty cell is not an empty row."""
    encoder = category("c", known, fills_missing=False)
    model = model_of(PLAIN[:1], [encoder], [[Category("c", "c")], [X]])
    texts = [*known, *(shown or cells), "unseen", " ", None]
    ones = [1.0] * len(texts)
    cells = [*known, *cells, "unseen", " ", None]
    return Case(model, {"c": texts, "x": ones}, {"c": cells, "x": ones})


LEVELS = {
    "padding": (
        ["New York", "it's", "a.b"],
        ["new  york ", "\tNEW\xa0YORK", "it's\n", "IT’S", "A.B."],
    ),
    "case": (["a", "A", "b", "é", "Yes", "yes"], [" a", "A ", "B", "e\u0301", "\ufeffb", "YES"]),
    "scripts": (
        ["Zürich", "Москва", "οδός", "東京ab"],
        ["Zu\u0308rich", "МОСКВА", "ΟΔΌΣ", "東京ＡＢ"],
    ),
    "alphabets": (
        ["съешь же ещё этих мягких булок", "abcdefghijklmnopqrstuvwxyz0123456789東"],
        ["東"],
    ),
    "wildcards": (
        ["ab", "a*", "a?", "a~*", "a.", "[ab]"],
        ["*", "??", "A*", "ac", "a~", ".*", "a"],
    ),
    "criteria": ([">5", "<5", "<>x", "=", "7"], [">6", "6", "x", "==", "<5 "]),
    "formulas": (["=1+1", "+A1", "@SUM(1)", '"', "<r>a</r>", "{=1}"], ["2", "=1+1 ", "@sum(1)"]),
    "single": (["only"], ["ONLY", "other"]),
    "one cased": (["ab", "5 mM"], [" 5 mM", "5 mm"]),
    "answers": (["No", "Yes"], ["t", "F", "TRUE", "y", "0", "1.0", "2", "none"]),
    "markers": (["US", "DE"], ["NA", "na", "us", "n/a", "Nan", "NaN", "-", "none", "#N/A"]),
    "numerals": (["1", "2.5", "-3", "many"], ["1.0", "01", "+1", "2.50", "25e-1", "true", "250%"]),
    "codes": (["007", "7", "12", "1E5", "100000"], ["07", "7.0", "012", " 007", "1e5"]),
    "long": (["x" * 300, "x" * 299 + "y", "12345678901234567"], ["X" * 300, "12345678901234568"]),
    "typed numbers": (
        ["1", "2.5", "1e-05"],
        [1, 2.5, 1e-5, 3, True],
        ["1", "2.5", "1e-05", "3", "1"],
    ),
    "typed truths": (["False", "True"], [True, False, 1, 0], ["True", "False", "1", "0"]),
    "typed dates": (
        ["2024-01-31", "2024-02-01 06:30:00"],
        [
            date(2024, 1, 31),
            datetime(2024, 2, 1, 6, 30),
            "2024-02-01T07:30+01:00",
            date(2024, 2, 1),
        ],
        ["2024-01-31", "2024-02-01 06:30:00", "2024-02-01T07:30+01:00", "2024-02-01"],
    ),
}


def one_column(encoder, cells, values, scale=0.3):
    model = model_of([encoder, PLAIN[1]], [], [[X], [Z]], scale=scale)
    ones = [1.0] * len(cells)
    return Case(model, {"x": values, "z": ones}, {"x": cells, "z": ones})


def numbers_as_text():
    cells = [
        "1.5",
        " -2 ",
        "\xa0+.5",
        "1E-1",
        "3.",
        True,
        False,
        "true",
        "NA",
        "unknown",
        "#N/A",
        "",
    ]
    values = [1.5, -2, 0.5, 0.1, 3, 1, 0, 1, None, None, None, None]
    return one_column(NumberEncoder("x", 0.25), cells, values)


def dates():
    texts = ["1970-01-02", " 1970-01-02 06:00", "1970-01-02T06:00:07.25Z", "2024-02-29", "NA"]
    texts += ["1970-01-02 06:00:00+02:00", "1970-01-02T06:00:00-0330", "1970-01-02 06:00:00 UTC"]
    texts += ["1850-03-01", "1900-02-28", None]
    typed = [date(1969, 12, 1), datetime(2024, 2, 29, 6, 30, 1)]
    values = [text and text.replace(" UTC", "Z") for text in texts] + [*map(str, typed)]
    return one_column(DateEncoder("x", 3.0), texts + typed, values, scale=1e-3)


def times_on_an_edge():
    """Days before a date, against bounds that those days reach only up to rounding."""
    elapsed = Apply("-", [19_800.0, "x"])
    terms = [[Number(f"f{k}", Apply("<", [elapsed, k / 10]))] for k in range(1, 10)]
    times = [datetime(2024, 3, 18) - timedelta(minutes=144 * k) for k in range(1, 10)]
    return Case(model_of([DateEncoder("x")], [], terms), pl.DataFrame({"x": times}))


def random_spellings():
    """Timestamps from five centuries in any zone, and numbers in each of Python's formats."""
    rng = np.random.default_rng(0)
    moments = []
    for seconds, quarters in zip(
        rng.uniform(-8e9, 8e9, 40), rng.integers(-48, 56, 40), strict=True
    ):
        zone = timezone(timedelta(minutes=15 * int(quarters)))
        moments.append(datetime(1970, 1, 1, tzinfo=zone) + timedelta(seconds=seconds))
    stamps = [
        moment.isoformat(rng.choice(["T", " "]), rng.choice(["minutes", "seconds", "milliseconds"]))
        for moment in moments
    ]
    numerals = [
        format(x, rng.choice(["", "+.3f", ".4e", "G", "09.2f"])) for x in rng.normal(0, 3, 40)
    ]
    model = model_of([DateEncoder("x"), PLAIN[1]], [], [[X], [Z]], scale=1e-4)
    return Case(model, {"x": stamps, "z": [*map(float, numerals)]}, {"x": stamps, "z": numerals})


def ticked():
    encoder = TickedEncoder("t", separator="|", options=["a*", "Ünï code", "ab", "1"])
    terms = [[Number(name, name)] for name in encoder.variables()]
    texts = ["a*", "ab", "AB | a*", "üNÏCODE.|x", "abc|b", "n/a", None, "1"]
    ones = [1.0] * len(texts)
    model = model_of([encoder, PLAIN[0]], [], [*terms, [X]])
    return Case(model, {"t": texts, "x": ones}, {"t": [*texts[:-1], 1], "x": ones})


def wide():
    """Too many terms, columns and monomials for one formula each."""
    rng = np.random.default_rng(0)
    names = [f"x{j}" for j in range(60)]
    terms = [[Number(a, a), Number(b, b)] for a, b in combinations_with_replacement(names[:20], 2)]
    terms += [[Number(name, name)] for name in names]
    terms.append([curve(f"s{j}", names[j], [0.0], 2, 4) for j in range(4)])
    model = model_of([*map(NumberEncoder, names)], [], terms, scale=0.02)
    return Case(model, pl.DataFrame(rng.normal(size=(4, 60)), names))


def two_columns(**changes):
    model = model_of(PLAIN, [], [[X], [Z]], classes=("=A1", "007"))
    return Case(model, {"x": [1.0, -9.0], "z": [3.0, 4.0]})._replace(**changes)


def swap_columns(book):
    for left, right in book["Rows"]["A1:B3"]:
        left.value, right.value = right.value, left.value


def bare_matrix():
    rng = np.random.default_rng(0)
    matrix = rng.normal(size=(60, 2))
    model = ogive.LogisticRegression().fit(matrix, rng.integers(0, 3, 60))
    return Case(model, pl.DataFrame(matrix[:5], ["x0", "x1"]))


FORMULA = (
    "churn ~ bs(age, df=5) * plan + log(income) + I(income > 20000) + cut(income, [0, 15000, 1e9])"
    " + C(shop, Sum)"
)
AS_PREDICT = {
    "every term": lambda: Case(
        every_factor(positive=0, threshold=0.3, offset="exposure"), rows(40)
    ),
    "every term, three classes": lambda: Case(every_factor(classes=THREE), rows(30)),
    "network": lambda: Case(every_factor(classes=THREE, multiclass="ovr", hidden=(1, 3)), rows(30)),
    "penguins": lambda: Case(
        ogive.fit("sex", PENGUINS), pl.read_csv(PENGUINS, null_values="NA")[:20]
    ),
    "default": partial(fitted, "churn"),
    "auto": partial(fitted, "churn", auto=True),
    "scorecard": partial(fitted, "churn", scorecard=True),
    "as of a date": partial(fitted, "churn", as_of="2024-01-01"),
    "as of a time": partial(fitted, "churn ~ log(joined)", as_of="2024-01-01T18:00+02:00"),
    "formula": partial(fitted, FORMULA),
    "ordinal": partial(fitted, "grade ~ income + plan", multiclass="ordinal"),
    "random slopes": partial(fitted, "churn ~ plan + log(income) + (1 + log(income) | shop)"),
    "nested cloglog": partial(fitted, "churn ~ plan + (1 | shop:plan)", link="cloglog"),
    "random probit": partial(fitted, "churn ~ plan + (1 | shop)", link="probit"),
    "random ordinal": partial(
        fitted, "grade ~ plan + (1 | shop)", multiclass="ordinal", link="cloglog"
    ),
    **{f"extreme {link}": partial(with_link, link) for link in LINKS},
    "extreme softmax": partial(with_link, "logit", classes=THREE),
    "extreme ovr": partial(with_link, "logit", "ovr", classes=THREE),
    **{f"operation {name}": partial(operation, name) for name in OPERATIONS},
    **{f"levels: {name}": partial(levels, *spellings) for name, spellings in LEVELS.items()},
    "last bits": last_bits,
    "numbers as text": numbers_as_text,
    "dates": dates,
    "random spellings": random_spellings,
    "times on an edge": times_on_an_edge,
    "ticked": ticked,
    "wide": wide,
    "bare matrix": bare_matrix,
    "classes that look like formulas": two_columns,
    "columns in another order": partial(two_columns, edit=swap_columns),
}


def unreadable():
    numbers = ["abc", "1,5", "1 2", "5%", "1-2", "$5", "e", "1.2.3", "-.", "1:30"]
    days = ["31/01/2024", "2024-02-30", "2024-13-01", "2024-01-31 25:00", "2024-01-311", 5]
    days.append("2024-01-31 6:30 pm")
    model = model_of([NumberEncoder("x", 0.0), DateEncoder("z", 0.0)], [], [[X], [Z]])
    cells = {"x": [*numbers, *[1] * len(days), "x"], "z": [*[None] * len(numbers), *days, "z"]}
    return Case(model, cells)


def edit_model(book):
    lines = {row[0].value: row[3] for row in book["Model"].iter_rows()}
    lines["Intercept"].value = 1
    lines["x"].value = 2
    lines["z"].value = 0


def rename_heading(book):
    book["Rows"]["B1"] = "zed"


def fill_first_sheet_down(book):
    sheet = book["Rows"]
    for cell in sheet[2]:
        sheet.cell(5, cell.column, cell.value)


def later_rows(as_of=None):
    """A model of days before 2024, and rows from 2023 and 2024. Its date is then set to `as_of`."""

    def set_as_of(book):
        (cell,) = (cell for row in book["Model"].iter_rows() for cell in row if cell.is_date)
        assert cell.value == datetime(2024, 1, 1)
        cell.value = as_of or cell.value

    fit = ogive.fit("churn ~ joined", customers(), as_of="2024-01-01")
    return Case(fit, {"joined": [date(2023, 5, 1), date(2024, 5, 1)]}, edit=set_as_of)


OTHERS = {
    "later rows": later_rows,
    "later as-of date": partial(later_rows, date(2024, 6, 30)),
    "no as-of date": partial(later_rows, "June"),
    "unreadable": unreadable,
    "edited": partial(two_columns, edit=edit_model),
    "renamed": partial(two_columns, edit=rename_heading),
    "filled down": partial(two_columns, edit=fill_first_sheet_down),
}


@pytest.fixture(scope="module")
def recalculated(tmp_path_factory):
    """By name, each case with the file that LibreOffice got and the one that it saved."""
    folder = tmp_path_factory.mktemp("workbooks")
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")
        cases = {name: make() for name, make in (AS_PREDICT | OTHERS).items()}
    paths = [folder / f"{k}.xlsx" for k in range(len(cases) + 1)]
    for case, path in zip(cases.values(), paths, strict=False):
        book = pasted(case.model, columns_of(case.cells or case.data), path)
        if case.edit:
            case.edit(book)
        book.save(path)
    cases["untouched"] = cases["scorecard"]
    ogive.to_xlsx(cases["untouched"].model, paths[-1], rows=3)
    files = zip(cases.values(), paths, converted(paths, folder), strict=True)
    return dict(zip(cases, files, strict=True))


def result_of(recalculated, name):
    case, _, saved = recalculated[name]
    return case, scored(saved)


def test_probabilities_classes_and_scores_are_those_of_predict(recalculated, subtests):
    for name in AS_PREDICT:
        with subtests.test(name):
            case, result = result_of(recalculated, name)
            assert_predicted(result, case.model, case.data)
            assert np.isfinite(result.probabilities).any()
            computed = result.book["Workings"].iter_rows()
            assert not [c.coordinate for row in computed for c in row if c.data_type == "e"]


def test_a_cell_that_predict_would_refuse_is_named_and_not_scored(recalculated):
    _, result = result_of(recalculated, "unreadable")
    expected = ["Cannot read x"] * 10 + ["Cannot read z"] * 7 + ["Cannot read x, z", None]
    assert result.labels == expected
    assert np.isnan(result.probabilities).all()


def test_the_formulas_read_the_coefficients_from_the_model_sheet(recalculated):
    _, result = result_of(recalculated, "edited")
    assert result.probabilities[:2, 1] == pytest.approx(expit([1 + 2 * 1.0, 1 + 2 * -9.0]))


def test_the_as_of_date_is_a_cell_that_later_rows_must_change(recalculated):
    case, result = result_of(recalculated, "later as-of date")
    expected = case.model.predict_proba(case.data, as_of="2024-06-30")
    np.testing.assert_allclose(result.probabilities[:2], expected, rtol=1e-9)
    advice = "Set the as-of date on Model"
    assert result_of(recalculated, "no as-of date")[1].labels[:2] == [advice, advice]
    _, result = result_of(recalculated, "later rows")
    assert result.labels[1] == advice
    assert np.isfinite(result.probabilities[:2, 0]).tolist() == [True, False]


def test_a_missing_heading_is_named(recalculated):
    _, result = result_of(recalculated, "renamed")
    assert result.labels == ["No column is headed z"] * 2 + [None]
    assert np.isnan(result.probabilities).all()


def test_a_row_without_workings_says_so(recalculated):
    _, result = result_of(recalculated, "filled down")
    assert result.labels[3] == "Fill Workings down to this row"
    assert np.isnan(result.probabilities[3]).all()


def test_the_workings_name_the_columns_with_unseen_levels(recalculated):
    _, result = result_of(recalculated, "default")
    headings, *lines = result.book["Workings"].values
    named = [line[headings.index("unseen levels in")] for line in lines]
    assert [named[row] or None for row in (8, 9, 11, 12)] == ["plan", None, None, "shop"]


def test_the_stored_results_are_those_of_an_empty_workbook(recalculated):
    _, written, saved = recalculated["untouched"]
    for path in (written, saved):
        book = openpyxl.load_workbook(path, data_only=True)
        for name in ("Rows", "Workings"):
            assert not any(map(any, book[name].iter_rows(min_row=2, values_only=True)))
        assert [book["Spellings"][cell].value for cell in ("B4", "B5")] == [1, 2]


def test_a_cards_bins_and_points_can_be_read(recalculated):
    case, result = result_of(recalculated, "scorecard")
    lines = {line[:2]: line[3] for line in result.book["Model"].values if line[2] is None}
    points = {
        (line["column"], line["bin"]): line["points"] for line in case.model.scorecard["bins"]
    }
    assert len(points) > 5
    assert points.items() <= lines.items()


# Excel 2016 and LibreOffice both have these.
FUNCTIONS = """ABS AND COLUMNS COS COUNT COUNTBLANK DATE EXACT EXP FIND IF IFERROR INDEX INT ISBLANK
ISLOGICAL ISNUMBER ISTEXT LEFT LEN LN LOWER MATCH MAX MEDIAN MID MIN MMULT MOD MONTH N NA NOT OR
POWER RIGHT ROUND ROW SIN SQRT SUBSTITUTE SUM SUMPRODUCT SUMSQ TRIM VALUE _xlfn.NUMBERVALUE
_xlfn.UNICHAR"""


def test_every_formula_is_within_the_limits_of_excel(recalculated):
    formulas = set()
    for _, written, _ in recalculated.values():
        book = openpyxl.load_workbook(written, read_only=True)
        for name in ("Rows", "Workings"):
            (cells,) = book[name].iter_rows(min_row=2, max_row=2)
            formulas |= {cell.value for cell in cells if cell.data_type == "f"}
        book.close()
    assert len(formulas) > 1000
    for formula in formulas:
        assert (
            len(formula) < 6000
        )  # so that the last row's, with longer references, is within 8,192
        depth = 0
        for token in Tokenizer(formula).items:
            if token.type == "FUNC":
                depth += 1 if token.subtype == "OPEN" else -1
                assert depth <= 64
                assert token.value[:-1] in ["", *FUNCTIONS.split()]
            assert token.subtype != "TEXT" or len(token.value) <= 255


def test_the_command_writes_the_headings_and_a_thousand_rows(cli):
    ogive.fit("sex ~ body_mass_g + species", PENGUINS, out="model.json")
    cli("export", "model.json", "--to", "xlsx", "--out", "model.xlsx")
    book = openpyxl.load_workbook("model.xlsx")
    assert book.sheetnames == ["Rows", "Model", "Workings", "Spellings"]
    headings, *lines = book["Rows"].values
    assert headings == ("body_mass_g", "species", "prediction", "p_female", "p_male")
    assert len(lines) == 1000
    assert all(line[:2] == (None, None) and line[4].startswith("=") for line in lines)
    assert "--out" in cli("export", "model.json", "--to", "xlsx", status=2).output
    refused = cli(
        "export", "model.json", "--to", "xlsx", "--keep", "id", "--out", "b.xlsx", status=2
    )
    assert "--keep does not apply" in refused.output


def test_users_text_stays_text(tmp_path):
    names = ["=HYPERLINK(1)", "{=2}", "prediction"]
    encoders = [category(name, ['=1+1"&x', "http://a.example"]) for name in names]
    terms = [[Category(name, name)] for name in names]
    model = model_of([], encoders, terms, classes=("=no", "@yes"), target="=y")
    ogive.to_xlsx(model, tmp_path / "model.xlsx", rows=1)
    book = openpyxl.load_workbook(tmp_path / "model.xlsx")
    assert [cell.value for cell in book["Rows"][1]] == [*names, "prediction_", "p_=no", "p_@yes"]
    cells = [cell for sheet in book for row in sheet.iter_rows() for cell in row]
    formulas = [cell.value for cell in cells if cell.data_type == "f"]
    assert not [text for text in formulas if re.search(r"HYPERLINK|=2\}|1\+1\"|=no|=y", text)]
    assert not any(cell.hyperlink for cell in cells)


def many_numbers(count):
    names = [f"x{j}" for j in range(count)]
    return model_of([*map(NumberEncoder, names)], [], [[Number(name, name)] for name in names])


@pytest.mark.parametrize(
    ("make", "rows", "message"),
    [
        (lambda: model_of(PLAIN, [], [[X]], matched="pair"), 1, "matched set of 'pair'"),
        (lambda: model_of([], [], []), 1, "reads no column"),
        (lambda: many_numbers(6000), 1, "16,384 columns"),
        (lambda: many_numbers(2000), 1000, "rows to at most 8"),
        (lambda: many_numbers(1), 0, "rows must be a whole number"),
        (lambda: levels(["a", "b" * 40_000], []).model, 1, "32,767 characters"),
    ],
)
def test_what_a_workbook_cannot_hold_is_refused(tmp_path, make, rows, message):
    path = tmp_path / "model.xlsx"
    path.write_text("earlier")
    with pytest.raises(ogive.InputError, match=message):
        ogive.to_xlsx(make(), path, rows=rows)
    assert path.read_text() == "earlier"
