"""What the commands, and a service that scores one row, cost to start, beside their peers."""

import os
import pickle
import subprocess
import sys
import tempfile
from pathlib import Path

import pandas as pd
from measure import best_time
from sklearn.linear_model import LogisticRegression

import ogive

PENGUINS = str(Path(__file__).parents[1] / "examples" / "penguins.csv")
FIT = ["-m", "ogive", "fit", PENGUINS, "--target", "sex"]
STATSMODELS = f"""
import pandas, statsmodels.formula.api as smf
table = pandas.read_csv({PENGUINS!r}).dropna()
table["male"] = 1 * (table.pop("sex") == "male")
print(smf.logit("male ~ " + " + ".join(table.columns[:-1]), table).fit().summary())
"""


def seconds(arguments):
    """The best of several runs, each with no kernel compiled."""

    def run():
        with tempfile.TemporaryDirectory() as empty:
            environment = os.environ | {"NUMBA_CACHE_DIR": empty}
            command = [sys.executable, *arguments]
            subprocess.run(command, capture_output=True, check=True, env=environment)

    return best_time(run, 7)[0]


def compare(name, ours, peer, script):
    mine, theirs = seconds(ours), seconds(["-c", script])
    print(f"{name}: {mine:.2f} s; {peer}: {theirs:.2f} s; ratio {theirs / mine:.2f}")


def compare_serving(folder):
    """From the start of a process to one row's probabilities, by a saved model."""
    table = pd.read_csv(PENGUINS).dropna()
    ours, theirs = str(folder / "model.json"), folder / "model.pickle"
    ogive.fit("sex", table).model.save(ours)
    X = pd.get_dummies(table.drop(columns="sex")).to_numpy(float)
    theirs.write_bytes(pickle.dumps(LogisticRegression(solver="newton-cholesky").fit(X, table.sex)))
    row = table.to_dict("records")[0]
    service = ["-c", f"import ogive; ogive.load({ours!r}).predict_proba({row})"]
    unpickled = f"import pickle; pickle.load(open({str(theirs)!r}, 'rb'))"
    compare("first row", service, "import numpy", "import numpy")
    compare("first row", service, "scikit-learn", f"{unpickled}.predict_proba({X[:1].tolist()})")


compare("--help", ["-m", "ogive", "--help"], "import scipy.stats", "import scipy.stats")
compare("first fit", FIT, "statsmodels", STATSMODELS)
with tempfile.TemporaryDirectory() as folder:
    compare_serving(Path(folder))
