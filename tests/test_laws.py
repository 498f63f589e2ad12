"""The laws of `laws.py`, on a few combinations of options."""

import laws
import pytest

# One of each kind of model, and then some that are separated, cross-validated on counts, or mixed
# with imputation and a holdout.
FIRST_OF_EACH_KIND = {laws.draw(seed).kind: seed for seed in range(60, -1, -1)}.values()
HARD = 172, 459, 624, 693


@pytest.mark.filterwarnings("ignore::ogive.DataWarning")
@pytest.mark.parametrize("seed", [*FIRST_OF_EACH_KIND, *HARD])
def test_no_law_is_broken(seed, tmp_path):
    assert laws.check(seed, tmp_path) == "held"
