"""`Classifier`, the base class of every estimator.

To fit, a subclass turns its parameters into a `FitRequest`, which says what to fit and how, and
calls `_fit`. That reads the training rows into a `Source`, joins the two in a `Problem`, solves it
and sets the common attributes. To predict, the estimator rebuilds a `Model` from its attributes on
each call, so that a changed `coef_` or `threshold` takes effect, as it does in scikit-learn.

The estimators are dataclasses: their fields are the parameters that `get_params` finds.
"""

from abc import abstractmethod
from collections.abc import Callable, Iterator, Sequence
from contextlib import AbstractContextManager, contextmanager, nullcontext
from dataclasses import dataclass, replace
from functools import partial, wraps
from typing import TYPE_CHECKING, Any, cast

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
from ogive._util.lazy import after_import
from ogive.api.estimators import arguments
from ogive.api.estimators.arguments import checked_matrix, has_names
from ogive.api.estimators.dask_data import dask_source, in_memory, predict_lazily
from ogive.api.estimators.device import DeviceModel
from ogive.api.estimators.training import Training
from ogive.inference.results import Fit
from ogive.methods.dispatch import solve
from ogive.methods.preparation.given_terms import refuse_missing
from ogive.methods.preparation.observations import Roles
from ogive.methods.preparation.problem import Problem, build_problem
from ogive.methods.preparation.request import FitRequest, Method, Penalised, TermSearch
from ogive.methods.preparation.row_groups import cell_values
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

if TYPE_CHECKING:
    from ogive.api.results_view import Summary


def keeps_array_kind(method: Callable[[Any, Any], Array]) -> Callable[[Any, Any], Any]:
    """Decorate a method of prediction, so that it returns the kind of array that X is.

    A Dask collection gets a lazy Dask array, and an array on a GPU gets one on that GPU.
    """

    @wraps(method)
    def predict(self: Any, X: Any) -> Any:
        if is_dask(X):
            check_is_fitted(self, "classes_")
            return predict_lazily(self, method.__name__, X)
        device = device_of(X)
        if device is None:
            return method(self, X)
        with device.active():
            predictions = method(self, X)
        if method.__name__ == "predict" and not device.holds(self.classes_):
            return predictions  # labels such as text stay on the host
        return device.deliver(predictions)

    return predict


def _what_needs_names(request: FitRequest, roles: Roles) -> str | None:
    """Name, for a message, what needs X as a table of named columns. None if nothing does."""
    if request.builds_own_terms:
        return "The term search" if isinstance(request.method, TermSearch) else "A scorecard"
    if request.degree > 1:
        return "degree"
    return None if roles.offset is None else "offset"


def _training_ranges(terms: Terms, source: Source) -> Baseline:
    """The baseline of an estimator, which has only each number's range in the training rows."""
    encoders = terms.number.values()
    has_stand_ins = any(number.special or number.fill is not None for number in encoders)
    if source.is_streamed or terms.dates or has_stand_ins:
        return Baseline.of_ranges(terms, source.summaries)
    columns = source.rows.typed(dict.fromkeys(terms.number, False))
    return Baseline.of_numbers({name: cell_values(cells) for name, cells in columns.items()})


def _register_with_skl2onnx(estimator_class: type) -> None:
    from ogive.export.onnx.skl2onnx_converter import register

    register(estimator_class)


