"""Fits at many penalties: `ogive.regularisation_path` and `ogive.LogisticRegressionCV`.

Both follow a path of rising C, each fit starting from the last (see `ogive.solve.path`). The first
returns the whole path. The second follows it in every fold, and keeps the best penalty. The
functions at the end adapt scikit-learn's splitters and scorers to it.
"""

import copy
import numbers
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any, ClassVar, Literal, Self

import numpy as np
from sklearn.metrics import check_scoring
from sklearn.model_selection import StratifiedGroupKFold, StratifiedKFold, check_cv
from sklearn.utils import _safe_indexing
from sklearn.utils.validation import check_is_fitted

from ogive._util.arrays import Array, Floats, Ints
from ogive._util.checks import require_choice, require_count, require_number
from ogive._util.errors import FitError, InputError
from ogive.api.estimators.arguments import has_names
from ogive.api.estimators.dask_data import in_memory
from ogive.api.estimators.logistic import LinearClassifier, LogisticRegression, l1_share
from ogive.methods.independent_units import Units
from ogive.methods.preparation.request import CrossValidated, Penalised
from ogive.methods.preparation.source import Source
from ogive.model.model import Model
from ogive.numerics.matrices.foreign import placed, to_dense_host, to_host
from ogive.numerics.optimize.objective import DEFAULT_TOL
from ogive.solve.cross_validation import Fold, Validation, usable_folds
from ogive.solve.path import DEFAULT_STEPS, Path
from ogive.tables.frames import collected


def _checked_Cs(Cs: Any) -> int | Floats:
    """Check the parameter `Cs`: an array of values of C, or the number of values to derive."""
    if isinstance(Cs, numbers.Integral):
        require_count("Cs", Cs, 1)
        return int(Cs)
    if np.ndim(Cs) != 1 or not len(Cs):
        raise InputError(f"Cs must be a count or a list of values of C, not {Cs!r}.")
    for C in Cs:
        require_number("Each of Cs", C, 0, above=True)
    return np.array(Cs, np.float64)


@dataclass(frozen=True)
class RegularisationPath:
    """The fits of a logistic regression at each of several penalties.

    Attributes
    ----------
    Cs : array of shape (n_Cs,)
        The values of C, rising, so that the strongest penalty comes first.
    coefs : array of shape (n_Cs, 1, n_coefficients) or (n_Cs, n_classes, n_coefficients)
        Each fit's `coef_`: one row for two classes, and otherwise one for each class.
    intercepts : array of shape (n_Cs, 1) or (n_Cs, n_classes)
        Each fit's `intercept_`.
    objectives : array of shape (n_Cs,)
        Each fit's objective at its minimum.
    names : list of str
        The name of each coefficient.
    """

    Cs: Floats
    coefs: Floats
    intercepts: Floats
    objectives: Floats
    names: list[str]


def regularisation_path(
    X: Any,
    y: Any,
    sample_weight: Any = None,
    *,
    Cs: int | Sequence[float] = 100,
    l1_ratio: float = 1.0,
    **parameters: Any,
) -> RegularisationPath:
    """Fit `LogisticRegression` at many values of C; by default with the lasso.

    Parameters
    ----------
    X : array, sparse matrix or data frame of shape (n_rows, n_columns)
        The predictors.
    y : array of shape (n_rows,)
        Each row's class.
    sample_weight : array of shape (n_rows,), optional
        Each row's weight. A whole number counts the row that many times.
    Cs : int or sequence of float, default 100
        The values of C, or how many to derive from the data: from a model with no slopes, or
        nearly none, to one that is hardly penalised.
    l1_ratio : float, default 1.0
        The lasso's share of the penalty, from 0 (ridge) to 1.
    **parameters
        Any parameters of `LogisticRegression` but `C`.

    Returns
    -------
    RegularisationPath
        The rising `Cs`, and for each its `coefs`, `intercepts` and `objectives`; with the
        coefficients' `names`. `coefs` has shape (n_Cs, rows of coef_, columns of coef_).

    Raises
    ------
    FitError
        If any of the fits does not converge.

    Examples
    --------
    >>> from sklearn.datasets import load_iris
    >>> path = regularisation_path(*load_iris(return_X_y=True), Cs=3)
    >>> path.coefs.shape, bool(path.coefs[0].any())
    ((3, 3, 4), False)
    """
    if "C" in parameters:
        raise InputError("A path takes its values of C from Cs.")
    X, y, sample_weight, _ = in_memory(X, y, sample_weight)
    estimator = LogisticRegression(**parameters)
    grid = _checked_Cs(Cs)
    l1_ratio = l1_share(estimator.penalty, l1_ratio, default=1.0)
    # This C only stands in. The path sets each fit's own.
    request = estimator._linear_request(Penalised(1.0, l1_ratio), estimator.learning_rate)

    with estimator._built_problem(request, X, y, sample_weight) as problem:
        if problem.observed_classes.count == 1:
            raise InputError("A path needs two classes, and the weights of all others are zero.")
        path = Path(request.solver, request.fit_intercept)
        data = problem.data.in_memory
        grid = path.grid(data, l1_ratio, grid) if isinstance(grid, int) else np.sort(grid)
        fits = list(path.fits(data, grid, l1_ratio, DEFAULT_TOL))
    for C, fit in zip(grid, fits, strict=True):
        if not fit.converged:
            raise FitError(f"At C={C:.3g}: {request.solver.shortfall(fit.history)}")

    # Column 0 is the intercept's.
    coefs = problem.observed_classes.expanded(np.array([fit.coef for fit in fits]))
    names = problem.model_spec.features.labels()
    objectives = np.array([fit.objective for fit in fits])
    return RegularisationPath(grid, coefs[..., 1:], coefs[..., 0], objectives, names[1:])


