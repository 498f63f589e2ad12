"""An importance for each column of X, which is what scikit-learn's selectors need."""

from abc import abstractmethod
from collections.abc import Iterator, Sequence

import numpy as np
from sklearn.utils.validation import check_is_fitted

from ogive._util.arrays import Floats
from ogive.api.estimators.base import Classifier


class Selectable(Classifier):
    """An estimator with a `coef_`, whose columns need not be those of X."""

    @abstractmethod
    def _sizes(self) -> Iterator[tuple[Sequence[str], Floats]]:
        """Each term's columns, and its size in each score."""

    @property
    def column_importances_(self) -> Floats:
        """For each column of X, the size of its largest term, summed over any classes.

        Where `coef_` has other columns than X, as with text or powers, give scikit-learn's
        selectors `importance_getter="column_importances_"`.
        """
        check_is_fitted(self, "classes_")
        position = {name: j for j, name in enumerate(self._column_names())}
        terms = list(self._sizes())
        n_outputs = len(terms[0][1]) if terms else 1
        largest = np.zeros((len(position), n_outputs))
        for columns, size in terms:
            np.maximum.at(largest, [position[name] for name in columns], size)
        if (offset := self._outline["offset"]) is not None:
            largest[position[offset]] = largest.max(axis=0)  # the next fit cannot do without it
        return np.asarray(largest.sum(axis=1))
