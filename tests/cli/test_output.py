"""Output is whole, or the command says that it failed."""

import os
import signal
import subprocess
import sys
import time

import pytest
from oracles import customers

import ogive
from ogive._util import progress
from ogive.cli.console import print_note, showing_progress

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="uses /dev/full and its limits")
PREDICT = ["predict", "model.json", "rows.csv"]


@pytest.fixture(autouse=True)
def model_and_rows(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    customers(3000).to_csv("rows.csv", index=False)
    ogive.fit("churn", "rows.csv", out="model.json")


def failure(arguments, **options):
    command = [sys.executable, "-m", "ogive", *arguments]
    done = subprocess.run(command, stderr=subprocess.PIPE, text=True, **options)
    (message,) = [line for line in done.stderr.splitlines() if "Compiling" not in line]
    assert done.returncode == 1
    return message


@pytest.mark.slow
@pytest.mark.parametrize(
    "arguments",
    [
        PREDICT,
        [*PREDICT, "--out", "/dev/full"],
        ["fit", "rows.csv", "--target", "churn", "--json"],
        ["evaluate", "model.json", "rows.csv"],
        ["export", "model.json", "--to", "sql"],
        ["fit", "--help"],
        ["--version"],
    ],
    ids=" ".join,
)
def test_a_full_disk(arguments):
    with open("/dev/full", "wb") as full:
        assert failure(arguments, stdout=full).endswith("No space left on device.")


def test_a_write_that_is_cut_short_without_a_buffer():
    import resource

    with open("scores.csv", "wb") as file:
        message = failure(
            PREDICT,
            stdout=file,
            env=os.environ | {"PYTHONUNBUFFERED": "1"},
            preexec_fn=lambda: resource.setrlimit(resource.RLIMIT_FSIZE, (100_000, 100_000)),
        )
    assert message.endswith("File too large.")


def test_closed_standard_output():
    assert failure(PREDICT, preexec_fn=lambda: os.close(1)).endswith("output is closed.")


@pytest.mark.parametrize("number", [signal.SIGTERM, signal.SIGHUP])
def test_a_request_to_end_leaves_no_scratch_file(cli, monkeypatch, number):
    def ended(frames, separator):
        assert len(os.listdir()) == 3
        signal.raise_signal(number)

    monkeypatch.setattr("ogive.export.writers.csv_blocks", ended)
    before = signal.signal(number, signal.SIG_DFL)
    try:
        cli(*PREDICT, "--out", "scores.csv", status=128 + number)
    finally:
        assert signal.signal(number, before) == signal.SIG_DFL
    assert sorted(os.listdir()) == ["model.json", "rows.csv"]


def test_progress_takes_one_line_of_a_terminal_and_leaves_it_clear(capsys, monkeypatch):
    monkeypatch.setenv("TERM", "xterm")
    monkeypatch.setenv("COLUMNS", "8")
    monkeypatch.setattr(sys.stderr, "isatty", lambda: True)
    with showing_progress():
        progress.report("too soon")
        time.sleep(0.6)
        progress.report("pass %d of many", 1)
        print_note("A remark.")
    assert capsys.readouterr().err.split("\r\x1b[K") == ["", "pass 1 ", "A remark.\n", ""]
