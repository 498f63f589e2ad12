"""A kind of column is one class. CONTRIBUTING.md's is run from its text."""

import json
import re
from datetime import date
from pathlib import Path

import numpy as np
import pandas as pd
import polars as pl
import pytest
import statsmodels.api as sm
from engines import assert_agrees
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.feature_extraction.text import CountVectorizer
from sklearn.linear_model import LogisticRegression

import ogive
from ogive import InputError
from ogive._util import progress
from ogive.model.terms.encoders import ENCODERS
from ogive.model.terms.encoders.base import CodedEncoder, DenseEncoder
from ogive.numerics.matrices.sparse import Sparse
from ogive.tables.columns import Levels
from ogive.tables.formats.reader import read_table
from ogive.tables.summaries import LevelSummary, NumberSummary

GUIDE = (Path(__file__).parents[3] / "CONTRIBUTING.md").read_text(encoding="utf-8")
NAMES = {"__name__": __name__}
exec(re.search(r"## Adding a kind of column.*?```python\n(.*?)```", GUIDE, re.S)[1], NAMES)
Codes = NAMES["Codes"]  # here, so that a streamed table's chunks can be pickled


class DaysToLast(DenseEncoder, tag="days_to_last", kw_only=True):
    """Dates as the days before the last that training saw."""

    last_day: float

    holds = "dates"
    unit = "day"

    @classmethod
    def recognises(cls, summary):
        return isinstance(summary, NumberSummary) and summary.is_date

    @classmethod
    def learn(cls, column, summary, policy):
        return cls(column, last_day=float(summary.extremes.values[-1]))

    def values(self, table):
        return [self.last_day - table.dates(self.column)]

    def export(self, variable, exporter):
        return exporter.apply("-", self.last_day, exporter.days(self.column, None))


class Domain(CodedEncoder, tag="domain"):
    """An e-mail address as what follows its @."""

    holds = "addresses"

    @classmethod
    def recognises(cls, summary):
        return isinstance(summary, LevelSummary) and all("@" in cell for cell in summary.levels)

    @classmethod
    def learn(cls, column, summary, policy):
        return cls.of_cells(column, domains(summary.cells), summary.weights)

    def cells(self, table):
        return domains(table.levels(self.column))


def domains(cells):
    names, codes = np.unique([cell.split("@")[1] for cell in cells.levels], return_inverse=True)
    names = tuple(names.tolist())
    return Levels(np.append(codes, -1).astype(np.int32)[cells.codes], names, names)


@pytest.fixture(autouse=True)
def registered():
    ENCODERS[:0] = [Codes, DaysToLast, Domain]
    yield
    del ENCODERS[:3]


def customers(rows, words=250):
    rng = np.random.default_rng(0)
    chosen = rng.integers(0, words, (rows, 8))
    table = pd.DataFrame(
        {
            "plan": rng.choice(["basic", "plus", "pro"], rows),
            "note": ["/".join(f"w{k}" for k in row) for row in chosen],
            "spend": rng.normal(1e6, 20, rows).round(1),  # so remote that it must be centred
            "seen": np.datetime64("2024-01-01") + rng.integers(0, 200, rows),
            "mail": [f"c{k}@{'abc'[k % 3]}.org" for k in range(rows)],
        }
    )
    predictor = (chosen < words / 8).sum(axis=1) - (table.plan == "pro") + (table.spend - 1e6) / 20
    return table.assign(y=1 * (rng.logistic(size=rows) < predictor - 0.5))


TEXTS = customers(3000)[["plan", "note", "spend", "y"]]


def word_indicators(table):
    vectoriser = CountVectorizer(binary=True, min_df=5)
    return vectoriser.fit_transform(table.note).toarray(), vectoriser.get_feature_names_out()


def test_a_sparse_block_is_fitted_between_a_category_and_a_number():
    model = ogive.fit("y", TEXTS, C=0.5).model
    indicators, words = word_indicators(TEXTS)
    assert model.terms.labels()[3:] == ["plan[pro]", *(f"note[{w}]" for w in words), "spend"]
    assert isinstance(model.terms.design(model.terms.read(read_table(TEXTS))), Sparse)
    spend = (TEXTS.spend - TEXTS.spend.mean()) / TEXTS.spend.std(ddof=0)
    X = np.column_stack([pd.get_dummies(TEXTS.plan), indicators, spend])
    peer = LogisticRegression(C=0.5, solver="newton-cholesky", tol=1e-12).fit(X, TEXTS.y)
    assert_allclose(model.predict_proba(TEXTS), peer.predict_proba(X), atol=1e-5)


