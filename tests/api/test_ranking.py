"""KS, lift, ranked lists, later rows and drift, against SciPy and pandas."""

import io

import numpy as np
import pandas as pd
import pytest
from scipy.stats import ks_2samp

import ogive


def churn(rows, seed=0, shift=0.0):
    rng = np.random.default_rng(seed)
    calls, plan = rng.poisson(2 + shift, rows), rng.choice(["basic", "pro"], rows)
    left = 0.6 * calls - (plan == "pro") + rng.logistic(size=rows) > 2
    day = pd.Timestamp("2023-01-01") + pd.to_timedelta(rng.uniform(0, 365, rows), "D")
    return pd.DataFrame({"calls": calls, "plan": plan, "day": day, "left": 1 * left})


TRAIN, NEW = churn(2000), churn(1003, seed=1, shift=2)
FIT = ogive.fit("left ~ calls + plan", TRAIN)


def psi(old, new):
    shares = pd.concat([own.value_counts(normalize=True) for own in (old, new)], axis=1)
    old, new = shares.fillna(0).clip(1e-4).to_numpy().T
    return (new - old) @ np.log(new / old)


def test_ks_and_lift_share_out_ties():
    found, p = ogive.evaluate(FIT, NEW), FIT.predict_proba(NEW)[:, 1]
    assert found.metrics.ks == pytest.approx(ks_2samp(p[NEW.left == 1], p[NEW.left == 0]).statistic)
    tenths = np.array_split(NEW.left.groupby(p).transform("mean").to_numpy()[np.argsort(-p)], 10)
    assert [t.rows for t in found.lift] == [*map(len, tenths)]
    assert [t.lift for t in found.lift] == pytest.approx(
        [t.mean() / NEW.left.mean() for t in tenths]
    )
    assert found.lift[-1].captured == pytest.approx(1)


@pytest.mark.parametrize("memory", [None, "1MB"])
def test_drift_is_measured_on_the_training_tenths(memory, tmp_path):
    pd.concat([NEW] * 40).to_csv(path := tmp_path / "new.csv", index=False)
    FIT.save(tmp_path / "model.json")
    found = ogive.evaluate(tmp_path / "model.json", path, memory=memory).stability

    def banded(old, new):
        cuts = np.unique(np.sort(old)[np.arange(1, 10) * len(old) // 10])
        return psi(*(pd.Series(np.digitize(own, cuts)) for own in (old, new)))

    assert found.score == pytest.approx(banded(*(-FIT.decision_function(t) for t in (TRAIN, NEW))))
    expected = {"calls": banded(TRAIN.calls, NEW.calls), "plan": psi(TRAIN.plan, NEW.plan)}
    assert found.columns == pytest.approx(expected)
    assert expected["calls"] > 0.25


@pytest.mark.parametrize("method", ["scorecard", "auto"])
def test_the_training_rows_have_no_drift_under_class_weights(method):
    fit = ogive.fit("left", TRAIN, class_weight="balanced", **{method: True})
    found = ogive.evaluate(fit, TRAIN).stability
    assert max(found.score, *found.columns.values()) < 1e-12


@pytest.mark.parametrize("flags", [["--sort"], ["--top", 70], ["--top", 70, "--memory", "1MB"]])
def test_a_list_starts_with_the_riskiest(flags, cli, tmp_path):
    table = pd.concat([NEW] * 40, ignore_index=True).astype({"calls": float})
    table.loc[0, "calls"] = np.nan
    table.to_csv(tmp_path / "new.csv", index=False)
    FIT.save(tmp_path / "model.json")
    result = cli("predict", "model.json", "new.csv", *flags)
    found, order = (
        pd.read_csv(io.StringIO(result.stdout)),
        np.argsort(-FIT.decision_function(table), kind="stable"),
    )
    assert found.row.tolist() == (order[: 70 if "--top" in flags else None] + 1).tolist()
    outside = (table.calls > TRAIN.calls.max()).sum()
    assert f"{outside:,} of 40,120 rows have a number outside its training range" in result.stderr


@pytest.mark.parametrize("last", ["2023-09", "2023-09-30", pd.Timestamp("2023-09-30").date()])
def test_later_rows_are_held_out_and_their_date_is_no_predictor(last):
    fit, is_later = ogive.fit("left", TRAIN, holdout_after={"day": last}), TRAIN.day >= "2023-10-01"
    early = ogive.fit("left ~ calls + plan", TRAIN[~is_later])
    later = ogive.evaluate(early, TRAIN[is_later])
    assert (fit.n, fit.holdout.n, fit.dropped_rows) == (early.n, is_later.sum(), 0)
    assert fit.holdout.log_loss == pytest.approx(later.metrics.log_loss)
    assert fit.stability.columns == pytest.approx(later.stability.columns)


@pytest.mark.parametrize(
    ("after", "cause"),
    [
        ({"day": "2030"}, "No row"),
        ({"day": "2001"}, "Every row"),
        ({"day": "soon"}, "are dates"),
        ({"plan": "pro"}, "is text"),
        ("day", "dict of one"),
    ],
)
def test_a_split_that_cannot_be_made_is_refused(after, cause):
    with pytest.raises(ogive.InputError, match=cause):
        ogive.fit("left", TRAIN, holdout_after=after)
