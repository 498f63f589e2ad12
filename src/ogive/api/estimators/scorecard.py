"""`ogive.Scorecard`."""

from dataclasses import dataclass
from typing import Any, Self

import numpy as np

from ogive._util.arrays import Floats, Ints
from ogive._util.extras import import_optional
from ogive.api.estimators.base import in_kind
from ogive.api.estimators.shaped import Shaped
from ogive.methods.preparation.request import PointsScorecard
from ogive.methods.scorecard.edited import card_columns


@dataclass(repr=False, eq=False, kw_only=True)
class Scorecard(Shaped):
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
        spec = self._shaped_spec(PointsScorecard(self.points, self.odds, self.double, self.bins))
        model = self._fit(spec, X, y, sample_weight, groups)[1].model
        self.card_, self._coefficients = pandas.DataFrame(card_columns(model)), model.layers
        return self

    @in_kind
    def predict_score(self, X: Any) -> Ints:
        """Each row's points."""
        model, scores = self._scored(X)
        return model.require_card().scores(scores[:, 0]).astype(np.int64)

    def _layers(self) -> list[Floats]:
        return self._coefficients

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.classifier_tags.multi_class = False
        return tags
