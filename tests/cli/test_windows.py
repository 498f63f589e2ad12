"""Windows, where no shell expands arguments, and a closed pipe has an error of its own."""

import json
import os
import subprocess
import sys
import textwrap
from types import SimpleNamespace

import pytest

from ogive.cli import main


def test_a_glob_and_a_home_folder(tmp_path, monkeypatch, capfd):
    for name in "ab":
        rows = "".join(f"{k % 2},{k % 5}\n" for k in range(20))
        (tmp_path / f"{name}.csv").write_text(f"y,x\n{rows}")
    for module in ("click.core", "ogive.cli.console"):
        monkeypatch.setattr(f"{module}.os", SimpleNamespace(**vars(os) | {"name": "nt"}))
    for variable in ("HOME", "USERPROFILE"):
        monkeypatch.setenv(variable, str(tmp_path))
    flags = ["--target", "y", "--json", "--out", "~/model.json"]
    monkeypatch.setattr(sys, "argv", ["ogive", "fit", str(tmp_path / "*.csv"), *flags])
    main(standalone_mode=False)
    assert json.loads(capfd.readouterr().out)["n"] == 40
    assert (tmp_path / "model.json").exists()


@pytest.mark.parametrize("arguments", [["--help"], ["fit", "data.csv", "--target", "y"]])
def test_a_closed_pipe_is_an_invalid_argument(tmp_path, arguments):
    (tmp_path / "data.csv").write_text("y,x\n" + "0,1\n1,1\n0,2\n1,3\n" * 5)
    script = f"""
        import errno, io, os, sys, types
        from ogive.cli import console, main

        class Closed(io.FileIO):
            def write(self, content):
                if content and not os.path.samestat(os.fstat(1), os.stat(os.devnull)):
                    raise OSError(errno.EINVAL, "Invalid argument")
                return len(content)

        console.os = types.SimpleNamespace(**vars(os) | dict(name="nt"))
        sys.stdout = io.TextIOWrapper(Closed(1, "w", closefd=False))
        main({arguments})
    """
    command = [sys.executable, "-c", textwrap.dedent(script)]
    result = subprocess.run(command, capture_output=True, text=True, cwd=tmp_path)
    complaints = [line for line in result.stderr.splitlines() if "Compiling" not in line]
    assert (result.returncode, complaints) == (0, [])
