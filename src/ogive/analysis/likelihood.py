"""The unpenalised fit, with everything that can be said of it."""

import math
from dataclasses import replace

import numpy as np

from ogive.analysis.options import Options
from ogive.errors import InputError
from ogive.inference.estimate import maximum_likelihood
from ogive.metrics import NORMAL_975
from ogive.model import Model
from ogive.objectives import Dataset
from ogive.results import Coefficient, Fitted


def fit_by_likelihood(model: Model, data: Dataset, options: Options) -> Fitted:
    """Maximum likelihood, with Wald's intervals."""
    apart = options.multiclass == "ovr" and data.n_classes > 2
    parts = data.one_against_rest() if apart else [data]
    estimates = [maximum_likelihood(part, True, options.minimiser) for part in parts]
    names, kept = model.features.labels(), estimates[0].basis.kept
    for estimate in estimates:
        if estimate.separating is not None:
            raise InputError(
                f"The classes are separated by {', '.join(names[j] for j in estimate.separating)}, "
                "so no maximum-likelihood estimate exists. Add a penalty with -C."
            )
    coef = np.vstack([estimate.coefficients(data.design.width) for estimate in estimates])
    values = np.concatenate([e.values for e in estimates]).tolist()
    errors = np.concatenate(
        [np.diag(e.to_values @ e.inverse_information @ e.to_values.T) ** 0.5 for e in estimates]
    ).tolist()
    rows = [(label, names[j]) for label in model.score_names for j in kept][-len(values) :]
    fitted = Fitted(replace(model, layers=[coef]), "Maximum likelihood.", "Wald intervals.")
    fitted.coefficients = [
        Coefficient(
            *row, b, se, math.erfc(abs(b / se) / 2**0.5), b - NORMAL_975 * se, b + NORMAL_975 * se
        )
        for row, b, se in zip(rows, values, errors, strict=True)
    ]
    fitted.aliased = [names[j] for j in np.setdiff1d(np.arange(len(names)), kept)]
    if not apart:
        loss, totals = estimates[0].point.value, data.class_totals
        fitted.loglik, fitted.aic = -loss, 2 * len(rows) + 2 * loss
        fitted.bic = len(rows) * math.log(totals.sum()) + 2 * loss
        fitted.mcfadden = 1 + loss / float(totals @ np.log(totals / totals.sum()))
    return fitted
