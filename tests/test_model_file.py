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


@pytest.mark.parametrize(
    ("change", "cause"),
    [
        ({"version": 2, "novelty": 1}, "newer ogive"),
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
    with pytest.raises(InputError, match="No space left"):
        ogive.fit("species", PENGUINS, C=1.0, out=saved)
    assert saved.read_bytes() == before
    assert list(saved.parent.iterdir()) == [saved]
