"""The interval of the AUC, and a choice model's hit rate."""

import numpy as np
import pandas as pd
import pytest
import statsmodels.api as sm
from sklearn.metrics import roc_auc_score

import ogive


@pytest.fixture(scope="module")
def wards():
    rng = np.random.default_rng(1)
    ward = np.repeat(np.arange(60), 20)
    x, leaning = rng.normal(size=(2, 60))[:, ward]
    y = 1 * (rng.logistic(size=1200) < x + 1.5 * leaning)
    return pd.DataFrame({"y": y, "x": x, "ward": ward, "w": rng.uniform(1, 5, 60)[ward]})


@pytest.mark.parametrize("weights", [None, "w"])
def test_with_clusters_its_error_is_the_jackknifes(wards, weights, tmp_path):
    rests = (wards[wards.ward != k] for k in range(60))
    areas = [roc_auc_score(rest.y, rest.x, sample_weight=rest.get(weights)) for rest in rests]
    analysis = ogive.fit("y ~ x", wards, cluster="ward", sampling_weights=weights)
    assert analysis.metrics.auc_se == pytest.approx(np.sqrt(59 * np.var(areas)), rel=0.02)
    analysis.save(tmp_path / "model.json")
    assert ogive.evaluate(tmp_path / "model.json", wards).metrics.auc_ci == analysis.metrics.auc_ci


def test_evaluate_can_be_told_of_clusters(wards):
    plain, clustered = (ogive.fit("y ~ x", wards, cluster=name) for name in (None, "ward"))
    expected = clustered.metrics.auc_ci
    assert ogive.evaluate(plain, wards, cluster="ward").metrics.auc_ci == pytest.approx(expected)
    delongs = ogive.evaluate(clustered, wards, classical=True).metrics.auc_ci
    assert delongs == pytest.approx(plain.metrics.auc_ci)
    with pytest.raises(ogive.InputError, match="no column 'floor'"):
        ogive.evaluate(plain, wards, cluster="floor")


def test_calibration_allows_for_the_fits_clusters(wards):
    analysis = ogive.fit("y ~ x", wards, cluster="ward")
    peer = sm.Logit(wards.y, sm.add_constant(analysis.decision_function(wards)))
    peer = peer.fit(disp=0, cov_type="cluster", cov_kwds={"groups": wards.ward})
    slope = analysis.calibration(wards).loc["slope"]
    assert 1 <= (slope.high - slope.low) / np.ptp(peer.conf_int().iloc[1]) < 1.3


def test_the_training_interval_reaches_down_to_new_rows():
    rng = np.random.default_rng(0)
    table = pd.DataFrame(rng.normal(size=(10_300, 30))).add_prefix("x")
    table["y"] = 1 * (rng.logistic(size=len(table)) < table.x0)
    analysis = ogive.fit("y ~ .", table[:300])
    on_new_rows = ogive.evaluate(analysis, table[300:]).metrics.auc
    delongs = ogive.fit("y ~ .", table[:300], classical=True).metrics.auc_ci
    assert analysis.metrics.auc_ci[0] < on_new_rows < delongs[0]
    assert ogive.fit("y ~ .", table[:300], C=1).metrics.auc_ci is None


def test_a_choice_models_accuracy_is_its_hit_rate():
    rng = np.random.default_rng(0)
    price = rng.integers(1, 9, (300, 6))
    utility = -0.4 * price + rng.gumbel(size=price.shape)
    chosen = utility == utility.max(axis=1, keepdims=True)
    table = {"y": 1 * chosen.ravel(), "price": price.ravel(), "set": np.arange(1800) // 6}
    is_cheapest = price == price.min(axis=1, keepdims=True)
    expected = (chosen * is_cheapest / is_cheapest.sum(axis=1, keepdims=True)).sum() / 300
    analysis = ogive.fit("y ~ price", table, matched="set")
    assert analysis.metrics.accuracy == pytest.approx(expected)
    assert "Hit rate" in str(analysis)


def test_one_large_row_of_counts_leaves_the_interval_near_two_errors():
    rng = np.random.default_rng(0)
    x, trials = rng.normal(size=300), np.append(5000, np.full(299, 100))
    table = {"x": x, "n": trials, "y": rng.binomial(trials, 1 / (1 + np.exp(-x)))}
    metrics = ogive.fit("y ~ x", table, trials="n").metrics
    assert np.ptp(metrics.auc_ci) < 2 * 2.2 * metrics.auc_se


def test_an_offset_that_fits_badly_does_not_inflate_the_optimism():
    rng = np.random.default_rng(0)
    table = {f"x{j}": column for j, column in enumerate(rng.normal(size=(8, 1200)))}
    table["y"] = rng.logistic(size=1200) < 0.5 * table["x0"]
    table["shift"] = 2 * rng.normal(size=1200)
    analysis = ogive.fit("y", table, offset="shift")
    by_bootstrap = analysis.optimism(replicates=40).optimism.iloc[0]
    assert (analysis.metrics.auc_optimism or 0) == pytest.approx(by_bootstrap, abs=0.01)
