"""`ogive.AutoLogisticRegression`."""

from dataclasses import replace
from typing import Any, Self

import numpy as np
from scipy.sparse import issparse

from ogive.arrays import Floats
from ogive.errors import InputError
from ogive.estimators.absent import Present
from ogive.estimators.base import Classifier
from ogive.estimators.training import as_table
from ogive.estimators.units import units_of
from ogive.families.logit import as_logit
from ogive.fitting.joins import units_after_joins
from ogive.fitting.linear import Solver
from ogive.model import Model
from ogive.search import Found, find_terms
from ogive.search.candidates import Forbidden


class AutoLogisticRegression(Classifier):
    """Logistic regression that finds its own curves and pairwise products.

    It takes a raw table or array, with gaps, text and outliers, and has nothing to tune: terms and
    penalties are chosen by the Bayesian evidence. Each column has one line or curve, which stays
    level beyond the training range. The same data always give the same model.

    Parameters
    ----------
    max_terms : int, optional
        The most curves and pairs to add. By default the evidence alone decides.
    interactions : bool
        Whether to look for pairs. Without them the model is a sum of one effect for each column.
    forbid_pairs : list
        Pairs of names that must not be joined, and single names that must be in no pair. An
        array's columns are called x0, x1 and so on.
    threshold, class_weight, n_jobs, verbose
        As for `LogisticRegression`.

    Attributes
    ----------
    terms_ : list of str
        The curves and pairs that were added, the most important first.
    findings_ : list of Finding
        Each column and pair with its `name`, `kind`, `importance` and `gain` in evidence, the
        most important first. `ogive.plots.findings` draws them.
    coef_, intercept_, coef_names_
        The coefficients of the model's design columns, and their names. A straight column's
        coefficient is its slope in the original units.
    n_units_ : int
        How many independent observations, or groups, the evidence came from.

    Notes
    -----
    Whole-number sample weights count observations. Any others, and all weights under a
    `class_weight`, are relative: they add no evidence, however large they are. Rows that
    repeat more often than chance explains, or their counts, are evidence only once.

    Examples
    --------
    >>> import numpy as np
    >>> rng = np.random.default_rng(0)
    >>> X = rng.standard_normal((2000, 5))
    >>> y = X[:, 0] ** 2 + 2 * X[:, 1] * X[:, 2] + rng.logistic(size=2000) > 1
    >>> AutoLogisticRegression().fit(X, y).terms_[:2]
    ['x1:x2', 'curve(x0)']
    """

    def __init__(
        self,
        *,
        max_terms: int | None = None,
        interactions: bool = True,
        forbid_pairs: Forbidden = (),
        threshold: float = 0.5,
        class_weight: Any = None,
        n_jobs: int | None = None,
        verbose: int = 0,
    ) -> None:
        self.max_terms = max_terms
        self.interactions = interactions
        self.forbid_pairs = forbid_pairs
        self.threshold = threshold
        self.class_weight = class_weight
        self.n_jobs = n_jobs
        self.verbose = verbose

    def fit(self, X: Any, y: Any, sample_weight: Any = None, groups: Any = None) -> Self:
        """Search for terms and fit them, on an array or a table.

        Rows of one of the `groups`, such as a patient's visits, need not be independent.
        """
        _refuse_sparse(X)
        with self._fitting(X, y, sample_weight) as training:
            table, weights = as_table(training.source, "The term search"), training.weights
            whole = weights is None or not (weights % 1).any()
            units = units_of(training, sample_weight, groups, units_after_joins)
            totals = np.bincount(training.labels, weights, len(training.classes))
            present = Present(totals > 0, training.family)
            found = find_terms(
                {name: table.column(name) for name in table.names},
                present.labels.take(training.labels),
                as_logit(present.smaller),
                weights,
                units=units,
                weights_are_counts=whole and self.class_weight is None,
                max_terms=self.max_terms,
                interactions=self.interactions,
                forbid_pairs=self.forbid_pairs,
            )
        found, self.n_units_ = _for_all_classes(found, present), found.n_units
        self._found, self.terms_, self.findings_ = found, found.added, found.findings
        self.coef_, self.intercept_ = found.fit.coef[:, 1:], found.fit.coef[:, 0]
        self.coef_names_ = found.terms.labels()[1:]
        self._record(found.fit, Solver())
        return self

    def _model(self) -> Model:
        return self._model_of(self._found.terms, self._found.fit.layers, self._found.means)

    def _scored(self, X: Any) -> tuple[Model, Floats]:
        _refuse_sparse(X)
        return super()._scored(X)

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.allow_nan, tags.input_tags.sparse = True, False
        return tags


def _for_all_classes(found: Found, present: Present) -> Found:
    findings = [
        f if f.errors is None else replace(f, errors=f.errors @ np.abs(present.spread).T)
        for f in found.findings
    ]
    return replace(found, fit=present.whole(found.fit), findings=findings)


def _refuse_sparse(X: Any) -> None:
    if issparse(X):
        raise InputError("The term search does not support sparse input. Pass X.toarray().")
