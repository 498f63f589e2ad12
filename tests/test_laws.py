"""The laws of `laws.py`, on a few combinations of options."""

import laws
import pytest

EACH_KIND = 0, 1, 3, 4, 6, 7, 9, 10, 11, 12, 14, 15, 21, 34, 38
# Matched and ordinal fits that are separated beside an interaction; cross-validation on counts;
# overdispersed counts with weights; a random slope beside a separating level; rows of no weight,
# left out for their codes or by a scorecard's bootstrap.
HARD = 172, 624, 693, 426, 1585, 1632, 1980
TWO_WAYS_AND_GEE = 57, 363


@pytest.mark.slow
@pytest.mark.filterwarnings("ignore::ogive.DataWarning", "error::RuntimeWarning")
@pytest.mark.parametrize("seed", [*EACH_KIND, *HARD, *TWO_WAYS_AND_GEE])
def test_no_law_is_broken(seed, tmp_path):
    assert laws.check(seed, tmp_path) == "held"


def test_every_link_is_tried():
    links = {laws.draw(seed).options.get("link", "logit") for seed in EACH_KIND}
    assert links == set(laws.LINKS)


def test_every_kind_of_model_is_tried():
    assert {laws.draw(seed).kind for seed in EACH_KIND} == set(laws.KINDS)


def test_free_text_is_tried():
    assert any(laws.draw(seed).has("text") for seed in EACH_KIND)
