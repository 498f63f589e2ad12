"""Each option gives the same fit through both front doors, wherever the rows are."""

import json

import dask.dataframe as dd
import numpy as np
import pytest
import statsmodels.api as sm
import statsmodels.formula.api as smf
from numpy.testing import assert_allclose
from oracles import customers, diagnosed

import ogive
from ogive import InputError

TABLE = customers(3000).assign(known=lambda t: np.sin(t.age), n=np.arange(3000) % 3 + 1)
TABLE["event"] = 1 * (TABLE.churn == "yes")
FORMULA = "event ~ age + spend + plan"
COLUMNS = ["age", "spend", "plan"]


def glm(table=TABLE, cov_type="nonrobust", **settings):
    model = smf.glm(FORMULA, table, family=sm.families.Binomial(), **settings)
    return model.fit(cov_type=cov_type, tol=1e-13)


def column(analysis, field):
    return {row.term: getattr(row, field) for row in analysis.coefficients}


@pytest.mark.filterwarnings("ignore:cov_type not fully supported")
@pytest.mark.parametrize("class_weight", ["balanced", {1: 3.0}, {"0": 0.5}])
def test_class_weights_have_sandwich_errors(class_weight, tmp_path):
    shares = TABLE.event.value_counts(normalize=True).sort_index().to_numpy()
    factors = 0.5 / shares if class_weight == "balanced" else np.array([1, 3.0])
    factors = np.array([0.5, 1]) if class_weight == {"0": 0.5} else factors
    expected = glm(cov_type="HC0", var_weights=factors[TABLE.event])
    TABLE.to_csv(path := tmp_path / "t.csv", index=False)
    for data, reading in [(TABLE, {}), (path, {"memory": "1MB"}), (dd.from_pandas(TABLE, 3), {})]:
        analysis = ogive.fit(FORMULA, data, class_weight=class_weight, **reading)
        assert column(analysis, "estimate") == pytest.approx(expected.params.to_dict(), rel=1e-7)
        assert column(analysis, "se") == pytest.approx(expected.bse.to_dict(), rel=1e-6)
        assert np.sum(analysis.metrics.confusion, axis=1) == pytest.approx(3000 * shares)
        assert analysis.loglik is None


def test_class_weights_on_counts_equal_those_on_their_rows():
    counted = ogive.fit(FORMULA, TABLE, class_weight="balanced", weights="n", cov="HC3")
    rows = TABLE.loc[TABLE.index.repeat(TABLE.n)]
    expanded = ogive.fit(FORMULA, rows, class_weight="balanced", cov="HC3")
    assert column(counted, "se") == pytest.approx(column(expanded, "se"))


@pytest.mark.parametrize(
    ("keywords", "estimator"),
    [
        ({"C": 0.1}, ogive.LogisticRegression(C=0.1, tol=0, class_weight="balanced")),
        ({"auto": True}, ogive.AutoLogisticRegression(class_weight="balanced")),
    ],
)
def test_both_doors_weigh_classes_alike(keywords, estimator):
    table = TABLE[["age", "spend", "event"]]
    target = "event" if "auto" in keywords else "event ~ age + spend"
    analysis = ogive.fit(target, table, class_weight="balanced", **keywords)
    estimator.fit(table[["age", "spend"]], table.event)
    assert_allclose(analysis.predict_proba(table), estimator.predict_proba(table), atol=1e-7)


@pytest.mark.parametrize("spread", [False, True])
def test_an_estimator_takes_an_offset(spread, tmp_path):
    X, y = TABLE[[*COLUMNS, "known"]], TABLE.event
    given = (dd.from_pandas(part, 3) if spread else part for part in (X, y))
    model = ogive.LogisticRegression(C=np.inf, tol=0, offset="known").fit(*given)
    expected = glm(offset=TABLE.known)
    assert_allclose(model.coef_[0], expected.params[model.coef_names_], rtol=1e-6)
    model.save(tmp_path / "model.json")
    for fitted in (model, ogive.load(tmp_path / "model.json")):
        assert_allclose(fitted.predict_proba(X)[:, 1], expected.fittedvalues, rtol=1e-6)
    chosen = ogive.LogisticRegressionCV(Cs=[1e8], offset="known", scoring="roc_auc").fit(X, y)
    assert_allclose(chosen.predict_proba(X)[:, 1], expected.fittedvalues, rtol=1e-4)


