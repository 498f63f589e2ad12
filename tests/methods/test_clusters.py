"""Clusters take evidence only from the columns that they bear on."""

import numpy as np
import pytest
from oracles import customers

import ogive


@pytest.mark.parametrize("clusters", [10, 50])
def test_clusters_that_mean_nothing_leave_the_points_as_they_were(clusters):
    table = customers(3000)
    X, y = table.drop(columns="churn"), table.churn
    plain = ogive.Scorecard().fit(X, y).predict_score(X)
    grouped = ogive.Scorecard().fit(X, y, groups=np.arange(3000) % clusters).predict_score(X)
    assert grouped.std() == pytest.approx(plain.std(), rel=0.07)
    assert np.corrcoef(plain, grouped)[0, 1] > 0.98
