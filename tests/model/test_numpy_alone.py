"""A saved model is loaded, and scores a dict, where NumPy and msgspec are the only libraries."""

import json
import subprocess
import sys

import numpy as np
import pytest

import ogive

pytestmark = pytest.mark.filterwarnings("ignore::ogive._util.errors.DataWarning")

SERVICE = """
import json, sys

class OnlyNumPy:
    def find_spec(name, path, target=None):
        library = name.partition(".")[0]
        if library not in {*sys.stdlib_module_names, "ogive", "numpy", "msgspec"}:
            raise ModuleNotFoundError(name, name=name)

sys.meta_path.insert(0, OnlyNumPy)
import ogive

def answers(model, row):
    model.explain(row)
    return [model.predict_proba(row).tolist(), model.predict(row).tolist()]

paths, rows = json.load(sys.stdin)
print(json.dumps({path: [answers(ogive.load(path), row) for row in rows] for path in paths}))
"""
FITS = {
    "linear": {"target": "y"},
    "penalised": {"target": "y", "C": 1.0, "offset": "exposure"},
    "formula": {"target": "y ~ bs(x, 4) * plan + log(exposure) + day", "link": "cloglog"},
    "auto": {"target": "y", "auto": True},
    "scorecard": {"target": "y", "scorecard": True},
    "text": {"target": "y ~ x", "text": "note"},
    "recency": {"target": "y ~ x + day", "as_of": "2025-01-01"},
    "softmax": {"target": "grade ~ x + plan + day"},
    "ovr": {"target": "grade ~ x + plan", "multiclass": "ovr", "C": 1.0},
    "ordinal": {"target": "grade ~ x + plan + day", "multiclass": "ordinal"},
}
ROW = {"x": 0.5, "exposure": 1, "plan": "pro", "day": "2024-02-29", "contact": "post;phone"}
ROW |= {"note": "wants to cancel"}
CELLS = {
    "note": ["Zebra, CANCEL!", "取消"],
    "x": [3, True, 1e6, "-0.25", "12"],
    "plan": ["PRO", " pro ", "gold", "4th", "90210", "10001-1234", 7],
    "day": ["1999-12-31", "2024-03-01 10:30", "2024-03-01T10:30:15.250Z", "2024-03-01T01:00+05:30"],
    "contact": ["Phone; email", "fax"],
}
MISSING = [None, float("nan"), "", "NA"]


def customers(n_rows=600):
    rng = np.random.default_rng(0)
    x = rng.normal(size=n_rows)
    plan = rng.choice(["basic", "pro", "team"], n_rows)
    days = rng.integers(365, size=n_rows)
    latent = x + x**2 + (plan == "pro") + days / 100 + rng.logistic(size=n_rows)
    answers = ["post", "phone", "email", "post;phone", "phone;email", "post;phone;email"]
    return {
        "y": latent > 3,
        "grade": np.digitize(latent, [2, 4]),
        "x": np.where(rng.random(n_rows) < 0.05, np.nan, x),
        "exposure": rng.uniform(0.5, 2, n_rows),
        "plan": plan,
        "day": np.datetime64("2024-01-01") + days,
        "note": np.where(latent + rng.normal(size=n_rows) > 3, "wants to cancel", "is happy"),
        "contact": rng.choice(answers, n_rows),
    }


def test_every_kind_of_model_scores_a_dict_as_it_does_a_table(tmp_path):
    columns = customers()
    for name, options in FITS.items():
        ignored = {"ignore": ["grade", "note"]} if options["target"] == "y" else {}
        ogive.fit(data=columns, **options, **ignored).model.save(tmp_path / name)
    rows = [ROW | {name: cell} for name in CELLS for cell in CELLS[name] + MISSING]
    service = subprocess.run(
        [sys.executable, "-c", SERVICE],
        input=json.dumps([[str(tmp_path / name) for name in FITS], rows]),
        capture_output=True,
        text=True,
    )
    assert service.returncode == 0, service.stderr
    for path, answers in json.loads(service.stdout).items():
        model = ogive.load(path)
        assert np.isfinite(answers[0][0]).all()
        for row, (probabilities, classes) in zip(rows, answers, strict=True):
            # A view of a table has no shortcut, so each of its columns is typed in full.
            table = model.table(row).take(slice(1))
            np.testing.assert_array_equal(probabilities, model.predict_proba(table), str(row))
            assert classes == model.predict(table).tolist()
