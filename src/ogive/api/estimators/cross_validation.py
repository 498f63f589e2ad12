"""`ogive.regularisation_path`.

`ogive.LogisticRegressionCV`.

scikit-learn's folds and scorers, made to keep units whole and to work on any classes.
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
from ogive.api.estimators.logistic import Linear, LogisticRegression, l1_share
from ogive.methods.independent_units import Units
from ogive.methods.preparation.request import CrossValidated, Penalised
from ogive.methods.preparation.source import Source
from ogive.model.model import Model
from ogive.numerics.matrices.foreign import placed, to_dense_host, to_host
from ogive.numerics.optimize.objective import DEFAULT_TOL
from ogive.solve.path import DEFAULT_STEPS, Fold, Path, Validation, usable_folds
from ogive.tables.frames import collected


def strengths(Cs: Any) -> int | Floats:
    """Some values of C, or how many to derive."""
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
    """`coefs`, `intercepts` and `objectives` have an entry for each of the rising `Cs`."""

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
    """The fits of `LogisticRegression(**parameters)` for many values of C; the lasso by default.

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
    model, grid = LogisticRegression(**parameters), strengths(Cs)
    l1_ratio = l1_share(model.penalty, l1_ratio, default=1.0)
    request = model._linear_request(Penalised(1.0, l1_ratio), model.learning_rate)
    with model._built_problem(request, X, y, sample_weight) as problem:
        if problem.observed_classes.count == 1:
            raise InputError("A path needs two classes, and the weights of all others are zero.")
        path, data = Path(request.solver, request.fit_intercept), problem.data.in_memory
        grid = path.grid(data, l1_ratio, grid) if isinstance(grid, int) else np.sort(grid)
        fits = list(path.fits(data, grid, l1_ratio, DEFAULT_TOL))
    for C, fit in zip(grid, fits, strict=True):
        if not fit.converged:
            raise FitError(f"At C={C:.3g}: {request.solver.shortfall(fit.history)}")
    coefs = problem.observed_classes.expanded(np.array([fit.coef for fit in fits]))
    objectives, names = np.array([f.objective for f in fits]), problem.model_spec.features.labels()
    return RegularisationPath(grid, coefs[..., 1:], coefs[..., 0], objectives, names[1:])


def _unopposed(Cs: int | Floats, ratios: list[float], width: int) -> Validation:
    """With one class, every penalty gives a perfect model without slopes."""
    grids = np.tile(np.ones(Cs) if isinstance(Cs, int) else Cs, (len(ratios), 1))
    scores = np.zeros((1, *grids.shape))
    coefs = np.zeros((*scores.shape, 1, width))
    return Validation(np.array(ratios), grids, scores, coefs, scores.astype(np.intp))


