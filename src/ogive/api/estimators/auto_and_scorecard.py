"""`ogive.AutoLogisticRegression` and `ogive.Scorecard`, which build their own terms.

Both take a raw table and find a shape for each column: the first a line or a curve, with pairwise
interactions (see `ogive.methods.search`), and the second a few bins with whole points (see
`ogive.methods.scorecard`). This file holds their parameters and attributes.
"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any, ClassVar, Self

import numpy as np
from scipy.sparse import issparse

from ogive._util.arrays import Floats, Ints
from ogive._util.errors import InputError
from ogive._util.extras import import_optional
from ogive.api.estimators.base import Classifier, WithColumnImportances, keeps_array_kind
from ogive.methods.preparation.request import FitRequest, Method, PointsScorecard, TermSearch
from ogive.methods.scorecard.edited import card_columns
from ogive.methods.search.candidates import Forbidden
from ogive.model.model import Model
from ogive.solve.linear import Solver


@dataclass(repr=False, eq=False, kw_only=True)
class ShapeFinder(Classifier):
    """An estimator that finds each column's shape.

    It takes missing values, monotone constraints and special codes, but no sparse matrix.
    """

    #: What an error's message calls the estimator.
    _title: ClassVar[str]

    monotone: Any = None
    special: Any = None

    def _request_with_shapes(self, method: Method, **fields: Any) -> FitRequest:
        """Make the `FitRequest`, with `monotone`, `special` and any further `fields`."""
        monotone = self.monotone or {}
        special = () if self.special is None else self.special
        return self._request(method, Solver(), monotone=monotone, special=special, **fields)

    def _linear_predictors(self, X: Any) -> tuple[Model, Floats]:
        if issparse(X):
            raise InputError(f"{self._title} does not support sparse input. Pass X.toarray().")
        return super()._linear_predictors(X)

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.allow_nan = True
        tags.input_tags.sparse = False
        return tags


@dataclass(repr=False, eq=False, kw_only=True)
class AutoLogisticRegression(ShapeFinder, WithColumnImportances):
    """Logistic regression that finds its own curves and pairwise interactions.

    The log-odds are ``intercept + sum of f_j(x_j) + sum of f_jk(x_j, x_k)``. Each f_j is a line or
    a curve, which stays level beyond the training range, and only some pairs (j, k) have a term.

    It takes a raw table or array, with missing values, text and outliers, and has nothing to tune:
    terms and penalties are chosen by the Bayesian evidence (the marginal likelihood). The same data
    always give the same model.

    Parameters
    ----------
    max_terms : int, optional
        The most curves and pairs to add. By default the evidence alone decides.
    interactions : bool
        Whether to look for pairs. Without them the model is a sum of one effect for each column.
    forbid_pairs : list
        Pairs of names that must not be joined, and single names that must be in no pair. An
        array's columns are called x0, x1 and so on.
    monotone : dict, optional
        "up" or "down" for some numeric columns: which way the risk may go as they rise. Those
        columns are in no pair.
    special : list or dict, optional
        Special codes, such as -9 for "refused", which get indicators instead of being read as
        quantities: for all numeric columns, or by column.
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
    column_importances_ : array
        For each column of X, the largest `importance` among its findings.
    n_units_ : int
        How many independent observations, or groups, the evidence came from.
    classes_, n_features_in_, feature_names_in_, n_iter_, history_, converged_, model_
        As for `LogisticRegression`.

    Notes
    -----
    Whole-number sample weights count observations. Any others, and those of `class_weight`,
    are relative: they add no evidence, however large they are. Rows that repeat more often
    than chance explains, or their counts, are evidence only once.

    Examples
    --------
    >>> import numpy as np
    >>> rng = np.random.default_rng(0)
    >>> X = rng.standard_normal((2000, 5))
    >>> y = X[:, 0] ** 2 + 2 * X[:, 1] * X[:, 2] + rng.logistic(size=2000) > 1
    >>> AutoLogisticRegression().fit(X, y).terms_[:2]
    ['x1:x2', 'curve(x0)']
    """

    _title = "The term search"

    max_terms: int | None = None
    interactions: bool = True
    forbid_pairs: Forbidden = ()

    def fit(self, X: Any, y: Any, sample_weight: Any = None, groups: Any = None) -> Self:
        """Search for terms, and fit them.

        Parameters
        ----------
        X : array or data frame of shape (n_rows, n_columns)
            The predictors, as they are: text and missing values are allowed.
        y : array of shape (n_rows,)
            Each row's class.
        sample_weight : array of shape (n_rows,), optional
            Each row's weight. A whole number counts the row that many times.
        groups : array of shape (n_rows,), optional
            Labels for rows that need not be independent, such as one patient's visits.

        Returns
        -------
        self
            The fitted estimator.
        """
        method = TermSearch(self.max_terms, self.forbid_pairs)
        request = self._request_with_shapes(method, interactions=self.interactions)
        _, fit = self._fit(request, X, y, sample_weight, groups)
        self.findings_ = fit.findings
        self.n_units_ = fit.n_units
        self.terms_ = [
            finding.name for finding in fit.findings if finding.kind in ("curve", "pair")
        ]
        coef = fit.model.layers[0]
        self.coef_ = coef[:, 1:]
        self.intercept_ = coef[:, 0]
        self.coef_names_ = fit.model.features.labels()[1:]
        return self

    def _term_sizes(self) -> Iterator[tuple[Sequence[str], Floats]]:
        return ((finding.columns, np.array([finding.importance])) for finding in self.findings_)

    def _layers(self) -> list[Floats]:
        return [np.column_stack([self.intercept_, self.coef_])]


@dataclass(repr=False, eq=False, kw_only=True)
class Scorecard(ShapeFinder):
    """A credit scorecard: whole points for a few bins of each column, chosen jointly.

    It takes a raw table or array, with missing values and text. The event is `classes_[1]`, and
    more points mean less risk of it. Every probability follows from a row's total score::

        odds against the event = odds * 2 ** ((score - points) / double)

    Parameters
    ----------
    points, odds, double : float
        The scale. At a score of `points` the odds against the event are `odds`, and every
        `double` further points double them.
    monotone : dict, optional
        "up" or "down" for some numeric columns: which way the risk may go as they rise.
    special : list or dict, optional
        Codes, such as -9, that get bins of their own: for all numeric columns, or by column.
    bins : data frame or path, optional
        An edited `card_`. Its columns and bins are kept, and only their points are fitted.
    threshold, class_weight, n_jobs, verbose
        As for `LogisticRegression`.

    Attributes
    ----------
    card_ : data frame
        The base, and then each bin with its training rows, events and points.
    classes_, n_features_in_, feature_names_in_, n_iter_, history_, converged_, model_
        As for `LogisticRegression`.

    Examples
    --------
    >>> import numpy as np
    >>> rng = np.random.default_rng(0)
    >>> X = rng.standard_normal((2000, 2))
    >>> card = Scorecard(monotone={"x0": "up"}).fit(X, X[:, 0] + rng.logistic(size=2000) > 2)
    >>> safe, risky = card.predict_score([[-2, 0], [2, 0]])
    >>> bool(safe > risky + 60)
    True
    """

    _title = "A scorecard"

    points: float = 600
    odds: float = 50
    double: float = 20
    bins: Any = None

    def fit(self, X: Any, y: Any, sample_weight: Any = None, groups: Any = None) -> Self:
        """Choose the bins and their points. y must have two classes.

        Parameters
        ----------
        X : array or data frame of shape (n_rows, n_columns)
            The predictors, as they are: text and missing values are allowed.
        y : array of shape (n_rows,)
            Each row's class.
        sample_weight : array of shape (n_rows,), optional
            Each row's weight. A whole number counts the row that many times.
        groups : array of shape (n_rows,), optional
            Labels for rows that need not be independent, such as one customer's loans.

        Returns
        -------
        self
            The fitted estimator.
        """
        pandas = import_optional("pandas", "Scorecard, whose card_ is a data frame,")
        method = PointsScorecard(self.points, self.odds, self.double, self.bins)
        _, fit = self._fit(self._request_with_shapes(method), X, y, sample_weight, groups)
        self.card_ = pandas.DataFrame(card_columns(fit.model))
        self._coefficients = fit.model.layers
        return self

    @keeps_array_kind
    def predict_score(self, X: Any) -> Ints:
        """Add up each row's points.

        Parameters
        ----------
        X : array or data frame of shape (n_rows, n_columns)
            Rows with the columns that `fit` was given.

        Returns
        -------
        array of shape (n_rows,)
            Whole numbers. More points mean less risk.
        """
        model, eta = self._linear_predictors(X)
        return model.require_card().scores(eta[:, 0]).astype(np.int64)

    def _layers(self) -> list[Floats]:
        return self._coefficients

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.classifier_tags.multi_class = False
        return tags
