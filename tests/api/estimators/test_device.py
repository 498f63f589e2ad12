"""Arrays of other libraries, on whichever of them and of their devices are installed.

array-api-strict's always are, and refuse to mix with NumPy's. "forced" sends the arrays of a
library that has only a CPU down the route of a GPU's.
"""

import gc
from importlib import import_module

import numpy as np
import pytest
from oracles import coefficients, duality_gap, loss_and_gradient, problem, relative_gap
from scipy import sparse, special
from sklearn.base import clone
from sklearn.model_selection import GroupKFold

import ogive
from ogive import InputError, LogisticRegression, LogisticRegressionCV
from ogive.model.families import family_of
from ogive.model.terms.matrix import matrix_design
from ogive.numerics.matrices import foreign
from ogive.numerics.matrices.foreign import device_of, to_host
from ogive.solve.objectives.data import Block

pytestmark = [
    pytest.mark.filterwarnings("ignore:Sparse .* (in beta state|implicitly disabled)"),
    pytest.mark.filterwarnings("ignore:.*(quantize|nested tensors)"),
]
METHODS = ("predict", "predict_proba", "predict_log_proba", "decision_function")


@pytest.fixture(autouse=True)
def small_chunks(monkeypatch):
    monkeypatch.setattr("ogive.numerics.matrices.device._CHUNK_ENTRIES", 2**16)


def torch_sender(place, monkeypatch):
    torch = pytest.importorskip("torch")
    if place == "gpu" and not torch.cuda.is_available():
        pytest.skip("needs a GPU")
    if place == "forced":
        monkeypatch.setattr(foreign._Torch, "computes_on", lambda _, X: X.layout == torch.strided)
    return lambda values: torch.tensor(values, device="cuda" if place == "gpu" else "cpu")


def jax_sender(place, monkeypatch):
    jax = pytest.importorskip("jax")
    if place == "gpu" and jax.default_backend() != "gpu":
        pytest.skip("needs a GPU")
    if place == "forced":
        monkeypatch.setattr(foreign._Jax, "computes_on", lambda _, X: isinstance(X, jax.Array))

    def send(values):
        with jax.enable_x64(True):  # only the test's own arrays keep their 64 bits
            return jax.device_put(values, jax.devices("gpu" if place == "gpu" else "cpu")[0])

    return send


def cupy_sender(place, monkeypatch):
    cupy = pytest.importorskip("cupy")
    if not cupy.is_available():
        pytest.skip("needs a GPU")
    return cupy.asarray


def strict_sender(place, monkeypatch):
    xp = import_module("array_api_strict")
    return lambda values: xp.asarray(values, device=xp.Device("device1"))


SENDERS = {"strict": strict_sender, "torch": torch_sender, "cupy": cupy_sender, "jax": jax_sender}
ON_DEVICES = ["strict-device", "torch-forced", "torch-gpu", "cupy-gpu", "jax-forced", "jax-gpu"]
TORCH = ["torch-cpu", "torch-gpu"]
JAX = ["jax-cpu", "jax-gpu"]


@pytest.fixture(params=ON_DEVICES)
def send(request, monkeypatch):
    """A function that copies NumPy's values to one library's device."""
    library, place = request.param.split("-")
    return SENDERS[library](place, monkeypatch)


def only(*places):
    return pytest.mark.parametrize("send", places, indirect=True)


def assert_predicts_as_on_the_host(model, there, X, methods=METHODS):
    for name in methods:
        predictions = getattr(model, name)(there)
        assert device_of(predictions)._place == device_of(there)._place
        predictions = to_host(predictions)
        tolerance = 1e-6 if predictions.dtype == np.float32 else 1e-9  # JAX's default type
        np.testing.assert_allclose(predictions, getattr(model, name)(X), tolerance, tolerance)


