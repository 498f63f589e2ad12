"""The model file is validated, versioned and written atomically."""

import json
import os

import numpy as np
import pytest
from oracles import PENGUINS

import ogive
from ogive import InputError


@pytest.fixture
def saved(tmp_path):
    ogive.fit("sex", PENGUINS, out=tmp_path / "model.json")
    return tmp_path / "model.json"


@pytest.mark.parametrize(("target", "keywords"), [("sex", {}), ("species", {"C": 1.0})])
def test_a_loaded_model_predicts_the_same_bits(target, keywords, tmp_path):
    analysis = ogive.fit(target, PENGUINS, **keywords)
    analysis.save(tmp_path / "model.json")
    model = ogive.load(tmp_path / "model.json")
    np.testing.assert_array_equal(model.predict_proba(PENGUINS), analysis.predict_proba(PENGUINS))
    model.save(tmp_path / "again.json")
    assert (tmp_path / "again.json").read_bytes() == (tmp_path / "model.json").read_bytes()


VERSION_1 = """{
 "format": "ogive-model", "version": 1,
 "target": "churn", "classes": ["no", "yes"], "positive": 1, "threshold": 0.5,
 "multiclass": "softmax", "offset": null, "weights": null, "weights_are_counts": true,
 "features": {
  "kind": "terms",
  "numbers": [{"column": "age", "fill": 40.0}],
  "categories": [{"column": "plan", "levels": ["basic", "pro"], "shares": [0.75, 0.25]}],
  "terms": [
   {"factors": [{"kind": "number", "name": "age", "expression": "age"}]},
   {"factors": [{"kind": "gap", "name": "age[missing]", "column": "age"}]},
   {"factors": [{"kind": "category", "name": "plan", "column": "plan", "reference": 0}]}
  ]
 },
 "layers": [[[-2.0, 0.5, 3.0, 0.25]]],
 "means": null
}"""


def test_a_file_of_version_1_opens_whole(tmp_path):
    path = tmp_path / "model.json"
    path.write_text(VERSION_1)
    model = ogive.load(path)
    rows = {"age": [10, None, 999], "plan": ["pro", "basic", "basic"]}
    assert model.decision_function(rows).tolist() == [3.25, 21.0, 497.5]
    model.save(path)
    assert json.loads(path.read_text())["version"] == 3
    assert ogive.load(path).features == model.features


def version_2_with_a_date_and_ticked_options():
    content = json.loads(VERSION_1) | {"version": 2, "layers": [[[1.0, 0.5, 2.0, 4.0, 8.0]]]}
    numbers = [{"column": "day", "is_date": True, "day_first": True}]
    for option in ("post", "web"):
        tick = {"column": "by", "separator": ";", "option": option}
        numbers.append({"column": f"by[{option}]", "fill": 0.0, "tick": tick})
    factors = [{"kind": "number", "name": n["column"], "expression": n["column"]} for n in numbers]
    factors.append({"kind": "gap", "name": "by[missing]", "column": "by[web]"})
    terms = [{"factors": [factor]} for factor in factors]
    content["features"] |= {"numbers": numbers, "categories": [], "terms": terms}
    return content


def test_dates_and_ticked_options_of_version_2_become_encoders(tmp_path):
    path = tmp_path / "model.json"
    path.write_text(json.dumps(version_2_with_a_date_and_ticked_options()))
    rows = {"day": ["03/01/1970"] * 3, "by": ["web; post", "web", None]}
    assert ogive.load(path).decision_function(rows).tolist() == [8.0, 6.0, 10.0]
    ogive.load(path).save(path)
    encoders = json.loads(path.read_text())["features"]["encoders"]
    assert [(e["kind"], e["column"]) for e in encoders] == [("date", "day"), ("ticked", "by")]
    assert ogive.load(path).decision_function(rows).tolist() == [8.0, 6.0, 10.0]


@pytest.mark.parametrize(
    "change", [{"column": "other"}, {"special": [1.0]}, {"tick": 3}, {"new": 1}]
)
def test_a_damaged_file_of_version_2_is_refused(tmp_path, change):
    content = version_2_with_a_date_and_ticked_options()
    content["features"]["numbers"][1] |= change
    (tmp_path / "model.json").write_text(json.dumps(content))
    with pytest.raises(InputError, match="not a valid ogive model file"):
        ogive.load(tmp_path / "model.json")


def test_an_indicator_needs_a_code_of_its_column(tmp_path):
    content = json.loads(VERSION_1) | {"version": 2}
    content["features"]["terms"][1]["factors"][0]["special"] = [999.0]
    (tmp_path / "model.json").write_text(json.dumps(content))
    with pytest.raises(InputError, match="does not match the inputs"):
        ogive.load(tmp_path / "model.json")


@pytest.mark.parametrize(
    ("change", "cause"),
    [
        ({"version": 4, "novelty": 1}, "newer ogive"),
        ({"format": "other"}, "not an ogive model"),
        ({"layers": [[[1.0]]]}, "do not match its terms"),
        ({"classes": ["a", "b", "c"]}, "do not match its classes"),
        ({"classes": ["a", "a"]}, "distinct classes"),
        ({"threshold": 2}, "threshold"),
        ({"layers": [[[float("nan")]]]}, "not a valid"),
        ({"features": {"kind": "pickle"}}, "kind"),
    ],
)
def test_damage_is_named(saved, change, cause):
    saved.write_text(json.dumps(json.loads(saved.read_text()) | change))
    with pytest.raises(InputError, match=cause):
        ogive.load(saved)


def test_a_failed_write_leaves_the_old_file(saved, monkeypatch):
    def full_disk(_):
        raise OSError(28, "No space left on device")

    before = saved.read_bytes()
    monkeypatch.setattr(os, "fsync", full_disk)
    with pytest.raises(ogive.OutputError, match="No space left"):
        ogive.fit("species", PENGUINS, C=1.0, out=saved)
    assert saved.read_bytes() == before
    assert list(saved.parent.iterdir()) == [saved]
