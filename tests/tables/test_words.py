"""A frame's words are read without polars, exactly as a file's are with it."""

import pytest

from ogive.tables.columns import Levels
from ogive.tables.formats.reader import read_table
from ogive.tables.word_cells import are_words

WORDS = [["east", " East", "east", "n/a"], ["site 12", "A0", "info"], ["<=50K", "18-25", "65+"]]
OTHERS = [
    *(["USD 12", "USD 7"], ["R$5", "R$6"], ["kr. 5", "kr. 6"], ["\u200b12", "\u200b7"]),
    *(["Dec-2011", "Jan-2012"], ["Q4 2011", "Q1 2012"], ["Mon 2024-01-01", "Tue 2024-01-02"]),
    *(["１２", "７"], ["NA", "unknown"], ["$ -", "$ -"]),
]


@pytest.mark.parametrize("cells", WORDS)
def test_words(written, cells):
    assert are_words(cells)
    frame, file = read_table({"x": cells}), written(cells)
    assert frame.column("x").levels == file.column("x").levels
    assert frame.column("x").codes.tolist() == file.column("x").codes.tolist()
    assert frame.notes == file.notes


@pytest.mark.parametrize("cells", OTHERS)
def test_what_only_begins_like_a_word(written, cells):
    in_frame, in_file = read_table({"x": cells}).column("x"), written(cells).column("x")
    assert isinstance(in_frame, Levels) == isinstance(in_file, Levels)
