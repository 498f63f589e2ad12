"""What `ogive predict` lists: how many rows, their order, kept columns, and reasons in words."""

import datetime as dt
import io
from decimal import Decimal
from pathlib import Path

import numpy as np
import openpyxl
import pandas as pd
import polars as pl
import pytest
from handmade import model_of
from polars.testing import assert_frame_equal

import ogive
from ogive.export.ranking import Top, ranked
from ogive.export.reason_sentences import reason_sentences
from ogive.model.terms.encoders.base import SparseEncoder
from ogive.model.terms.encoders.numbers import NumberEncoder
from ogive.model.terms.factors import Number, SparseBlock
from ogive.model.terms.inputs import Inputs
from ogive.tables.formats.reader import read_table

MODEL = model_of([NumberEncoder("x")], [], [[Number("x", "x")]])


@pytest.fixture
def predict(cli):
    MODEL.save("model.json")
    return lambda *arguments, **more: cli("predict", "model.json", *arguments, **more)


def printed(result):
    return pl.read_csv(io.StringIO(result.stdout), infer_schema=False)


# The length and the order


@pytest.mark.parametrize(("top", "count"), [("10%", 11), ("7 %", 8), (".1%", 1), ("100%", 101)])
def test_a_share_is_rounded_up(predict, top, count):
    pl.DataFrame({"x": np.arange(101) / 100}).write_csv("rows.csv")
    everyone = printed(predict("rows.csv", "--sort"))
    assert_frame_equal(printed(predict("rows.csv", "--top", top)), everyone[:count])


def test_a_share_is_exact():
    assert Top.parse("7%").of(100) == 7  # though 0.07 * 100 is a little more


@pytest.mark.parametrize("top", ["0", "-3", "0.1", "0%", "101%", "ten", "%", "nan%"])
def test_a_length_that_means_nothing_is_refused(predict, top):
    assert "such as 10%" in predict("rows.csv", "--top", top, status=2).stderr


@pytest.mark.parametrize("seed", range(6))
def test_runs_on_disk_give_the_order_of_a_sort_in_memory(seed):
    rng = np.random.default_rng(seed)
    n_rows = 1500
    risks = rng.integers(0, [3, 10**6][seed % 2], n_rows) / 10**6
    risks[rng.random(n_rows) < 0.1] = np.nan
    columns = {f"p_{name}": 1 - risks for name in MODEL.class_names}
    table = pl.DataFrame(columns | {f"p_{MODEL.positive_name}": risks}, nan_to_null=True)
    top = Top.parse(["100%", "37%", "200"][seed % 3])
    frames = list(ranked(MODEL, table.iter_slices(40), top, budget=8000))
    order = np.argsort(-risks, kind="stable")[: top.of(n_rows)]
    assert pl.concat(frames)["row"].to_list() == (order + 1).tolist()
    assert_frame_equal(pl.concat(frames).drop("row"), table[order])
    assert max(map(len, frames)) < 200


# Kept columns


@pytest.mark.parametrize("flags", [["all"], ["*"], ["ALL"], [], ["id, x"], ["id", "--keep", "all"]])
def test_every_column_is_kept_as_written(predict, flags):
    Path("rows.csv").write_text("id,x\n007,1.50\n+44,NA\n")
    kept = printed(predict("rows.csv", "--keep", *flags))
    assert kept[:, :2].to_dict(as_series=False) == {"id": ["007", "+44"], "x": ["1.50", "NA"]}


def test_a_column_s_own_name_comes_first(predict):
    Path("rows.csv").write_text("all,x,prediction,row\na,1,b,c\n")
    assert printed(predict("rows.csv", "--keep", "all")).columns[:2] == ["all", "prediction"]
    result = predict("rows.csv", "--keep", "*", "--sort")
    assert printed(result).columns[:5] == ["row", "all", "x", "input_prediction", "input_row"]
    assert "Kept 'prediction' as 'input_prediction'" in result.stderr
    assert "would clash" in predict("rows.csv", "--keep", "prediction", status=2).stderr


#: A column's usual cell and its last one, with their values. Without values it stays text.
WRITTEN = {
    "whole": ("12", "-3", 12, -3),
    "late_fraction": ("12", "0.5", 12.0, 0.5),
    "late_value": ("", "7", None, 7),
    "marker": ("1.25", "NA", 1.25, None),
    "thousands": ("950", "1,200.50", 950.0, 1200.5),
    "tiny": ("0.12345678901234", "1e-05", 0.12345678901234, 1e-5),
    "flag": ("true", "FALSE", True, False),
    "day": ("2024-01-31", "", dt.date(2024, 1, 31), None),
    "late_order": ("03/04/2024", "25/04/2024", dt.date(2024, 4, 3), dt.date(2024, 4, 25)),
    "late_time": (
        *("2024-01-31", "2024-01-31 08:30:15"),
        *(dt.datetime(2024, 1, 31), dt.datetime(2024, 1, 31, 8, 30, 15)),
    ),
    "late_zeros": ("12345", "00123"),
    "phone": ("441632960123", "+441632960123"),
    "dotted_phone": ("612.345.678", "698.765.432"),
    "long_key": ("1", "1234567890123456789"),
    "like_a_power": ("1200", "12E3"),
    "late_word": ("1", "unknown"),
    "money": ("$5", "$6"),
    "month": ("2024-01", "2024-03"),
    "no_century": ("13/01/35", "14/01/35"),
    "namibia": ("NA", "NA"),
    "formula": ("=1+1", "@A1"),
}


