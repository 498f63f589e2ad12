"""`ogive.NeuralNetwork`: a small multilayer perceptron, as a scikit-learn estimator.

This file holds its parameters and attributes. The training is in `ogive.solve.network`.
"""

from collections.abc import Sequence
from dataclasses import KW_ONLY, dataclass
from typing import Any, Self

from sklearn.utils import check_random_state

from ogive._util.arrays import Floats
from ogive.api.estimators.base import Classifier
from ogive.methods.preparation.request import Network
from ogive.solve.linear import Solver
from ogive.solve.network import NETWORK_TOL, layer_sizes


@dataclass(repr=False, eq=False)
class NeuralNetwork(Classifier):
    """A neural network: hidden sigmoid layers under a logistic or softmax output.

    Each hidden layer maps its input h to ``sigmoid(b + W h)``, and the last one feeds a logistic
    regression. It minimises::

        sum(weight * log_loss) + sum(W ** 2) / (2 * C)

    Inputs are standardised inside. With no hidden layer it is logistic regression on them.

    On a large table, of 10,000 rows at least, it sets 8% of them aside and stops short of the
    minimum once it predicts those no better. A named `solver` or a smaller `tol` prevents that.

    Parameters
    ----------
    hidden : int or sequence of int
        The number of units in each hidden layer.
    C : float, optional
        The inverse strength of the L2 penalty on all weights; intercepts are free. The default
        is 3, or 600 / rows where that is more. With no hidden layer it is 1.
    restarts : int
        How many random starts are tried. The best after a few iterations is trained to the end.
    random_state : int, RandomState or None
        Fixes the starts, and any validation rows and mini-batches.
    tol : float
        The optimiser's relative tolerance. A value above the default, 1e-4, changes nothing.
    solver, learning_rate, max_iter, threshold, class_weight, n_jobs, verbose
        As for `LogisticRegression`. The solver "auto" is L-BFGS, after Adam on a large table.

    Attributes
    ----------
    layers_ : list of arrays of shape (n_units, 1 + n_inputs)
        For each layer, a row for each unit: its intercept, then its weights. The first layer's
        apply to the columns as given.
    C_ : float
        The value of C that was used.
    converged_ : bool
        Whether the optimiser met its tolerance, or was stopped by the validation rows. A minimum
        that it reached may be a local one.
    classes_, n_features_in_, feature_names_in_, n_iter_, history_, model_
        As for `LogisticRegression`.

    Examples
    --------
    >>> X, y = [[0, 0], [0, 1], [1, 0], [1, 1]], [0, 1, 1, 0]
    >>> NeuralNetwork().fit(X, y).predict(X).tolist()
    [0, 1, 1, 0]
    """

    hidden: int | Sequence[int] = (16,)
    _: KW_ONLY
    C: float | None = None
    restarts: int = Network.restarts
    solver: str = "auto"
    learning_rate: float | None = None
    tol: float = NETWORK_TOL
    max_iter: int = Solver.max_iter
    random_state: Any = 0

    def fit(self, X: Any, y: Any, sample_weight: Any = None) -> Self:
        """Train the network.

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
        seed = check_random_state(self.random_state).randint(2**31 - 1)
        method = Network(layer_sizes(self.hidden), self.C, self.restarts, seed)
        solver = Solver(self.solver, self.tol, self.max_iter, self.learning_rate)
        _, fit = self._fit(self._request(method, solver), X, y, sample_weight)
        self.layers_ = fit.model.layers
        self.C_ = fit.C
        return self

    def _layers(self) -> list[Floats]:
        return self.layers_
