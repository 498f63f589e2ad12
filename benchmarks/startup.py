"""What the commands cost to start, beside the imports that their peers need."""

import os
import subprocess
import sys
import tempfile
from pathlib import Path

from measure import best_time

PENGUINS = str(Path(__file__).parents[1] / "examples" / "penguins.csv")
FIT = ["-m", "ogive", "fit", PENGUINS, "--target", "sex"]


def seconds(arguments, repeats=7, **environment):
    command, environment = [sys.executable, *arguments], os.environ | environment
    return best_time(
        lambda: subprocess.run(command, capture_output=True, check=True, env=environment), repeats
    )[0]


for name, ours, imports in [
    ("--help", ["-m", "ogive", "--help"], "scipy.stats"),
    ("example fit", FIT, "statsmodels.api, sklearn.linear_model"),
]:
    mine, theirs = seconds(ours), seconds(["-c", f"import {imports}"])
    print(f"{name}: {mine:.2f} s; import {imports}: {theirs:.2f} s; ratio {mine / theirs:.2f}")
with tempfile.TemporaryDirectory() as empty:
    print(f"first fit, compiling: {seconds(FIT, 1, NUMBA_CACHE_DIR=empty):.1f} s")
