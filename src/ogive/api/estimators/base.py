"""What the estimators share: reading X, and predicting through a `Model`.

An importance for each column of X, which is what scikit-learn's selectors need.
"""

from abc import abstractmethod
from collections.abc import Callable, Iterator, Sequence
from contextlib import AbstractContextManager, contextmanager, nullcontext
from dataclasses import dataclass, replace
from functools import wraps
from typing import Any, cast

import numpy as np
from scipy.sparse import issparse
from sklearn.base import BaseEstimator, ClassifierMixin
from sklearn.exceptions import ConvergenceWarning
from sklearn.metrics import accuracy_score
from sklearn.utils.validation import check_is_fitted

from ogive._util import progress
from ogive._util.arrays import Array, Floats, Ints
from ogive._util.errors import InputError, warn
from ogive._util.files import PathLike, is_path
from ogive.api.estimators import arguments
from ogive.api.estimators.arguments import checked_matrix, has_names
from ogive.api.estimators.dask_data import dask_source, in_memory, lazily
from ogive.api.estimators.device import DeviceModel
from ogive.inference.results import Fit
from ogive.methods.dispatch import solve
from ogive.methods.preparation.given_terms import refuse_missing
from ogive.methods.preparation.observations import Roles
from ogive.methods.preparation.problem import Problem, build_problem
from ogive.methods.preparation.request import FitRequest, Method, Penalised, TermSearch
from ogive.methods.preparation.source import Source
from ogive.model.drift import Baseline
from ogive.model.explain import Explanation
from ogive.model.model import Model, as_decisions, has_prediction
from ogive.model.terms.design import Terms
from ogive.model.terms.matrix import Matrix
from ogive.numerics.chunks import is_dask
from ogive.numerics.kernels.threads import threads
from ogive.numerics.matrices.device import OnDevice
from ogive.numerics.matrices.foreign import device_of, to_dense_host, to_host
from ogive.solve.linear import Solution, Solver
from ogive.tables.formats.reader import read_table
from ogive.tables.frames import collected, frame_table, is_frame, is_row, matrix_table, row_columns


def keeps_array_kind(method: Callable[[Any, Any], Array]) -> Callable[[Any, Any], Any]:
    """Answer a Dask collection lazily, and an array on a device with one on that device."""

    @wraps(method)
    def answer(self: Any, X: Any) -> Any:
        if is_dask(X):
            check_is_fitted(self, "classes_")
            return lazily(self, method.__name__, X)
        if (device := device_of(X)) is None:
            return method(self, X)
        with device.active():
            predictions = method(self, X)
        if method.__name__ == "predict" and not device.holds(self.classes_):
            return predictions
        return device.deliver(predictions)

    return answer