def _one_class_validation(Cs: int | Floats, ratios: list[float], width: int) -> Validation:
    """Make up the cross-validation's results for when only one class has any weight.

    Every penalty then gives a perfect model without slopes, so there is nothing to validate.
    """
    grids = np.tile(np.ones(Cs) if isinstance(Cs, int) else Cs, (len(ratios), 1))
    scores = np.zeros((1, *grids.shape))
    coefs = np.zeros((*scores.shape, 1, width))
    return Validation(np.array(ratios), grids, scores, coefs, scores.astype(np.intp))


@dataclass(repr=False, eq=False, kw_only=True)
class LogisticRegressionCV(LinearClassifier):
    """Logistic regression whose `C` and `l1_ratio` are chosen by cross-validation.

    It has the objective of `LogisticRegression`. Every fold is fitted along a warm-started path of
    values of C for each `l1_ratios`, and the pair with the best mean score is then fitted to all
    rows.

    Parameters
    ----------
    Cs : int or sequence of float
        The values of C, or how many to derive from the data: from a model with no slopes, or
        nearly none, to one that is hardly penalised.
    l1_ratios : sequence of float
        The lasso's shares to try.
    cv : int, splitter or iterable of (train, test)
        A number means stratified folds. They keep the `groups` given to `fit` whole. Without
        groups they keep a row with its copies, and split a whole-number weight among the folds as
        if the row were listed that many times.
    scoring : str or callable, optional
        A scikit-learn scorer, which `score` uses too. One that is given by name takes
        `classes_[1]` as the positive class. By default the folds are scored by minus the log-loss,
        under the fit's weights, and `score` is the accuracy.
    one_standard_error : bool
        Take the strongest penalty whose score is within one standard error of the best. It needs
        two or more splits.
    refit : bool
        If false, `coef_`, `C_` and `l1_ratio_` are the means of each fold's best.
    use_legacy_attributes : False
        The attributes have the shapes that scikit-learn gives them under this setting.
    random_state : int, optional
        Shuffles the rows before they are cut into a number of folds.
    penalty, fit_intercept, offset, class_weight, solver, tol, max_iter, multiclass, link, degree,
    interactions, threshold, n_jobs, verbose, dual, intercept_scaling
        As for `LogisticRegression`.

    Attributes
    ----------
    C_, l1_ratio_ : float
        The values that were chosen.
    l1_ratios_ : array
        The lasso's shares that were tried.
    Cs_ : array
        The values of C. A derived grid for several `l1_ratios_` has a row for each.
    scores_, n_iter_ : arrays of shape (folds, l1_ratios, Cs)
        Each fit's score on its fold's test rows, and its number of iterations.
    coefs_paths_ : array of shape (folds, l1_ratios, Cs, rows of coef_, columns of coef_ + 1)
        Each fold's coefficients, with the intercept last if there is one.
    coef_, intercept_, column_importances_, classes_, history_, converged_, model_
        As for `LogisticRegression`.

    Examples
    --------
    >>> from sklearn.datasets import load_iris
    >>> model = LogisticRegressionCV(Cs=[0.01, 1, 100]).fit(*load_iris(return_X_y=True))
    >>> model.C_
    100.0
    """

    # Under scikit-learn's metadata routing, groups arrive without being asked for.
    __metadata_request__fit: ClassVar = {"groups": True}

    Cs: int | Sequence[float] = DEFAULT_STEPS
    l1_ratios: Sequence[float] | None = (0.0,)
    cv: Any = 5
    scoring: Any = None
    one_standard_error: bool = False
    refit: bool = True
    penalty: str = "auto"
    use_legacy_attributes: Literal[False] = False

    def fit(self, X: Any, y: Any, sample_weight: Any = None, groups: Any = None) -> Self:
        """Choose the penalty by cross-validation, and fit the model with it.

        Parameters
        ----------
        X : array, sparse matrix or data frame of shape (n_rows, n_columns)
            The predictors.
        y : array of shape (n_rows,)
            Each row's class.
        sample_weight : array of shape (n_rows,), optional
            Each row's weight. A whole number counts the row that many times.
        groups : array of shape (n_rows,), optional
            Labels for rows that must stay in one fold, such as one patient's visits.

        Returns
        -------
        self
            The fitted estimator.
        """
        require_choice("penalty", self.penalty, ["auto", "l1", "l2", "elasticnet"])
        if self.use_legacy_attributes:
            raise InputError(
                "use_legacy_attributes must be False: C_ is a number, and scores_ and coefs_paths_ "
                "are arrays by fold, l1_ratio and C."
            )
        given = [None] if self.l1_ratios is None else self.l1_ratios
        if np.ndim(given) != 1 or not len(given):  # type: ignore[arg-type]
            raise InputError(f"l1_ratios must be a list of numbers, not {given!r}.")
        ratios = list(dict.fromkeys(l1_share(self.penalty, ratio) for ratio in given))

        X, y, sample_weight, groups = in_memory(collected(X), y, sample_weight, groups)
        X = placed(X)
        cv = 5 if self.cv is None else self.cv
        folds = partial(_folds, cv, self.random_state, X, to_dense_host(groups))
        # The path computes the log-loss itself, faster than a scorer would.
        has_scorer = self.scoring not in (None, "neg_log_loss")
        scorer = partial(self._fold_scores, to_host(X)) if has_scorer else None
        method = CrossValidated(
            folds,
            ratios,
            _checked_Cs(self.Cs),
            scorer,
            self.one_standard_error,
            self.refit,
            keeps_folds=True,
        )
        problem, fit = self._fit(self._linear_request(method), X, y, sample_weight)

        width = fit.model.features.width
        validation = fit.validation or _one_class_validation(method.Cs, ratios, width)
        self.C_ = fit.C
        self.l1_ratio_ = ratios[0] if fit.l1_ratio is None else fit.l1_ratio
        has_one_grid = (validation.Cs == validation.Cs[0]).all()
        self.Cs_ = validation.Cs[0] if has_one_grid else validation.Cs
        self.l1_ratios_ = validation.l1_ratios
        self.scores_ = validation.scores
        self.n_iter_ = validation.iterations
        # scikit-learn puts the intercept last.
        paths = np.roll(problem.observed_classes.expanded(validation.coefs), -1, axis=-1)
        self.coefs_paths_ = paths if self.fit_intercept else paths[..., :-1]
        return self

    def score(self, X: Any, y: Any, sample_weight: Any = None) -> float:
        """Compute the metric named by `scoring`; without one, the accuracy.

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
            Higher is better.
        """
        if self.scoring is None:
            return super().score(X, y, sample_weight)
        check_is_fitted(self, "classes_")
        X, y, sample_weight, _ = in_memory(X, y, sample_weight)
        weights = to_dense_host(sample_weight)
        return _apply_scorer(self.scoring, self, to_host(X), to_dense_host(y), weights)

    def _fold_scores(
        self, X: Any, source: Source, test_factors: Floats, models: Iterable[Model]
    ) -> Floats:
        """Compute `scoring` for each model along a path, on the test rows of one fold.

        `test_factors` multiplies each row's weight in the test: 0 leaves the row out, a fraction
        tests part of its count, and 2 lists it twice.
        """
        test = np.repeat(np.arange(len(test_factors)), np.ceil(test_factors).astype(np.intp))
        X_test = _take_rows(X, test)
        weights = source.rows.weights
        if weights is not None:
            weights = (weights * test_factors.clip(max=1))[test]
        # A scorer needs an estimator, so each model in turn is loaded into this one.
        candidate = LogisticRegression(threshold=self.threshold)
        scores = []
        for model in models:
            candidate._set_fitted_attributes(model, source, has_names(X))
            y_test = model.classes[source.rows.labels[test]]
            scores.append(_apply_scorer(self.scoring, candidate, X_test, y_test, weights))
        return np.array(scores)