def assert_fits_as_on_the_host(there, X, y):
    model = LogisticRegression().fit(there, y)
    assert relative_gap(X, y, model) < 1e-8
    assert_predicts_as_on_the_host(model, there, X)
    assert model.score(there, y) == model.score(X, y)
    np.testing.assert_allclose(model.model_.predict_proba(there), model.predict_proba(X), atol=1e-9)
    for explainer in (model, model.model_):
        np.testing.assert_allclose(
            explainer.explain(there).contributions, model.explain(X).contributions, atol=1e-9
        )


@pytest.mark.parametrize(("rows", "dtype"), [(300, np.float64), (20_000, np.float32)])
@pytest.mark.parametrize("classes", [2, 3])
@pytest.mark.parametrize("C", [0.5, np.inf])
def test_the_optimum_is_reached_and_answers_stay_on_the_device(send, C, classes, rows, dtype):
    X, y = problem(rows, 12, classes)
    X[:, 0] = 1.7e9 + 1e5 * X[:, 0]
    X = X.astype(dtype)
    weights = np.arange(rows) % 3.0
    there = [send(part) for part in (X, y, weights)]
    model = LogisticRegression(C=C).fit(*there)
    assert model.converged_
    assert relative_gap(X, y, model, weights) < 1e-8
    assert_predicts_as_on_the_host(model, there[0], X)
    assert model.score(*there) == model.score(X, y, weights)


@pytest.mark.parametrize("classes", [2, 3])
def test_a_lasso_has_the_zeros_of_the_host(send, classes):
    X, y = problem(2000, 120, classes)
    model = LogisticRegression(C=0.02, l1_ratio=1).fit(send(X), y)
    on_host = clone(model).fit(X, y)
    assert model.converged_
    assert 0 < np.count_nonzero(model.coef_) < model.coef_.size / 2
    np.testing.assert_array_equal(model.coef_ == 0, on_host.coef_ == 0)
    assert duality_gap(X, y, coefficients(model), 0.02, 1.0) < 1e-4


@pytest.mark.parametrize(
    ("rows", "columns", "classes"), [(80, 3000, 2), (3000, 140, 40), (4000, 130, 4)]
)
def test_many_coefficients(send, rows, columns, classes):
    X, y = problem(rows, columns, classes, strength=3.0)
    X += 3 * X[:, :1]
    model = LogisticRegression().fit(send(X), y)
    assert model.converged_
    assert model.history_[-1] == pytest.approx(clone(model).fit(X, y).history_[-1], rel=1e-7)


@only("strict-device", "torch-gpu", "cupy-gpu")
def test_huge_cells_and_rare_and_constant_columns(send):
    X, y = problem(20_000, 6)
    X[::5000, 0] = 999_999_999
    X[:, 1] = np.arange(len(X)) % 2500 == 7
    X[:, 2] = 5.0
    model = LogisticRegression().fit(send(X), y)
    assert model.converged_
    assert model.coef_[0, 2] == 0
    assert model.history_[-1] == pytest.approx(clone(model).fit(X, y).history_[-1], rel=1e-7)


@pytest.mark.parametrize("classes", [2, 4])
def test_derivatives_equal_their_formulas(send, classes):
    X, y = problem(12_000, 5, classes)
    weights = np.arange(len(y)) % 4.0
    family = family_of(classes)
    block = Block(matrix_design(send(X)), y, family, weights)
    coef = np.random.default_rng(1).standard_normal(block.shape)
    loss, gradient = block.loss_and_gradient(coef)
    expected_loss, expected_gradient = loss_and_gradient(X, y, coef, weights)
    assert loss == pytest.approx(expected_loss, rel=1e-12)
    np.testing.assert_allclose(gradient, expected_gradient, rtol=1e-10)
    nudges = 1e-5 * np.eye(coef.size).reshape(-1, *coef.shape)
    above, below = (
        np.array([loss_and_gradient(X, y, coef + side * nudge, weights)[1] for nudge in nudges])
        for side in (1, -1)
    )
    hessian = (above - below).reshape(coef.size, -1) / 2e-5
    np.testing.assert_allclose(block.hessian(coef), hessian, atol=1e-4)
    np.testing.assert_allclose(block.working_moments(coef)[1].ravel(), hessian.diagonal(), 1e-7)
    assert np.linalg.norm(block.hessian(coef, 4000) - hessian) < 0.1 * np.linalg.norm(hessian)
    sample = block.sample(2000).reweighted()
    np.testing.assert_allclose(sample.class_totals, block.class_totals, rtol=0.15)


