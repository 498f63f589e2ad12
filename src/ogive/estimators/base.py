"""What the estimators share: reading X, and predicting through a `Model`."""

import warnings
from abc import abstractmethod
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any

import numpy as np
from scipy.sparse import issparse
from sklearn.base import BaseEstimator, ClassifierMixin
from sklearn.exceptions import ConvergenceWarning
from sklearn.utils.validation import check_array, check_is_fitted

from ogive import progress
from ogive.arrays import Array, Floats, Ints
from ogive.checks import require_threshold
from ogive.design import Design
from ogive.errors import InputError
from ogive.estimators.targets import encode_labels, row_weights
from ogive.files import PathLike
from ogive.fitting.linear import Fit, Solver
from ogive.kernels.threads import threads
from ogive.model import Model
from ogive.model.explain import Explanation, explain
from ogive.model.model import scored
from ogive.objectives import Dataset
from ogive.tables import Numbers, Table, frame_table, is_frame, matrix_table
from ogive.terms import Features, Matrix, Terms
from ogive.terms.columns import column_terms
from ogive.terms.matrix import matrix_design
from ogive.terms.polynomial import with_powers


@dataclass
class Training:
    """The arguments of `fit`, checked. `source` is a table, or a matrix of numbers."""

    source: Any
    classes: Array
    labels: Ints
    weights: Floats | None

    def features(
        self, all_levels: bool, degree: int = 1, interactions: bool = True
    ) -> tuple[Features, Design]:
        """A term for each column, with any powers, and their design."""
        table = self.source
        if not isinstance(table, Table):
            matrix = Matrix(table.shape[1])
            if degree == 1:
                return matrix, matrix_design(table)
            if issparse(table):
                raise InputError(
                    "degree would make a sparse X dense. Pass X.toarray() if that fits in memory, "
                    "or expand X with scikit-learn's PolynomialFeatures."
                )
            table = matrix_table(table, matrix.columns())
        columns = {name: table.column(name) for name in table.names}
        for name, cells in columns.items():
            if isinstance(cells, Numbers):
                refuse_gaps(table, name, cells.values)
        terms = column_terms(
            columns, self.weights, all_levels=all_levels, fill_numbers=False, fill_levels=True
        )
        terms = with_powers(terms, degree, interactions, len(table))
        return terms, terms.design(terms.read(table))

    def dataset(self, design: Design) -> Dataset:
        """The rows under a design."""
        return Dataset(design, self.labels, len(self.classes), self.weights)


def refuse_gaps(table: Table, name: str, values: Floats) -> None:
    """Refuse a numeric column with NaN."""
    if np.isnan(values.min()):
        row = int(np.isnan(values).argmax())
        raise InputError(
            f"X contains NaN in column {name!r} ({table.where(row)}). Drop or fill such values "
            "first, or use ogive.fit, which handles gaps."
        )


def _checked_matrix(X: Any, estimator: BaseEstimator) -> Any:
    if type(X) is np.ndarray and X.ndim == 2 and X.size and X.dtype.kind == "f":
        return X
    if issparse(X) and X.format == "csr" and X.ndim == 2 and all(X.shape) and X.dtype.kind == "f":
        return X
    dtypes = [np.float64, np.float32]
    return check_array(X, "csr", dtype=dtypes, ensure_all_finite=False, estimator=estimator)


class Classifier(ClassifierMixin, BaseEstimator):  # type: ignore[misc]
    """A scikit-learn classifier whose fitted state is an ogive model."""

    class_weight: Any
    threshold: float
    n_jobs: int | None
    verbose: int

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.sparse = getattr(self, "degree", 1) == 1
        return tags

    @abstractmethod
    def _model(self) -> Model:
        """The model that the fitted attributes describe."""

    @property
    def model_(self) -> Model:
        """The fitted model, as `ogive.load` would return it."""
        check_is_fitted(self, "classes_")
        return self._model()

    @contextmanager
    def _fitting(self, X: Any, y: Any, sample_weight: Any) -> Iterator[Training]:
        """Check the arguments. The attributes that describe them are set if the fit succeeds."""
        source: Any = frame_table(X) if is_frame(X) else _checked_matrix(X, self)
        named = isinstance(source, Table)
        n_rows, n_columns = (len(source), len(source.names)) if named else source.shape
        if not (n_rows and n_columns):
            raise InputError(f"X is empty: it has {n_rows} rows and {n_columns} columns.")
        classes, labels = encode_labels(y, n_rows)
        require_threshold(self.threshold, len(classes))
        weights = row_weights(sample_weight, self.class_weight, classes, labels)
        training = Training(source, classes, labels, weights)
        with threads(self.n_jobs), progress.reporting_to(print if self.verbose else None):
            yield training
        self._describe(training, getattr(y, "name", None))

    def _describe(self, training: Training, target: object) -> None:
        source, self.classes_ = training.source, training.classes
        self._target = target if isinstance(target, str) else None
        self.n_features_in_ = len(source.names) if isinstance(source, Table) else source.shape[1]
        if isinstance(source, Table):
            self.feature_names_in_ = np.array(source.names, dtype=object)
        elif hasattr(self, "feature_names_in_"):
            del self.feature_names_in_

    def _record(self, fit: Fit, solver: Solver) -> None:
        self.n_iter_: Ints = np.array([fit.iterations], dtype=np.int32)
        self.history_, self.converged_ = np.array(fit.history), fit.converged
        if not fit.converged:
            warnings.warn(fit.shortfall(solver), ConvergenceWarning, stacklevel=3)

    def _scored(self, X: Any) -> tuple[Model, Floats]:
        if not hasattr(self, "classes_"):
            check_is_fitted(self, "classes_")
        model = self._model()
        if is_frame(X) and hasattr(self, "feature_names_in_"):
            X = frame_table(X)
        elif isinstance(model.features, Terms) and model.features.categories:
            X = model.table(X)
        else:
            X = _checked_matrix(X, self)
            if X.shape[1] != getattr(self, "n_features_in_", X.shape[1]):
                raise InputError(
                    f"X has {X.shape[1]} features, but {type(self).__name__} is expecting "
                    f"{self.n_features_in_} features as input."
                )
        with threads(self.n_jobs):
            scores = model.decision_function(X)
        if np.isnan(scores.sum()):
            table = model.table(X)
            for number in model.terms.numbers:
                if number.fill is None:
                    refuse_gaps(table, number.column, number.read(table))
            place = table.where(int(scored(scores).argmin()))
            raise InputError(f"The terms overflow in {place} of X.")
        return model, scores

    def decision_function(self, X: Any) -> Floats:
        """The log-odds of `classes_[1]`, or a score for each of several classes."""
        return self._scored(X)[1]

    def predict(self, X: Any) -> Array:
        """Each row's class."""
        model, scores = self._scored(X)
        return model.classes[model.choices(scores)]

    def predict_proba(self, X: Any) -> Floats:
        """Each row's probability of each of `classes_`."""
        model, scores = self._scored(X)
        with threads(self.n_jobs):
            return model.probabilities(scores)

    def predict_log_proba(self, X: Any) -> Floats:
        """The probabilities' logarithms, finite even where a probability rounds to 0."""
        model, scores = self._scored(X)
        return model.log_probabilities(scores)

    def explain(self, X: Any) -> Explanation:
        """Each term's contribution to each row's log-odds, against its training average."""
        return explain(self.model_, X)

    def save(self, path: PathLike) -> None:
        """Write the model as JSON, which `ogive.load` and `ogive predict` open."""
        self.model_.save(path)