def _folds(
    cv: Any, random_state: Any, X: Any, groups: Any, source: Source
) -> tuple[Iterator[Fold], Units | None]:
    """Make the folds that `cv` asks for: a number, a splitter, or a list of splits.

    `source` holds the training rows. Also returns the independent units that the folds keep whole,
    such as a row with its copies, if ogive had to find those itself.
    """
    if isinstance(cv, numbers.Integral):
        if groups is None:
            return _stratified_folds(source, int(cv), random_state), source.units
        cv = StratifiedGroupKFold(cv, shuffle=random_state is not None, random_state=random_state)
    rows = np.arange(len(source))
    outcome = source.rows.outcome
    y = np.array(outcome.labels)[outcome.codes]
    splits = check_cv(cv).split(X, y, groups)
    return (Fold.of_rows(rows[train], rows[test], len(rows)) for train, test in splits), None


def _stratified_folds(source: Source, n_folds: int, random_state: Any) -> Iterator[Fold]:
    """Make stratified folds that keep duplicate rows together, and share out frequency weights.

    Without either, they are exactly scikit-learn's folds of the rows. There are fewer than
    `n_folds` if no class has that many independent units.
    """
    units = source.units
    rows = source.rows
    is_grouped = units.has_copies or units.are_clusters or units.counts.max() > 1
    if not is_grouped or (units.are_rows and units.sizes.max() == 1):
        units = Units.of_rows(rows.labels, np.ones(len(rows)))
    if random_state is None and units.sizes.max() > 1:
        random_state = 0  # without a shuffle, equal observations would all fall in one fold
    largest_class = int(np.bincount(units.labels, units.sizes).max())
    n_folds = min(n_folds, max(2, largest_class))
    splitter = StratifiedKFold(n_folds, shuffle=random_state is not None, random_state=random_state)

    def assign_folds(labels: Ints) -> Ints:
        fold = np.empty(len(labels), np.intp)
        for k, (_, test) in enumerate(splitter.split(labels, labels)):
            fold[test] = k
        return fold

    test_counts = units.split(assign_folds, np.full(n_folds, 1 / n_folds), 0)
    return usable_folds(test_counts, units.counts, rows.labels, rows.weights)


