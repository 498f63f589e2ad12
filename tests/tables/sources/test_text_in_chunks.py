"""A streamed text file is the same table as the whole one."""

import pytest
from oracles import worded
from polars.testing import assert_frame_equal

from ogive import InputError
from ogive.tables.formats.detection import open_file
from ogive.tables.formats.options import ParserSettings
from ogive.tables.formats.table_chunk import concat_chunks

N = 12_000
SITES = ("east", "far north", "west")


def lines(template, start=0, stop=N):
    return "".join(
        template.format(k=k, site=SITES[k % 3], y=k % 2) + "\n" for k in range(start, stop)
    )


ROW = "{site},{k},{y}"
HEADER, ROWS, TOTAL = "site,x,y\n", lines(ROW), f"Total,{N * (N - 1) // 2},\n"
SURVEY = 'Q1,Q2,Q3\nWhere?,"How' + "\n" * 300 + 'old?",Again?\n' + ",".join(["{'ImportId':1}"] * 3)
FORMS = {
    "totals": (HEADER + ROWS + TOTAL, N),
    "totals that do not add up": (HEADER + ROWS + "Total,5,\n", N + 1),
    "totals, notes and empty rows": (HEADER + ROWS + TOTAL + "\nSee the ledger\n" + ",,\n" * N, N),
    "row count": (f"{HEADER}---,---,---\n{ROWS}({N} rows)\n", N),
    "fence": (f"```csv\n{HEADER}{ROWS}```\n", N),
    "rows that look like notes": (
        HEADER + lines(ROW + "\n\nfar north,,") + "east,1,1\n",
        2 * N + 1,
    ),
    "rows that look like totals": (
        HEADER + lines("Total,0,{y}\nTotal,{k},0") + "a,1,1\n",
        2 * N + 1,
    ),
    "joined": (HEADER + lines(ROW, 0, 9000) + HEADER + lines(ROW, 9000) + TOTAL, N),
    "no header": (ROWS, N),
    "comments": ("# Run 7\n# site,x,y\n" + lines(ROW + "\n# checked"), N),
    "joined surveys": (f"{SURVEY}\n{ROWS}" * 2, 2 * N),
    "write.table": ('"site" "x" "y"\n' + lines('"Plot {k}" "{site}" {k} {y}'), N),
    "aligned": ("site           x  y\n" + lines("{site:10}{k:6}  {y}"), N),
    "closing separators": (HEADER + lines(ROW + ","), N),
    "gaps in a lone column": ("x\n" + lines("{k}.125\n\n") + "1\n", 3 * N + 1),
}


def both_ways(path):
    file = open_file(path, ParserSettings())
    chunks = list(file.chunks(2**14, list))
    assert len(chunks) > 3
    return file.whole(), concat_chunks(chunks)


@pytest.mark.parametrize("form", FORMS)
def test_the_same_cells_lines_and_remarks(tmp_path, form):
    text, length = FORMS[form]
    (path := tmp_path / "t.csv").write_text(text)
    whole, streamed = both_ways(path)
    assert len(whole) == length
    assert_frame_equal(streamed.frame, whole.frame)
    assert streamed.positions.tolist() == whole.positions.tolist()
    assert set(streamed.notes) == set(whole.notes)


def test_a_late_line_that_does_not_fit_is_named(tmp_path):
    (path := tmp_path / "t.csv").write_text(HEADER + ROWS + "east,1\n" + ROWS)
    with pytest.raises(InputError, match=f"line {N + 2} has 2"):
        both_ways(path)


def test_late_cells_in_a_column_without_a_name(tmp_path):
    start = "site,x,y,\n" + lines(ROW + ",")
    (path := tmp_path / "t.csv").write_text(start + "east,1,1,check\n")
    assert f"line {N + 2} of column 4" in worded(both_ways(path)[1].notes)[0]
    path.write_text(start + lines(ROW + ",{k}") * 2)
    with pytest.raises(InputError, match="Name it in the header"):
        both_ways(path)
