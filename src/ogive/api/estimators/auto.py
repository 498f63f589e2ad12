"""`ogive.AutoLogisticRegression`."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any, Self

import numpy as np

from ogive._util.arrays import Floats
from ogive.api.estimators.selection import Selectable
from ogive.api.estimators.shaped import Shaped
from ogive.methods.preparation.request import TermSearch
from ogive.methods.search.candidates import Forbidden


@dataclass(repr=False, eq=False, kw_only=True)
class AutoLogisticRegression(Shaped, Selectable):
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
        spec = self._shaped_spec(method, interactions=self.interactions)
        _, fit = self._fit(spec, X, y, sample_weight, groups)
        self.findings_, self.n_units_, (coef,) = fit.findings, fit.n_units, fit.model.layers
        self.terms_ = [found.name for found in fit.findings if found.kind in ("curve", "pair")]
        self.coef_, self.intercept_ = coef[:, 1:], coef[:, 0]
        self.coef_names_ = fit.model.features.labels()[1:]
        return self

    def _sizes(self) -> Iterator[tuple[Sequence[str], Floats]]:
        return ((found.columns, np.array([found.importance])) for found in self.findings_)

    def _layers(self) -> list[Floats]:
        return [np.column_stack([self.intercept_, self.coef_])]
