"""The commands, as their user runs them."""

import io
import json
import pickle
import shutil
import subprocess
import sys
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from oracles import PENGUINS, customers

import ogive


def frame(result, **options):
    return pd.read_csv(io.StringIO(result.stdout), **options)


def test_the_main_job(cli):
    summary = cli("fit", PENGUINS, "--target", "sex", "--out", "model.json").stdout
    for part in ("positive class male", "Std. error", "2.585 to 9.743", "AUC", "Dropped 11 rows"):
        assert part in summary
    result = cli("predict", "model.json", PENGUINS)
    assert "2 of 344 rows could not be scored" in result.stderr
    assert list(frame(result)) == ["prediction", "p_female", "p_male"]
    expected = ogive.load("model.json").predict_proba(PENGUINS)
    np.testing.assert_array_equal(frame(result, dtype=str).iloc[:, 1:].astype(float), expected)


def test_json_has_the_documented_keys(cli):
    fit = json.loads(cli("fit", PENGUINS, "--target", "sex", "--json").stdout)
    assert fit.keys() >= {"n", "dropped_rows", "tests", "objective", "holdout", "remarks"}
    assert (fit["classes"], fit["positive"], fit["separated"]) == (["female", "male"], "male", [])
    assert (fit["n"], fit["dropped_rows"], fit["holdout"]) == (333, 11, None)
    keys = ["class", "term", "estimate", "se", "p", "low", "high", "interval_kind", "test_kind"]
    assert list(fit["coefficients"][0]) == keys


def test_kept_cells_stay_text_and_new_levels_are_reported(cli):
    customers().to_csv("train.csv", index=False)
    cli("fit", "train.csv", "--target", "churn", "--out", "model.json")
    rows = "id,region,spend,plan,age\n00123,east,10,PRO,30\n7,east,10,gold,30\n"
    result = cli("predict", "model.json", "-", "--keep", "id", input=rows)
    assert frame(result, dtype=str).id.tolist() == ["00123", "7"]
    assert "('gold') in 1 of 2 rows" in result.stderr


def test_no_command_writes_over_an_input_or_spoils_a_model(cli):
    shutil.copy(PENGUINS, "data.csv")
    cli("fit", "data.csv", "--target", "sex", "--out", "model.json")
    before = Path("model.json").read_bytes()
    cli("fit", "data.csv", "--target", "sex", "--out", "./data.csv", status=2)
    cli("predict", "model.json", "data.csv", "--out", "model.json", status=2)
    refusal = cli("fit", "data.csv", "--target", "sexx", "--out", "model.json", status=2)
    assert "Did you mean 'sex'" in refusal.stderr
    cli("fit", "data.csv", "--target", "sex", "--max-iter", 1, "--out", "model.json", status=1)
    assert Path("model.json").read_bytes() == before
    assert Path("data.csv").read_bytes() == PENGUINS.read_bytes()


def test_each_job_imports_only_what_it_needs():
    def imported(*arguments):
        command = [sys.executable, "-X", "importtime", "-m", "ogive", *arguments]
        log = subprocess.run(command, capture_output=True, text=True, check=True).stderr
        return {line.rpartition("|")[2].strip() for line in log.splitlines()}

    assert not imported("fit", "--help") & {"numpy", "numba", "polars"}
    heavy = {"sklearn", "pandas", "scipy.stats", "matplotlib", "jinja2", "ogive.report.page"}
    heavy |= {"numba", "llvmlite", "scipy.optimize", "scipy.sparse.csgraph", "clevercsv", "chardet"}
    loaded = imported("fit", PENGUINS, "--target", "sex")
    # A package that SciPy loads lazily is not logged, but its modules are.
    assert not (loaded | {name.rpartition(".")[0] for name in loaded}) & heavy


@pytest.mark.parametrize(
    ("keywords", "flags", "in_python", "on_the_command_line"),
    [
        ({"l1_ratio": 0.5}, "--l1-ratio 0.5", "l1_ratio needs C.", "--l1-ratio needs -C."),
        ({"C": 1, "firth": False}, "-C 1 --no-firth", "firth=False cannot", "--no-firth cannot"),
        ({"C": "cv", "hidden": 2}, "-C cv --hidden 2", "with C='cv':", "with -C cv:"),
        ({"max_iter": 1}, "--max-iter 1", "at max_iter=1. Raise", "at --max-iter 1. Raise"),
        ({"holdout": 2}, "--holdout 2", "holdout must", "--holdout must"),
    ],
)
def test_each_front_door_spells_options_its_own_way(
    cli, keywords, flags, in_python, on_the_command_line
):
    with pytest.raises((ogive.InputError, ogive.FitError)) as caught:
        ogive.fit("sex", PENGUINS, **keywords)
    assert in_python in str(pickle.loads(pickle.dumps(caught.value)))
    assert "--" not in str(caught.value)
    status = 1 if isinstance(caught.value, ogive.FitError) else 2
    done = cli("fit", PENGUINS, "--target", "sex", *flags.split(), status=status)
    assert on_the_command_line in done.stderr


def test_the_help_of_fit_is_one_screen_and_leads_to_every_flag(cli):
    from ogive.cli.commands import fit

    def listed(*task):
        lines = cli("fit", "--help", *task).stdout.splitlines()
        return [line.split()[0] for line in lines if line.startswith("  -")]

    first_screen = cli("fit", "-h").stdout
    assert len(first_screen.splitlines()) <= 40
    tasks = [line.split()[0] for line in first_screen.partition("--help all`:\n")[2].splitlines()]
    reached = listed() + [flag for task in tasks for flag in listed(task)]
    assert reached == listed("all")
    assert sorted(reached) == sorted(flag.opts[0] for flag in fit.params[1:])
