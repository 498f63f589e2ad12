"""`ogive.regularisation_path`."""

import numbers
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from ogive._util.arrays import Floats
from ogive._util.checks import require_count, require_number
from ogive._util.errors import FitError, InputError
from ogive.api.estimators.distributed import in_memory
from ogive.api.estimators.linear import l1_share
from ogive.api.estimators.logistic import LogisticRegression
from ogive.methods.preparation.request import Penalised
from ogive.numerics.optimize.objective import DEFAULT_TOL
from ogive.solve.path import Path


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
    spec = model._linear_spec(Penalised(1.0, l1_ratio), model.learning_rate)
    with model._posed(spec, X, y, sample_weight) as problem:
        if problem.observed_classes.count == 1:
            raise InputError("A path needs two classes, and the weights of all others are zero.")
        path, data = Path(spec.solver, spec.fit_intercept), problem.data.in_memory
        grid = path.grid(data, l1_ratio, grid) if isinstance(grid, int) else np.sort(grid)
        fits = list(path.fits(data, grid, l1_ratio, DEFAULT_TOL))
    for C, fit in zip(grid, fits, strict=True):
        if not fit.converged:
            raise FitError(f"At C={C:.3g}: {spec.solver.shortfall(fit.history)}")
    coefs = problem.observed_classes.expanded(np.array([fit.coef for fit in fits]))
    objectives, names = np.array([f.objective for f in fits]), problem.model_spec.features.labels()
    return RegularisationPath(grid, coefs[..., 1:], coefs[..., 0], objectives, names[1:])
