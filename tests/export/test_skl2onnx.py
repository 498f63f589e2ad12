"""skl2onnx exports the estimators, and onnxruntime then predicts as they do."""

import subprocess
import sys

import numpy as np
import onnx
import onnxruntime
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from skl2onnx import convert_sklearn, to_onnx
from skl2onnx.common.data_types import DoubleTensorType, FloatTensorType, StringTensorType
from sklearn.calibration import CalibratedClassifierCV
from sklearn.compose import make_column_transformer
from sklearn.feature_extraction.text import TfidfVectorizer
from sklearn.model_selection import GridSearchCV
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder, StandardScaler

import ogive
from ogive.export.onnx.skl2onnx_converter import NO_CLASS

RNG = np.random.default_rng(0)
X = RNG.normal(size=(400, 3)) * [1, 2, 5] + [0, 3, -1]
PLAN = RNG.choice(["basic", "pro", "team"], len(X))
LATENT = X[:, 0] + X[:, 0] ** 2 + X[:, 1] / 2 + (PLAN == "pro") + RNG.logistic(size=len(X))
EVENT = LATENT > 2.5
GRADE = np.array(["none", "mild", "bad"])[np.digitize(LATENT, [1.5, 4])]
FRAME = pd.DataFrame({"age": X[:, 0], "plan": PLAN, "visits": X[:, 1].round().astype(int)})
ARRAYS = {"zipmap": False}


def run(graph, rows):
    onnx.checker.check_model(graph, full_check=True)
    session = onnxruntime.InferenceSession(graph.SerializeToString())
    names = [declared.name for declared in session.get_inputs()]
    if isinstance(rows, pd.DataFrame):
        return session.run(None, {name: rows[[name]].to_numpy() for name in names})
    return session.run(None, {names[0]: rows})


def assert_predicts_alike(estimator, rows, tolerance=1e-12, graph=None):
    labels, probabilities = run(graph or to_onnx(estimator, rows[:1], options=ARRAYS), rows)
    assert_allclose(probabilities, estimator.predict_proba(rows), 0, tolerance)
    assert_array_equal(labels, estimator.predict(rows))


@pytest.mark.parametrize(
    ("estimator", "y"),
    [
        (ogive.LogisticRegression(), EVENT),
        (ogive.LogisticRegression(link="probit", threshold=0.8), np.where(EVENT, "yes", "no")),
        (ogive.LogisticRegression(link="cloglog", degree=2), np.where(EVENT, 7, -1)),
        (ogive.LogisticRegression(offset="x0"), 1.0 * EVENT),
        (ogive.LogisticRegression(), GRADE),
        (ogive.LogisticRegression(multiclass="ovr", link="probit"), GRADE),
        (ogive.LogisticRegressionCV(Cs=3, cv=2), EVENT.astype(np.uint8)),
        (ogive.OrdinalRegression(order=["none", "mild", "bad"]), GRADE),
        (ogive.NeuralNetwork(3, restarts=1), GRADE),
        (ogive.AutoLogisticRegression(), EVENT),
        (ogive.Scorecard(), EVENT),
    ],
)
def test_a_pipeline_that_ends_in_each_estimator(estimator, y):
    pipeline = make_pipeline(StandardScaler(), estimator).fit(X, y)
    assert_predicts_alike(pipeline, X)
    assert_predicts_alike(pipeline, X.astype(np.float32), 1e-5)


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
@pytest.mark.parametrize("y", [GRADE, 1 * EVENT])
def test_by_default_each_row_gets_a_dict_of_probabilities(y, dtype):
    pipeline = make_pipeline(StandardScaler(), ogive.LogisticRegression()).fit(X, y)
    rows = X.astype(dtype)
    labels, by_class = run(to_onnx(pipeline, rows[:1]), rows)
    assert_array_equal(labels, pipeline.predict(rows))
    assert_allclose(
        pd.DataFrame(by_class)[pipeline.classes_], pipeline.predict_proba(rows), 0, 1e-6
    )


def test_the_other_options():
    ordinal = ogive.OrdinalRegression(order=["none", "mild", "bad"]).fit(X, GRADE)

    def outputs(**options):
        return run(to_onnx(ordinal, X[:1], options=options), X)

    assert_allclose(np.transpose(outputs(zipmap="columns")[1:]), ordinal.predict_proba(X), 1e-12)
    assert_array_equal(ordinal.classes_[outputs(nocl=True)[0]], ordinal.predict(X))
    assert_array_equal(outputs(zipmap=False, output_class_labels=True)[2], ordinal.classes_)
    with pytest.raises(ogive.InputError, match=r"OrdinalRegression .* raw_scores"):
        outputs(raw_scores=True)


@pytest.mark.parametrize("y", [EVENT, GRADE])
def test_raw_scores_are_the_decision_function(y):
    estimator = ogive.LogisticRegression().fit(X, y)
    _, scores = run(to_onnx(estimator, X[:1], options=ARRAYS | {"raw_scores": True}), X)
    eta = estimator.decision_function(X)
    assert_allclose(scores, eta if eta.ndim == 2 else np.column_stack([-eta, eta]), 0, 1e-12)


