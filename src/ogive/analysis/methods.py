"""The ways to estimate a model's coefficients."""

import math
from dataclasses import replace

import numpy as np

from ogive.analysis.options import Options
from ogive.errors import FitError, InputError
from ogive.fitting.linear import fit_linear
from ogive.inference.estimate import maximum_likelihood
from ogive.metrics import NORMAL_975
from ogive.model import Model
from ogive.objectives import Dataset, Penalty
from ogive.results import Coefficient, Fitted


def fit_by_likelihood(model: Model, data: Dataset, options: Options) -> Fitted:
    """Maximum likelihood, with Wald's intervals."""
    estimate = maximum_likelihood(data, True, options.minimiser)
    names = model.features.labels()
    if estimate.separating is not None:
        raise InputError(
            f"The classes are separated by {', '.join(names[j] for j in estimate.separating)}, so "
            "no maximum-likelihood estimate exists. Add a penalty with -C, or leave such terms out."
        )
    model = replace(model, layers=[estimate.coefficients(data.design.width)])
    errors = np.sqrt(
        np.diag(estimate.to_values @ estimate.inverse_information @ estimate.to_values.T)
    )
    labels = model.classes[[model.positive]] if data.n_classes == 2 else model.classes[1:]
    rows = [(str(label), names[j]) for label in labels for j in estimate.basis.kept]
    coefficients = [
        Coefficient(
            *row, b, se, math.erfc(abs(b / se) / 2**0.5), b - NORMAL_975 * se, b + NORMAL_975 * se
        )
        for row, b, se in zip(rows, estimate.values.tolist(), errors.tolist(), strict=True)
    ]
    loss, totals = estimate.point.value, data.class_totals
    return Fitted(
        model,
        "Maximum likelihood.",
        "Wald intervals.",
        coefficients,
        loglik=-loss,
        aic=2 * len(rows) + 2 * loss,
        bic=len(rows) * math.log(totals.sum()) + 2 * loss,
        mcfadden=1 + loss / float(totals @ np.log(totals / totals.sum())),
        aliased=[names[j] for j in np.setdiff1d(np.arange(len(names)), estimate.basis.kept)],
    )


def fit_with_penalty(model: Model, data: Dataset, options: Options) -> Fitted:
    """Shrunken coefficients, which have no valid standard errors."""
    fit = fit_linear(data, Penalty.of(options.C), options.minimiser)
    if not fit.converged:
        raise FitError(fit.shortfall(options.minimiser))
    labels = model.classes[[model.positive]] if data.n_classes == 2 else model.classes
    coefficients = [
        Coefficient(str(label), name, value)
        for label, row in zip(labels, fit.coef.tolist(), strict=True)
        for name, value in zip(model.features.labels(), row, strict=True)
    ]
    model = replace(model, layers=[fit.coef])
    return Fitted(model, f"Ridge penalty, C = {options.C:g}.", None, coefficients)
