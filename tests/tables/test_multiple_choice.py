"""Several ticked options in one cell are levels, and decimal commas are still numbers."""

from itertools import combinations

import numpy as np
import pytest

import ogive
from ogive._util.errors import InputError
from ogive.tables.multiple_choice import MultipleChoice, detect_multiple_choice


def ticked(options, separator, sizes=(1, 2, 3)):
    return [separator.join(some) for size in sizes for some in combinations(options, size)]


def file_of(cells, separator, other):
    return f"x{separator}z\n" + "".join(f'"{cell}"{separator}{other}\n' for cell in cells * 5)


@pytest.mark.parametrize("separator", [",", ", ", ";", "; ", "|"])
@pytest.mark.parametrize("sizes", [(1, 2), (2,), (3,), (1, 2, 3, 4)])
@pytest.mark.parametrize("options", [("1", "2", "3", "10"), ("Email", "Phone", "Post", "Web")])
def test_options_are_found(options, separator, sizes):
    assert detect_multiple_choice(ticked(options, separator, sizes)) == MultipleChoice(
        separator.strip(), options
    )


@pytest.mark.parametrize(
    "levels",
    [
        ["Smith, John", "Jones, Mary", "John, Elton", "Brown, Mary", "Smith, Ann"],
        ["Portland, OR", "Portland, ME", "Salem, OR", "Unknown"],
        ["Portland, OR, USA", "Austin, TX, USA"],
        ["Paris, France", "Berlin, Germany", "France", "Germany"],
        ["Yes, often", "Yes, rarely", "Yes", "No", "No, never"],
        ["$10,000 to $19,999", "$20,000 or more"],
        ["a,b,c", "b,a,c", "c,b,a"],
        ["red", "green"],
        [],
    ],
    ids=str,
)
def test_other_commas_are_no_ticks(levels):
    assert detect_multiple_choice(levels) is None


def test_any_cell_is_split():
    ticks = detect_multiple_choice(
        ["Yes, by post;", "Radio;", "Yes, by post;Radio;", "radio;Web;", "Web;"]
    )
    assert ticks == MultipleChoice(";", ("Radio", "Web", "Yes, by post"))
    assert ticks.split(" web ;TV;Radio;WEB") == ["Web", "TV", "Radio"]
    assert ticks.split("") == []


@pytest.mark.parametrize(("separator", "other"), [(",", "0.5"), (";", "0,5"), (";", "7")])
@pytest.mark.parametrize(
    "cells",
    [
        ticked("123", ",", (1, 2)),
        ticked("1234", ","),
        ticked("123", ", "),
        ticked("12345", ",", (2,)),
        ticked(["101", "102", "103"], ","),
        ["1", "2", "3", "3,1", "2,3"],
        [*"1234" * 30, "1;2", "2;4"],
    ],
    ids=lambda cells: cells[-1],
)
def test_ticks_are_levels_in_any_file(read, cells, separator, other):
    table = read(file_of(cells, separator, other), separator=separator)
    assert table.column("x").levels == table.levels("x").levels == tuple(sorted(set(cells)))
    assert table.notes[0].code == "commas_as_ticks"


@pytest.mark.parametrize(("separator", "other"), [(",", "7"), (";", "0,5"), (";", "7")])
@pytest.mark.parametrize(
    "cells",
    [
        ["1", "1,5", "2", "2,5", "3", "4", "4,5", "5"],
        ["1", "1,3", "1,7", "2", "2,3", "3", "3,3"],
        ["1,65", "1,72", "1,8"],
        ["0,1", "0,2", "0,3"],
        ["36,6", "37", "37,2"],
        ["1,2", "3,1"],
        ["0", "0,2", "0,1", "1", "2"],
        ["1,2", "1,4", "2,3", *map(str, range(1, 90))],
    ],
    ids=lambda cells: cells[1],
)
def test_decimal_commas_are_numbers_in_any_file(read, cells, separator, other):
    values = read(file_of(cells, separator, other), separator=separator).column("x").values
    assert values.tolist() == [float(cell.replace(",", ".")) for cell in cells * 5]


def test_the_file_decides_what_could_be_either(read):
    cells = ["1,2", "1,3", "2,3"]
    assert read(file_of(cells, ";", "0.5")).column("x").levels == tuple(cells)
    assert read(file_of(cells, ";", "0,5")).column("x").values[0] == 1.2
    assert read(file_of(["1,3", "2,5"], ";", "7")).column("x").values[0] == 1.3
    undecided = file_of(cells, ";", "7")
    with pytest.raises(InputError, match="'x' has '1,2' in line 2, which could be ticked options"):
        read(undecided).column("x")
    assert read(undecided, decimal=",").column("x").values[0] == 1.2
    assert read(undecided).levels("x").levels == tuple(cells)


def test_a_few_thousands_among_counts_are_no_ticks(read):
    cells = ["1,234", "1,502", "2,118", *map(str, range(1000))]
    assert read(file_of(cells, ",", "0.5")).column("x").values[:3].tolist() == [1234, 1502, 2118]


def test_ticks_say_nothing_of_the_files_decimal_mark(read):
    table = read(file_of(ticked("123", ",", (1, 2)), ",", '"1,234"'))
    assert table.numbers("z")[0] == 1234


def test_a_models_levels_decide_for_new_cells(written):
    assert written(["1,5"]).levels("x", ["1", "1,3", "5"]).levels == ("1,5",)
    assert written(["1,2"]).levels("x", ["1.2", "1.3"]).levels == ("1.2",)


@pytest.mark.slow
@pytest.mark.parametrize("cells", [ticked("123", ",", (1, 2)), ["1,3", "2,4", "1,6"]])
def test_a_stream_is_read_as_the_whole_file(tmp_path, cells):
    rng = np.random.default_rng(0)
    lines = (f"{rng.integers(2)};{rng.choice(cells)};{rng.random()}\n" for _ in range(25_000))
    (path := tmp_path / "data.csv").write_text("y;heard;x\n" + "".join(lines))
    whole, streamed = (ogive.fit("y", path, memory=memory) for memory in (None, "1MB"))
    assert streamed.loglik == pytest.approx(whole.loglik, abs=1e-5)
    assert any("read as ticked options" in remark for remark in streamed.remarks)
