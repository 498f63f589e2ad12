"""`ogive.LogisticRegressionCV`."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any, ClassVar, Literal, Self

import numpy as np
from sklearn.utils.validation import check_is_fitted

from ogive._util.arrays import Floats
from ogive._util.checks import require_choice
from ogive._util.errors import InputError
from ogive.api.estimators.arguments import has_names
from ogive.api.estimators.distributed import in_memory
from ogive.api.estimators.folds import folds, rows_of, score_by
from ogive.api.estimators.linear import Linear, l1_share
from ogive.api.estimators.logistic import LogisticRegression
from ogive.api.estimators.path import strengths
from ogive.methods.preparation.request import CrossValidated
from ogive.methods.preparation.source import Source
from ogive.model.model import Model
from ogive.numerics.matrices.foreign import placed, to_dense_host, to_host
from ogive.solve.path import DEFAULT_STEPS, Validation
from ogive.tables.frames import collected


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
        problem, fit = self._fit(self._linear_spec(method), X, y, sample_weight)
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
            candidate._describe(model, source, has_names(X))
            y = model.classes[source.rows.labels[test]]
            scores.append(score_by(self.scoring, candidate, rows, y, weights))
        return np.array(scores)
