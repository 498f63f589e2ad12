"""What is decided in reading a table in chunks reaches its user."""

import pytest
from oracles import worded

import ogive
from ogive.tables.sources.opening import opened
from ogive.tables.sources.typed_chunks import TypedChunks

ROWS = "".join(f"{k % 2},${k}.50,{('Pro', 'Pro', 'pro', 'x', 'x')[k % 5]}\n" for k in range(20_000))
EMPTY = "Empty rows were skipped, 1 in all. The first is line 20002."
UNIT = "Column 'price' is in $: '$0.50' was read as 0.5."
MERGED = (
    "Column 'plan' has other spellings of a level: 'pro'. "
    "They were merged, so 'pro' counts as 'Pro'."
)


@pytest.fixture
def folder(tmp_path):
    (folder := tmp_path / "rows").mkdir()
    (folder / "a.csv").write_text(f"y,price,plan\n{ROWS}")
    (folder / "b.csv").write_text(f"y,price,plan\n{ROWS},,\n1,$2.50,x\n")
    return folder


def test_parts_have_the_remarks_of_the_pieces_that_were_passed_over(folder):
    with opened(folder, memory="1MB") as parts:
        assert worded(parts.notes) == ()
        for _ in range(2):
            assert parts.chunks(["y"]).reduce(len) == 40_001
            assert worded(parts.notes) == (EMPTY,)


def test_settled_columns_add_theirs(folder):
    with opened(folder, memory="1MB") as parts:
        settled = TypedChunks(parts, parts.names, ())
        assert worded(settled.notes) == (EMPTY, UNIT)
        table = settled.types(next(iter(settled.chunks(parts.names))))
        table.column("plan")
        assert worded(table.notes) == (UNIT, MERGED)
        assert worded(settled.notes) == (EMPTY, UNIT, MERGED)


def test_each_command_gives_them_once(folder, cli):
    fitted = ogive.fit("y", folder, memory="1MB", out="model.json")
    evaluated = ogive.evaluate("model.json", folder, memory="1MB")
    predicted = cli("predict", "model.json", folder, "--memory", "1MB").stderr.splitlines()
    for remarks in (fitted.remarks, evaluated.remarks, predicted):
        on_reading = [remark for remark in remarks if remark.startswith(("Column", "Empty"))]
        assert sorted(on_reading) == [MERGED, UNIT, EMPTY]


def test_a_folder_that_is_read_whole_counts_its_empty_rows_once(tmp_path):
    (tmp_path / "a.csv").write_text(f"y,price,plan\n{ROWS[:12]},,\n{ROWS * 2},,\n{ROWS[:12]}")
    (tmp_path / "b.csv").write_text(f"y,price,plan\n{ROWS}")
    with opened(tmp_path) as table:
        assert worded(table.notes) == ("Empty rows were skipped, 2 in all. The first is line 3.",)
