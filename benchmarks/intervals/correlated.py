"""Designs with two-way clusters and working correlations. Copulas keep the marginal logit exact."""

from functools import partial

import numpy as np
import pandas as pd
import studies
from scipy.special import expit, ndtr
from targets import Design, auc, coefficients, risks

COEF = (-0.5, 0.5, 0.5)
ALL = coefficients({"Intercept": -0.5, "t": 0.5, "x": 0.5})
TWO_WAYS = {"cluster": ["firm", "year"]}
EXCHANGEABLE = {"cluster": "site", "correlation": "exchangeable"}
AR1 = {"cluster": "site", "correlation": "ar1", "time": "visit"}


def _with_outcome(table, latent):
    p0, p1 = (expit(COEF[0] + COEF[1] * t + COEF[2] * table.x) for t in (0, 1))
    return table.assign(y=1 * (ndtr(latent) < np.where(table.t, p1, p0)), p0=p0, p1=p1)


def crossed(firms, years, shares, rng, skew=0.0):
    """Firms and years have these `shares` of the variance of t, x and the latent outcome.

    With a `skew`, some firms and years have many more rows than others.
    """
    rows = firms * years
    firm, year = np.divmod(np.arange(rows), years)
    if skew:
        sizes = (rng.lognormal(0, skew, count) for count in (firms, years))
        firm, year = (rng.choice(len(size), rows, p=size / size.sum()) for size in sizes)

    def normal(of_firm, of_year):
        parts = rng.normal(size=firms)[firm], rng.normal(size=years)[year], rng.normal(size=rows)
        return np.sqrt([of_firm, of_year, 1 - of_firm - of_year]) @ parts

    table = pd.DataFrame({"firm": firm, "year": year, "x": normal(0.3, 0.3)})
    return _with_outcome(table.assign(t=1 * (normal(0.3, 0.3) > 0)), normal(*shares))


def visited(people, visits, rng, correlation=0.7, attended=0.8):
    """A third of the people are treated. The latent outcome is AR(1), and visits are missed."""
    latent = rng.normal(size=(people, visits))
    for k in range(1, visits):
        latent[:, k] = correlation * latent[:, k - 1] + np.sqrt(1 - correlation**2) * latent[:, k]
    site, visit = np.divmod(np.arange(latent.size), visits)
    table = pd.DataFrame({"site": site, "visit": visit, "t": 1 * (site < people // 3)})
    table = _with_outcome(table.assign(x=rng.normal(size=latent.size)), latent.ravel())
    return table[rng.random(latent.size) < attended]


def uncorrelated(rng):
    """Independent rows in uneven clusters, whose estimated correlation is often negative."""
    sizes = np.ceil(rng.lognormal(2.3, 1.2, 30)).astype(int)
    return studies.clustered(sizes, 15, COEF, rng, share=0)


def design(name, draw, options, targets=ALL):
    return Design(name, draw, "y ~ t + x", targets, options)


CORRELATED = [
    design("Two-way clusters, 60 by 60", partial(crossed, 60, 60, (0.15, 0.15)), TWO_WAYS),
    design(
        "Two-way clusters, 100 by 6",
        partial(crossed, 100, 6, (0.2, 0.1)),
        TWO_WAYS,
        ALL + risks() + auc(),
    ),
    design("Two-way clusters, 12 by 12", partial(crossed, 12, 12, (0.15, 0.15)), TWO_WAYS),
    design(
        "Two-way clusters, 60 by 50 of skewed sizes",
        partial(crossed, 60, 50, (0.15, 0.15), skew=1.2),
        TWO_WAYS,
    ),
    design("Two-way clusters that add nothing", partial(crossed, 50, 50, (0, 0)), TWO_WAYS),
    Design(
        "Two-way clusters, 60 by 8, with an intercept for each year",
        partial(crossed, 60, 8, (0.2, 0.0)),
        "y ~ t + x + C(year)",
        ALL[1:],
        TWO_WAYS,
    ),
    design(
        "GEE, exchangeable, 12 clusters",
        partial(studies.clustered, [25] * 12, 6, COEF),
        EXCHANGEABLE,
        ALL + risks(),
    ),
    design(
        "GEE, exchangeable, 60 clusters of skewed sizes",
        partial(studies.skewed_clusters, 60),
        EXCHANGEABLE,
    ),
    design(
        "GEE, exchangeable, 4 of 60 clusters treated",
        partial(studies.clustered, [15] * 60, 4, COEF),
        EXCHANGEABLE,
    ),
    design("GEE, exchangeable, skewed clusters that add nothing", uncorrelated, EXCHANGEABLE),
    design("GEE, AR(1), 20 people", partial(visited, 20, 8), AR1),
    design("GEE, AR(1), 200 people", partial(visited, 200, 4), AR1, ALL + risks()),
]
