"""An analysis and an evaluation show the names of the manual, and only those."""

import inspect
import re
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import statsmodels.formula.api as smf
from oracles import customers

import ogive
from ogive.api.analysis import Analysis
from ogive.api.evaluation import Evaluation

REFERENCE = (Path(__file__).parents[2] / "docs/reference.md").read_text("utf-8")
TABLE = customers().assign(y=lambda table: 1 * (table.churn == "yes"))
FORMULA = "y ~ age + plan"


def documented(heading):
    """The names in the first column of the table under a heading."""
    section = REFERENCE.split(f"\n## {heading}\n")[1].split("\n## ")[0]
    cells = re.findall(r"^\| (`.*?) \|", section, re.MULTILINE)
    return {name for cell in cells for name in re.findall(r"`(\w+)", cell)}


def public(result):
    return {name for name in dir(result) if not name.startswith("_")}


def test_an_analysis_has_exactly_the_documented_names():
    analysis = ogive.fit(FORMULA, TABLE)
    assert analysis.as_dict().keys() == documented("`fit --json`")
    assert public(analysis) == documented("`fit --json`") | documented("`Analysis`")
    for name in public(analysis):
        getattr(analysis, name)
        with pytest.raises(AttributeError):
            setattr(analysis, name, None)


def test_an_evaluation_has_exactly_the_documented_names():
    evaluation = ogive.evaluate(ogive.fit(FORMULA, TABLE), TABLE[:100])
    assert evaluation.as_dict().keys() <= public(evaluation) == documented("`Evaluation`")
    assert (evaluation.n, evaluation.classes, evaluation.positive) == (100, ["0", "1"], "1")
    assert evaluation.summary() == str(evaluation)


@pytest.mark.parametrize("kind", [Analysis, Evaluation])
def test_each_name_says_what_it_takes_and_gives(kind):
    for name in public(kind):
        member = getattr(kind, name)
        assert member.__doc__, name
        if inspect.isfunction(member):
            signature, doc = inspect.signature(member), inspect.getdoc(member)
            assert ("\nReturns\n" in doc) == (signature.return_annotation is not None), name
            for parameter in [*signature.parameters][1:]:
                assert re.search(rf"^\**{parameter}( : |$)", doc, re.MULTILINE), (name, parameter)


def test_what_a_statsmodels_user_types_first():
    analysis = ogive.fit(FORMULA, TABLE)
    expected = smf.logit(FORMULA, TABLE).fit(disp=0)
    alike = {"check_like": True, "rtol": 1e-6}
    pd.testing.assert_series_equal(analysis.params, expected.params, **alike)
    pd.testing.assert_frame_equal(analysis.conf_int(), expected.conf_int(), **alike)
    pd.testing.assert_frame_equal(analysis.conf_int(0.01), expected.conf_int(0.01), **alike)
    summary = analysis.summary()
    assert str(summary) == repr(summary) == str(analysis)
    assert summary._repr_html_() == analysis._repr_html_()


@pytest.mark.parametrize("keywords", [{"firth": True}, {"multiclass": "ovr"}, {"holdout": 0.2}])
def test_alpha_gives_the_limits_of_a_fit_at_that_level(keywords):
    table = customers(classes="abc" if "multiclass" in keywords else "ab")
    limits = ogive.fit("churn ~ age", table, **keywords).conf_int(alpha=0.2)
    at_level = ogive.fit("churn ~ age", table, confidence=0.8, **keywords)
    assert limits.index.equals(at_level.params.index)
    assert limits.index.is_unique
    np.testing.assert_allclose(limits, at_level.coefficient_table()[["low", "high"]])


def test_conf_int_refuses_what_has_no_limits():
    with pytest.raises(ogive.InputError, match="made for prediction"):
        ogive.fit(FORMULA, TABLE, C=1).conf_int()
    with pytest.raises(ogive.InputError, match="alpha must be between 0 and 1"):
        ogive.fit(FORMULA, TABLE).conf_int(5)