def test_a_hessian_is_inverted_in_any_units_unless_it_is_singular(send):
    X, _ = problem(200, 6)
    design = matrix_design(send(X))
    X = X * 10.0 ** np.arange(-9, 9, 3)
    hessian = X.T @ X
    step = 1 / X[0]
    np.testing.assert_allclose(design.inverse(hessian)(hessian @ step), step, rtol=1e-9)
    for last in (X[:, 0] + 1e-3 * X[:, 1], np.zeros(200)):
        X[:, -1] = last
        assert design.inverse(X.T @ X) is None


@only("torch-forced", "torch-gpu", "cupy-gpu")
@pytest.mark.parametrize("free", [0, 2**40])
def test_a_copy_is_kept_only_where_there_is_room(send, free, monkeypatch):
    X, y = problem(20_000, 12, 3)
    there = send(X.astype(np.float32))
    monkeypatch.setattr(type(device_of(there)), "free_memory", lambda _: free)
    assert (matrix_design(there).centred()._kept is None) == (free == 0)
    assert relative_gap(to_host(there), y, LogisticRegression().fit(there, y)) < 1e-8


def test_probabilities_keep_their_digits_near_certainty(send):
    model = LogisticRegression()
    model.classes_ = np.arange(3)
    model.coef_ = np.array([[0.0], [1.0], [-1.0]])
    model.intercept_ = np.zeros(3)
    logs = to_host(model.predict_log_proba(send(np.array([[50.0], [-2000.0], [0.0]]))))
    expected = [[-50, -np.exp(-50), -100], [-2000, -4000, 0], special.log_softmax([0, 0, 0])]
    np.testing.assert_allclose(logs, expected, rtol=1e-6)


