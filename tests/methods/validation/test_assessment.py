"""Metrics and checks wait until they are asked for, and do not depend on when that is."""

import pickle

import pytest
from oracles import customers

import ogive
from ogive.methods.validation import assessment


def test_coefficients_and_predictions_need_no_assessment(monkeypatch):
    table = customers()
    expected = ogive.fit("churn", table).model.predict_proba(table)
    monkeypatch.delattr(assessment, "predictable_rows")  # which every metric and check needs
    analysis = ogive.fit("churn", table)
    assert analysis.coefficients[1].se > 0
    assert analysis.predict_proba(table) == pytest.approx(expected, nan_ok=True)


@pytest.mark.parametrize("options", [{}, {"holdout": 0.25}])
def test_a_late_assessment_is_of_the_rows_that_were_fitted(options, tmp_path):
    table = customers()
    prompt = ogive.fit("churn", table, **options, out=tmp_path / "prompt.json").as_dict()
    late = ogive.fit("churn", table, **options)
    unpickled = pickle.loads(pickle.dumps(late))
    table.iloc[:] = table.iloc[0].to_list()
    late.save(tmp_path / "late.json")
    assert late.as_dict() == prompt
    assert unpickled.as_dict() == prompt
    assert (tmp_path / "late.json").read_text() == (tmp_path / "prompt.json").read_text()
