"""Which tables are read whole, and which stay in chunks."""

import gzip
import zipfile

import polars as pl
import pytest
from oracles import worded

import ogive
from ogive import InputError
from ogive.tables.formats.table_chunk import concat_chunks
from ogive.tables.sources.opening import opened, parse_size
from ogive.tables.table import Table

ROWS = 100_000
TEXT = b"Title\n\nn;half\n" + b"".join(b"%d;%d,5\n" % (k, k) for k in range(ROWS))


def test_sizes():
    assert [parse_size(size) for size in ("1GB", "1.5 mib", 2e9)] == [10**9, 1572864, 2 * 10**9]
    for size in ("lots", "100", "1.2.3GB"):
        with pytest.raises(InputError, match="memory must"):
            parse_size(size)


@pytest.mark.parametrize("pack", [bytes, gzip.compress])
def test_pieces_hold_the_cells_and_lines_of_the_whole(tmp_path, pack):
    (path := tmp_path / "t.csv").write_bytes(pack(TEXT))
    with opened(path) as whole, opened(path, memory="1MB") as parts:
        chunks = list(parts.chunks(["half"]))
    assert len(chunks) > 10
    for table in (whole, concat_chunks(chunks).table()):
        assert table.numbers("half").tolist() == [k + 0.5 for k in range(ROWS)]
        assert table.where(ROWS - 1) == f"line {ROWS + 3}"
        assert worded(table.notes) == (
            "The column names are in line 3. "
            "What stands above them was skipped, starting with 'Title'.",
        )


def test_a_zip_archive_is_read_whole_and_only_alone(tmp_path):
    for name in ("a.zip", "b.zip"):
        with zipfile.ZipFile(tmp_path / name, "w") as archive:
            archive.writestr("t.csv", TEXT)
    with opened(tmp_path / "a.zip", memory="1MB") as table:
        assert isinstance(table, Table)
        assert table.numbers("n").tolist() == list(range(ROWS))
    with pytest.raises(InputError, match="Only CSV and Parquet"), opened(tmp_path / "*.zip"):
        pass


def test_a_stream_refuses_an_option_that_cannot_apply(tmp_path):
    (path := tmp_path / "t.csv").write_bytes(TEXT)
    refusal = pytest.raises(InputError, match="sheet does not apply to a text file")
    with refusal, opened(path, memory="1MB", sheet=2):
        pass


def test_a_stream_of_wide_characters_refuses_an_unknown_encoding(tmp_path):
    (path := tmp_path / "t.csv").write_bytes(TEXT.decode().encode("utf-16"))
    refusal = pytest.raises(InputError, match="encoding='utf-61' is not a known text encoding")
    with refusal, opened(path, memory="1MB", encoding="utf-61"):
        pass


def test_a_typo_in_a_streamed_folder_is_named_with_its_file(tmp_path):
    rows = "".join(f"{k % 2},{k % 30}\n" for k in range(30_000))
    for name, first in (("a", "5"), ("b", "5o"), ("c", "31")):
        (tmp_path / f"{name}.csv").write_text(f"y,x\n1,{first}\n{rows}")
    with pytest.raises(InputError, match=r"'x' has '5o' in line 2 of .*b\.csv"):
        ogive.fit("y", tmp_path, memory="1MB")


def test_too_many_levels_across_files_are_refused_by_name(tmp_path, monkeypatch):
    monkeypatch.setattr("ogive.tables.summaries.MOST_LEVELS", 3)
    for k in range(2):
        rows = pl.DataFrame({"y": [0, 1] * 20_000, "x": [2 * k, 2 * k + 1] * 20_000})
        rows.write_parquet(tmp_path / f"{k}.parquet")
    with pytest.raises(InputError, match=r"^Column 'x' has over 3 levels, which is the limit\.$"):
        ogive.fit("y", tmp_path, memory="1MB", categorical="x")
