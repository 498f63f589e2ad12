"""The processor time to read a million rows in each format, beside the usual readers.

ogive's time includes typing every column.
"""

import argparse
import sqlite3
import tempfile
import time
from contextlib import closing
from pathlib import Path

import duckdb
import numpy as np
import pandas as pd
import polars as pl
from scipy.io.arff import loadarff

from ogive.tables.formats.reader import read_table


def save(rows, folder):
    """Write the rows in every format."""
    rows.write_ndjson(folder / "rows.jsonl")
    rows.write_ipc(folder / "rows.feather", compression="lz4")
    with closing(sqlite3.connect(folder / "rows.sqlite")) as connection:
        rows.to_pandas().to_sql("t", connection, index=False)
    with duckdb.connect(folder / "rows.duckdb") as connection:
        connection.from_arrow(rows.to_arrow()).create("t")
    header = "@relation rows\n"
    for cells in rows:
        kind = "{" + ",".join(cells.unique()) + "}" if cells.dtype == pl.String else "numeric"
        header += f"@attribute {cells.name} {kind}\n"
    (folder / "rows.arff").write_text(f"{header}@data\n{rows.write_csv(include_header=False)}")


def from_database(connect, read):
    def run(path):
        with closing(connect(path)) as connection:
            return read("SELECT * FROM t", connection)

    return run


PEERS = {
    "sqlite": {
        "pandas": from_database(sqlite3.connect, pd.read_sql),
        "polars": from_database(sqlite3.connect, pl.read_database),
    },
    "duckdb": {
        "pandas": from_database(duckdb.connect, lambda query, db: db.sql(query).df()),
        "polars": from_database(duckdb.connect, lambda query, db: db.sql(query).pl()),
    },
    "jsonl": {
        "pandas": lambda path: pd.read_json(path, lines=True),
        "polars": pl.read_ndjson,
        # By default it drops any key that the first 100 rows lack.
        "polars, all keys": lambda path: pl.read_ndjson(path, infer_schema_length=None),
    },
    "feather": {"pandas": pd.read_feather, "polars": pl.read_ipc},
    "arff": {"scipy": loadarff},
}


def typed(path):
    table = read_table(path)
    return [table.column(name) for name in table.names]


def seconds(read, path, repeats):
    times = []
    for _ in range(repeats):
        start = time.process_time()
        read(path)
        times.append(time.process_time() - start)
    return min(times)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("formats", nargs="*", default=list(PEERS))
    parser.add_argument("--rows", type=int, default=10**6)
    parser.add_argument("--repeats", type=int, default=3)
    arguments = parser.parse_args()
    rng = np.random.default_rng(0)
    n = arguments.rows
    columns = {f"x{k}": rng.normal(size=n).round(4) for k in range(4)}
    columns |= {"y": rng.integers(0, 2, n), "visits": rng.poisson(20, n)}
    columns |= {name: rng.choice(["north", "south", "east"], n) for name in ("home", "work")}
    with tempfile.TemporaryDirectory() as folder:
        save(pl.DataFrame(columns), Path(folder))
        for suffix in arguments.formats:
            path = str(Path(folder, f"rows.{suffix}"))
            readers = {"ogive": typed, **PEERS[suffix]}
            times = {name: seconds(read, path, arguments.repeats) for name, read in readers.items()}
            shown = ", ".join(f"{name} {value:.2f} s" for name, value in times.items())
            ratio = times.pop("ogive") / min(times.values())
            print(f"{suffix}: {shown}; ogive / best peer {ratio:.2f}")


if __name__ == "__main__":
    main()
