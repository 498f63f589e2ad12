"""`ogive.OrdinalRegression`."""

import math
from collections.abc import Sequence
from dataclasses import KW_ONLY, dataclass
from typing import Any, ClassVar, NoReturn, Self

import numpy as np

from ogive._util.arrays import Floats
from ogive._util.checks import require_number
from ogive.api.estimators.base import Classifier, keeps_array_kind
from ogive.api.estimators.logistic import l1_share, warn_of_separation, warn_overruled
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
    """Ordered classes, with link(P(y <= j)) = threshold_j - x @ coef: proportional odds by default.

    It takes what `LogisticRegression` takes, and has its objective, with free thresholds.

    Parameters
    ----------
    penalty, C, l1_ratio, link, offset, class_weight, tol, max_iter, n_jobs, verbose
        As in `LogisticRegression`.
    order : sequence, optional
        The classes from the lowest up. Numbers are ordered by value, and an ordered pandas or
        polars column by its categories. Other text needs it.

    Attributes
    ----------
    coef_ : array
        One for each of `coef_names_`. A positive one favours higher classes.
    thresholds_ : array
        Between each class of `order_` and the next.
    order_ : array
        The classes from the lowest up.
    classes_ : array
        The same, sorted as scikit-learn's scorers expect. These are `predict_proba`'s columns.
    model_ : Model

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
        """Fit to an array, a sparse matrix or a table."""
        require_number("C", self.C, 0, above=True)
        C = math.inf if self.penalty is None else self.C
        if self.C not in (C, 1.0):
            warn_overruled(self.penalty, "C", self.C)
        method, solver = (
            Penalised(C, l1_share(self.penalty, self.l1_ratio)),
            Solver("auto", self.tol, self.max_iter),
        )
        order = _declared_order(y) if self.order is None else self.order
        problem, _ = self._fit(
            self._request(method, solver, multiclass="ordinal", order=order, link=self.link),
            X,
            y,
            sample_weight,
        )
        if (
            math.isinf(C)
            and problem.observed_classes.count > 1
            and sum(problem.data.shape) <= MOST_HESSIAN_SIZE
        ):
            with threads(self.n_jobs):
                places = maximum_likelihood(problem.data, True, Solver()).separating
            if places is not None:
                warn_of_separation([self.coef_names_[j - 1] for j in places])
        return self

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.classifier_tags.poor_score = True  # on classes that have no order
        return tags

    def _set_fitted_attributes(self, model: Model, source: Source, is_named: bool) -> None:
        super()._set_fitted_attributes(model, source, is_named)
        self.order_, self.classes_ = model.classes, np.sort(model.classes)
        self.coef_, self.thresholds_ = model.layers[0][0, 1:].copy(), -model.layers[0][:, 0]

    @property
    def coef_names_(self) -> list[str]:
        """The name of each of `coef_`."""
        return self.model_.features.labels()[1:]

    def _layers(self) -> list[Floats]:
        return [
            np.column_stack([-self.thresholds_, np.tile(self.coef_, (len(self.thresholds_), 1))])
        ]

    def _model(self, layers: list[Floats]) -> Model:
        return Model(**self._model_fields, layers=layers)

    @keeps_array_kind
    def predict_log_proba(self, X: Any) -> Floats:
        """The probabilities' logarithms, finite even where a probability rounds to 0."""
        model, scores = self._linear_predictors(X)
        return model.log_probabilities(scores)[:, np.argsort(self.order_)]

    @keeps_array_kind
    def predict_proba(self, X: Any) -> Floats:
        """Each row's probability of each of `classes_`."""
        model, scores = self._linear_predictors(X)
        return model.probabilities(scores)[:, np.argsort(self.order_)]

    @property
    def decision_function(self) -> NoReturn:
        """It has none: scikit-learn would take the thresholds' scores for those of classes."""
        raise AttributeError("Use model_.decision_function for the score at each threshold.")


def _declared_order(y: Any) -> list[Any] | None:
    kind = getattr(y, "dtype", None)
    is_ordered = getattr(kind, "ordered", False) or type(kind).__name__ == "Enum"
    return kind.categories.to_list() if is_ordered else None  # type: ignore[union-attr]
