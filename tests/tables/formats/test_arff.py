"""Weka's ARFF files."""

import io

import numpy as np
import pytest
from numpy.testing import assert_array_equal
from scipy.io.arff import loadarff

from ogive import InputError

HEADER = "@relation r\n@attribute x real\n@attribute y {no, yes}\n@data\n"
FULL = r"""% Sources: one, two
@RELATION 'a trial'

@ATTRIBUTE	'dose (mg)'	INTEGER [0, 9]
@attribute site {3, 1, 2}
@attribute "note" string
@attribute seen date "dd/MM/yyyy"
@attribute town{'São Paulo', Köln}
@DATA
% the first day
1.5, 1, 'it\'s, "fine"\n%', 01/02/2024, 'São Paulo'
?,3,"don't \\n",?,Köln % it's late, too

2 ,?,'50%',"03/02/2024","Köln"
"""


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16", "cp1252"])
def test_every_kind_of_attribute(read, encoding):
    # In cp1250 the same bytes spell Săo Paulo, and so little text cannot tell the two apart.
    named = {"encoding": encoding} if encoding == "cp1252" else {}
    table = read(FULL.replace("\n", "\r\n").encode(encoding), **named)
    assert_array_equal(table.numbers("dose (mg)"), [1.5, np.nan, 2])
    assert table.column("site").levels == ("1", "3")
    assert table.text("note").to_list() == ['it\'s, "fine"\n%', "don't \\n", "50%"]
    assert_array_equal(table.column("seen").values, [19754, np.nan, 19756])
    assert table.column("town").levels == ("Köln", "São Paulo")
    assert table.where(2) == "line 14"


def test_against_scipy(read, monkeypatch):
    monkeypatch.setattr("ogive.tables.formats.text_lines.BATCH_BYTES", 30)
    rng = np.random.default_rng(0)
    cells = zip(rng.normal(size=50).tolist(), rng.choice(["no", "yes"], 50), strict=True)
    text = HEADER + "".join(f"{x},{y}\n" for x, y in cells)
    expected, _ = loadarff(io.StringIO(text))
    table = read(text)
    assert_array_equal(table.numbers("x"), expected["x"])
    assert_array_equal(table.text("y"), expected["y"].astype(str))


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (HEADER, "no rows"),
        (HEADER + "1,no\n2\n", "line 6 has 1 value, but there are 2 attributes"),
        (HEADER + "1,'no\n2,yes'\n", "line 5 opens a quotation"),
        (HEADER + "1,no\n2,'ye", "line 6 opens a quotation"),
        (HEADER + "{1 yes}\n", "line 5 is a sparse row"),
        (HEADER + "".join(f"{k},no\n" for k in range(50)) + "2o,no\n", "'2o' in line 55"),
        (HEADER.replace("real", "relational") + "1,no\n", "line 2 declares no numeric"),
        (HEADER.replace(" y ", " x ") + "1,no\n", "Duplicate column names"),
    ],
    ids=range(8),
)
def test_refusals(read, text, message):
    with pytest.raises(InputError, match=message):
        read(text).column("x")


def test_a_long_key_keeps_its_digits(read):
    keys = [str(2**53 + 1), str(2**53 + 2)]
    lines = ["@relation t", "@attribute id integer", "@data", *keys]
    assert read("\n".join(lines).encode(), "t.arff").text("id").to_list() == keys
