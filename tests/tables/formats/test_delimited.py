import gzip
import io
import pickle
import subprocess
import sys

import numpy as np
import pytest
from oracles import worded

from ogive._util.errors import InputError
from ogive.tables import limits
from ogive.tables.formats.reader import read_table

HEADER = "age,city,paid\n"
ROWS = "31,Москва,yes\n45,Казань,no\n52,Самара,yes\n"
CLEAN = HEADER + ROWS
FORMS = {
    "clean": CLEAN,
    "windows": CLEAN.replace("\n", "\r\n").encode("utf-8-sig"),
    "old mac": CLEAN.replace("\n", "\r"),
    "utf-16": CLEAN.replace(",", "\t").encode("utf-16"),
    "code page": CLEAN.replace(",", ";").encode("cp1251"),
    "pipes": CLEAN.replace(",", "|"),
    "hint": "sep=;\n" + CLEAN.replace(",", ";"),
    "gzip": gzip.compress(CLEAN.encode()),
    "padded": CLEAN.replace(",", " , "),
    "padded quotes": CLEAN.replace(",", ", ").replace("Казань", '"Казань"'),
    "invisible marks": CLEAN.replace("Казань", "Казань\0") + "\u200b\n",
    "no last line end": CLEAN.rstrip(),
    "closing separators": CLEAN.replace("\n", ",\n"),
    "closing separators in rows": HEADER + ROWS.replace("\n", ",\n"),
    "closing separator in header": HEADER.replace("\n", ",\n") + ROWS,
    "empty first column": "".join(f",{line}\n" for line in CLEAN.splitlines()),
    "empty rows": "\n" + CLEAN.replace("\n", "\n\n,,\n  \n"),
    "title": "Customers,,\n,,\n" + CLEAN,
    "export details": "# Report\nExported:,2024-01-01\n" + CLEAN,
    "group names": "Person,,Account\n" + CLEAN,
    "notes": CLEAN + "\nSource: the ledger\n",
    "joined": CLEAN.replace("52", HEADER + "52"),
}


@pytest.mark.parametrize("form", FORMS)
def test_every_form_gives_the_same_table(read, form):
    table = read(FORMS[form])
    assert table.names == ("age", "city", "paid")
    assert table.column("age").values.tolist() == [31, 45, 52]
    assert table.column("city").levels == ("Казань", "Москва", "Самара")
    assert table.column("paid").codes.tolist() == [1, 0, 1]


def test_a_guessed_code_page_is_named_with_a_sample(read):
    assert read(CLEAN.encode("cp1251")).notes[0].values == {
        "encoding": "cp1251",
        "example": "Москва",
    }
    table = read(CLEAN.encode("koi8-r"), encoding="koi8-r")
    assert (table.text("city")[0], worded(table.notes)) == ("Москва", ())


def test_utf8_is_never_taken_for_a_code_page(read):
    table = read("n,city\n" + "1,Rome\n" * 50_000 + "1,Łódź\n")
    assert table.column("city").levels == ("Rome", "Łódź")


@pytest.mark.parametrize("inch", ["5", '5" nail'], ids=["regular", "irregular"])
def test_places_are_physical_lines(read, inch):
    table = read(f'Title\n\na,b,c\n1,"two,\nlines",\n\n2,{inch},\n3,"x,y",z\n')
    assert [table.where(row) for row in range(3)] == ["line 4", "line 7", "line 8"]
    assert table.text("b").to_list() == ["two,\nlines", inch, "x,y"]


def test_take_keeps_types_places_and_remarks(read):
    table = read("id,x\n001,yes\n002,YES\n003,yes\n004,no\n")
    part = table.take(slice(1, None)).take(np.array([2, 0]))
    assert (len(part), part.where(0), part.where(1)) == (2, "line 5", "line 3")
    assert part.column("x").codes.tolist() == [0, 1]
    assert part.text("id").to_list() == ["004", "002"]
    assert table.take(slice(None, None, -1)).take(slice(1)).where(0) == "line 5"
    merged = "has other spellings of a level: 'YES'. They were merged, so 'YES' counts as 'yes'."
    assert worded(table.notes) == worded(part.notes) == (f"Column 'x' {merged}",)


def test_remarks_are_the_files_and_then_the_columns_in_the_order_of_reading(read):
    table = read("Sales\n\na,b,C\n$1,1%,1\n$2,2%,2\n")
    title = "The column names are in line 3. What stands above them was skipped, starting with"
    of_file = (f"{title} 'Sales'.", "Column names were matched whatever their case: 'C'.")
    of_a = "Column 'a' is in $: '$1' was read as 1."
    of_b = "Column 'b' is in %: '1%' was read as 1."
    table.match_names(["c"])
    table.text("a")
    assert worded(table.notes) == of_file
    table.numbers("b")
    table.column("b")
    own = pickle.loads(pickle.dumps(table.owning(["a"]).take(slice(1))))
    own.column("a")
    assert worded(own.notes) == (*of_file, of_b, of_a)
    assert worded(table.notes) == (*of_file, of_b)


