"""Formats that are not read are refused by name, whatever the file is called."""

import gzip

import pytest

from ogive import InputError

LINES = b'{"y": 1, "x": 0.5}\n{"y": 0, "x": 1.5}\n'
WEKA = b"@RELATION trial\n@attribute x real\n@attribute y {0,1}\n@data\n1,0\n2,1\n"
FILES = [
    (LINES, "JSON"),
    (gzip.compress(LINES), "JSON"),
    (b'\xef\xbb\xbf[\n  {\n    "y": 1\n  }\n]', "JSON"),
    (WEKA, "ARFF"),
    (b"% Sources: one, two\r\n\r\n" * 1000 + WEKA, "ARFF"),
    (b"<table>\n<tr><td>1,2</td></tr>\n</table>", "HTML"),
    (b"SQLite format 3\0" + bytes(100), "SQLite"),
]


@pytest.mark.parametrize(("content", "name"), FILES, ids=[name for _, name in FILES])
def test_refused_by_name(read, content, name):
    with pytest.raises(InputError, match=f"its format is [^,]*{name}"):
        read(content, "data.txt")


@pytest.mark.parametrize("first", ["% paid", "[id]", "{x}", "ORC", "<5"])
def test_a_header_that_only_resembles_one(read, first):
    assert read(f"{first},y\n1,0\n2,1\n3,1\n").names[-1] == "y"