@pytest.mark.parametrize(
    ("out", "flags"), [("o.parquet", []), ("o.parquet", ["--memory", "1MB"]), ("o.xlsx", [])]
)
def test_written_cells_get_the_type_that_loses_nothing(predict, out, flags):
    n_usual = 1500 if flags else 1
    rows = {name: [cells[0]] * n_usual + [cells[1]] for name, cells in WRITTEN.items()}
    pd.DataFrame(rows).assign(x=1).to_csv("rows.csv", index=False)
    predict("rows.csv", "--keep", "all", "--out", out, *flags)
    expected = pl.DataFrame({name: list(cells[-2:]) for name, cells in WRITTEN.items()})
    if out == "o.parquet":
        assert_frame_equal(pl.read_parquet(out)[[0, -1], : len(WRITTEN)], expected)
    else:
        _, *cells = openpyxl.load_workbook(out).active.iter_rows(max_col=len(WRITTEN))
        expected = expected.cast({pl.Date: pl.Datetime})
        assert [tuple(cell.value for cell in row) for row in cells] == expected.rows()
        assert "f" not in {cell.data_type for row in cells for cell in row}


def test_a_file_s_conventions_decide_what_a_column_leaves_open(predict):
    Path("rows.csv").write_text("x;sum;day;ticks\n1,75;1.200;03/04/2024;1,2,5\n20,5;3.400;;2\n")
    predict("rows.csv", "--keep", "all", "--out", "o.parquet")
    assert pl.read_parquet("o.parquet").row(0)[:4] == (1.75, 1200, "03/04/2024", "1,2,5")
    predict("rows.csv", "--keep", "day", "--dates", "mdy", "--out", "o.parquet")
    assert pl.read_parquet("o.parquet")[0, "day"] == dt.date(2024, 3, 4)


STORED = pl.DataFrame(
    {
        "x": [0.5, 1.0],
        "digits": ["123", "456"],
        "key": [1234567890123456789, 123456789012],
        "flag": [True, None],
        "day": [dt.date(1850, 1, 1), dt.date(2024, 1, 31)],
        "price": [Decimal("19.90"), Decimal("12345678901234567.89")],
        "ratio": pl.Series([0.1, float("inf")], dtype=pl.Float32),
        "tags": [["é"], None],
        "wait": [dt.timedelta(hours=1), None],
        "at": [dt.time(8, 30), None],
    },
    strict=False,
)


@pytest.mark.parametrize("flags", [[], ["--memory", "1MB", "--top", "100%"]])
def test_stored_types_are_kept(predict, flags):
    table = pl.concat([STORED] * 4000)
    table.write_parquet("rows.parquet")
    predict("rows.parquet", "--keep", "all", "--out", "o.parquet", *flags)
    found = pl.read_parquet("o.parquet")
    assert_frame_equal((found.sort("row") if flags else found).select(table.columns), table)


def test_what_excel_or_csv_cannot_hold_is_text(predict):
    STORED.write_parquet("rows.parquet")
    predict("rows.parquet", "--keep", "all", "--out", "o.xlsx")
    sheet = openpyxl.load_workbook("o.xlsx").active
    first, second = sheet.iter_rows(2, min_col=2, max_col=STORED.width, values_only=True)
    assert first == (
        *("123", "1234567890123456789", True, "1850-01-01"),
        *(19.9, 0.1, '["é"]', "PT1H", dt.time(8, 30)),
    )
    assert second[1:6] == (
        123456789012,
        None,
        dt.datetime(2024, 1, 31),
        "12345678901234567.89",
        "inf",
    )
    assert sheet["C3"].number_format == "0"  # and not 1.23E+11
    kept = printed(predict("rows.parquet", "--keep", "all"))
    assert kept.select("key", "tags", "wait").row(0) == ("1234567890123456789", '["é"]', "PT1H")


@pytest.mark.parametrize("name", ["rows.xlsx", "rows.dta"])
def test_a_workbook_s_and_stata_s_types_are_kept(predict, name):
    days = pd.to_datetime(["2024-01-31", "2024-02-01"])
    plans = pd.Categorical(["basic", "pro"])
    table = pd.DataFrame({"x": [1.5, None], "digits": ["12", "34"], "day": days, "plan": plans})
    if name == "rows.xlsx":
        table.to_excel(name, index=False)
    else:
        table.to_stata(name, write_index=False, convert_dates={"day": "td"})
    predict(name, "--keep", "all", "--out", "o.parquet")
    found = pl.read_parquet("o.parquet").cast({"day": pl.Date})
    assert found[:, :4].rows() == [
        (1.5, "12", dt.date(2024, 1, 31), "basic"),
        (None, "34", dt.date(2024, 2, 1), "pro"),
    ]