def _apply_scorer(scoring: Any, estimator: Any, X: Any, y: Array, weights: Floats | None) -> float:
    """A fitted estimator's score on the rows X with the classes y.

    A scorer that is given by name takes `classes_[1]` as the positive class, and allows y to lack
    some classes. Any other scorer is called as it is.
    """
    scorer = check_scoring(estimator, scoring)
    if isinstance(scoring, str):
        if len(estimator.classes_) == 2:
            estimator, y = _with_classes_as_codes(estimator, y)
        # A metric learns the classes from y, so each absent one gets a row without weight.
        absent = estimator.classes_[~np.isin(estimator.classes_, y)]
        if len(absent):
            weights = np.ones(len(y)) if weights is None else weights
            weights = np.append(weights, np.zeros(len(absent)))
            X = _take_rows(X, np.append(np.arange(len(y)), np.zeros(len(absent), np.intp)))
            y = np.append(y, absent)
    if weights is None:
        return float(scorer(estimator, X, y))
    return float(scorer(estimator, X, y, sample_weight=weights))


def _take_rows(X: Any, positions: Ints) -> Any:
    """Some rows of an array, a sparse matrix or a frame."""
    return _safe_indexing(X.tocsr() if hasattr(X, "tocsr") else X, positions)


def _with_classes_as_codes(estimator: Any, y: Array) -> tuple[Any, Ints]:
    """Return a copy of a binary estimator whose classes are 0 and 1, and y recoded to match.

    scikit-learn's metrics take 1 as the positive class. A label that the estimator does not know
    gets a further code.
    """
    code_of = {label: code for code, label in enumerate(estimator.classes_.tolist())}
    labels, positions = np.unique(y, return_inverse=True)
    codes = np.array([code_of.setdefault(label, len(code_of)) for label in labels.tolist()])
    coded = copy.copy(estimator)
    coded.classes_ = np.arange(2)
    return coded, codes[positions.ravel()]
