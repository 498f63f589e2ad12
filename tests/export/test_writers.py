"""Prediction files: their formats, their limits, and text that must stay text."""

import os
import subprocess
import sys
from pathlib import Path

import openpyxl
import pandas as pd
import polars as pl
import pytest
from handmade import model_of
from polars.testing import assert_frame_equal

from ogive import DataWarning, InputError
from ogive._util.files import require_writable
from ogive.cli.console import print_text
from ogive.export import writers
from ogive.export.writers import write_table
from ogive.model.terms.encoders.numbers import NumberEncoder
from ogive.model.terms.factors import Number

TABLE = pl.DataFrame({"id": ["007", None, 'a,"b"\n\tc', "-1"], "p": [0.25, None, 1e-300, 1.0]})
READERS = {
    "out.csv": pd.read_csv,
    "out.csv.gz": pd.read_csv,
    "out.csv.bz2": pd.read_csv,
    "out.tsv.xz": pd.read_table,
    "out.tab": pd.read_table,
    "out.tsv": pd.read_table,
    "out.XLSX": pd.read_excel,
    "out.parquet": lambda path, dtype: pd.read_parquet(path),
}


@pytest.fixture
def job(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    model_of([NumberEncoder("x")], [], [[Number("x", "x")]]).save("model.json")
    Path("data.csv").write_text("id,x\n" + "007,1.5\n" * 20_000)
    return ["predict", "model.json", "data.csv"]


@pytest.mark.parametrize("name", READERS)
def test_blocks_make_one_file(tmp_path, name):
    write_table((TABLE[low:high] for low, high in [(0, 0), (0, 1), (1, 4)]), tmp_path / name)
    assert_frame_equal(pl.from_pandas(READERS[name](tmp_path / name, dtype={"id": str})), TABLE)


@pytest.mark.parametrize("name", READERS)
def test_a_failure_part_way_leaves_the_old_file(tmp_path, name):
    def blocks():
        yield TABLE
        raise InputError("a bad cell")

    (tmp_path / name).write_text("old")
    with pytest.raises(InputError, match="a bad cell"):
        write_table(blocks(), tmp_path / name)
    assert {path.name: path.read_text() for path in tmp_path.iterdir()} == {name: "old"}


def test_text_stays_text_in_a_workbook(tmp_path):
    cells = ["=1+1", "{=A1}", "@SUM(1)", "mailto:a", "1e3", "<r><t>&</r>", " padded "]
    write_table([pl.DataFrame({"=name": cells})], tmp_path / "out.xlsx")
    column = openpyxl.load_workbook(tmp_path / "out.xlsx").active["A"]
    assert [cell.value for cell in column] == ["=name", *cells]
    assert {(cell.data_type, cell.hyperlink) for cell in column} == {("s", None)}


def test_a_formula_in_csv_is_kept_and_pointed_out(tmp_path):
    with pytest.warns(DataWarning, match="'=A1' as a formula.*xlsx"):
        write_table([pl.DataFrame({"id": ["-1", "=A1"]})], tmp_path / "out.csv")
    assert (tmp_path / "out.csv").read_text() == "id\n-1\n=A1\n"


def test_excel_s_limits_are_refused(tmp_path, monkeypatch):
    path = tmp_path / "out.xlsx"
    for frame, cause in [
        (pl.DataFrame({"p": range(1_048_576)}), "1,048,575 rows"),
        (pl.DataFrame({str(k): [1] for k in range(16_385)}), "16,384 columns"),
        (pl.DataFrame({"id": ["x" * 32_768]}), "32,767 characters"),
    ]:
        with pytest.raises(InputError, match=cause):
            write_table([frame], path)
    monkeypatch.setattr(writers, "EXCEL_ROWS", 9)
    with pytest.raises(InputError, match="8 rows"):
        write_table([TABLE, TABLE, TABLE[:1]], path)
    assert not list(tmp_path.iterdir())
    write_table([TABLE, TABLE], path)
    assert len(pd.read_excel(path)) == 8


def test_the_extension_picks_the_format(cli, job, monkeypatch):
    cli(*job, "--keep", "id", "--out", "out.parquet")
    printed = cli(*job, "--keep", "id").stdout_bytes
    expected = pl.read_csv(printed, schema_overrides={"id": pl.String})
    assert_frame_equal(pl.read_parquet("out.parquet"), expected, check_exact=True)
    assert "end its name in" in cli(*job, "--out", "out.xls", status=2).stderr
    monkeypatch.setenv("HOME", os.getcwd())
    cli("predict", "model.json", "~/data.csv", "--out", "data.csv", status=2)


@pytest.mark.parametrize("name", ["p.dta", "p.SAV", "p.xpt.gz", "p.zip", "p.db", "p.csv.zst"])
def test_no_csv_under_another_format_s_name(cli, job, name):
    assert f"Cannot write {name}" in cli(*job, "--out", name, status=2).stderr
    assert not Path(name).exists()


def test_no_export_or_report_under_another_format_s_name(cli, job):
    assert ".sql" in cli("export", "model.json", "--to", "sql", "--out", "m.onnx", status=2).stderr
    Path("trial.csv").write_text("y,x\n" + "0,1\n1,1\n0,2\n1,3\n" * 5)
    assert ".html" in cli("fit", "trial.csv", "--target", "y", "--report", "r.pdf", status=2).stderr


@pytest.mark.skipif(os.name != "posix", reason="needs resource limits")
@pytest.mark.parametrize("name", ["out.parquet", "out.csv.xz", "out.xlsx"])
def test_a_full_disk_fails_in_words(job, name):
    import resource

    result = subprocess.run(
        [sys.executable, "-B", "-m", "ogive", *job, "--out", name],
        capture_output=True,
        text=True,
        preexec_fn=lambda: resource.setrlimit(resource.RLIMIT_FSIZE, (100, 100)),
    )
    assert result.returncode == 1
    assert f"Cannot write {name}: File too large" in result.stderr
    assert "Traceback" not in result.stderr
    assert sorted(os.listdir()) == ["data.csv", "model.json"]


def test_standard_input_is_an_input_too(job, monkeypatch):
    with open("data.csv") as redirected:
        monkeypatch.setattr(sys, "stdin", redirected)
        with pytest.raises(InputError, match="also an input"):
            require_writable(["data.csv"], ["-"])


def test_a_closed_pipe_ends_quietly(job):
    command = [sys.executable, "-m", "ogive", *job]
    reader, writer = os.pipe()
    os.close(reader)
    result = subprocess.run(command, stdout=writer, stderr=subprocess.PIPE, text=True)
    os.close(writer)
    complaints = [line for line in result.stderr.splitlines() if "Compiling" not in line]
    assert (result.returncode, complaints) == (0, [])


def test_only_a_terminal_gets_control_characters_spelled_out(capsys, monkeypatch):
    text = "[bold]\x1b[2J\n"
    print_text([text])
    monkeypatch.setattr(sys.stdout, "isatty", lambda: True)
    print_text([text])
    assert capsys.readouterr().out == text + "[bold]\\x1b[2J\n"
