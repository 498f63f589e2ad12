"""Whatever is done to a model file, it is refused cleanly or it works."""

import copy
import json
import random
from collections import Counter
from dataclasses import replace

import numpy as np
import pytest
from engines import assert_agrees
from handmade import every_factor, rows

import ogive
from ogive import InputError
from ogive.export.predictions import prediction_frames
from ogive.tables.formats.reader import read_table

pytestmark = pytest.mark.filterwarnings("ignore::ogive.DataWarning")

NUMBERS = [0, 1, -1, 2, 0.5, -0.0, 5e-324, 1e308, -1.7e308, 2**31, 2**63, 10**30]
TEXTS = ["", " ", "x", "z", "plan", "log", "curve", "matrix", "\0", "\ud800", "'\"", "=1", "nan"]
OTHERS = [None, True, [], {}, [[]], [None], float("nan")]


def damage(node, rng):
    """Change one thing, at a depth that favours the file's structure over its many numbers."""
    key = rng.choice(list(node) if isinstance(node, dict) else range(len(node)))
    if isinstance(node, dict) and "features" in node and rng.random() < 0.5:
        key = "features"
    old = node[key]
    if old and isinstance(old, dict | list) and rng.random() < 0.9:
        return damage(old, rng)
    if (choice := rng.random()) < 0.1:
        del node[key]
    elif choice < 0.2 and isinstance(node, list):
        node.insert(key, old)
    else:
        alike = TEXTS if isinstance(old, str) else NUMBERS
        node[key] = rng.choice(alike if choice < 0.85 else NUMBERS + TEXTS + OTHERS)


def damaged_files(path, rng, count):
    intact = json.loads(path.read_text())
    for _ in range(count):
        content = copy.deepcopy(intact)
        damage(content, rng)
        data = json.dumps(content).encode()
        if rng.random() < 0.1:
            at = rng.randrange(len(data))
            data = data[:at] + rng.choice([b"", rng.randbytes(1) + data[at + 1 :]])
        path.write_bytes(data)
        yield


def small(**options):
    """Few enough terms to export hundreds of times, and still one of each kind of factor."""
    model = every_factor(**options)
    terms, kept = model.features, [0, 2, 3, 4, 6, 10, 24]
    columns = np.r_[0, *(terms.slices[k] for k in kept)]
    model.layers[0] = model.layers[0][:, columns]
    features = terms.with_terms(terms.terms[k] for k in kept)
    return replace(model, features=features)


@pytest.mark.parametrize(
    ("seed", "options"),
    [(0, {"offset": "exposure"}), (1, {"classes": (1, 2, 3), "hidden": (2,)})],
)
def test_a_damaged_file_is_refused_or_valid(tmp_path, seed, options):
    path, frame, outcomes = tmp_path / "model.json", rows(12), Counter()
    small(**options).save(path)
    for _ in damaged_files(path, random.Random(seed), 250):
        try:
            model = ogive.load(path)
            answers = next(prediction_frames(model, read_table(frame), print)).drop_nulls()
            np.testing.assert_allclose(answers.drop("prediction").sum_horizontal(), 1)
            assert set(answers["prediction"]) <= set(model.class_names)
            assert_agrees(("sqlite", "onnx")[outcomes["valid"] % 2], model, frame)
            outcomes["valid"] += 1
        except InputError:
            outcomes["refused"] += 1
    assert min(outcomes["valid"], outcomes["refused"]) > 20


def test_an_oversized_file_is_refused_unread(tmp_path):
    with (tmp_path / "model.json").open("wb") as file:
        file.truncate(2**30 + 1)
    with pytest.raises(InputError, match="limit of 1 GiB"):
        ogive.load(tmp_path / "model.json")
