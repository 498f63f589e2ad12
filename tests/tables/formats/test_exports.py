"""What databases and other programs export, and how it meets a model's columns."""

import zipfile

import numpy as np
import pytest
from handmade import model_of
from oracles import worded

from ogive import InputError
from ogive.model.terms.encoders.numbers import NumberEncoder
from ogive.model.terms.factors import Number
from ogive.tables import limits
from ogive.tables.formats.reader import read_table


@pytest.fixture
def table_of(tmp_path):
    def read(text):
        (tmp_path / "data.csv").write_text(text)
        return read_table(tmp_path / "data.csv")

    return read


@pytest.mark.parametrize(
    "text",
    [
        "a,b\n-----,---\n12,x\n-3,y\n\n(2 rows affected)\n",
        "a,b\n12,x\n-3,y\n(2 rows)\n",
        "| a | b |\n|---|:--|\n| 12 | x |\n| -3 | y |\n",
        'a,b\n="12",x\n="-3",y\n',
        "a,b\n'12,x\n'-3,y\n",
    ],
)
def test_decorations_are_not_data(table_of, text):
    assert table_of(text).column("a").values.tolist() == [12, -3]


def test_a_row_count_that_is_wrong_is_refused(table_of):
    with pytest.raises(InputError, match="line 4"):
        table_of("a,b\n12,x\n-3,y\n(3 rows)\n")


def test_empty_rows_never_shift_predictions_in_silence(table_of):
    assert worded(table_of("a,b\n1,2\n,\n3,4\n").notes) == (
        "Empty rows were skipped, 1 in all. The first is line 3.",
    )
    lone = table_of('a\n""\n1\n\n2\n""\n\n').numbers("a")
    np.testing.assert_array_equal(lone, [np.nan, 1, np.nan, 2, np.nan])


def test_a_zip_archive_of_one_file(tmp_path, monkeypatch):
    with zipfile.ZipFile(tmp_path / "data.zip", "w", zipfile.ZIP_DEFLATED) as archive:
        archive.writestr("data.csv", "a,b\n12,x\n")
        archive.writestr("__MACOSX/._data.csv", "\0")
    assert read_table(tmp_path / "data.zip").numbers("a").tolist() == [12]
    monkeypatch.setattr(limits, "MAX_UNPACKED_BYTES", 5)
    with pytest.raises(InputError, match="over the limit"):
        read_table(tmp_path / "data.zip")


@pytest.mark.parametrize(
    ("known", "cells", "expected"),
    [
        (["false", "true"], ["Yes", "f", "1", "N", "maybe"], ["true", "false"] * 2 + ["maybe"]),
        (["no", "yes"], [True, False], ["yes", "no"]),
        (["F", "M"], ["no", "0"], ["no", "0"]),
        (["DE", "US"], ["NA", "na", "na", "elsewhere"], ["NA", None, None, "elsewhere"]),
    ],
)
def test_a_cell_is_matched_by_the_model_s_levels_alone(known, cells, expected):
    column = read_table({"c": cells}).levels("c", known)
    assert [column.levels[code] if code >= 0 else None for code in column.codes] == expected


def test_a_model_finds_its_columns_in_another_case():
    model = model_of([NumberEncoder("age")], [], [[Number("age", "age")]])
    expected = model.predict_proba({"age": [3.0], "AGE": [9.0]})
    np.testing.assert_array_equal(model.predict_proba({"AGE": [3.0]}), expected)
    with pytest.raises(InputError, match="no column 'age'"):
        model.predict_proba({"Age": [3.0], "AGE": [9.0]})


def test_a_full_stop_after_a_word_makes_no_new_level(table_of):
    table = table_of("island,code\nBiscoe,A\nBiscoe.,A.\nBiscoe,A\nDream,B\n")
    assert table.column("island").levels == ("Biscoe", "Dream")
    assert table.levels("island", ["Biscoe", "Dream"]).codes.tolist() == [0, 0, 0, 1]
    assert table.column("code").levels == ("A", "A.", "B")
