"""A fit holds typed facts, and its sentences follow from them."""

import json
import pickle
import re
from pathlib import Path

import msgspec.inspect as types
import numpy as np
import pandas as pd
import pytest
from oracles import customers, diagnosed

import ogive
from ogive._util.diagnostic import DataNote, Diagnostic
from ogive.model.families.links import LINKS
from ogive.report.wording import messages
from ogive.tables.as_of import AsOf
from ogive.tables.notes import ReadingDecision, ReadingNote

MANUAL = Path(__file__).parents[2] / "docs" / "diagnostics.md"


def subclasses(kind):
    return [each for direct in kind.__subclasses__() for each in (direct, *subclasses(direct))]


KINDS = [kind for kind in subclasses(Diagnostic) if kind not in (DataNote, ReadingNote)]


def examples(kind):
    """Values of a type, which between them take every choice of every field."""
    match kind:
        case types.StructType(cls=cls) if cls is AsOf:
            return [AsOf(date="2024-06-30"), AsOf(column="x")]
        case types.StructType(cls=cls, fields=fields):
            choices = {field.name: examples(field.type) for field in fields}
            choices |= {"columns": [("x",)]}
            first = {name: values[0] for name, values in choices.items()}
            return [cls(**first | {name: value}) for name in choices for value in choices[name]]
        case types.UnionType(types=members):
            return [value for member in members for value in examples(member)]
        case types.LiteralType(values=values):
            return list(values)
        case types.VarTupleType(item_type=item):
            return [(examples(item)[0],)]
    plain = {types.IntType: [2], types.FloatType: [0.5], types.StrType: ["x"]}
    return (plain | {types.BoolType: [True, False], types.NoneType: [None]})[type(kind)]


@pytest.mark.parametrize("link", LINKS)
def test_every_diagnostic_has_a_sentence_in_the_words_of_the_link(link):
    model = ogive.fit("churn ~ age", customers(), link=link).model
    said = []
    for kind in KINDS:
        for diagnostic in examples(types.type_info(kind)):
            if diagnostic.code == "class_weights":
                diagnostic = kind((1.0, 2.0))
            said.append(messages.sentence(diagnostic, model))
    assert all(sentence.endswith(".") and sentence.isprintable() for sentence in said)
    for word, is_true in (("odds", link == "logit"), ("hazard", link == "cloglog")):
        assert any(word in sentence.lower() for sentence in said) == is_true


def test_the_manual_lists_every_code_under_its_severity():
    _, warnings, notes = re.split(r"(?m)^## (?:Warnings|Notes)$", MANUAL.read_text("utf-8"))
    codes = {kind.__struct_config__.tag: kind.severity for kind in KINDS}
    codes |= {kind.name.lower(): "note" for kind in ReadingDecision}
    documented = {
        code: severity
        for severity, text in (("warning", warnings), ("note", notes))
        for code in re.findall(r"`([a-z_]+)`", text)
    }
    assert documented == codes


def test_the_json_has_each_diagnostic_beside_its_remark(cli, tmp_path):
    table = customers().assign(one=1, refund=lambda t: (t.churn == "yes") * 1)
    table.assign(spend=table.spend.map("${:.2f}".format)).to_csv("t.csv", index=False)
    printed = cli("fit", "t.csv", "--target", "churn", "-C", "1", "--json").stdout
    result = json.loads(printed)
    by_code = {entry["code"]: entry for entry in result["diagnostics"]}
    assert by_code["leak"] == {
        "code": "leak",
        "severity": "warning",
        "columns": ["refund"],
        "values": {},
    }
    assert by_code["constant_column"]["columns"] == ["one"]
    assert by_code["unit"]["values"]["unit"] == "$"
    for entry, remark in zip(result["diagnostics"], result["remarks"], strict=True):
        assert all(repr(column) in remark for column in entry["columns"])


