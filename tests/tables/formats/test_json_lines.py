"""JSON Lines, as logs and data frames write it."""

import gzip
import json

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_array_equal

import ogive
from ogive import InputError
from ogive.tables.formats.reader import read_table

LINES = '{"y": 1, "town": "Zürich"}\n\n{"town": "Köln\u2028Süd", "y": 0.5}\n'


@pytest.mark.parametrize(
    "content",
    [
        LINES.encode(),
        LINES.replace("\n", "\r\n").rstrip().encode("utf-8-sig"),
        LINES.encode("utf-16"),
        gzip.compress(LINES.encode()),
    ],
    ids=["plain", "windows", "wide", "compressed"],
)
def test_however_it_is_saved(read, content):
    table = read(content, "part-0.json")
    assert table.numbers("y").tolist() == [1, 0.5]
    assert table.text("town").to_list() == ["Zürich", "Köln\u2028Süd"]
    assert table.where(1) == "line 3"


def test_keys_and_types_that_vary(read):
    records = [
        {"x": 1, "user": {"age": 30, "home": {"town": "A"}}, "id": 2**70, "paid": True},
        {"x": "2.5", "user": None, "tags": ["é", 1], "id": 1, "paid": False},
        {"x": float("nan"), "user": {"age": float("nan")}},
        {},
    ]
    table = read("\n".join(map(json.dumps, records)))
    assert table.names == ("x", "user.age", "user.home.town", "id", "paid", "tags")
    assert_array_equal(table.numbers("x"), [1, 2.5, np.nan, np.nan])
    assert_array_equal(table.numbers("user.age"), [30, np.nan, np.nan, np.nan])
    assert table.text("id").to_list() == [str(2**70), "1", None, None]
    assert table.text("tags")[1] == '["é", 1]'
    assert table.column("paid").levels == ("False", "True")


def test_batches_do_not_show_in_the_table(read, monkeypatch):
    text = '{"user": null, "x": 1}\n{}\n{"user": {"age": 3}, "x": 2.0}\n{"x": "many"}\n{}\n'
    whole = read(text)
    monkeypatch.setattr("ogive.tables.formats.text_lines.BATCH_BYTES", 1)
    by_line = read(text)
    assert sorted(by_line.names) == sorted(whole.names) == ["user.age", "x"]
    assert by_line.text("x").to_list() == whole.text("x").to_list()
    assert len(by_line) == 5


@pytest.mark.parametrize("line", ['{"y": 1', "[1]", "null", '{"y": 1} {"y": 2}', '{"y": NaN,}'])
def test_a_bad_line_is_named(read, line):
    with pytest.raises(InputError, match="line 2 is not one JSON object"):
        read(f'{{"y": 1}}\n{line}\n{{"y": 0}}\n')


def test_a_bad_first_line_is_named_too(read):
    with pytest.raises(InputError, match="line 1 is not one JSON object: '# events'"):
        read('# events\n{"y": 1}\n', "events.jsonl")


def test_half_a_letter_is_refused(read):
    with pytest.raises(InputError, match="half of a surrogate pair"):
        read('{"y": "a"}\n{"y": "\\ud83d"}')


def test_deep_nesting_is_refused(read):
    with pytest.raises(InputError, match="nested too deeply"):
        read('{"y": 1}\n' + '{"a":' * 100_000 + "1" + "}" * 100_000)


@pytest.mark.parametrize("memory", [None, "1MB"])
def test_a_folder_in_which_a_key_comes_late(tmp_path, memory):
    rng = np.random.default_rng(0)
    rows = pd.DataFrame({"y": rng.integers(0, 2, 20_000), "x": rng.normal(size=20_000).round(3)})
    rows["late"] = np.where(rows.index < 10_000, np.nan, rng.integers(0, 9, len(rows)))
    for day, part in [("a", rows[:10_000].drop(columns="late")), ("b", rows[10_000:])]:
        (tmp_path / f"day={day}").mkdir()
        part.to_json(tmp_path / f"day={day}" / "events.jsonl", orient="records", lines=True)
    assert read_table(tmp_path).names == ("y", "x", "day", "late")
    fitted = ogive.fit("y ~ x + late", tmp_path, memory=memory)
    assert fitted.loglik == pytest.approx(ogive.fit("y ~ x + late", rows).loglik, rel=1e-10)
