"""`ogive.LogisticRegression`."""

import math
from typing import Any, Literal, Self

import numpy as np

from ogive.arrays import Floats
from ogive.checks import require_choice, require_count, require_number
from ogive.estimators.base import Classifier
from ogive.fitting.linear import Solver, fit_linear
from ogive.model import Model
from ogive.objectives import Penalty
from ogive.optimize import DEFAULT_TOL

_SCIKIT_LEARN_SOLVERS = ("liblinear", "newton-cg", "newton-cholesky", "sag", "saga")


class LogisticRegression(Classifier):
    """Logistic regression that reaches the optimum on the columns as they are."""

    def __init__(
        self,
        penalty: str | None = "auto",
        *,
        C: float = 1.0,
        l1_ratio: float | None = 0.0,
        fit_intercept: bool = True,
        class_weight: Any = None,
        solver: str = "auto",
        tol: float = DEFAULT_TOL,
        max_iter: int = Solver.max_iter,
        learning_rate: float | None = None,
        multiclass: Literal["softmax", "ovr"] = "softmax",
        degree: int = 1,
        interactions: bool = True,
        threshold: float = 0.5,
        warm_start: bool = False,
        n_jobs: int | None = None,
        verbose: int = 0,
        random_state: Any = None,
    ) -> None:
        self.penalty = penalty
        self.C = C
        self.l1_ratio = l1_ratio
        self.fit_intercept = fit_intercept
        self.class_weight = class_weight
        self.solver = solver
        self.tol = tol
        self.max_iter = max_iter
        self.learning_rate = learning_rate
        self.multiclass = multiclass
        self.degree = degree
        self.interactions = interactions
        self.threshold = threshold
        self.warm_start = warm_start
        self.n_jobs = n_jobs
        self.verbose = verbose
        self.random_state = random_state

    def fit(self, X: Any, y: Any, sample_weight: Any = None) -> Self:
        """Fit to an array or a table."""
        require_number("C", self.C, 0, above=True)
        require_choice("fit_intercept", self.fit_intercept, [True, False])
        require_choice("interactions", self.interactions, [True, False])
        require_choice("multiclass", self.multiclass, ["softmax", "ovr"])
        require_count("degree", self.degree, 1)
        C = math.inf if self.penalty is None else self.C
        name = "auto" if self.solver in _SCIKIT_LEARN_SOLVERS else self.solver
        solver = Solver(name, self.tol, self.max_iter, self.learning_rate)
        with self._fitting(X, y, sample_weight) as training:
            features, design = training.features(math.isfinite(C), self.degree, self.interactions)
            data = training.dataset(design)
            start = self._coefficients() if self.warm_start and hasattr(self, "coef_") else None
            start = start if start is not None and start.shape == data.shape else None
            fit = fit_linear(
                data, Penalty.of(C), solver, self.fit_intercept, start, self.multiclass
            )
        self._features, self._multiclass = features, self.multiclass
        self.coef_, self.intercept_ = fit.coef[:, 1:].copy(), fit.coef[:, 0].copy()
        self._record(fit, solver)
        return self

    @property
    def coef_names_(self) -> list[str]:
        """The name of each column of `coef_`."""
        return self.model_.features.labels()[1:]

    def _coefficients(self) -> Floats:
        return np.column_stack([self.intercept_, self.coef_])

    def _model(self) -> Model:
        return Model(
            self._features,
            self.classes_,
            [self._coefficients()],
            self._target,
            threshold=self.threshold,
            multiclass=self._multiclass,
        )