@only("strict-device", "torch-cpu", "torch-gpu", "cupy-gpu", "jax-gpu")
@pytest.mark.parametrize(
    "settings",
    [{}, {"l1_ratios": [1.0]}, {"scoring": "roc_auc"}, {"cv": GroupKFold(3)}],
    ids=["ridge", "lasso", "scorer", "groups"],
)
def test_cross_validation_chooses_as_on_the_host(send, settings):
    X, y = problem(600, 8)
    weights = 1 + np.arange(600) % 2.0
    groups = [np.arange(600) // 4] if "cv" in settings else []
    there = [send(part) for part in (X, y, weights, *groups)]
    model = LogisticRegressionCV(Cs=5, **settings).fit(*there)
    on_host = clone(model).fit(X, y, weights, *groups)
    np.testing.assert_allclose(model.scores_, on_host.scores_, atol=1e-3)
    np.testing.assert_allclose(model.C_, on_host.C_)
    assert model.score(*there[:3]) == pytest.approx(on_host.score(X, y, weights), abs=1e-4)


@only("strict-device", "torch-cpu", "torch-gpu", "cupy-gpu", "jax-gpu")
@pytest.mark.parametrize(
    "estimator",
    [
        LogisticRegression(degree=2),
        LogisticRegression(multiclass="ovr"),
        LogisticRegression(fit_intercept=False, class_weight="balanced"),
        LogisticRegression(solver="newton"),
        ogive.OrdinalRegression(),
    ],
    ids=repr,
)
def test_other_models_equal_those_of_the_host(send, estimator):
    X, y = problem(500, 4, 3)
    model = clone(estimator).fit(send(X), send(y))
    np.testing.assert_allclose(model.coef_, clone(estimator).fit(X, y).coef_, atol=1e-4)
    assert_predicts_as_on_the_host(model, send(X), X, METHODS[:3])
    np.testing.assert_allclose(model.model_.predict_proba(send(X)), model.predict_proba(X), 1e-9)


def test_separation_is_named(send):
    X, _ = problem()
    with pytest.warns(ogive.SeparationWarning, match="x1"):
        LogisticRegression(penalty=None).fit(send(X), X[:, 1] > 0)


@pytest.mark.parametrize("labels", [["no", "yes"], [7, 2**40 + 1], [False, True]], ids=str)
def test_labels_and_the_threshold_are_kept(send, labels):
    X, y = problem()
    model = LogisticRegression(threshold=0.3).fit(send(X), np.take(labels, y))
    np.testing.assert_array_equal(to_host(model.predict(send(X))), model.predict(X))


@pytest.mark.parametrize("labels", [[0, 255], [-1, 1], [3, 256]], ids=str)
def test_integer_labels_keep_their_values_and_type(send, labels):
    X, y = problem()
    y = np.take(labels, y)
    model = LogisticRegression().fit(send(X), send(y))
    np.testing.assert_array_equal(model.classes_, np.array(labels), strict=True)
    np.testing.assert_allclose(model.coef_, LogisticRegression().fit(X, y).coef_, atol=1e-4)


@pytest.mark.parametrize("value", [np.inf, np.nan])
def test_bad_input_is_named(send, value):
    X, y = problem(20_000)
    model = LogisticRegression().fit(X, y)
    with pytest.raises(InputError, match="real numbers"):
        LogisticRegression().fit(send(X + 1j), y)
    with pytest.raises(InputError, match="real numbers"):
        LogisticRegression().fit(X, y, send(y + 1j))
    with pytest.raises(InputError, match="3 features"):
        model.predict(send(X[:, :3]))
    X[18_000, 1] = value
    for call in (LogisticRegression().fit, model.score):
        with pytest.raises(InputError, match=r"(infinity|NaN) in column 1 \(row 18000\)"):
            call(send(X), y)


def counts(rows=400):
    """Small whole numbers, mostly zero, which every type holds exactly."""
    X, y = problem(rows)
    return np.rint(2 * X).clip(0, 7), y


def assert_labels_and_weights_are_read(convert):
    X, y = counts()
    weights = np.arange(len(y)) % 3.0
    model = LogisticRegression().fit(X, convert(y * 1.0), convert(weights))
    assert relative_gap(X, y, model, weights) < 1e-8
    assert model.score(X, convert(y * 1.0), convert(weights)) == model.score(X, y, weights)


@only(*TORCH, "torch-forced")
@pytest.mark.parametrize(
    "dtype", ["bfloat16", "float16", "float8_e4m3fn", "int64", "int8", "uint8", "uint16", "bool"]
)
def test_tensors_of_any_type(send, dtype):
    X, y = counts()
    X = 1.0 * (X > 0) if dtype == "bool" else X
    kind = getattr(import_module("torch"), dtype)
    assert_fits_as_on_the_host(send(X).to(kind), X, y)
    if dtype != "bool":
        assert_labels_and_weights_are_read(lambda values: send(values).to(kind))


@only(*TORCH, "torch-forced")
def test_tensors_that_require_grad_or_are_views(send):
    X, y = counts()
    for there in (send(X).requires_grad_() * 1, send(X.T.copy()).T, send(X.repeat(2, 1))[:, ::2]):
        assert_fits_as_on_the_host(there, X, y)
    assert_labels_and_weights_are_read(lambda values: send(values).requires_grad_())
    assert_labels_and_weights_are_read(lambda values: list(send(values).bfloat16()))


@only(*TORCH)
@pytest.mark.parametrize("dtype", ["float64", "bfloat16", "float16", "int32", "bool"])
@pytest.mark.parametrize("layout", ["coo", "csr", "csc", "bsr", "hybrid"])
def test_sparse_tensors(send, layout, dtype):
    torch = import_module("torch")
    X, y = counts()
    X = 1.0 * (X > 0) if dtype == "bool" else X
    dense = send(X).to(getattr(torch, dtype))
    if layout == "hybrid":
        there = dense.to_sparse(1)
    else:
        blocks = (2, 2) if layout == "bsr" else None
        there = dense.to_sparse(layout=getattr(torch, f"sparse_{layout}"), blocksize=blocks)
    assert_fits_as_on_the_host(there, X, y)


@only(*TORCH)
def test_sparse_tensors_add_repeated_cells_and_stay_sparse(send):
    torch = import_module("torch")
    X, y = counts()
    cells = send(X / 2).to_sparse()
    indices = cells.indices().repeat(1, 2)
    values = cells.values().repeat(2).requires_grad_()
    there = torch.sparse_coo_tensor(indices, values, X.shape)
    assert sparse.issparse(to_host(there))
    assert_fits_as_on_the_host(there, X, y)
    validated = LogisticRegressionCV(Cs=3, scoring="accuracy")
    assert validated.fit(there, y).C_ == clone(validated).fit(sparse.csr_array(X), y).C_
    assert_labels_and_weights_are_read(lambda values: send(values).to_sparse())
    assert_labels_and_weights_are_read(lambda values: send(values).bfloat16().to_sparse())


@only("torch-cpu")
def test_quantised_tensors_are_read_and_those_without_a_matrix_refused(send):
    torch = import_module("torch")
    X, y = counts()
    assert_fits_as_on_the_host(
        torch.quantize_per_tensor(send(X).float(), 0.5, 3, torch.qint8), X, y
    )
    with pytest.raises(InputError, match="meta"):
        LogisticRegression().fit(send(X).to("meta"), y)
    with pytest.raises(InputError, match="ragged"):
        LogisticRegression().fit(torch.nested.nested_tensor(list(send(X))), y)


@only("torch-gpu")
def test_a_fit_leaves_nothing_on_the_gpu(send):
    cuda = import_module("torch").cuda
    X, y = map(send, problem(5000, 10, 3))
    LogisticRegression().fit(X, y)  # the library's own workspaces
    gc.collect()
    before = cuda.memory_allocated()
    models = [LogisticRegression(l1_ratio=ratio).fit(X, y) for ratio in (0, 1)]
    assert cuda.memory_allocated() == before
    assert all(model.converged_ for model in models)


@only("cupy-gpu")
@pytest.mark.parametrize("form", ["csr", "csc", "coo", "float16", "int8"])
def test_cupy_arrays_of_any_form(send, form):
    X, y = counts()
    if form in ("float16", "int8"):
        there = send(X.astype(form))
    else:
        there = import_module("cupyx.scipy.sparse").csr_matrix(send(X)).asformat(form)
    assert_fits_as_on_the_host(there, X, y)


@only(*JAX, "jax-forced")
@pytest.mark.parametrize("dtype", ["bfloat16", "float16", "int32"])
def test_jax_arrays_of_any_type(send, dtype):
    X, y = counts()
    there = send(X.astype(np.float32)).astype(dtype)
    assert_fits_as_on_the_host(there, X, y)
    assert relative_gap(X, y, LogisticRegression().fit(np.asarray(there), y)) < 1e-8
    assert_labels_and_weights_are_read(lambda v: send(v.astype(np.float32)).astype(dtype))
    assert_labels_and_weights_are_read(lambda v: v.astype(there.dtype))


@only(*JAX)
@pytest.mark.parametrize("form", ["BCOO", "BCSR"])
def test_sparse_jax_arrays(send, form):
    X, y = counts()
    kind = getattr(import_module("jax.experimental.sparse"), form)
    padded = kind.fromdense(send(X.astype(np.float32)), nse=np.count_nonzero(X) + 5)
    assert sparse.issparse(to_host(padded))
    assert_fits_as_on_the_host(padded, X, y)


@only(*JAX, "jax-forced")
def test_jax_keeps_its_own_setting_of_precision(send):
    jax = import_module("jax")
    X, y = problem()
    model = LogisticRegression().fit(send(X), y)
    assert model.predict_proba(send(X)).dtype == jax.numpy.ones(1).dtype == np.float32
    with jax.enable_x64(True):
        assert model.predict_proba(send(X)).dtype == np.float64
    with pytest.raises(InputError, match="outside jit"):
        jax.jit(model.predict_proba)(X)