def test_dropped_rows_keep_their_causes():
    table = customers().astype({"age": float}).assign(n=1)
    table.loc[:4, "age"] = np.nan
    analysis = ogive.fit("churn ~ age", table, weights="n")
    assert "excluded 5 more for missing values" in analysis.methods()
    table.loc[5:6, "n"] = 0
    analysis = pickle.loads(pickle.dumps(ogive.fit("churn ~ age", table, weights="n")))
    causes = {note.cause.reason: note.n_rows for note in diagnosed(analysis, "dropped_rows")}
    assert causes == {"no_weight": 2, "missing_predictor": 5}
    assert "excluded 7 more as incomplete or unusable" in analysis.methods()


@pytest.mark.parametrize(
    ("options", "interval", "test"),
    [
        ({}, "wald", "wald"),
        ({"intervals": "profile"}, "profile", "wald"),
        ({"firth": True}, "profile", "likelihood_ratio"),
        ({"C": 1}, None, None),
    ],
    ids=str,
)
def test_each_interval_has_its_kind_and_the_sentences_follow(options, interval, test):
    analysis = ogive.fit("churn ~ age + plan", customers(), confidence=0.9, **options)
    assert {(row.interval_kind, row.test_kind) for row in analysis.coefficients} == {
        (interval, test)
    }
    assert ("Profile" in (analysis.uncertainty or "")) == (interval == "profile")
    assert ("from the profile" in analysis.methods()) == (interval == "profile")
    assert ("The 90% confidence" in analysis.methods()) == (interval is not None)


def test_a_column_named_firth_does_not_change_the_estimator():
    rng = np.random.default_rng(0)
    sets = np.arange(120) // 4
    table = pd.DataFrame({"Firth": sets, "x": rng.normal(size=120), "y": np.arange(120) % 4 == 0})
    table["rare"] = (table.y & (sets < 3)) * 1
    analysis = ogive.fit("y ~ x + rare", table, matched="Firth")
    (separation,) = diagnosed(analysis, "separation")
    assert (separation.penalty, separation.columns) == ("prior", ("rare",))
    assert "weak normal prior" in analysis.methods()


def test_profile_intervals_that_a_bias_rules_out_are_reported():
    rng = np.random.default_rng(0)
    x = rng.normal(size=240)
    table = {"unit": np.arange(240) // 6, "x": x, "y": rng.logistic(size=240) < 1.5 * x}
    analysis = ogive.fit("y ~ x + C(unit)", table, intervals="profile")
    assert diagnosed(analysis, "bias_removed")[0].remedy == "conditioning"
    assert diagnosed(analysis, "profile_replaced")
    assert analysis.coefficients[1].interval_kind == "wald"


def test_a_training_auc_without_an_interval_says_why():
    rng = np.random.default_rng(0)
    table = pd.DataFrame(rng.normal(size=(200, 40))).add_prefix("x").assign(y=np.arange(200) % 2)
    analysis = ogive.fit("y", table, C=1)
    assert analysis.metrics.auc_ci is None
    assert diagnosed(analysis, "auc_without_interval")
    assert not diagnosed(ogive.fit("y", table, C=1, holdout=0.3), "auc_without_interval")


def test_codes_are_counted_in_rows_under_sampling_weights():
    table = customers().assign(w=1.0)
    table.loc[:29, ["age", "w"]] = 999, 4.0
    (codes,) = diagnosed(
        ogive.fit("churn ~ age", table, sampling_weights="w"), "special_codes_found"
    )
    assert (codes.columns, codes.codes, codes.counts) == (("age",), (999,), (30,))


@pytest.mark.parametrize("memory", [None, "1MB"])
def test_an_evaluation_warns_of_miscalibration_and_drift(tmp_path, memory):
    table = customers()
    model = ogive.fit("churn ~ age + spend", table)
    assert not [
        each for each in ogive.evaluate(model, table).diagnostics if each.severity != "note"
    ]
    older = pd.concat([table.assign(age=table.age + 40)] * 60)
    older.to_csv(tmp_path / "older.csv", index=False)
    evaluation = ogive.evaluate(model, tmp_path / "older.csv", memory=memory)
    (risks,) = diagnosed(evaluation, "miscalibrated")
    assert risks.mean_probability == pytest.approx(model.predict_proba(older)[:, 1].mean())
    assert risks.share == pytest.approx((table.churn == "yes").mean())
    assert diagnosed(evaluation, "drift")[0].columns == ("age",)
    assert "Caution:" in repr(evaluation)
