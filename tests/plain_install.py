"""Use ogive without its extras, in the current folder, and print each extra's refusals as JSON.

The script fails if something that needs no extra does. Optional libraries that are installed are
hidden, so it runs alike in a development environment and in a plain one.
"""

import json
import sqlite3
import sys
from contextlib import closing
from datetime import date
from importlib.abc import MetaPathFinder
from importlib.machinery import PathFinder
from pathlib import Path

import ogive
from ogive._util.extras import EXTRAS

EXAMPLES = Path(__file__).parents[1] / "examples"
CREDIT = str(EXAMPLES / "credit.csv")
PENGUINS = str(EXAMPLES / "penguins.csv")


class RequiredOnly(PathFinder, MetaPathFinder):
    @classmethod
    def find_spec(cls, name, path=None, target=None):
        return None if name in {*EXTRAS, "dask"} else super().find_spec(name, path, target)


def command(*arguments, status=0):
    """Run the `ogive` command, and return its messages."""
    from click.testing import CliRunner

    from ogive.cli import main

    result = CliRunner().invoke(main, arguments, catch_exceptions=False)
    assert result.exit_code == status, result.stderr
    return result.stderr


def refusal(action):
    try:
        action()
    except ImportError as error:
        return str(error)
    raise AssertionError("It ran without its extra.")


def use_the_command():
    search = "--target", "risk", "--auto", "--holdout", "0.3"
    command("fit", CREDIT, *search, "--out", "credit.json", "--report", "report.html")
    command("predict", "credit.json", CREDIT, "--top", "10", "--reasons", "2")
    command("fit", CREDIT, "--target", "risk", "--scorecard")
    command("fit", PENGUINS, "--target", "sex", "--out", "model.json", "--table", "table.xlsx")
    command("evaluate", "model.json", PENGUINS)
    command("predict", "model.json", PENGUINS, "--out", "predictions.xlsx")
    command("fit", "predictions.xlsx", "--formula", "prediction ~ 1")
    with closing(sqlite3.connect("rows.db")) as database:
        database.executescript("CREATE TABLE t (y); INSERT INTO t VALUES (0), (1), (1)")
    Path("rows.jsonl").write_text('{"y": 0}\n{"y": 1}\n{"y": 1}\n')
    Path("rows.arff").write_text("@relation r\n@attribute y {0,1}\n@data\n0\n1\n1\n")
    for name in ("rows.db", "rows.jsonl", "rows.arff"):
        command("fit", name, "--formula", "y ~ 1")


def use_python():
    columns = {
        "y": [0, 1, 1, 0, 1, 0, 0, 1] * 10,
        "dose": [1.5, 2, None, 4, 5] * 16,
        "site": ["a", "b", "c", "a"] * 10 + ["b", "a", "a", "c"] * 10,
        "day": [date(2024, 1, 1 + k % 7) for k in range(80)],
    }
    analysis = ogive.fit("y ~ dose + site + day", columns)
    assert "site" in str(analysis)
    row = {"dose": 2, "site": "b", "day": date(2024, 1, 3)}
    assert analysis.model.predict_proba(row).size == 2
    return analysis


def refusals(analysis):
    Path("rows.parquet").write_bytes(b"PAR1\0PAR1")
    Path("rows.dta").write_bytes(b"<stata_dta>")
    Path("rows.duckdb").write_bytes(bytes(8) + b"DUCK@" + bytes(7))
    Path("lake/_delta_log").mkdir(parents=True)
    Path("lake/rows.parquet").write_bytes(b"PAR1\0PAR1")

    def fit(table, *flags):
        return command("fit", table, "--target", "sex", *flags, status=2)

    return {
        "dask": [fit(PENGUINS, "--scheduler", "never-reached")],
        "delta": [fit("lake")],
        "duckdb": [fit("rows.duckdb")],
        "onnx": [command("export", "model.json", "--to", "onnx", status=2)],
        "pandas": [refusal(analysis.marginal_effects)],
        "parquet": [
            fit("rows.parquet"),
            command("predict", "model.json", PENGUINS, "--out", "out.parquet", status=2),
        ],
        "plots": [
            fit(PENGUINS, "--figure", "forest.png"),
            refusal(lambda: ogive.plots.forest(analysis)),
        ],
        "readstat": [fit("rows.dta")],
        "sklearn": [refusal(lambda: ogive.LogisticRegression)],
        "sql": [command("export", "model.json", "--to", "sql", status=2)],
        "word": [fit(PENGUINS, "--table", "table.docx")],
    }


if __name__ == "__main__":
    sys.meta_path[sys.meta_path.index(PathFinder)] = RequiredOnly
    use_the_command()
    print(json.dumps(refusals(use_python())))
