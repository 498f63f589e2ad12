"""Designs for ordinal mixed models, and for the standard deviations and correlations of effects."""

from functools import partial

import numpy as np
import pandas as pd
import studies
from scipy import stats
from targets import Design, Target, coefficients

ORDINAL = {"multiclass": "ordinal"}
INTERCEPTS = "y ~ t + x + (1 | site)"
SLOPES = "y ~ t + x + (1 + x | site)"
FIXED = coefficients({"t": 0.5, "x": 0.5, "0|1": -1.0, "2|3": 2.0})
ERRORS = {"logit": stats.logistic, "probit": stats.norm, "cloglog": stats.gumbel_l}


def spreads(*truths, field="random"):
    """The standard deviations in their order, or with that `field` the correlations."""

    def target(k, truth):
        def interval(analysis, design):
            row = getattr(analysis, field)[k]
            return row.low, np.inf if row.high is None else row.high

        kind = "standard deviations" if field == "random" else field
        return Target(kind, f"{kind} {k + 1}", interval, lambda *_: truth)

    return [target(k, truth) for k, truth in enumerate(truths)]


def correlation(truth):
    return spreads(truth, field="correlations")


def rated(sizes, sds, rng, rho=0.0, link="logit", thresholds=(-1, 0.5, 2), items=0):
    """Ratings in sites, of which every other is treated. Both fixed slopes are 0.5.

    `sds` are those of the sites' intercepts and slopes of x. Any items' is 0.5.
    """
    site = np.arange(len(sizes)).repeat(sizes)
    table = pd.DataFrame({"site": site, "t": site % 2, "x": rng.normal(size=len(site))})
    effects = rng.multivariate_normal([0, 0], [[1, rho], [rho, 1]], len(sizes))[site] * sds
    latent = 0.5 * table.t + (0.5 + effects[:, 1]) * table.x + effects[:, 0]
    if items:
        table["item"] = np.arange(len(site)) % items
        latent += rng.normal(0, 0.5, items)[table.item]
    errors = ERRORS[link].rvs(size=len(site), random_state=rng)
    return table.assign(y=np.digitize(latent + errors, thresholds))


def conditions(people, rng):
    """Each person has ten trials in each of three conditions, with uncorrelated effects."""
    person = np.arange(people).repeat(30)
    condition = np.arange(len(person)) % 3
    effects = rng.normal([0, 0.5, -0.5], [0.8, 0.7, 0.2], (people, 3))
    predictors = effects[person, 0] + effects[person, condition] * (condition > 0)
    table = pd.DataFrame({"person": person, "condition": np.array([*"abc"])[condition]})
    return table.assign(y=studies.events(rng, predictors))


def _intercepts(name, sizes, sd):
    draw = partial(studies.groups, sizes, sd)
    return Design(f"Variance of intercepts, {name}", draw, INTERCEPTS, spreads(sd), studies=500)


def _slopes(name, sizes, sds, rho):
    draw = partial(rated, sizes, sds, rho=rho, thresholds=[0.5])
    targets = spreads(*sds) + correlation(rho)
    return Design(f"Variance of slopes, {name}", draw, SLOPES, targets, studies=300)


def _ratings(name, sizes, sd, link="logit"):
    draw = partial(rated, sizes, (sd, 0), link=link)
    targets = FIXED + spreads(sd)
    options = ORDINAL | {"link": link}
    return Design(f"Ratings by {name}", draw, INTERCEPTS, targets, options, studies=500)


MIXED_DESIGNS = [
    _intercepts("4 groups", [100] * 4, 0.7),
    _intercepts("12 uneven groups", [150, 100] + [10] * 10, 0.7),
    _intercepts("100 small groups", [4] * 100, 1.5),
    _intercepts("near zero", [20] * 20, 0.2),
    _intercepts("zero", [20] * 20, 0.0),
    _intercepts("400 groups", [20] * 400, 1.0),
    Design(
        "Variance of intercepts, beside 60 columns on 400 rows",
        partial(studies.many_columns_grouped, 400, 60),
        "y ~ . - site + (1 | site)",
        spreads(0.7),
        studies=200,
    ),
    _slopes("8 groups", [100] * 8, (0.8, 0.6), 0.4),
    _slopes("correlated by 0.9", [40] * 30, (0.8, 0.6), 0.9),
    _slopes("near zero", [30] * 20, (0.7, 0.15), -0.3),
    Design(
        "Variance of uncorrelated conditions",
        partial(conditions, 20),
        "y ~ condition + (1 + condition || person)",
        coefficients({"condition[T.b]": 0.5, "condition[T.c]": -0.5}) + spreads(0.8, 0.7, 0.2),
        studies=300,
    ),
    _ratings("6 judges", [30] * 6, 1.0),
    _ratings("100 people, three each", [3] * 100, 1.5),
    _ratings("12 judges, probit", [20] * 12, 0.6, "probit"),
    _ratings("12 judges, cloglog", [20] * 12, 0.6, "cloglog"),
    Design(
        "Ratings by 30 people of 10 items",
        partial(rated, [10] * 30, (1.0, 0), items=10),
        f"{INTERCEPTS} + (1 | item)",
        FIXED + spreads(1.0, 0.5),
        ORDINAL,
        studies=300,
    ),
    Design(
        "Ratings by 12 judges, with random slopes",
        partial(rated, [40] * 12, (0.8, 0.5), rho=0.3),
        SLOPES,
        FIXED + spreads(0.8, 0.5) + correlation(0.3),
        ORDINAL,
        studies=300,
    ),
]