@dataclass(repr=False, eq=False, kw_only=True)
class LogisticRegressionCV(Linear):
    """Chooses `C` and `l1_ratio` by cross-validation along warm-started paths, then fits all rows.

    Parameters
    ----------
    Cs : int or sequence of float
        The values of C, or how many to derive from the data: from a model without slopes to one
        that is hardly penalised.
    l1_ratios : sequence of float
        The lasso's shares to try.
    cv : int, splitter or iterable of (train, test)
        A number means stratified folds. They keep the `groups` given to `fit` whole, or else a
        row with its copies, and share out counts as they would the rows that those stand for.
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
        What was chosen.
    Cs_ : array
        The values of C. A derived grid for several `l1_ratios_` has a row for each.
    scores_, n_iter_ : arrays of shape (folds, l1_ratios, Cs)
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
        """Fit to an array, a sparse matrix or a table. Rows of one group stay in one fold."""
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
        groups = to_dense_host(groups)
        splits = partial(folds, 5 if self.cv is None else self.cv, self.random_state, X, groups)
        has_scorer = self.scoring not in (None, "neg_log_loss")
        scorer = partial(self._scores, to_host(X)) if has_scorer else None
        rule = self.one_standard_error, self.refit
        method = CrossValidated(splits, ratios, strengths(self.Cs), scorer, *rule, keeps_folds=True)
        problem, fit = self._fit(self._linear_request(method), X, y, sample_weight)
        found = fit.validation or _unopposed(method.Cs, ratios, fit.model.features.width)
        self.C_, self.l1_ratio_ = fit.C, ratios[0] if fit.l1_ratio is None else fit.l1_ratio
        self.Cs_ = found.Cs[0] if (found.Cs == found.Cs[0]).all() else found.Cs
        self.l1_ratios_, self.scores_ = found.l1_ratios, found.scores
        self.n_iter_ = found.iterations
        paths = np.roll(problem.observed_classes.expanded(found.coefs), -1, axis=-1)
        self.coefs_paths_ = paths if self.fit_intercept else paths[..., :-1]
        return self

    def score(self, X: Any, y: Any, sample_weight: Any = None) -> float:
        """The value of `scoring`, or without one the share of rows predicted right."""
        if self.scoring is None:
            return super().score(X, y, sample_weight)
        check_is_fitted(self, "classes_")
        X, y, sample_weight, _ = in_memory(X, y, sample_weight)
        weights = to_dense_host(sample_weight)
        return score_by(self.scoring, self, to_host(X), to_dense_host(y), weights)

    def _scores(self, X: Any, source: Source, factors: Floats, models: Iterable[Model]) -> Floats:
        """`scoring` of each model, on the rows that a fold tests."""
        test = np.repeat(np.arange(len(factors)), np.ceil(factors).astype(np.intp))
        rows = rows_of(X, test)
        weights = source.rows.weights
        if weights is not None:
            weights = (weights * factors.clip(max=1))[test]
        candidate = LogisticRegression(threshold=self.threshold)
        scores = []
        for model in models:
            candidate._set_fitted_attributes(model, source, has_names(X))
            y = model.classes[source.rows.labels[test]]
            scores.append(score_by(self.scoring, candidate, rows, y, weights))
        return np.array(scores)


def folds(
    cv: Any, random_state: Any, X: Any, groups: Any, source: Source
) -> tuple[Iterator[Fold], Units | None]:
    """The folds of a splitter or a number, and any units that were found for them."""
    if isinstance(cv, numbers.Integral):
        if groups is None:
            return _stratified(source, int(cv), random_state), source.units
        cv = StratifiedGroupKFold(cv, random_state is not None, random_state)
    rows, outcome = np.arange(len(source)), source.rows.outcome
    splits = check_cv(cv).split(X, np.array(outcome.labels)[outcome.codes], groups)
    return (Fold.of_rows(rows[train], rows[test], len(rows)) for train, test in splits), None


def _stratified(source: Source, count: int, random_state: Any) -> Iterator[Fold]:
    """Stratified folds of the units; fewer if no class has so many.

    Unless rows belong together or share out their counts, they are the folds of the rows.
    """
    units, rows = source.units, source.rows
    is_grouped = units.has_copies or units.are_clusters or units.counts.max() > 1
    if not is_grouped or (units.are_rows and units.sizes.max() == 1):
        units = Units.of_rows(rows.labels, np.ones(len(rows)))
    if random_state is None and units.sizes.max() > 1:
        random_state = 0  # equal rows stand together, and would leave together
    count = min(count, max(2, int(np.bincount(units.labels, units.sizes).max())))
    splitter = StratifiedKFold(count, shuffle=random_state is not None, random_state=random_state)

    def deal(labels: Ints) -> Ints:
        fold = np.empty(len(labels), np.intp)
        for k, (_, test) in enumerate(splitter.split(labels, labels)):
            fold[test] = k
        return fold

    parts = units.split(deal, np.full(count, 1 / count), 0)
    return usable_folds(parts, units.counts, rows.labels, rows.weights)


def score_by(scoring: Any, estimator: Any, X: Any, y: Array, weights: Floats | None) -> float:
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
            X = rows_of(X, np.append(np.arange(len(y)), np.zeros(len(absent), np.intp)))
            y = np.append(y, absent)
    if weights is None:
        return float(scorer(estimator, X, y))
    return float(scorer(estimator, X, y, sample_weight=weights))


def rows_of(X: Any, positions: Ints) -> Any:
    """Some rows of an array, a sparse matrix or a frame."""
    return _safe_indexing(X.tocsr() if hasattr(X, "tocsr") else X, positions)


def _with_classes_as_codes(estimator: Any, y: Array) -> tuple[Any, Ints]:
    """A copy whose two classes are 0 and 1, since metrics take 1 as positive; and y to match."""
    code_of = {label: code for code, label in enumerate(estimator.classes_.tolist())}
    labels, positions = np.unique(y, return_inverse=True)
    codes = np.array([code_of.setdefault(label, len(code_of)) for label in labels.tolist()])
    coded = copy.copy(estimator)
    coded.classes_ = np.arange(2)
    return coded, codes[positions.ravel()]
