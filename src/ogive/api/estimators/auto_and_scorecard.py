"""What the estimators share that find a shape for each column of a raw table.

`ogive.AutoLogisticRegression`.

`ogive.Scorecard`.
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
    """It takes gaps, directions and special codes, but no sparse matrix."""

    #: What an error calls it.
    _title: ClassVar[str]

    monotone: Any = None
    special: Any = None

    def _request_with_shapes(self, method: Method, **more: Any) -> FitRequest:
        special = () if self.special is None else self.special
        return self._request(
            method, Solver(), monotone=self.monotone or {}, special=special, **more
        )

    def _linear_predictors(self, X: Any) -> tuple[Model, Floats]:
        if issparse(X):
            raise InputError(f"{self._title} does not support sparse input. Pass X.toarray().")
        return super()._linear_predictors(X)

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.allow_nan, tags.input_tags.sparse = True, False
        return tags


@dataclass(repr=False, eq=False, kw_only=True)
class AutoLogisticRegression(ShapeFinder, WithColumnImportances):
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
    monotone : dict, optional
        "up" or "down" for some numeric columns: which way the risk may go as they rise. Those
        columns are in no pair.
    special : list or dict, optional
        Codes that are no quantities and get indicators: for all numeric columns, or by column.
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
        """Search for terms and fit them, on an array or a table.

        Rows of one of the `groups`, such as a patient's visits, need not be independent.
        """
        method = TermSearch(self.max_terms, self.forbid_pairs)
        request = self._request_with_shapes(method, interactions=self.interactions)
        _, fit = self._fit(request, X, y, sample_weight, groups)
        self.findings_, self.n_units_, (coef,) = fit.findings, fit.n_units, fit.model.layers
        self.terms_ = [found.name for found in fit.findings if found.kind in ("curve", "pair")]
        self.coef_, self.intercept_ = coef[:, 1:], coef[:, 0]
        self.coef_names_ = fit.model.features.labels()[1:]
        return self

    def _term_sizes(self) -> Iterator[tuple[Sequence[str], Floats]]:
        return ((found.columns, np.array([found.importance])) for found in self.findings_)

    def _layers(self) -> list[Floats]:
        return [np.column_stack([self.intercept_, self.coef_])]


@dataclass(repr=False, eq=False, kw_only=True)
class Scorecard(ShapeFinder):
    """A credit scorecard: whole points for a few bins of each column, chosen jointly.

    It takes a raw table or array, with gaps and text. The event is `classes_[1]`, and more points
    mean less risk of it. Every probability follows from the score.

    Parameters
    ----------
    points, odds, double : float
        At a score of `points` the odds against the event are `odds`; `double` more double them.
    monotone : dict, optional
        "up" or "down" for some numeric columns: which way the risk may go as they rise.
    special : list or dict, optional
        Codes that get bins of their own: for all numeric columns, or by column.
    bins : data frame or path, optional
        An edited `card_`. Its columns and bins are kept, and only their points are fitted.
    threshold, class_weight, n_jobs, verbose
        As for `LogisticRegression`.

    Attributes
    ----------
    card_ : data frame
        The base, and then each bin with its training rows, events and points.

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
        """Choose bins and points. Rows of one of the `groups` need not be independent."""
        pandas = import_optional("pandas", "Scorecard, whose card_ is a data frame,")
        request = self._request_with_shapes(
            PointsScorecard(self.points, self.odds, self.double, self.bins)
        )
        model = self._fit(request, X, y, sample_weight, groups)[1].model
        self.card_, self._coefficients = pandas.DataFrame(card_columns(model)), model.layers
        return self

    @keeps_array_kind
    def predict_score(self, X: Any) -> Ints:
        """Each row's points."""
        model, scores = self._linear_predictors(X)
        return model.require_card().scores(scores[:, 0]).astype(np.int64)

    def _layers(self) -> list[Floats]:
        return self._coefficients

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.classifier_tags.multi_class = False
        return tags
