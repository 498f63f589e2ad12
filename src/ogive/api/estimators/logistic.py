"""`ogive.LogisticRegression`, and the base class that it shares with `LogisticRegressionCV`.

The base class, `LinearClassifier`, keeps the coefficients in `coef_` and `intercept_`. The
functions read scikit-learn's several ways of spelling a penalty, and warn of separation in a fit
that has none.
"""

import math
from collections.abc import Iterator, Sequence
from dataclasses import KW_ONLY, dataclass
from typing import Any, Final, Literal, Self

import numpy as np
from scipy import sparse
from sklearn.utils.validation import check_is_fitted

from ogive._util.arrays import Floats
from ogive._util.checks import require_choice, require_flag, require_number
from ogive._util.errors import InputError, SeparationWarning, warn
from ogive.api.estimators.base import WithColumnImportances
from ogive.inference.estimate import separating_columns
from ogive.methods.preparation.problem import Problem
from ogive.methods.preparation.request import FitRequest, Method, Penalised
from ogive.methods.preparation.source import Source
from ogive.model.families import family_of
from ogive.model.families.links import LINKS, LOGIT
from ogive.model.model import Model
from ogive.model.terms.matrix import Matrix, small_linear_predictors
from ogive.numerics.kernels.threads import threads
from ogive.numerics.optimize.objective import DEFAULT_TOL
from ogive.solve.linear import Solver
from ogive.tables.formatting import listed

#: ogive lacks these. A solver does not change the objective, so each is taken to mean "auto".
_SCIKIT_LEARN_SOLVERS: Final = ("liblinear", "newton-cg", "newton-cholesky", "sag", "saga")


def l1_share(penalty: str | None, l1_ratio: float | None, default: float = 0.0) -> float:
    """Return the lasso's share of the penalty, from 0 (ridge) to 1, given both of its spellings.

    As in scikit-learn, a named `penalty` decides. It warns if that overrules an `l1_ratio` other
    than the caller's `default`.
    """
    require_choice("penalty", penalty, ["auto", "l1", "l2", "elasticnet", None])
    if l1_ratio is None and penalty == "elasticnet":
        raise InputError("l1_ratio must be specified when penalty is elasticnet.")
    require_number("l1_ratio", l1_ratio or 0.0, 0, 1)
    share = {"l1": 1.0, "l2": 0.0, None: 0.0}.get(penalty, l1_ratio or 0.0)
    if l1_ratio not in (share, default, None):
        _warn_overruled(penalty, "l1_ratio", l1_ratio)
    return share


def inverse_strength(penalty: str | None, C: float) -> float:
    """Return the C to fit with: infinite if `penalty` is None, with a warning if C was set too."""
    require_number("C", C, 0, above=True)
    effective_C = math.inf if penalty is None else C
    if C not in (effective_C, 1.0):
        _warn_overruled(penalty, "C", C)
    return effective_C


def _warn_overruled(penalty: str | None, name: str, value: Any) -> None:
    """Warn that a parameter has no effect, so that a search over it does not seem to try it."""
    warn(f"{name}={value} is ignored, because penalty={penalty!r} decides. Leave one of them out.")


@dataclass(repr=False, eq=False, kw_only=True)
class LinearClassifier(WithColumnImportances):
    """An estimator whose fitted state is `coef_` and `intercept_`.

    They may also be assigned by hand, with `classes_`, as scikit-learn allows. `LogisticRegression`
    documents the parameters.
    """

    fit_intercept: bool = True
    offset: str | None = None
    solver: str = "auto"
    tol: float = DEFAULT_TOL
    max_iter: int = Solver.max_iter
    multiclass: Literal["softmax", "ovr"] = "softmax"
    link: str = LOGIT.name
    degree: int = 1
    interactions: bool = True
    random_state: Any = None
    dual: bool = False
    intercept_scaling: float = 1

    def _linear_request(self, method: Method, learning_rate: float | None = None) -> FitRequest:
        """Make the `FitRequest` for some method, from the parameters of a linear model."""
        if self.multiclass == "ordinal":  # type: ignore[comparison-overlap]
            raise InputError("For ordered classes, use ogive.OrdinalRegression.")
        solver_name = "auto" if self.solver in _SCIKIT_LEARN_SOLVERS else self.solver
        return self._request(
            method,
            Solver(solver_name, self.tol, self.max_iter, learning_rate),
            fit_intercept=self.fit_intercept,
            multiclass=self.multiclass,
            link=self.link,
            degree=self.degree,
            interactions=self.interactions,
        )

    def _set_fitted_attributes(self, model: Model, source: Source, is_named: bool) -> None:
        super()._set_fitted_attributes(model, source, is_named)
        # In Fortran order, one column's coefficients lie together, which suits a sparse X.
        self.coef_ = model.layers[0][:, 1:].copy(order="F")
        self.intercept_ = model.layers[0][:, 0].copy()

    @property
    def coef_names_(self) -> list[str]:
        """The name of each column of `coef_`."""
        return self.model_.features.labels()[1:]

    def _term_sizes(self) -> Iterator[tuple[Sequence[str], Floats]]:
        """A term's size is its widest contrast: a slope, or the range of its levels' effects."""
        coef = self._layers()[0]
        for term, positions in self.model_.terms.placed():
            effects = coef[:, positions]
            yield term.columns(), effects.max(axis=1, initial=0) - effects.min(axis=1, initial=0)

    def _layers(self) -> list[Floats]:
        slopes: Any = self.coef_
        slopes = slopes.toarray() if sparse.issparse(slopes) else np.asarray(slopes)
        coef = np.empty((len(slopes), 1 + slopes.shape[1]), order="F")
        coef[:, 0] = self.intercept_
        coef[:, 1:] = slopes
        return [coef]

    def _model(self, layers: list[Floats]) -> Model:
        if hasattr(self, "_model_fields"):
            return super()._model(layers)
        # The attributes were assigned, not fitted.
        classes = np.asarray(self.classes_)
        features = Matrix(np.shape(self.coef_)[1])
        require_choice("link", self.link, LINKS)
        family = family_of(len(classes), self.multiclass, link=LINKS[self.link])
        return Model(features, classes, family, layers, threshold=self.threshold)

    def _linear_predictors(self, X: Any) -> tuple[Model, Floats]:
        # A shortcut for a few rows of a matrix, which cost less to predict than it would to join
        # `coef_` and `intercept_` into a layer.
        slopes = vars(self).get("coef_")
        if type(slopes) is np.ndarray and hasattr(self, "classes_"):
            model = self._model([])
            if isinstance(model.features, Matrix):
                eta = small_linear_predictors(X, slopes, self.intercept_)
                if eta is not None:
                    return model, eta
        return super()._linear_predictors(X)

    def sparsify(self) -> Self:
        """Convert `coef_` to a sparse matrix, which is smaller after a lasso. Returns self."""
        check_is_fitted(self, "coef_")
        self.coef_ = sparse.csr_matrix(self.coef_)
        return self

    def densify(self) -> Self:
        """Convert `coef_` back to a dense array. Returns self."""
        check_is_fitted(self, "coef_")
        self.coef_ = self._layers()[0][:, 1:].copy(order="F")
        return self


