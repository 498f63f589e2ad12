"""Surveys drawn without replacement from one fixed population, whose own fit is the truth."""

from dataclasses import replace
from functools import cache, partial

import numpy as np
import studies
from targets import Design, coefficients

import ogive

FORMULA = "y ~ t + x"
UNITS = 12  # in each stratum of the population
DESIGN = {"sampling_weights": "w", "cluster": "unit", "strata": "stratum", "population": "units"}


@cache
def population(strata):
    table = studies.survey(strata * UNITS // 2, np.random.default_rng(0))
    return table.assign(stratum=table.unit // UNITS, units=UNITS)


def sample(sizes, rng):
    """So many units of each stratum."""
    table = population(len(sizes))
    drawn = [k * UNITS + rng.choice(UNITS, size, replace=False) for k, size in enumerate(sizes)]
    table = table[table.unit.isin(np.concatenate(drawn))]
    return table.assign(w=UNITS / np.array(sizes)[table.stratum])


@cache
def census(strata, where):
    return ogive.fit(FORMULA, population(strata), where=where, classical=True).params


def census_value(term, strata, where, analysis, design):
    return census(strata, where)[term]


def design(name, sizes, where=None):
    terms = ["Intercept", "t", "x"]
    targets = [
        replace(target, truth=partial(census_value, term, len(sizes), where))
        for term, target in zip(terms, coefficients(dict.fromkeys(terms)), strict=True)
    ]
    options = DESIGN | {"where": where}
    return Design(name, partial(sample, sizes), FORMULA, targets, options, studies=500)


FINITE_POPULATIONS = [
    design("A finite population, half of it sampled", [6] * 8),
    design("A finite population, half its strata taken whole", [12] * 4 + [3] * 4),
    design("A finite population, most strata nearly whole", [11] * 6 + [3] * 2),
    design("A finite population, most strata whole", [12] * 6 + [3] * 2),
    design("A finite population, with strata of one unit", [1] * 6 + [2] * 10),
    design("A finite population's domain", [4] * 10, where="x > -0.3"),
]