@dataclass(repr=False, eq=False, kw_only=True)
class Classifier(ClassifierMixin, BaseEstimator):  # type: ignore[misc]
    """A scikit-learn classifier whose fitted state is an ogive model. Fields are parameters."""

    threshold: float = 0.5
    class_weight: Any = None
    n_jobs: int | None = None
    verbose: int = 0

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.sparse = getattr(self, "degree", 1) == 1
        return tags

    @abstractmethod
    def _layers(self) -> list[Floats]:
        """The coefficients that the fitted attributes hold."""

    def _model(self, layers: list[Floats]) -> Model:
        now: dict[str, Any] = {"classes": self.classes_, "threshold": self.threshold}
        return Model(**self._model_fields | now, layers=layers)

    @property
    def model_(self) -> Model:
        """The fitted model, as `ogive.load` would return it."""
        check_is_fitted(self, "classes_")
        return self._model(self._layers())

    def _request(self, method: Method, solver: Solver, **more: Any) -> FitRequest:
        shared = {"threshold": self.threshold, "class_weight": self.class_weight}
        return FitRequest(method, solver, **shared, **more)

    @contextmanager
    def _built_problem(
        self, request: FitRequest, X: Any, y: Any, sample_weight: Any, groups: Any = None
    ) -> Iterator[Problem]:
        """The arguments of `fit` as a problem, to be solved on the estimator's threads."""
        target, offset = getattr(y, "name", None), getattr(self, "offset", None)
        is_named = isinstance(target, str) and not hasattr(y, "numblocks")  # Dask names its arrays
        roles = Roles(target if is_named else None, offset=offset)
        needs_names = "degree" if request.degree > 1 else None if offset is None else "offset"
        if request.builds_own_terms:
            needs_names = (
                "The term search" if isinstance(request.method, TermSearch) else "A scorecard"
            )
        if not (is_dask(X) and isinstance(request.method, Penalised)):
            X, y, sample_weight, groups = in_memory(X, y, sample_weight, groups)
        with threads(self.n_jobs), progress.reporting_to(print if self.verbose else None):
            if is_dask(X):
                source = dask_source(X, y, sample_weight, roles, needs_names)
            else:
                rows = arguments.observations(X, y, sample_weight, groups, roles, needs_names)
                source = Source.of(roles, arguments.predictors(rows, roles), rows)
            arguments.require_classes(source.rows.outcome.labels, len(source))
            problem = build_problem(request, source)
            classes = arguments.as_classes(problem.source.rows.outcome.labels)
            yield replace(problem, model_spec=replace(problem.model_spec, classes=classes))

    def _fit(
        self, request: FitRequest, X: Any, y: Any, sample_weight: Any, groups: Any = None
    ) -> tuple[Problem, Fit]:
        """Fit, and set the attributes that all estimators have."""
        with self._built_problem(request, X, y, sample_weight, groups) as problem:
            fit = solve(problem)
        self._set_fitted_attributes(fit.model, problem.source, has_names(X))
        solution = cast(Solution, fit.solution)
        self.n_iter_: Ints = np.array([solution.iterations], dtype=np.int32)
        self.history_, self.converged_ = np.array(solution.history), solution.converged
        if not solution.converged:
            shortfall = request.solver.shortfall(solution.history)
            warn(str(shortfall), ConvergenceWarning)
        return problem, fit

    def _set_fitted_attributes(self, model: Model, source: Source, is_named: bool) -> None:
        features = model.features
        # A matrix, or a frame that is read as one, is fitted without a pass for its ranges.
        if isinstance(features, Terms) and source.rows.table.as_matrix(source.columns) is None:
            model = replace(model, baseline=Baseline.of_ranges(features, source.summaries))
        self._model_fields = {k: v for k, v in vars(model).items() if k != "layers"}
        self.classes_ = model.classes
        names = source.rows.table.names if isinstance(model.features, Terms) else None
        self.n_features_in_ = len(names) if names else model.features.width - 1
        if is_named:
            self.feature_names_in_ = np.array(names, dtype=object)
        elif hasattr(self, "feature_names_in_"):
            del self.feature_names_in_

    def _threads(self) -> AbstractContextManager[None]:
        """The model holds BLAS itself, where the work is large enough for that to matter."""
        return nullcontext() if self.n_jobs is None else threads(self.n_jobs)

    def _as_model_input(self, model: Model, X: Any) -> Any:
        """X as a table, a path or a bare matrix. Where either side has no names, places count."""
        is_named = hasattr(self, "feature_names_in_")
        # One sparse format is a kind of dict.
        if type(X) is dict or not (type(X) is np.ndarray or issparse(X)):
            if is_row(X):
                by_name = is_named or isinstance(X, dict) or "x0" in X
                X = row_columns(X) if by_name else X.to_numpy()[None]
            if isinstance(X, dict) or (is_named and is_frame(X)):
                return frame_table(X)
            if is_path(X):
                return X
            X = collected(X)
        terms = model.features
        if isinstance(terms, Terms) and not all(e.reads_numbers for e in terms.encoders):
            X = X if isinstance(X, np.ndarray) else np.array(to_dense_host(X), dtype=object)
            if X.ndim != 2:
                raise InputError(f"X must have rows and columns, but its shape is {X.shape}.")
        else:
            X = checked_matrix(X, self)
        if X.shape[1] != getattr(self, "n_features_in_", X.shape[1]):
            raise InputError(
                f"X has {X.shape[1]} features, but {type(self).__name__} is expecting "
                f"{self.n_features_in_} features as input."
            )
        if isinstance(terms, Matrix):
            return X
        X, names = X.toarray() if issparse(X) else to_host(X), self._column_names()
        if X.dtype.kind == "U":  # NumPy has turned its numbers into text
            return read_table(dict(zip(names, X.T.tolist(), strict=True)))
        return matrix_table(X, names)

    def _column_names(self) -> list[str]:
        """The names of X's columns, which for an array are x0, x1 and so on."""
        if hasattr(self, "feature_names_in_"):
            return list(self.feature_names_in_)
        return Matrix(self.n_features_in_).columns()

    def _linear_predictors(self, X: Any) -> tuple[Model, Floats]:
        if not hasattr(self, "classes_"):
            check_is_fitted(self, "classes_")
        model = self._model(self._layers())
        X = self._as_model_input(model, X)
        with self._threads():
            scores = model.linear_predictors(X)
        if np.isnan(scores.sum()):
            table = model.table(X)
            unfilled = [
                number.column for number in model.terms.number.values() if number.fill is None
            ]
            for name in unfilled + ([model.offset] if model.offset else []):
                refuse_missing(table, name)
            place = table.where(int(has_prediction(scores).argmin()))
            raise InputError(f"The terms overflow in {place} of X.")
        return model, scores

    def _linear_predictors_on_device(self, X: Any) -> tuple[Model | DeviceModel, Any]:
        """The same, but with the scores left on X's device if the model can be computed there."""
        device = device_of(X)
        if not (device and device.computes_on(X) and DeviceModel.serves(model := self.model_)):
            return self._linear_predictors(X)
        on_device = DeviceModel(model, OnDevice(self._as_model_input(model, X), device))
        return on_device, on_device.linear_predictors()

    @keeps_array_kind
    def decision_function(self, X: Any) -> Floats:
        """The log-odds of `classes_[1]`, or a score for each of several classes."""
        return as_decisions(self._linear_predictors_on_device(X)[1])

    @keeps_array_kind
    def predict(self, X: Any) -> Array:
        """Each row's class."""
        model, scores = self._linear_predictors_on_device(X)
        return model.classes[model.predicted_classes(scores)]

    @keeps_array_kind
    def predict_proba(self, X: Any) -> Floats:
        """Each row's probability of each of `classes_`."""
        model, scores = self._linear_predictors_on_device(X)
        with self._threads():
            return model.probabilities(scores)

    @keeps_array_kind
    def predict_log_proba(self, X: Any) -> Floats:
        """The probabilities' logarithms, finite even where a probability rounds to 0."""
        model, scores = self._linear_predictors_on_device(X)
        return model.log_probabilities(scores)

    def explain(self, X: Any) -> Explanation:
        """Each term's contribution to each row's log-odds, against its training average."""
        model = self.model_
        return model.explain(self._as_model_input(model, X.compute() if is_dask(X) else to_host(X)))

    def score(self, X: Any, y: Any, sample_weight: Any = None) -> float:
        """The share of rows whose class is predicted right."""
        found = in_memory(X, y, sample_weight, stage=self.predict)
        predicted, actual, weights, _ = map(to_dense_host, found)
        return float(accuracy_score(actual, predicted, sample_weight=weights))

    def save(self, path: PathLike) -> None:
        """Write the model as JSON, which `ogive.load` and `ogive predict` open."""
        self.model_.save(path)


class WithColumnImportances(Classifier):
    """An estimator with a `coef_`, whose columns need not be those of X."""

    @abstractmethod
    def _term_sizes(self) -> Iterator[tuple[Sequence[str], Floats]]:
        """Each term's columns, and its size in each score."""

    @property
    def column_importances_(self) -> Floats:
        """For each column of X, the size of its largest term, summed over any classes.

        Where `coef_` has other columns than X, as with text or powers, give scikit-learn's
        selectors `importance_getter="column_importances_"`.
        """
        check_is_fitted(self, "classes_")
        position = {name: j for j, name in enumerate(self._column_names())}
        terms = list(self._term_sizes())
        n_outputs = len(terms[0][1]) if terms else 1
        largest = np.zeros((len(position), n_outputs))
        for columns, size in terms:
            np.maximum.at(largest, [position[name] for name in columns], size)
        if (offset := self._model_fields["offset"]) is not None:
            largest[position[offset]] = largest.max(axis=0)  # the next fit cannot do without it
        return np.asarray(largest.sum(axis=1))
