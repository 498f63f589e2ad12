"""A forked worker answers as its parent does, or says why it cannot. It never hangs."""

import multiprocessing
import subprocess
import sys
import textwrap
import warnings

import numpy as np
import pandas as pd
import pytest

import ogive

pytestmark = [
    pytest.mark.skipif(sys.platform != "linux", reason="only Linux forks by default"),
    pytest.mark.filterwarnings("ignore:.*fork"),
]


@pytest.fixture
def rows(tmp_path, monkeypatch):
    """They are also in files, and reading one has started polars' threads."""
    monkeypatch.chdir(tmp_path)
    rng = np.random.default_rng(0)
    table = pd.DataFrame({"x": rng.normal(size=300), "y": rng.choice(["no", "yes"], 300)})
    table["site"] = rng.choice(["east", " West", "west", "site 12", "N/A"], 300)
    table["seen"] = rng.choice(["2024-01-31", "2024-02-29", "2024-05-01"], 300)
    table.to_csv("data.csv", index=False)
    table.to_parquet("data.parquet")
    table.to_excel("data.xlsx", index=False)
    table.to_stata("data.dta", write_index=False)
    ogive.fit("y ~ x + site", "data.csv", out="model.json")
    return table


def in_fork(function, *arguments):
    with multiprocessing.get_context("fork").Pool(1) as pool:
        return pool.apply_async(function, arguments).get(timeout=120)


def loglik(formula, data):
    return ogive.fit(formula, data).loglik


def predict(data):
    return ogive.load("model.json").predict_proba(data)


def test_frames_of_numbers_and_words(rows):
    expected = loglik("y ~ x + site", "data.csv")
    assert in_fork(loglik, "y ~ x + site", rows) == pytest.approx(expected, rel=1e-12)
    complete = rows[rows.site != "N/A"]
    np.testing.assert_array_equal(in_fork(predict, complete), predict(complete))


@pytest.mark.parametrize("name", ["data.csv", "data.parquet", "data.xlsx", "data.dta"])
def test_files_are_refused_with_the_remedy(rows, name):
    with pytest.raises(ogive.FitError, match="spawn"):
        in_fork(predict, name)


def test_text_that_needs_parsing_is_refused(rows):
    with pytest.raises(ogive.FitError, match=r"'seen'.*forked"):
        in_fork(loglik, "y ~ x + seen", rows)


def test_a_worker_reads_files_if_its_parent_has_read_none(rows):
    script = """
        import multiprocessing, ogive, pandas

        def loglik(data):
            return ogive.fit("y ~ x + site", data).loglik

        loglik(pandas.read_csv("data.csv"))
        with multiprocessing.get_context("fork").Pool(1) as pool:
            print(pool.apply_async(loglik, ["data.csv"]).get(timeout=120))
    """
    printed = subprocess.check_output([sys.executable, "-c", textwrap.dedent(script)])
    assert float(printed) == loglik("y ~ x + site", "data.csv")


def test_new_groups(rows):
    ogive.fit("y ~ x + (1 | g)", rows.assign(g=list("abcdef") * 50), out="model.json")
    with warnings.catch_warnings(action="ignore", category=ogive.DataWarning):
        row = {"x": 1.0, "g": "new"}
        np.testing.assert_array_equal(in_fork(predict, row), predict(row))
