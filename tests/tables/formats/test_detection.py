"""A format is told by its content, and one that is not read is refused by name."""

import gzip
from pkgutil import resolve_name

import pytest

from ogive import InputError
from ogive.tables.formats import detection

WEKA = b"@RELATION trial\n@attribute x real\n@attribute y {0,1}\n@data\n1,0\n2,1\n"
FILES = [
    (b'\xef\xbb\xbf[\n  {\n    "y": 1\n  }\n]', "JSON"),
    (gzip.compress(b'[{"y": 1}, {"y": 0}]'), "JSON"),
    (b'{\n  "y": [1, 0]\n}', "JSON"),
    (b'{"y": [1, 0],\n "x": [2, 3]}', "JSON"),
    (b'{"y": {"0": 1, "1": 0}}', "JSON"),
    (b"<table>\n<tr><td>1,2</td></tr>\n</table>", "HTML"),
    (b"\0\1\0\0Standard ACE DB\0", "Access"),
]


@pytest.mark.parametrize(("content", "name"), FILES, ids=[name for _, name in FILES])
def test_refused_by_name(read, content, name):
    with pytest.raises(InputError, match=f"its format is [^,]*{name}"):
        read(content, "data.txt")


@pytest.mark.parametrize("first", ["% paid", "[id]", "{x}", "ORC", "<5"])
def test_a_header_that_only_resembles_one(read, first):
    assert read(f"{first},y\n1,0\n2,1\n3,1\n").names[-1] == "y"


def test_comments_before_an_arff_file_may_be_long(read):
    assert read(b"% Sources: one, two\r\n\r\n" * 1000 + WEKA, "data.txt").names == ("x", "y")


def test_every_reader_exists():
    for listed in detection.FORMATS:
        if listed.reader:
            assert callable(resolve_name(f"ogive.tables.formats.{listed.reader}"))
