"""`ogive.NeuralNetwork`."""

from collections.abc import Sequence
from typing import Any, Self

from sklearn.utils import check_random_state

from ogive.checks import require_count, require_number
from ogive.estimators.absent import Present
from ogive.estimators.base import Classifier
from ogive.fitting.linear import Solver
from ogive.fitting.network import (
    DEFAULT_RESTARTS,
    NETWORK_TOL,
    default_strength,
    fit_network,
    layer_sizes,
)
from ogive.model import Model


class NeuralNetwork(Classifier):
    """Hidden sigmoid layers under the logistic or softmax output.

    Inputs are standardised inside. With no hidden layer it is logistic regression on them.

    Parameters
    ----------
    hidden : int or sequence of int
        The number of units in each hidden layer.
    C : float, optional
        The inverse strength of the L2 penalty on all weights; intercepts are free. The default
        is 3, or 600 / rows where that is more. With no hidden layer it is 1.
    restarts : int
        How many random starts are tried. The best after a few iterations is taken to its minimum.
    random_state : int, RandomState or None
        Fixes the starts.
    solver, learning_rate, tol, max_iter, threshold, class_weight, n_jobs, verbose
        As for `LogisticRegression`. The solver "auto" is L-BFGS.

    Attributes
    ----------
    layers_ : list of arrays
        For each layer, a row for each unit: its intercept, then its weights. The first layer's
        apply to the columns as given.
    C_ : float
        The strength that was used.

    Examples
    --------
    >>> X, y = [[0, 0], [0, 1], [1, 0], [1, 1]], [0, 1, 1, 0]
    >>> NeuralNetwork().fit(X, y).predict(X).tolist()
    [0, 1, 1, 0]
    """

    def __init__(
        self,
        hidden: int | Sequence[int] = (16,),
        *,
        C: float | None = None,
        restarts: int = DEFAULT_RESTARTS,
        solver: str = "auto",
        learning_rate: float | None = None,
        tol: float = NETWORK_TOL,
        max_iter: int = Solver.max_iter,
        threshold: float = 0.5,
        class_weight: Any = None,
        n_jobs: int | None = None,
        verbose: int = 0,
        random_state: Any = 0,
    ) -> None:
        self.hidden = hidden
        self.C = C
        self.restarts = restarts
        self.solver = solver
        self.learning_rate = learning_rate
        self.tol = tol
        self.max_iter = max_iter
        self.threshold = threshold
        self.class_weight = class_weight
        self.n_jobs = n_jobs
        self.verbose = verbose
        self.random_state = random_state

    def fit(self, X: Any, y: Any, sample_weight: Any = None) -> Self:
        """Train on an array, a sparse matrix or a table."""
        hidden = layer_sizes(self.hidden)
        require_count("restarts", self.restarts, 1)
        if self.C is not None:
            require_number("C", self.C, 0, above=True)
        solver = Solver(self.solver, self.tol, self.max_iter, self.learning_rate)
        seed = check_random_state(self.random_state).randint(2**31 - 1)
        with self._fitting(X, y, sample_weight) as training:
            features = training.features(all_levels=True)
            data = training.data(features).in_memory
            C = self.C or default_strength(data, hidden)
            fit = Present(data.class_totals > 0, data.family).fit(
                data,
                lambda data: fit_network(data.in_memory, hidden, C, solver, self.restarts, seed),
            )
        self._features, self.layers_, self.C_ = features, fit.layers, C
        self._record(fit, solver)
        return self

    def _model(self) -> Model:
        return self._model_of(self._features, self.layers_, None)
