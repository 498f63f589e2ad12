"""The data files of Stata, SPSS and SAS."""

import bz2
import gzip
import io
import json
import lzma
import re
import struct
from datetime import date, datetime
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import pandas as pd
import pyreadstat
import pytest
import statsmodels.formula.api as smf
from numpy.testing import assert_allclose, assert_array_equal
from oracles import worded

import ogive
from ogive import InputError
from ogive.tables.formats.reader import read_table

NAN = np.nan
SITES = {1: "west", 2: "east", 10: "north"}
LABELS = {"y": {1: "Yes", 2: "No"}, "site": SITES, "age": {90: "90 or over"}}
WRITERS = {
    "dta": lambda t, p: t.to_stata(p, write_index=False, version=118, value_labels=LABELS),
    "old.dta": lambda t, p: t.to_stata(p, write_index=False, version=114, value_labels=LABELS),
    "sav": lambda t, p: pyreadstat.write_sav(t, p, variable_value_labels=LABELS),
    "zsav": lambda t, p: pyreadstat.write_sav(t, p, variable_value_labels=LABELS, compress=True),
}


@pytest.fixture
def people():
    rng = np.random.default_rng(0)
    age, site = rng.integers(2, 10, 200) * 10, rng.choice(list(SITES), 200)
    is_event = rng.logistic(size=200) < (age - 50) / 30 + (site == 2)
    return pd.DataFrame({"y": 2 - is_event, "age": age, "site": site})


@pytest.fixture
def path(tmp_path):
    """Without a suffix, since the content tells the format."""
    return str(tmp_path / "data")


def days(*moments):
    return [(pd.Timestamp(m) - pd.Timestamp(0, unit="s")) / pd.Timedelta(days=1) for m in moments]


@pytest.mark.parametrize("write", WRITERS.values(), ids=WRITERS)
def test_labelled_columns_are_categories_in_the_order_of_their_codes(people, path, write):
    write(people, path)
    analysis = ogive.fit("y", path, memory="1MB")
    expected = smf.logit("I(2 - y) ~ C(site) + age", people).fit(disp=0, tol=1e-12).params
    assert (analysis.classes, analysis.positive) == (["Yes", "No"], "Yes")
    names = ["Intercept", "site[T.east]", "site[T.north]", "age"]
    found = {row.term: row.estimate for row in analysis.coefficients}
    assert found == pytest.approx(dict(zip(names, expected, strict=True)), abs=1e-7)


def test_a_model_reads_labelled_columns_as_it_did_in_training(people, path):
    WRITERS["sav"](people, path)
    by_label, by_code = ogive.fit("y", path), ogive.fit("y ~ age + C(site)", people)
    expected = by_code.predict_proba(people)
    assert_allclose(by_code.predict_proba(path), expected)
    # Here every age has a label, and one site has none.
    oldest = people[people.age == 90]
    WRITERS["sav"](pd.concat([oldest, oldest[:1].assign(site=7)]), path)
    with pytest.warns(ogive.DataWarning, match=r"\('7'\) in 1 of"):
        assert_allclose(by_label.predict_proba(path)[:-1], expected[oldest.index], atol=1e-7)


@pytest.mark.parametrize("pack", [bytes, gzip.compress, bz2.compress, lzma.compress])
def test_compressed_and_on_standard_input(people, pack, cli):
    WRITERS["dta"](people, saved := io.BytesIO())
    result = cli("fit", "-", "--target", "y", "--json", input=pack(saved.getvalue()))
    expected = smf.logit("I(2 - y) ~ C(site) + age", people).fit(disp=0)
    assert json.loads(result.stdout)["loglik"] == pytest.approx(expected.llf)