@dataclass(repr=False, eq=False)
class LogisticRegression(LinearClassifier):
    """Logistic regression that reaches the optimum on the columns as they are.

    It minimises scikit-learn's objective, with coefficients w and an unpenalised intercept::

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
        Whether the model has an intercept.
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
        The link function, such as "probit" or "cloglog"; by default "logit". With three or more
        classes, any but the logit needs "ovr".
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
        Accepted so that scikit-learn programs run, and ignored. They only steer its solvers.

    Attributes
    ----------
    coef_ : array of shape (1, n_coefficients) or (n_classes, n_coefficients)
        The slopes: one row for two classes, and otherwise one for each class.
    intercept_ : array of shape (1,) or (n_classes,)
        The intercept of each row of `coef_`.
    coef_names_ : list of str
        The name of each column of `coef_`.
    column_importances_ : array of shape (n_features_in_,)
        For each column of X, the size of its slope, or the range of its levels' effects. Give
        `SelectFromModel` and `RFE` ``importance_getter="column_importances_"`` to use these.
    classes_ : array of shape (n_classes,)
        The classes, sorted.
    n_features_in_ : int
        The number of columns of X.
    feature_names_in_ : array of shape (n_features_in_,)
        Their names, if X was a data frame.
    n_iter_ : array of shape (1,)
        The number of iterations.
    history_ : array
        The objective at the start and after each iteration.
    converged_ : bool
        Whether the objective is proved to be within a relative 1e-6 of its minimum.
    model_ : Model
        The fitted model, as `ogive.load` would return it.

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
        require_flag("warm_start", self.warm_start)
        start = self._layers()[0] if self.warm_start and hasattr(self, "coef_") else None
        method = Penalised(C, l1_share(self.penalty, self.l1_ratio), start)
        request = self._linear_request(method, self.learning_rate)
        problem, fit = self._fit(request, X, y, sample_weight)
        if math.isinf(C) and fit.solution and problem.observed_classes.count > 1:
            with threads(self.n_jobs):
                terms = _separating_terms(problem, fit.solution.coef)
            if terms is not None:
                self._training.forgo_inference("separated")
                warn_of_separation(terms)
        return self


def _separating_terms(problem: Problem, coef: Floats) -> list[str] | None:
    """Name the terms that separate the classes at an unpenalised fit `coef`.

    Returns None if there is no separation, and an empty list if no term can be singled out.
    """
    # One-against-the-rest is a model for each class. Any other family is a single model.
    models = problem.data.parts()
    separating = []
    for data, model_coef in zip(models, np.split(coef, len(models)), strict=True):
        positions = separating_columns(data, problem.request.fit_intercept, model_coef)
        if positions is not None:
            separating.append(positions)
    if not separating:
        return None
    labels = problem.model_spec.features.labels()
    return [labels[j] for j in np.unique(np.concatenate(separating))]


def warn_of_separation(terms: list[str]) -> None:
    """Warn that no unpenalised estimate exists, naming any `terms` that separate the classes."""
    cause = f" by {listed(terms, 10)}" if terms else ""
    warn(
        f"The classes are separated{cause}, so without a penalty the coefficients grow for ever, "
        "and these are only where the solver stopped. Use a finite C, or ogive.fit for a finite "
        "estimate.",
        SeparationWarning,
    )
