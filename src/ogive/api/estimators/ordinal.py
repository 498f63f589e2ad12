"""`ogive.OrdinalRegression`: the cumulative link model of ordered classes, as an estimator.

Its `Model` holds a linear predictor for each threshold j, ``η_j = x @ coef - threshold_j``, and the
classes from the lowest up. scikit-learn expects them sorted, so this class reorders the columns of
the probabilities.
"""

import math
from collections.abc import Sequence
from dataclasses import KW_ONLY, dataclass
from typing import Any, ClassVar, NoReturn, Self

import numpy as np

from ogive._util.arrays import Floats
from ogive.api.estimators.base import Classifier, keeps_array_kind
from ogive.api.estimators.logistic import inverse_strength, l1_share, warn_of_separation
from ogive.inference.estimate import maximum_likelihood
from ogive.methods.preparation.request import Penalised
from ogive.methods.preparation.source import Source
from ogive.model.families.links import LOGIT
from ogive.model.model import Model
from ogive.numerics.kernels.threads import threads
from ogive.numerics.optimize.objective import DEFAULT_TOL
from ogive.solve.linear import Solver
from ogive.solve.objectives.costs import MOST_HESSIAN_SIZE


@dataclass(repr=False, eq=False)
class OrdinalRegression(Classifier):
    """Regression of ordered classes: by default, the proportional odds model.

    For each class j but the highest::

        link(P(y <= j)) = threshold_j - x @ coef

    It takes the data that `LogisticRegression` takes and has its objective, in which the thresholds
    are not penalised.

    Parameters
    ----------
    penalty, C, l1_ratio, link, offset, class_weight, tol, max_iter, n_jobs, verbose
        As in `LogisticRegression`.
    order : sequence, optional
        The classes from the lowest up. Numbers are ordered by value, and an ordered pandas or
        polars column by its categories. Other text needs it.

    Attributes
    ----------
    coef_ : array of shape (n_coefficients,)
        One for each of `coef_names_`. A positive one favours higher classes.
    thresholds_ : array of shape (n_classes - 1,)
        The threshold between each class of `order_` and the next.
    order_ : array of shape (n_classes,)
        The classes from the lowest up.
    classes_ : array of shape (n_classes,)
        The classes sorted, as scikit-learn's scorers expect. These are `predict_proba`'s columns.
    coef_names_, n_features_in_, feature_names_in_, n_iter_, history_, converged_, model_
        As for `LogisticRegression`.

    Examples
    --------
    >>> dose = [[1], [2], [3], [4], [5], [6], [7], [8]]
    >>> pain = ["bad", "bad", "mild", "bad", "mild", "none", "mild", "none"]
    >>> OrdinalRegression(order=["none", "mild", "bad"]).fit(dose, pain).predict([[9]]).item()
    'none'
    """

    penalty: str | None = "auto"
    _: KW_ONLY
    C: float = 1.0
    l1_ratio: float | None = 0.0
    order: Sequence[Any] | None = None
    link: str = LOGIT.name
    offset: str | None = None
    tol: float = DEFAULT_TOL
    max_iter: int = Solver.max_iter
    threshold: ClassVar[float] = 0.5  # type: ignore[misc]

    def fit(self, X: Any, y: Any, sample_weight: Any = None) -> Self:
        """Fit the model. Without a penalty, it warns if the classes are separated.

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
        self
            The fitted estimator.
        """
        C = inverse_strength(self.penalty, self.C)
        method = Penalised(C, l1_share(self.penalty, self.l1_ratio))
        solver = Solver("auto", self.tol, self.max_iter)
        order = _declared_order(y) if self.order is None else self.order
        request = self._request(method, solver, multiclass="ordinal", order=order, link=self.link)
        problem, _ = self._fit(request, X, y, sample_weight)

        may_be_separated = math.isinf(C) and problem.observed_classes.count > 1
        # The check of separation needs the whole Hessian, so a very wide model goes without.
        if may_be_separated and sum(problem.data.shape) <= MOST_HESSIAN_SIZE:
            with threads(self.n_jobs):
                positions = maximum_likelihood(problem.data, True, Solver()).separating
            if positions is not None:
                self._training.forgo_inference("separated")
                # The positions count the intercept's column, which `coef_names_` lacks.
                warn_of_separation([self.coef_names_[j - 1] for j in positions])
        return self

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.classifier_tags.poor_score = True  # on classes that have no order
        return tags

    def _set_fitted_attributes(self, model: Model, source: Source, is_named: bool) -> None:
        super()._set_fitted_attributes(model, source, is_named)
        self.order_ = model.classes
        self.classes_ = np.sort(model.classes)
        coef = model.layers[0]  # a row for each threshold, all with the same slopes
        self.coef_ = coef[0, 1:].copy()
        self.thresholds_ = -coef[:, 0]

    @property
    def coef_names_(self) -> list[str]:
        """The name of each of `coef_`."""
        return self.model_.features.labels()[1:]

    def _layers(self) -> list[Floats]:
        slopes = np.tile(self.coef_, (len(self.thresholds_), 1))
        return [np.column_stack([-self.thresholds_, slopes])]

    def _model(self, layers: list[Floats]) -> Model:
        """Build the model with its classes in their order, not sorted as in `classes_`."""
        return Model(**self._model_fields, layers=layers)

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
            The columns are in the order of `classes_`, not of `order_`.
        """
        model, eta = self._linear_predictors(X)
        return model.log_probabilities(eta)[:, np.argsort(self.order_)]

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
            The columns are in the order of `classes_`, not of `order_`.
        """
        model, eta = self._linear_predictors(X)
        return model.probabilities(eta)[:, np.argsort(self.order_)]

    @property
    def decision_function(self) -> NoReturn:
        """Not available: use `model_.decision_function`.

        It has a column for each threshold, which scikit-learn would take for the classes' columns.
        """
        raise AttributeError("Use model_.decision_function for each threshold's linear predictor.")


def _declared_order(y: Any) -> list[Any] | None:
    """The categories of y, if it is an ordered pandas categorical or a polars Enum."""
    dtype = getattr(y, "dtype", None)
    is_ordered = getattr(dtype, "ordered", False) or type(dtype).__name__ == "Enum"
    return dtype.categories.to_list() if is_ordered else None  # type: ignore[union-attr]