def test_stored_text_that_the_model_reads_as_dates_is_dates(cli):
    days = [f"2024-01-{day:02}" for day in range(1, 21)]
    table = pl.DataFrame({"day": days, "other": days, "y": [0, 1, 1, 0] * 5})
    table.write_parquet("rows.parquet")
    ogive.fit("y ~ day", table, out="model.json")
    cli("predict", "model.json", "rows.parquet", "--keep", "all", "--out", "o.parquet")
    assert pl.read_parquet("o.parquet").row(0)[:2] == (dt.date(2024, 1, 1), "2024-01-01")


# Reasons in words


def customers():
    rng = np.random.default_rng(0)
    table = pd.DataFrame({"tenure": rng.exponential(30, 2000).round() + 1})
    table["plan"] = rng.choice(["basic", "pro"], 2000, p=[0.3, 0.7])
    table["offers"] = rng.choice(["post", "web", "post,web", "phone", "phone,web"], 2000)
    table["late"] = rng.integers(0, 2, 2000)
    eta = -0.04 * table.tenure + (table.plan == "basic") + table.offers.str.contains("post")
    eta += table.late + rng.logistic(size=2000)
    return table.assign(churn=1 * (eta > 0.5), tier=np.digitize(eta, [-0.5, 1]))


CUSTOMERS = customers()


def sentences(cli, formula, row, *flags, **options):
    ogive.fit(
        formula, CUSTOMERS.drop(columns="tier" if "churn" in formula else []), **options
    ).save("model.json")
    usual = {"tenure": 2, "plan": "basic", "offers": "post", "late": 1}
    pd.DataFrame([usual | row]).to_csv("row.csv", index=False)
    found = printed(cli("predict", "model.json", "row.csv", "--reasons", 9, *flags))
    return found.select("^why_.*$").row(0)


def test_reasons_give_the_row_s_value_and_the_typical_one(cli):
    found = sentences(cli, "churn", {"offers": "web"})
    assert found[0] == f"tenure is 2 (typical {CUSTOMERS.tenure.mean():.0f}), which raises the risk"
    assert {
        "plan is basic (typical pro), which raises the risk",
        'offers does not include "post", which lowers the risk',
        "late is 1, which raises the risk",
    } < set(found)
    adverse = sentences(cli, "churn", {"tenure": 90, "plan": "pro"}, "--adverse")
    assert 'offers includes "post", which raises the risk' in adverse
    assert adverse[-1] is None
    assert not [text for text in adverse if text and "lowers" in text]


@pytest.mark.parametrize(
    ("formula", "options"), [("churn ~ log(tenure)", {}), ("churn", {"scorecard": True})]
)
def test_a_curve_s_typical_value_is_the_median(cli, formula, options):
    expected = f"tenure is 2 (typical {CUSTOMERS.tenure.median():.0f}), which raises the risk"
    assert expected in sentences(cli, formula, {}, **options)


def test_the_search_s_lines_and_curves_have_typical_values(cli):
    found = sentences(cli, "churn", {}, auto=True)
    typical = float(found[0].partition("(typical ")[2].partition(")")[0])
    assert CUSTOMERS.tenure.median() <= typical <= CUSTOMERS.tenure.mean() + 0.5


def test_missing_values_and_long_fractions(cli):
    found = sentences(cli, "churn ~ tenure", {"tenure": 1 / 3})
    assert found[0].startswith("tenure is 0.333333 (")
    assert sentences(cli, "churn ~ tenure", {"tenure": "NA"}) == (None,)
    found = sentences(cli, "churn", {"tenure": "NA"}, missing="fill")
    assert "tenure is missing, which makes no difference" in found


def test_an_entry_of_a_sparse_block_is_a_word_that_the_text_mentions():
    class Words(SparseEncoder, tag="words_of_a_reason"):
        def labels(self):
            return ["cancel"]

    model = model_of([Words("notes")], [], [[SparseBlock("notes", "notes")]])
    table = read_table({"notes": ["will cancel", "fine"]})
    reasons = pl.Series(["notes[cancel]", None])
    found = reason_sentences(model, table, Inputs(2), reasons, np.array([1, np.nan]), reasons)
    assert found.to_list() == ['notes mentions "cancel", which raises the risk', None]


def test_several_classes_have_no_one_risk(cli):
    assert sentences(cli, "tier ~ tenure", {"tenure": 200})[0].endswith("which speaks for 0")
    found = sentences(cli, "tier ~ tenure", {}, multiclass="ordinal")
    assert found[0].endswith("which points to a higher class")