@dataclass(repr=False, eq=False, kw_only=True)
class Classifier(ClassifierMixin, BaseEstimator):  # type: ignore[misc]
    """A scikit-learn classifier whose fitted state is an ogive `Model`.

    A subclass writes `fit`, which calls `_fit`, and `_layers`, which reads the coefficients back
    from its attributes. `LogisticRegression` documents the parameters that are declared here.
    """

    threshold: float = 0.5
    class_weight: Any = None
    n_jobs: int | None = None
    verbose: int = 0

    def __init_subclass__(cls, **keywords: Any) -> None:
        super().__init_subclass__(**keywords)
        # skl2onnx knows a classifier's options only by its class, and has no entry points.
        after_import("skl2onnx", partial(_register_with_skl2onnx, cls))

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.sparse = getattr(self, "degree", 1) == 1
        return tags

    @abstractmethod
    def _layers(self) -> list[Floats]:
        """The coefficients in the fitted attributes, as `Model.layers`: intercepts in column 0."""

    def _model(self, layers: list[Floats]) -> Model:
        """Build the model with these coefficients, and the present `classes_` and `threshold`."""
        current: dict[str, Any] = {"classes": self.classes_, "threshold": self.threshold}
        return Model(**self._model_fields | current, layers=layers)

    @property
    def model_(self) -> Model:
        """The fitted model, as `ogive.load` would return it."""
        check_is_fitted(self, "classes_")
        return self._model(self._layers())

    def _request(self, method: Method, solver: Solver, **fields: Any) -> FitRequest:
        """Make the `FitRequest`, from the common parameters and a subclass's `fields`."""
        return FitRequest(
            method, solver, threshold=self.threshold, class_weight=self.class_weight, **fields
        )

    @contextmanager
    def _built_problem(
        self, request: FitRequest, X: Any, y: Any, sample_weight: Any, groups: Any = None
    ) -> Iterator[Problem]:
        """Turn the arguments of `fit` into a `Problem`.

        Solve it inside the `with` block, where `n_jobs` and `verbose` apply.
        """
        target = getattr(y, "name", None)
        # A Dask array has a name too, but only an internal one.
        is_named = isinstance(target, str) and not hasattr(y, "numblocks")
        roles = Roles(target if is_named else None, offset=getattr(self, "offset", None))
        needs_names = _what_needs_names(request, roles)
        # Only a penalised linear model is fitted partition by partition. Others gather the rows.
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
        """Fit, set the attributes that all estimators have, and warn if it did not converge."""
        with self._built_problem(request, X, y, sample_weight, groups) as problem:
            fit = solve(problem)
        self._set_fitted_attributes(fit.model, problem.source, has_names(X))
        solution = cast(Solution, fit.solution)
        self.n_iter_: Ints = np.array([solution.iterations], dtype=np.int32)
        self.history_ = np.array(solution.history)
        self.converged_ = solution.converged
        self._training = Training(problem, fit)
        if not solution.converged:
            shortfall = request.solver.shortfall(solution.history)
            warn(str(shortfall), ConvergenceWarning)
        return problem, fit

    def _set_fitted_attributes(self, model: Model, source: Source, is_named: bool) -> None:
        """Store a fitted model. `is_named` says whether X was a data frame.

        All but its coefficients go in `_model_fields`. A subclass stores those as public
        attributes.
        """
        features = model.features
        # A matrix, or a frame that is read as one, is spared the pass that finds each column's
        # training range, against which drift is measured.
        if isinstance(features, Terms) and source.rows.table.as_matrix(source.columns) is None:
            model = replace(model, baseline=_training_ranges(features, source))
        self._model_fields = {
            name: value for name, value in vars(model).items() if name != "layers"
        }
        self.classes_ = model.classes
        names = source.rows.table.names if isinstance(model.features, Terms) else None
        self.n_features_in_ = len(names) if names else model.features.width - 1
        if is_named:
            self.feature_names_in_ = np.array(names, dtype=object)
        elif hasattr(self, "feature_names_in_"):
            del self.feature_names_in_

    def _threads(self) -> AbstractContextManager[None]:
        """Limit a prediction to `n_jobs` threads, if given. Otherwise the model sets any limit."""
        return nullcontext() if self.n_jobs is None else threads(self.n_jobs)

    def _as_model_input(self, model: Model, X: Any) -> Any:
        """Turn X into what the model predicts from: a table, a path, or a bare matrix.

        Columns are matched by name if both X and the training data have names, and otherwise by
        position.
        """
        is_named = hasattr(self, "feature_names_in_")
        # A plain dict is tested first, since one sparse format is a kind of dict.
        if type(X) is dict or not (type(X) is np.ndarray or issparse(X)):
            if is_row(X):
                by_name = is_named or isinstance(X, dict) or "x0" in X
                X = row_columns(X) if by_name else X.to_numpy()[None]
            if isinstance(X, dict) or (is_named and is_frame(X)):
                return frame_table(X)
            if is_path(X):
                return X
            X = collected(X)

        # From here on, columns go by position.
        features = model.features
        reads_text = isinstance(features, Terms) and not all(
            encoder.reads_numbers for encoder in features.encoders
        )
        if reads_text:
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
        if isinstance(features, Matrix):
            return X

        X = X.toarray() if issparse(X) else to_host(X)
        names = self._column_names()
        if X.dtype.kind == "U":  # NumPy has turned its numbers into text, so read them again
            return read_table(dict(zip(names, X.T.tolist(), strict=True)))
        return matrix_table(X, names)

    def _column_names(self) -> list[str]:
        """The names of X's columns, which for an array are x0, x1 and so on."""
        if hasattr(self, "feature_names_in_"):
            return list(self.feature_names_in_)
        return Matrix(self.n_features_in_).columns()

    def _linear_predictors(self, X: Any) -> tuple[Model, Floats]:
        """Return the model and X's linear predictors, of shape (n_rows, n_linear_predictors).

        Where a `Model` gives NaN for a row that it cannot predict, this raises InputError.
        """
        if not hasattr(self, "classes_"):  # the check itself is slow beside one row's prediction
            check_is_fitted(self, "classes_")
        model = self._model(self._layers())
        X = self._as_model_input(model, X)
        with self._threads():
            eta = model.linear_predictors(X)
        if np.isnan(eta.sum()):
            # The cause is a missing value that the model does not fill, or else an overflow.
            table = model.table(X)
            unfilled = [
                number.column for number in model.terms.number.values() if number.fill is None
            ]
            for name in unfilled + ([model.offset] if model.offset else []):
                refuse_missing(table, name)
            row = table.where(int(has_prediction(eta).argmin()))
            raise InputError(f"The terms overflow in {row} of X.")
        return model, eta

    def _linear_predictors_on_device(self, X: Any) -> tuple[Model | DeviceModel, Any]:
        """`_linear_predictors`, but computed and left on X's GPU where the model allows that."""
        device = device_of(X)
        if device and device.computes_on(X):
            model = self.model_
            if DeviceModel.supports(model):
                on_device = DeviceModel(model, OnDevice(self._as_model_input(model, X), device))
                return on_device, on_device.linear_predictors()
        return self._linear_predictors(X)

    @keeps_array_kind
    def decision_function(self, X: Any) -> Floats:
        """Compute each row's linear predictor: under a logit, the log-odds of `classes_[1]`.

        Parameters
        ----------
        X : array, sparse matrix or data frame of shape (n_rows, n_columns)
            Rows with the columns that `fit` was given.

        Returns
        -------
        array of shape (n_rows,) or (n_rows, n_classes)
            A vector for two classes, and otherwise a column for each class.
        """
        return as_decisions(self._linear_predictors_on_device(X)[1])

    @keeps_array_kind
    def predict(self, X: Any) -> Array:
        """Predict each row's class.

        Parameters
        ----------
        X : array, sparse matrix or data frame of shape (n_rows, n_columns)
            Rows with the columns that `fit` was given.

        Returns
        -------
        array of shape (n_rows,)
            The likeliest of `classes_`. Of two, it is `classes_[1]` from `threshold` up.
        """
        model, eta = self._linear_predictors_on_device(X)
        return model.classes[model.predicted_classes(eta)]

    @keeps_array_kind
    def predict_proba(self, X: Any) -> Floats:
        """Predict each row's probability of each class.

        Parameters
        ----------
        X : array, sparse matrix or data frame of shape (n_rows, n_columns)
            Rows with the columns that `fit` was given.

        Returns
        -------
        array of shape (n_rows, n_classes)
            The columns are in the order of `classes_`.
        """
        model, eta = self._linear_predictors_on_device(X)
        with self._threads():
            return model.probabilities(eta)

    @keeps_array_kind
    def predict_log_proba(self, X: Any) -> Floats:
        """Predict each row's log-probabilities, finite even where a probability rounds to 0.

        Parameters
        ----------
        X : array, sparse matrix or data frame of shape (n_rows, n_columns)
            Rows with the columns that `fit` was given.

        Returns
        -------
        array of shape (n_rows, n_classes)
            The columns are in the order of `classes_`.
        """
        model, eta = self._linear_predictors_on_device(X)
        return model.log_probabilities(eta)

    def explain(self, X: Any) -> Explanation:
        """Split each row's linear predictor among the terms.

        Parameters
        ----------
        X : array, sparse matrix or data frame of shape (n_rows, n_columns)
            Rows with the columns that `fit` was given.

        Returns
        -------
        Explanation
            Each term's contribution to each row, against its average over the training rows.
        """
        model = self.model_
        return model.explain(self._as_model_input(model, X.compute() if is_dask(X) else to_host(X)))

    def score(self, X: Any, y: Any, sample_weight: Any = None) -> float:
        """Compute the accuracy: the share of rows whose class is predicted rightly.

        Parameters
        ----------
        X : array, sparse matrix or data frame of shape (n_rows, n_columns)
            The predictors.
        y : array of shape (n_rows,)
            Each row's class.
        sample_weight : array of shape (n_rows,), optional
            Each row's weight. A whole number counts the row that many times.

        Returns
        -------
        float
            From 0 to 1.
        """
        # Dask's partitions are predicted where they are, so that only the labels are gathered.
        gathered = in_memory(X, y, sample_weight, transform=self.predict)
        predicted, actual, weights, _ = map(to_dense_host, gathered)
        return float(accuracy_score(actual, predicted, sample_weight=weights))

    def summary(self) -> "Summary":
        """Describe the fit, with its coefficients, the terms that it found, or its points.

        Without a penalty the coefficients have standard errors, Wald intervals and p-values, and
        three or more classes are each compared with the first. Those are computed when first
        needed. Until then the estimator refers to its training data, which a pickle never holds.

        Returns
        -------
        str
            The text, which a notebook shows as tables.
        """
        from ogive.api.results_view import Summary
        from ogive.report.sections import estimator_summary

        check_is_fitted(self, "_training")
        with self._threads():
            return Summary.of(estimator_summary(*self._training.report(self.model_)))

    def save(self, path: PathLike) -> None:
        """Save the model, for `ogive.load` and ``ogive predict``.

        Parameters
        ----------
        path : path
            The JSON file to write.
        """
        self.model_.save(path)


class WithColumnImportances(Classifier):
    """An estimator that gives scikit-learn's feature selectors an importance for each column.

    They go by `coef_` otherwise, whose columns need not be those of X.
    """

    @abstractmethod
    def _term_sizes(self) -> Iterator[tuple[Sequence[str], Floats]]:
        """Yield each term's columns of X, and its size in each linear predictor."""

    @property
    def column_importances_(self) -> Floats:
        """For each column of X, the size of its largest term, summed over any classes.

        It has shape (n_features_in_,).

        Where `coef_` has other columns than X, as with text or powers, give scikit-learn's
        selectors `importance_getter="column_importances_"`.
        """
        check_is_fitted(self, "classes_")
        position = {name: j for j, name in enumerate(self._column_names())}
        terms = list(self._term_sizes())
        n_linear_predictors = len(terms[0][1]) if terms else 1
        largest = np.zeros((len(position), n_linear_predictors))
        for columns, size in terms:
            np.maximum.at(largest, [position[name] for name in columns], size)
        offset = self._model_fields["offset"]
        if offset is not None:
            largest[position[offset]] = largest.max(axis=0)  # the next fit cannot do without it
        return np.asarray(largest.sum(axis=1))
