"""The ways to estimate a model's coefficients."""

import math
from collections.abc import Callable
from dataclasses import replace

from ogive.analysis.likelihood import fit_by_likelihood
from ogive.analysis.options import Options
from ogive.errors import FitError
from ogive.fitting.linear import Fit, fit_linear
from ogive.fitting.network import DEFAULT_RESTARTS, default_strength, fit_network, layer_sizes
from ogive.model import Model
from ogive.objectives import Dataset, Penalty
from ogive.results import Coefficient, Fitted


def choose_method(options: Options) -> Callable[[Model, Dataset, Options], Fitted]:
    """The function that fills in a blank model's coefficients."""
    if options.hidden is not None:
        return _train_network
    return _fit_with_penalty if options.predictive else fit_by_likelihood


def _fit_with_penalty(model: Model, data: Dataset, options: Options) -> Fitted:
    """Shrunken coefficients, which have no valid standard errors."""
    C = options.C or math.inf
    penalty = Penalty.of(C, scales=data.standardisation()[1])
    fit = fit_linear(data, penalty, options.minimiser, multiclass=options.multiclass)
    fitted = _fitted(model, fit, options, f"Ridge penalty, C = {C:g}.")
    names = model.features.labels()
    fitted.coefficients = [
        Coefficient(label, name, value)
        for label, row in zip(model.score_names, fit.coef.tolist(), strict=True)
        for name, value in zip(names, row, strict=True)
    ]
    fitted.remarks.append(
        "The penalty falls on standardised numbers; the coefficients are in the original units."
    )
    return fitted


def _train_network(model: Model, data: Dataset, options: Options) -> Fitted:
    hidden = layer_sizes(options.hidden)
    C = options.C or default_strength(data, hidden)
    fit = fit_network(data, hidden, C, options.minimiser, DEFAULT_RESTARTS, options.seed)
    sizes = " and ".join(map(str, hidden)) or "no"
    return _fitted(model, fit, options, f"Network with {sizes} hidden units, C = {C:.3g}.")


def _fitted(model: Model, fit: Fit, options: Options, method: str) -> Fitted:
    if not fit.converged:
        raise FitError(fit.shortfall(options.minimiser))
    return Fitted(replace(model, layers=fit.layers), method, objective=fit.objective)