@pytest.mark.parametrize("output", ["default", "pandas"])
def test_a_column_transformer(output):
    columns = make_column_transformer(
        (StandardScaler(), ["age"]), (OneHotEncoder(sparse_output=False), ["plan", "visits"])
    ).set_output(transform=output)
    rows = FRAME.astype({"age": np.float32})
    pipeline = make_pipeline(columns, ogive.LogisticRegression()).fit(rows, EVENT)
    assert_predicts_alike(pipeline, rows, 1e-6)


def test_tf_idf():
    words = RNG.choice(["win", "cash", "now", "see", "you", "later"], (200, 4))
    texts = np.array([" ".join(row) for row in words], object)
    y = np.where((words == "win").sum(axis=1) + RNG.logistic(size=200) > 1, "spam", "ham")
    pipeline = make_pipeline(TfidfVectorizer(), ogive.LogisticRegression(C=10)).fit(texts, y)
    options = {"tfidfvectorizer__locale": "C", "logisticregression__zipmap": False}
    graph = convert_sklearn(pipeline, "spam", [("text", StringTensorType([None]))], options=options)
    assert_predicts_alike(pipeline, texts, 1e-6, graph)


@pytest.mark.filterwarnings("ignore::ogive.DataWarning")
@pytest.mark.parametrize("name", ["LogisticRegression", "AutoLogisticRegression", "Scorecard"])
def test_a_frame_s_columns_go_by_name(name):
    estimator = getattr(ogive, name)().fit(FRAME.astype({"visits": "category"}), EVENT)
    rows = FRAME[["plan", "visits", "age"]].replace({"plan": {"team": "gold"}})
    assert_predicts_alike(estimator, rows, 1e-6)


def test_inside_other_estimators():
    rows = X.astype(np.float32)
    search = GridSearchCV(ogive.LogisticRegression(), {"C": [0.1, 1]}, cv=2)
    for estimator in (search, CalibratedClassifierCV(ogive.LogisticRegression(), cv=2)):
        assert_predicts_alike(estimator.fit(rows, 1 * EVENT), rows, 1e-5)


@pytest.mark.parametrize(("y", "no_class"), [(GRADE, ""), (EVENT, NO_CLASS)])
def test_a_row_that_cannot_be_predicted_gets_no_class(y, no_class):
    graph = to_onnx(ogive.LogisticRegression().fit(X, y), X[:1], options=ARRAYS)
    labels, probabilities = run(graph, np.array([[np.nan, 0, 0]]))
    assert labels.tolist() == [no_class]
    assert np.isnan(probabilities).all()


def test_refusals_name_the_cause():
    on_frame = ogive.LogisticRegression().fit(FRAME, EVENT)
    on_array = ogive.LogisticRegression().fit(X, EVENT)
    by_day = ogive.LogisticRegression().fit(X, np.datetime64("2024-01-01") + 1 * EVENT)
    for estimator, rows, settings, cause in [
        (on_frame, FRAME[["age", "visits"]], {}, "no input for the columns 'plan'"),
        (on_frame, X, {}, "'plan' holds categories"),
        (on_frame, FRAME.astype({"visits": str}), {}, "'visits' holds numbers"),
        (on_frame, FRAME, {"target_opset": 19}, "target_opset of at least 20"),
        (on_array, X, {"target_opset": 12}, "target_opset of at least 13"),
        (on_array, X[:, :2], {}, "fitted on 3 columns"),
        (by_day, X, {}, "text or whole numbers"),
    ]:
        with pytest.raises(ogive.InputError, match=cause):
            to_onnx(estimator, rows[:1], options=ARRAYS, **settings)


@pytest.mark.parametrize("kind", [FloatTensorType, DoubleTensorType])
def test_the_oldest_opset_and_an_undeclared_width(kind):
    estimator = ogive.LogisticRegression().fit(X, GRADE)
    types = [("X", kind([None, None]))]
    graph = convert_sklearn(estimator, "m", types, target_opset=13, options=ARRAYS)
    rows = X.astype(np.float32 if kind is FloatTensorType else np.float64)
    assert_predicts_alike(estimator, rows, 1e-6, graph)


def test_skl2onnx_is_imported_only_by_the_user_who_may_do_so_last():
    script = """
import importlib.util, sys, numpy, ogive
X = numpy.array([[0.0], [1.0], [2.0]])
estimator = ogive.LogisticRegression().fit(X, [0, 1, 0])
assert importlib.util.find_spec("skl2onnx") and not {"skl2onnx", "onnx"} & set(sys.modules)
import skl2onnx
skl2onnx.to_onnx(estimator, X)
skl2onnx.to_onnx(ogive.OrdinalRegression().fit(X, [0, 1, 2]), X)
"""
    subprocess.run([sys.executable, "-c", script], check=True)