def test_declared_gaps_of_spss(path):
    table = pd.DataFrame({"q": [1, 2, 9, 2], "pay": [5.5, -1, -8, 0], "s": ["b", "x", "a", ""]})
    pyreadstat.write_sav(
        table,
        path,
        column_labels={"q": "Do you agree?"},
        missing_ranges={"q": [9], "pay": [{"lo": -9, "hi": -1}], "s": ["x"]},
        variable_value_labels={"q": {1: "Same", 2: "Same"}, "s": {"a": "Zeta", "b": "Alpha"}},
    )
    read = read_table(path)
    assert read.text("q").to_list() == ["Same (1)", "Same (2)", None, "Same (2)"]
    assert_array_equal(read.column("pay").values, [5.5, NAN, NAN, 0])
    assert read.column("s").levels == ("Zeta", "Alpha")
    assert read.column("s").codes.tolist() == [1, -1, 0, -1]
    assert worded(read.notes)[0] == (
        "Column 'pay' has '-1', '-8' in 2 rows, which the file declares missing."
    )
    assert read.labels == {"q": "Do you agree?"}


@pytest.mark.parametrize("lowest", [0xFFEF_FFFF_FFFF_FFFE, 0xFFEF_FFFF_FFFF_FFFF])
def test_a_range_of_gaps_from_the_lowest_value(path, read, lowest):
    ranges = {"x": [{"lo": -77.5, "hi": -1}]}
    pyreadstat.write_sav(pd.DataFrame({"x": [-1e9, 3]}), path, missing_ranges=ranges)
    with open(path, "rb") as file:
        data = file.read().replace(struct.pack("d", -77.5), struct.pack("Q", lowest))
    assert_array_equal(read(data).numbers("x"), [NAN, 3])


def test_lettered_gaps_of_stata(path):
    table = pd.DataFrame({"x": [1.5, "a", "z", NAN], "g": [2, 1, "a", 1]})
    labels = {"g": {1: "low", 2: "high", "a": "Refused"}}
    letters = {"x": ["a", "z"], "g": ["a"]}
    pyreadstat.write_dta(table, path, missing_user_values=letters, variable_value_labels=labels)
    read = read_table(path)
    assert_array_equal(read.column("x").values, [1.5, NAN, NAN, NAN])
    assert read.column("g").levels == ("low", "high")
    assert read.column("g").codes.tolist() == [1, 0, -1, 0]
    assert "'.a', '.z' in 2 rows" in worded(read.notes)[0]


def test_dates_of_stata(path):
    moments = pd.to_datetime(["2021-07-01", "1955-01-01", None])
    kinds = ["td", "tc", "tm", "tq", "th"]
    table = pd.DataFrame(dict.fromkeys(kinds, moments))
    table["tw"] = pd.to_datetime(["2021-01-15", "1955-01-01", None])
    table["tc"] += pd.Timedelta(hours=6)
    table.to_stata(path, write_index=False, convert_dates={name: name for name in table})
    read = read_table(path)
    for name in table:
        assert read.column(name).is_date
        assert_allclose(read.dates(name), [*days(*table[name][:2]), NAN])


@pytest.mark.parametrize(
    ("write", "display", "count"),
    [
        (pyreadstat.write_dta, "%tdnn/dd/CCYY", 3654),
        (pyreadstat.write_sav, "MOYR8", 86_400 * (date(1970, 1, 2) - date(1582, 10, 14)).days),
        (pyreadstat.write_xport, "E8601DA10.", 3654),
        (pyreadstat.write_xport, "DATETIME20.", 86_400 * 3654),
    ],
)
def test_any_display_of_a_date(path, write, display, count):
    write(pd.DataFrame({"d": [float(count)] * 10}), path, variable_format={"d": display})
    assert read_table(path).dates("d").tolist() == [1] * 10


@pytest.mark.parametrize("write", [pyreadstat.write_xport, pyreadstat.write_por])
def test_transport_files(path, write):
    seen = [datetime(2020, 1, 2, 12)] * 4
    write(pd.DataFrame({"X": [0, 0.5, NAN, -3], "S": ["a", "", "b", "a"], "T": seen}), path)
    read = read_table(path)
    assert_array_equal(read.numbers("X"), [0, 0.5, NAN, -3])
    assert read.column("S").codes.tolist() == [0, -1, 1, 0]
    assert read.dates("T").tolist() == days(*seen)


