"""Files from R, NumPy and printouts: cells between blanks, row names and comments."""

import io

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_array_equal

import ogive
from ogive import InputError

TABLE = pd.DataFrame(
    {
        "x": [0.5, np.nan, -12.25, 3],
        "site": ["east", "far north", "east", "west"],
        "y": [1, 0, 0, 1],
    }
)
ROWS = '0.5 "east" 1\nNA "far north" 0\n-12.25 "east" 0\n3 "west" 1\n'.splitlines(keepends=True)


def write_table(names):
    return '"x" "site" "y"\n' + "".join(f'"{n}" {row}' for n, row in zip(names, ROWS, strict=True))


def with_tabs(text):
    return text.replace(" ", "\t").replace("far\tnorth", "far north")


FORMS = {
    "write.table": write_table("1234"),
    "named rows": write_table(["Mazda RX4", "Datsun 710", "Valiant", "Merc 240D"]),
    "tabs": with_tabs(write_table("abcd")),
    "commas": with_tabs(write_table("abcd")).replace("\t", ","),
    "tabs without quotes": with_tabs(write_table("abcd")).replace('"', ""),
    "no row names": '"x" "site" "y"\n' + "".join(ROWS),
    "decimal commas": write_table("1234").replace(".", ","),
    "gaps as nothing": TABLE.to_csv(sep=" "),
    "uneven": ' x  site\ty \n0.5 east   1\n  NA\t"far north" 0\n-12.25 east 0\n3 west 1 ',
    "pandas prints": TABLE.to_string(),
    "pandas prints no index": TABLE.to_string(index=False, na_rep=""),
    "R prints": "       x      site y\n1   0.50      east 1\n2     NA far north 0\n"
    "3 -12.25      east 0\n4   3.00      west 1\n",
    "sqlite prints": "x       site       y\n------  ---------  -\n0.5     east       1\n"
    "        far north  0\n-12.25  east       0\n3       west       1\n",
    "title and notes": "Results of the 2024 field trial\n\nx site y\n"
    + "".join(ROWS)
    + "\nSource: the ledger\n",
    "title above a printout": "Field trial\n" + TABLE.to_string(index=False),
    "commented header": '# Made by a 5" probe\n#\n# x site y\n# - ---- -\n' + "".join(ROWS),
    "commented commas": "#x,site,y\n" + TABLE.to_csv(index=False, header=False),
    "comments all over": "# one, two, three\n"
    + TABLE.to_csv(index=False).replace("-12", "# a, b, c, d, e\n-12")
    + "# end\n",
    "comments between blanks": "# three more words\nx site y\n# m -\n"
    + "".join(ROWS)
    + "# the end",
    "fence": "```csv\n" + TABLE.to_csv(index=False) + "```\n",
}


@pytest.mark.parametrize("form", FORMS)
def test_every_form_gives_the_same_table(read, form):
    table = read(FORMS[form])
    assert [name for name in table.names if name != "index"] == ["x", "site", "y"]
    assert_array_equal(table.column("x").values, TABLE.x)
    assert table.text("site").to_list() == TABLE.site.tolist()
    assert_array_equal(table.numbers("y"), TABLE.y)


@pytest.mark.parametrize("delimiter", [" ", ",", "\t"])
@pytest.mark.parametrize("fmt", ["%.18e", "%8.3f"])
@pytest.mark.parametrize("between_names", [None, " "])
def test_savetxt(read, delimiter, fmt, between_names):
    values, file = np.array([[0.5, 1], [-2.25, 0], [30, 1]]), io.StringIO()
    header = "Run 7 of the trial\n" + (between_names or delimiter).join("xy")
    np.savetxt(file, values, fmt, delimiter, header=header, footer="end of run")
    table = read(file.getvalue())
    assert table.names == ("x", "y")
    assert_array_equal(np.column_stack([table.numbers("x"), table.numbers("y")]), values)
    assert table.where(2) == "line 5"


