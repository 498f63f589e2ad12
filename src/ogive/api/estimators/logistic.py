"""`ogive.LogisticRegression`."""

import math
from dataclasses import KW_ONLY, dataclass
from typing import Any, Self

import numpy as np

from ogive._util.arrays import Floats
from ogive._util.checks import require_flag, require_number
from ogive._util.errors import SeparationWarning, warn
from ogive.api.estimators.linear import Linear, l1_share, warn_overruled
from ogive.inference.estimate import separating_places
from ogive.methods.preparation.problem import Problem
from ogive.methods.preparation.request import Penalised
from ogive.numerics.kernels.threads import threads
from ogive.tables.formatting import listed


@dataclass(repr=False, eq=False)
class LogisticRegression(Linear):
    """Logistic regression that reaches the optimum on the columns as they are.

    It minimises scikit-learn's objective, with a free intercept::

        sum(weight * log_loss) + (l1_ratio * sum(|w|) + (1 - l1_ratio) / 2 * sum(w ** 2)) / C

    `X` is an array, a SciPy sparse matrix, or a pandas, polars or Arrow table. Text and
    categorical columns become indicators: every level under a penalty, and all but the first
    without one. Tables are matched by column name when predicting.

    Parameters
    ----------
    penalty : "auto", "l1", "l2", "elasticnet" or None
        Another spelling of `l1_ratio` 1 or 0, and of `C=inf`. If given, it decides, with a
        warning where it overrules them.
    C : float
        The inverse strength of the penalty; `inf` for none.
    l1_ratio : float
        The lasso's share of the penalty, from 0 (ridge) to 1. Its zeros are exact.
    fit_intercept : bool
    offset : str, optional
        A column of X to add to the linear predictor. Let no scaler change it. An array's columns
        are called x0, x1 and so on.
    class_weight : dict or "balanced", optional
        Multiplies each row's weight. "balanced" gives every class the same total weight.
    solver : "auto", "newton", "lbfgs", "bfgs", "scg" or "gd"
        scikit-learn's other names mean "auto". An L1 penalty needs "auto" or "newton".
    tol : float
        A bound on the objective's estimated relative distance from its minimum. The default's
        accuracy is always reached, so a larger value changes nothing.
    max_iter : int
        A fit that stops here warns, and has `converged_` false.
    learning_rate : float, optional
        A fixed step for "gd", on the mean objective over standardised columns.
    multiclass : "softmax" or "ovr"
        One joint model, or one for each class against the rest.
    link : str
        As in `ogive.fit`. With three or more classes, any but the default needs "ovr".
    degree : int
        Adds powers of the numeric columns up to this degree.
    interactions : bool
        Whether `degree` adds their products too.
    threshold : float
        With two classes, `predict` gives `classes_[1]` from this probability up.
    warm_start : bool
        Start from the last fit's coefficients.
    n_jobs : int, optional
        The number of threads; all usable cores by default. It never changes a result.
    verbose : int
        Print the objective at each iteration.
    random_state, dual, intercept_scaling
        Taken so that scikit-learn programs run. They steer its solvers, not the optimum.

    Attributes
    ----------
    coef_, intercept_ : arrays
        One row for two classes, and otherwise one for each. `coef_names_` names the columns.
    column_importances_ : array
        For each column of X, the size of its slope, or of the gap between its furthest levels.
        `SelectFromModel` and `RFE` go by these.
    classes_ : array
    history_ : array
        The objective at the start and after each of the `n_iter_` iterations.
    converged_ : bool
        Whether the objective is proved to be within a relative 1e-6 of its minimum.
    model_ : Model

    Examples
    --------
    >>> from sklearn.datasets import load_breast_cancer
    >>> X, y = load_breast_cancer(return_X_y=True)
    >>> round(LogisticRegression().fit(X, y).score(X, y), 3)
    0.958
    """

    penalty: str | None = "auto"
    _: KW_ONLY
    C: float = 1.0
    l1_ratio: float | None = 0.0
    learning_rate: float | None = None
    warm_start: bool = False

    def fit(self, X: Any, y: Any, sample_weight: Any = None) -> Self:
        """Fit to an array, a sparse matrix or a table."""
        require_number("C", self.C, 0, above=True)
        require_flag("warm_start", self.warm_start)
        C = math.inf if self.penalty is None else self.C
        if self.C not in (C, 1.0):
            warn_overruled(self.penalty, "C", self.C)
        start = self._layers()[0] if self.warm_start and hasattr(self, "coef_") else None
        method = Penalised(C, l1_share(self.penalty, self.l1_ratio), start)
        problem, fit = self._fit(self._linear_spec(method, self.learning_rate), X, y, sample_weight)
        if math.isinf(C) and fit.solution and problem.observed_classes.count > 1:
            with threads(self.n_jobs):
                terms = _separating_terms(problem, fit.solution.coef)
            if terms is not None:
                warn_of_separation(terms)
        return self


def _separating_terms(problem: Problem, coef: Floats) -> list[str] | None:
    parts, labels = problem.data.parts(), problem.model_spec.features.labels()
    by_part = zip(parts, np.split(coef, len(parts)), strict=True)
    found = [separating_places(part, problem.request.fit_intercept, own) for part, own in by_part]
    places = [some for some in found if some is not None]
    return [labels[j] for j in np.unique(np.concatenate(places))] if places else None


def warn_of_separation(terms: list[str]) -> None:
    """Say that an unpenalised estimate does not exist, because of any of some terms."""
    cause = f" by {listed(terms, 10)}" if terms else ""
    warn(
        f"The classes are separated{cause}, so without a penalty the coefficients grow for ever, "
        "and these are only where the solver stopped. Use a finite C, or ogive.fit for a finite "
        "estimate.",
        SeparationWarning,
    )