def test_a_totals_row_goes_only_if_it_adds_up(read):
    assert len(read("firm,x\nBP,1\nShell,2\nTotal,3\n")) == 2
    assert len(read("firm,x\nBP,1\nShell,2\nTotal,7\n")) == 3


@pytest.mark.parametrize(
    "content", [",x,y\n0,5,a\n1,6,b\n2,7,c\n", '"x","y"\n"1",5,"a"\n"2",6,"b"\n"3",7,"c"\n']
)
def test_a_row_index_gets_a_name(read, content):
    table = read(content)
    assert table.names == ("index", "x", "y")
    assert table.numbers("x").tolist() == [5, 6, 7]


def test_an_unnamed_column_does_not_displace_the_header(read):
    assert read("x,,y\n1,note,a\n2,,b\n").names == ("x", "column_2", "y")


def test_a_single_column(read):
    assert read("x\n1.5\n2\n").numbers("x").tolist() == [1.5, 2]
    assert read("town\nNew York\nOslo\n").column("town").levels == ("New York", "Oslo")


def test_commas_in_the_names_and_numbers_of_a_semicolon_file(read):
    table = read("mass, kg;height, m;paid\n71,5;1,8;yes\n80;1,9;no\n")
    assert table.names == ("mass, kg", "height, m", "paid")


def test_a_given_separator(read):
    assert read("a b\n1  2\n", separator=" ").numbers("b").tolist() == [2]
    assert read("a,b\tc\n1,2\t3\n", separator="tab").names == ("a,b", "c")


def test_standard_input(monkeypatch):
    monkeypatch.setattr(sys, "stdin", io.TextIOWrapper(io.BytesIO(CLEAN.encode())))
    assert len(read_table("-")) == 3


@pytest.mark.parametrize(
    ("content", "options", "message"),
    [
        ("", {}, "empty"),
        ("\ufeff", {}, "empty"),
        ("\n,,\n", {}, "empty"),
        (HEADER, {}, "no rows"),
        ("x\n1,5\n2,25\n", {}, "no header"),
        ("a,b,a\n1,2,3\n", {}, "Duplicate column names.*'a'"),
        (CLEAN + "1,2,3,4\n", {}, "3 fields, but line 5 has 4"),
        (CLEAN + "1,2,3,\n", {}, "3 fields, but line 5 has 4"),
        (HEADER + ROWS * 50 + "1,2,3,4\n", {}, "line 152 has 4"),
        (CLEAN + '1,"a,b"\n' + ROWS, {}, "line 5 has 2"),
        ("a,b\n1,2,5\n3,4,5\n", {}, "2 fields, but line 2 has 3"),
        (CLEAN + '1,a,"open\n' + ROWS, {}, "line 5.*quote"),
        (bytes(range(256)) * 4, {}, "not text"),
        (gzip.compress(CLEAN.encode())[:-9], {}, "Cannot read"),
        (CLEAN, {"encoding": "ascii"}, "as ascii: see line 2"),
        (CLEAN, {"encoding": "klingon"}, "not a known"),
        (CLEAN, {"separator": "::"}, "one ASCII character"),
        (CLEAN, {"sheet": "A"}, "sheet does not apply"),
        (CLEAN, {"decimal": ";"}, "decimal must"),
        (CLEAN, {"dates": "ymd"}, "dates must"),
        ("[]", {"name": "data.json"}, "not supported"),
    ],
    ids=lambda value: value[:20] if isinstance(value, str) else "",
)
def test_refusals(read, content, options, message):
    with pytest.raises(InputError, match=message):
        read(content, **options)


def test_a_path_that_is_no_file(tmp_path):
    for path in (tmp_path, tmp_path / "absent.csv"):
        with pytest.raises(InputError, match="Cannot read"):
            read_table(path)


def test_a_missing_column_gets_a_suggestion(read):
    with pytest.raises(InputError, match=r"no column 'CITI'.*Did you mean 'city'"):
        read(CLEAN).column("CITI")


def test_limits(read, monkeypatch):
    with pytest.raises(InputError, match="the limit is 50,000"):
        read("a," * 60_000 + "\n" + "1," * 60_000)
    monkeypatch.setattr(limits, "MAX_UNPACKED_BYTES", 10)
    with pytest.raises(InputError, match="over the limit of 10 bytes"):
        read(FORMS["gzip"])


def test_libraries_load_only_when_needed(tmp_path):
    (tmp_path / "data.csv").write_text("x,y,z\n1,a,2024-01-31\n")
    script = """
import sys
from ogive.tables.formats.reader import read_table
assert not {"polars", "pandas", "pyarrow", "chardet", "clevercsv", "fastexcel"} & set(sys.modules)
table = read_table(sys.argv[1])
[table.column(name) for name in table.names]
assert not {"pandas", "pyarrow", "fastexcel"} & set(sys.modules)
"""
    subprocess.run([sys.executable, "-c", script, tmp_path / "data.csv"], check=True)