@pytest.mark.parametrize("rows", [600, 12_000])  # a small design is formed, and a large one sparse
def test_a_formula_names_the_block_and_gets_standard_errors(rows):
    table = customers(rows, words=20)
    analysis = ogive.fit("y ~ note + plan * I(spend - 1e6)", table, classical=True)
    plans = pd.get_dummies(table.plan, drop_first=True).to_numpy(float)
    spend = table[["spend"]].to_numpy() - 1e6
    X = np.column_stack([np.ones(rows), word_indicators(table)[0], plans, spend, plans * spend])
    peer = sm.Logit(table.y.to_numpy(), X).fit(disp=0)
    assert_allclose([row.estimate for row in analysis.coefficients], peer.params, atol=1e-6)
    assert_allclose([row.se for row in analysis.coefficients], peer.bse, rtol=1e-5)
    assert list(analysis.marginal_effects().term) == ["plan[T.plus]", "plan[T.pro]", "spend"]
    with pytest.raises(
        InputError, match="'note' holds lists of codes, so it must be a term of its own"
    ):
        ogive.fit("y ~ note * plan", table)


def test_a_sparse_block_is_explained_reported_saved_and_loaded(tmp_path):
    analysis = ogive.fit("y", TEXTS, C=0.5, out=tmp_path / "m.json", report=tmp_path / "r.html")
    model = ogive.load(tmp_path / "m.json")
    expected = analysis.model.decision_function(TEXTS)
    assert_array_equal(model.decision_function(TEXTS), expected)
    assert_array_equal(model.decision_function(TEXTS.iloc[7].to_dict()), expected[7:8])

    why = model.explain(TEXTS)
    indicators, _ = word_indicators(TEXTS)
    of_words = (indicators - indicators.mean(axis=0)) @ model.layers[0][0, 4:-1]
    assert why.terms == ["plan", "note", "spend"]
    assert_allclose(why.contributions[:, 1], of_words, atol=1e-10)
    assert_allclose(why.baseline + why.contributions.sum(axis=1), expected, atol=1e-9)
    assert "note[w" in str(analysis)
    assert "note[w" in (tmp_path / "r.html").read_text(encoding="utf-8")
    assert ogive.evaluate(model, TEXTS).metrics.auc == pytest.approx(analysis.metrics.auc)
    for export, title in ((ogive.to_sql, "SQL"), (ogive.to_onnx, "ONNX")):
        with pytest.raises(
            InputError, match=f"'note' holds lists of codes, which {title} cannot read"
        ):
            export(model)


def test_the_other_columns_have_effects_beside_a_sparse_block(tmp_path):
    table = customers(500, words=16)[TEXTS.columns]
    ogive.fit("y", table, holdout=0.3, report=tmp_path / "r.html")
    assert "spend" in (tmp_path / "r.html").read_text(encoding="utf-8")
    with pytest.raises(InputError, match="'note', which holds lists of codes"):
        ogive.fit("y", table, contrast="note")


@pytest.mark.slow
def test_a_sparse_block_streams(tmp_path):
    table = customers(9000)[TEXTS.columns]
    table.to_parquet(tmp_path / "t.parquet", row_group_size=1000)
    reports = []
    with progress.reporting_to(reports.append):
        streamed = ogive.fit("y", tmp_path / "t.parquet", C=0.5, memory="1MB")
    assert sum(report.startswith("pass 2:") for report in reports) > 1
    expected = ogive.fit("y", table, C=0.5).predict_proba(table)
    assert_allclose(streamed.predict_proba(table), expected, atol=1e-5)


def test_a_dense_kind_exports_through_the_exporter():
    table = customers(500)[["seen", "plan", "y"]]
    analysis = ogive.fit("y", table)
    days = (table.seen.max() - table.seen).dt.days
    X = np.column_stack([np.ones(500), days, pd.get_dummies(table.plan, drop_first=True)])
    peer = sm.Logit(table.y.to_numpy(), X.astype(float)).fit(disp=0)
    assert_allclose(analysis.model.layers[0][0], peer.params, atol=1e-7)
    rows = pl.DataFrame({"seen": [date(2024, 3, 1), None], "plan": ["pro", "plus"]})
    for engine in ("sqlite", "onnx"):
        assert_agrees(engine, analysis.model, rows)


def test_a_coded_kind_is_no_identifier_and_interacts(tmp_path):
    table = customers(500)
    assert ogive.fit("y", table[["mail", "y"]]).model.terms.labels()[-1] == "mail[T.c.org]"
    ogive.fit("y ~ mail * plan", table, out=tmp_path / "m.json")
    model = ogive.load(tmp_path / "m.json")
    cells = table.y.groupby([table.mail.str[-5:], table.plan]).transform("mean")
    assert_allclose(model.predict_proba(table)[:, 1], cells, atol=1e-7)
    with pytest.raises(InputError, match="'mail' holds addresses, which SQL cannot read"):
        ogive.to_sql(model)


def test_a_column_that_is_asked_for_as_a_category_stays_one():
    table = customers(300).assign(mail=lambda table: "x" + table.mail.str[-6:])[["mail", "y"]]
    assert ogive.fit("y", table, categorical=["mail"]).model.terms.labels()[-1] == "mail[T.x@c.org]"


def test_a_file_can_name_only_a_known_kind(tmp_path):
    ogive.fit("y ~ spend", TEXTS, out=(path := tmp_path / "m.json"))
    content = json.loads(path.read_text())
    content["features"]["encoders"][0]["kind"] = "os.system"
    path.write_text(json.dumps(content))
    with pytest.raises(InputError, match=r"no kind of column 'os\.system'"):
        ogive.load(path)
