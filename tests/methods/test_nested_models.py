"""`ogive.compare` tests only models that are nested."""

import pytest
from oracles import customers

import ogive


def test_models_under_different_links_are_not_compared():
    table = customers()
    larger = ogive.fit("churn ~ age + plan", table, link="probit")
    with pytest.raises(ogive.InputError, match="different links"):
        ogive.compare(ogive.fit("churn ~ age", table), larger)
    assert ogive.compare(ogive.fit("churn ~ age", table, link="probit"), larger).df[1] > 0