def test_lettered_gaps_of_sas(path, read):
    pyreadstat.write_xport(pd.DataFrame({"X": [1.0] + [2.0] * 19}), path)
    with open(path, "rb") as file:
        data = file.read().replace(struct.pack(">Q", 0x4110 << 48), b"A" + bytes(7))
    assert_array_equal(read(data).numbers("X"), [NAN] + [2] * 19)


def test_a_catalogue_beside_a_sas_file(tmp_path, monkeypatch):
    """pyreadstat cannot write these two formats, so its answers are stood in for."""
    from ogive.tables.formats import stata_spss_sas as packages

    about = SimpleNamespace(
        **dict.fromkeys(["variable_value_labels", "missing_user_values", "missing_ranges"], {}),  # noqa: RUF024
        number_rows=2,
        number_columns=1,
        variable_storage_width={"sex": 8},
        readstat_variable_types={"sex": "double"},
        original_variable_types={"sex": "SEXF6"},
        variable_to_label={"sex": "SEXF6"},
        column_names_to_labels={"sex": None},
        value_labels={"SEXF.": {1.0: "Male", 2.0: "Female"}},
    )
    reader = packages._FORMATS["sas7bdat"]._replace(read=lambda *_, **__: ({"sex": [2, 1]}, about))
    monkeypatch.setitem(packages._FORMATS, "sas7bdat", reader)
    monkeypatch.setattr(pyreadstat, "read_sas7bcat", reader.read)
    (path := tmp_path / "t.sas7bdat").write_bytes(bytes(12) + b"\xc2\xea\x81\x60")
    assert read_table(path).column("sex").values.tolist() == [2, 1]
    (tmp_path / "formats.sas7bcat").touch()
    assert read_table(path).column("sex").levels == ("Male", "Female")


def test_text_in_another_encoding(path, read):
    pyreadstat.write_xport(pd.DataFrame({"S": ["Z_rich"] * 20}), path)
    with open(path, "rb") as file:
        data = file.read().replace(b"Z_rich", b"Z\xfcrich")
    with pytest.raises(InputError, match="Name it with encoding"):
        read(data, encoding="utf-8")
    assert read(data).column("S").levels == ("Zürich",)
    assert read(data, encoding="latin-1").column("S").levels == ("Zürich",)


def test_refusals(people, path, read, monkeypatch):
    pyreadstat.write_xport(people, path, file_format_version=5)
    with open(path, "rb") as file:
        transport = file.read()
    with pytest.raises(InputError, match="several SAS data sets"):
        read(transport + transport[240:])
    with pytest.raises(InputError, match="cut short"):
        read(transport[:-100])
    with pytest.raises(InputError, match="PROC CPORT"):
        read(b"**COMPRESSED** " * 5)
    WRITERS["dta"](people, saved := io.BytesIO())
    with pytest.raises(InputError, match="as a Stata file"):
        read(saved.getvalue()[:-1000])
    monkeypatch.setattr("ogive._util.limits._ALWAYS_FITS", 0)
    monkeypatch.setattr("ogive._util.limits.free_memory", lambda: 10_000)
    with pytest.raises(InputError, match=r"cannot be streamed.*GB of memory"):
        read(saved.getvalue())


def labelled(path, codes, labels):
    table = pd.DataFrame({"q": list(codes)})
    pyreadstat.write_sav(table, path, variable_value_labels={"q": labels})
    return read_table(path)


def test_a_code_without_a_label_is_a_level(path):
    table = labelled(path, [1, 2, 10, 11], SITES)
    assert table.column("q").levels == ("west", "east", "north", "11")
    assert table.notes[0].values == {"n_labelled": 3, "n_values": 4}


def test_a_scale_with_anchors_is_numbers(path):
    labels = {1: "Low", 3: "Middle", 5: "High", 8: "Don't know", 9: "Refused"}
    table = labelled(path, [1, 2, 3, 4, 5, 8, 9], labels)
    assert_array_equal(table.column("q").values, [1, 2, 3, 4, 5, NAN, NAN])
    assert_array_equal(table.numbers("q"), [1, 2, 3, 4, 5, NAN, NAN])
    assert "'9: Refused'" in worded(table.notes)[1]


