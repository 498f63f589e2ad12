"""Survey designs, against R's survey package and plain NumPy."""

import numpy as np
import pytest
from from_r import FAMILIES, STUDY, assert_same_fit, values
from scipy import stats

import ogive

FORMULA = "y ~ x + gappy + g"
DESIGN = {"sampling_weights": "s", "cluster": "site", "strata": "stratum"}


def test_it_has_the_numbers_of_svyglm_though_a_unit_loses_all_its_rows():
    analysis = ogive.fit(FORMULA, STUDY, tests=True, classical=True, **DESIGN)
    assert STUDY.query("site == 7").gappy.isna().all()
    assert_same_fit(analysis, FAMILIES["survey"])
    assert analysis.tests[2].p == pytest.approx(FAMILIES["survey"]["p"], 1e-6)
    reach = (values(analysis, "high") - values(analysis)) / values(analysis, "se")
    np.testing.assert_allclose(reach, stats.t.ppf(0.975, 25 - 6))
    assert analysis.tests[0].p == pytest.approx(analysis.coefficients[1].p)


def test_labels_may_recur_across_strata():
    table = STUDY.assign(site=STUDY.site // 6)
    assert_same_fit(ogive.fit(FORMULA, table, **DESIGN), FAMILIES["survey"])


def test_without_clusters_each_row_is_a_unit():
    rows = ogive.fit(FORMULA, STUDY.assign(site=STUDY.index), **DESIGN)
    assert_same_fit(ogive.fit(FORMULA, STUDY, **DESIGN | {"cluster": None}), rows)


def test_held_out_units_count_as_ones_without_rows():
    analysis = ogive.fit(FORMULA, STUDY, holdout=0.3, **DESIGN)
    held = STUDY.site.iloc[analysis._results.scored[1].table.row_indices()]
    masked = STUDY.assign(y=STUDY.y.mask(STUDY.site.isin(held)))
    assert_same_fit(analysis, ogive.fit(FORMULA, masked, **DESIGN))


def test_a_stratum_with_one_cluster_is_refused_by_name():
    table = STUDY.assign(stratum=STUDY.stratum.mask(STUDY.site == 3, 77))
    with pytest.raises(ogive.InputError, match="the stratum '77' has only one cluster of 'site'"):
        ogive.fit(FORMULA, table, **DESIGN)