def test_forbidden_pairs_stay_apart(cli, tmp_path):
    rng = np.random.default_rng(0)
    table = dict(zip("abc", rng.standard_normal((3, 3000)), strict=True))
    table["y"] = 2 * table["a"] * (table["b"] + table["c"]) > rng.logistic(size=3000)

    def pairs(**keywords):
        findings = ogive.fit("y", table, auto=True, **keywords).findings
        return {finding.name for finding in findings if finding.kind == "pair"}

    assert pairs() == {"a:b", "a:c"}
    assert pairs(forbid_pairs=[("b", "a")]) == pairs(forbid_pairs="a:b") == {"a:c"}
    TABLE.from_dict(table).to_csv(path := tmp_path / "t.csv", index=False)
    printed = cli("fit", path, "--target", "y", "--auto", "--forbid-pairs", "c", "--json").stdout
    assert [f["name"] for f in json.loads(printed)["findings"] if f["kind"] == "pair"] == ["a:b"]


def test_one_standard_error_takes_the_least_C_that_does_as_well():
    analysis = ogive.fit(FORMULA, TABLE, C="cv", one_standard_error=True)
    scores, Cs = analysis._results.validation.scores[:, 0], analysis._results.validation.Cs[0]
    means, best = scores.mean(axis=0), scores.mean(axis=0).argmax()
    bar = means[best] - scores[:, best].std(ddof=1) / np.sqrt(5)
    assert analysis.C == Cs[means >= bar].min() < ogive.fit(FORMULA, TABLE, C="cv").C


@pytest.mark.parametrize(
    ("keywords", "cause"),
    [
        ({"class_weight": {1: 0}}, "every class some weight"),
        ({"class_weight": {"maybe": 2}}, "names 'maybe'"),
        ({"class_weight": "balanced", "firth": True}, "firth=True cannot go with class_weight"),
        ({"forbid_pairs": ["age"]}, "forbid_pairs needs auto"),
        ({"class_weight": {1: "a"}}, "Each class_weight must be a number"),
        ({"intervals": np.str_("profile"), "cov": "HC0"}, "intervals='profile' cannot go with cov"),
        ({"tests": "no"}, "tests must be one of True, False"),
        ({"C": np.array([1, 2])}, "C must be a number"),
        ({"restarts": 2}, "restarts needs hidden"),
    ],
)
def test_refusals_name_keywords(keywords, cause):
    with pytest.raises(InputError, match=cause):
        ogive.fit(FORMULA, TABLE, **keywords)


def test_remarks_spell_options_as_their_front_door_does(cli, tmp_path):
    table = TABLE[["age", "event"]].assign(
        event=lambda t: 1 * (abs(t.age - t.age.mean()) > 9) ^ (t.index % 7 == 0)
    )
    table.to_csv(path := tmp_path / "t.csv", index=False)
    assert "Try --auto," in " ".join(cli("fit", path, "--target", "event").stdout.split())
    assert "Try auto=True," in " ".join(ogive.fit("event", path).remarks)


def test_a_class_has_one_weight(cli):
    flags = ["--class-weight", "1=2", "--class-weight", "1=3"]
    assert "one weight" in cli("fit", "data.csv", "--target", "y", *flags, status=2).output


def test_class_weights_one_against_the_rest():
    table = customers(classes="abc")
    options = {"multiclass": "ovr", "class_weight": {"a": 3}}
    # The weights change what "the rest" is, so only the classical fit gives standard errors.
    assert diagnosed(ogive.fit("churn ~ age", table, **options), "class_weights_bias")
    weighted = ogive.fit("churn ~ age", table, classical=True, **options)
    table["w"] = np.where(table.churn == "a", 3, 1)
    sampled = ogive.fit(
        "churn ~ age", table, multiclass="ovr", sampling_weights="w", classical=True
    )
    assert [c.se for c in weighted.coefficients] == pytest.approx(
        [c.se for c in sampled.coefficients]
    )
    assert diagnosed(weighted, "class_weights")[0].factors[:2] == (3, 1)


def test_a_caution_is_spelled_and_said_once():
    rng = np.random.default_rng(0)
    pairs = {"s": [f"s{k // 2}" for k in range(160)], "y": [0, 1] * 80, "x": rng.random(160)}
    summary = str(ogive.fit("y ~ x + s", pairs, classical=True))
    assert " ".join(summary.split()).count("give matched='s'") == 1