@pytest.mark.parametrize("version", [114, 117])
@pytest.mark.parametrize(
    ("encoding", "words"),
    [
        ("cp1251", ["Казань", "Москва"]),
        ("cp1252", ["Genève", "Zürich"]),
        ("cp1252", ["Bogotá", "São Paulo"]),
        ("utf-8", ["Kraków", "Łódź"]),
        ("euc_kr", ["부산광역시", "서울특별시"]),
        ("shift_jis", ["とうきょう", "大阪府"]),
    ],
)
def test_text_of_old_stata(path, version, encoding, words):
    stored = [word.encode(encoding).decode("latin-1") for word in words]
    table = pd.DataFrame({"s": stored, "q": [1, 2]})
    labels = {"q": dict(enumerate(stored, 1))}
    table.to_stata(path, write_index=False, version=version, value_labels=labels)
    for read in (read_table(path), read_table(path, encoding=encoding)):
        assert read.text("s").to_list() == read.text("q").to_list() == words


def test_a_mistyped_date_is_refused_only_if_used(path):
    table = pd.DataFrame({"seen": [13.9e9, 6.3e12, 13.8e9], "x": [1, 2, 3], "t": [1e15] * 3})
    pyreadstat.write_sav(table, path, variable_format={"seen": "DATE11", "t": "DATE11"})
    read = read_table(path)
    assert read.column("x").values.tolist() == [1, 2, 3]
    with pytest.raises(InputError, match=r"'seen' has .* in row 2.*thousands of years"):
        read.column("seen")
    assert not read.column("t").is_date
    assert read.notes[0].code == "impossible_dates"


COUNTS = pd.DataFrame({"E": [0, 0, 1, 1], "Y": [0, 1, 0, 1], "N": [90, 10, 60, 40]})


def save_weighted(table, path, place, **options):
    """As under WEIGHT BY, which puts the variable's place among the records in the header."""
    pyreadstat.write_sav(table, path, **options)
    content = bytearray(Path(path).read_bytes())
    struct.pack_into("<i", content, 76, place)
    Path(path).write_bytes(content)


def test_the_weight_in_force_counts_cases(path):
    table = COUNTS.assign(note="a text of three records")[["note", "E", "Y", "N"]]
    save_weighted(table, path, 6, column_labels={"E": "Exposed"}, missing_ranges={"Y": [9]})
    analysis = ogive.fit("Y ~ E", path)
    assert analysis.coefficients[1].estimate == pytest.approx(np.log(6))
    assert analysis.coefficients[1].se == pytest.approx(np.sqrt((1 / COUNTS.N).sum()))
    assert any("'N' as its weight" in remark for remark in analysis.remarks)
    assert ogive.fit("Y ~ E", path, ignore="N").coefficients[1].estimate == pytest.approx(0)


def test_the_weight_in_force_of_a_portable_file(path):
    pyreadstat.write_por(COUNTS, path)
    text = re.sub(rb"[\r\n]", b"", Path(path).read_bytes())
    text = re.sub(rb"43/5\w+/", rb"\g<0>61/N", text, count=1) + b"Z" * 76
    Path(path).write_bytes(b"".join(text[k : k + 80] + b"\r\n" for k in range(0, len(text), 80)))
    assert ogive.fit("Y ~ E", path).coefficients[1].estimate == pytest.approx(np.log(6))


def test_the_weight_in_force_of_a_survey(people, path):
    weighted = people.assign(w=people.age / 45)
    save_weighted(weighted, path, 4)
    expected = ogive.fit("y", weighted, sampling_weights="w").coefficient_table()
    pd.testing.assert_frame_equal(ogive.fit("y", path).coefficient_table(), expected)
    save_weighted(people.assign(w=people.age), path, 4)
    with pytest.raises(InputError, match="weighted by 'w', whose whole numbers"):
        ogive.fit("y", path)
    assert ogive.fit("y ~ age", path, weights="w").model.weights == "w"