@pytest.mark.parametrize("name", ["#", "# of visits"])
def test_a_column_may_be_named_with_the_sign(read, name):
    table = read(f"{name},colour\n1,#ff0000\n2,#00ff00\n")
    assert table.names == (name, "colour")
    assert len(read("colour,x\n#ff0000,1\n# 2,2\n")) == 2


def test_printed_names_and_times_keep_their_spaces(read):
    seen = pd.to_datetime(["2024-01-31 10:30", "2024-02-01 11:00", "2024-02-02 12:00"])
    frame = pd.DataFrame(
        {"seen": seen, "body mass": [1, 2, 3], "arm": ["Group A", "Group B", "Group A"]}
    )
    table = read(frame.to_string(index=False))
    assert table.names == ("seen", "body mass", "arm")
    assert table.text("seen")[0] == "2024-01-31 10:30:00"
    assert table.column("arm").levels == ("Group A", "Group B")


def test_what_r_writes_for_one_column_one_row_or_a_quote(read):
    assert read('"x"\n"1" 0.5\n"2" 1.5\n"3" 2\n').numbers("x").tolist() == [0.5, 1.5, 2]
    assert read('"x" "y"\n"7" 0.5 2\n').numbers("y").tolist() == [2]
    table = read('"x" "part"\n"1" 1 "5\\" nail"\n"2" 2 "a \\"b\\""\n"3" 3 "two\nlines"\n')
    assert table.text("part").to_list() == ['5" nail', 'a "b"', "two\nlines"]


@pytest.mark.parametrize(
    "text",
    [
        "name\nAnn Lee\nBo Wu\nCy Young\n",
        "home town\nNew York\nOslo\nSan Diego\n",
        "start time\n2024-01-01 10:00\n2024-01-02 11:00\n",
        "body mass\n12 kg\n13 kg\n",
    ],
)
def test_spaces_in_a_lone_column_separate_nothing(read, text):
    assert read(text).names == (text.split("\n")[0],)


@pytest.mark.parametrize(
    "text",
    [
        "name,price\nAnn,2,5\nBo,3,7\nCy,1,2\n",
        "x y\n0.5 1 0\n0.7 2 1\n0.9 3 0\n",
        "site y\nfar north 1\nfar south 0\nfar north 0\n",
    ],
)
def test_a_short_header_without_row_names_is_refused(read, text):
    with pytest.raises(InputError, match="2 fields, but line 2 has 3"):
        read(text)


def test_a_space_in_a_cell_without_quotes_is_refused_at_its_line(read):
    with pytest.raises(InputError, match="3 fields, but line 3 has 4"):
        read("site x y\neast 1 0\nfar north 2 1\nwest 3 1\nvery far west 4 0\n")


@pytest.mark.parametrize("names", ["Plot {} A", "{}", "{}.1"])
def test_row_names_are_no_predictor(tmp_path, names):
    random = np.random.default_rng(0)
    lines = [
        f'"{names.format(k)}" {random.normal():.4f} {random.integers(2)}\n'
        for k in random.choice(5000, 80, replace=False)
    ]
    (path := tmp_path / "t.txt").write_text('"x" "y"\n' + "".join(lines))
    for target in ("y", "y ~ ."):
        assert list(ogive.fit(target, path).coefficient_table().term) == ["Intercept", "x"]


@pytest.mark.parametrize("given", ["\x01", r"\x01", r"\001", r"\u0001", "^A", "ctrl-a", "0x01"])
def test_a_control_character_as_separator(read, given):
    table = read("x\x01town\n1\x01Łódź\n2\x01a,b\n", separator=given)
    assert table.text("town").to_list() == ["Łódź", "a,b"]


@pytest.mark.parametrize("mark", "|;")
@pytest.mark.parametrize("items", [2, 6])
@pytest.mark.parametrize("title", ["", "Visits\n\n"])
def test_lists_in_cells_do_not_decide_the_separator(read, mark, items, title):
    cells = [mark.join(word * items) for word in "abab"]
    text = title + "path,y\n" + "".join(f"{cell},{k % 2}\n" for k, cell in enumerate(cells))
    assert read(text).text("path").to_list() == cells
