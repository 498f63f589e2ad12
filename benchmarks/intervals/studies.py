"""Simulated studies. Each function takes a random generator last, and returns one table.

The target is `y`, a treatment `t` and a covariate `x`.
"""

import numpy as np
import pandas as pd
from scipy.special import expit, ndtr, softmax

NODES, NODE_WEIGHTS = np.polynomial.hermite_e.hermegauss(60)


def events(rng, linear_predictor):
    return 1 * (rng.logistic(size=len(linear_predictor)) < np.asarray(linear_predictor))


def _members(sizes):
    return np.repeat(np.arange(len(sizes)), sizes)


def _correlated(rng, group, share):
    """Standard normal values, whose correlation within a group is `share`."""
    shared = rng.normal(size=group.max() + 1)[group]
    return np.sqrt(share) * shared + np.sqrt(1 - share) * rng.normal(size=len(group))


def _with_outcome(table, coef, luck, cdf=expit):
    """With y and the true risks, given an intercept, the slopes of t and x, and uniform luck."""
    intercept, of_t, of_x = coef
    p0 = cdf(intercept + of_x * table.x)
    p1 = cdf(intercept + of_t + of_x * table.x)
    return table.assign(y=1 * (luck < np.where(table.t, p1, p0)), p0=p0, p1=p1)


def cohort(rows, coef, rng, treated=0.5):
    """Independent rows, in which x confounds t."""
    x = rng.normal(size=rows)
    t = events(rng, np.log(treated / (1 - treated)) + 0.5 * x)
    return _with_outcome(pd.DataFrame({"t": t, "x": x}), coef, rng.random(rows))


def linked_cohort(rows, coef, cdf, rng, treated=0.5):
    """The same under another inverse link."""
    table = cohort(rows, coef, rng, treated)
    return _with_outcome(table, coef, rng.random(rows), cdf)


def many_columns_probit(rows, columns, rng):
    """Only x0 has a large slope, of 1, and x1 one of 0.2."""
    table = pd.DataFrame(rng.normal(size=(rows, columns))).add_prefix("x")
    return table.assign(y=1 * (rng.normal(size=rows) < table.x0 + 0.2 * table.x1))


def many_columns(rows, columns, slope, rng):
    """Only x0 has a large slope, and x1 a small one."""
    table = pd.DataFrame(rng.normal(size=(rows, columns))).add_prefix("x")
    return table.assign(y=events(rng, slope * table.x0 + 0.3 * table.x1))


def many_columns_rated(rows, columns, rng):
    """The same with a slope of 1.5, for an ordinal target."""
    table = many_columns(rows, columns, 1.5, rng)
    latent = 1.5 * table.x0 + 0.3 * table.x1 + rng.logistic(size=rows)
    return table.assign(y=np.digitize(latent, [-1, 0, 1.5]))


def many_columns_paired(pairs, columns, rng):
    """The same for pairs with one case each."""
    table = many_columns(2 * pairs, columns, 1.5, rng).assign(set=_members([2] * pairs))
    utility = 1.5 * table.x0 + 0.3 * table.x1 + rng.gumbel(size=len(table))
    return table.assign(y=1 * (utility == utility.groupby(table.set).transform("max")))


def many_columns_grouped(rows, columns, rng):
    """The same in 40 sites, whose intercepts have a standard deviation of 0.7."""
    table = many_columns(rows, columns, 1.5, rng).assign(site=np.arange(rows) % 40)
    intercepts = rng.normal(0, 0.7, 40)[table.site]
    return table.assign(y=events(rng, 1.5 * table.x0 + 0.3 * table.x1 + intercepts))


def twins(rows, rng):
    """x and z have a correlation of 0.9, and slopes of 0.25 and 0.5."""
    x, noise = rng.normal(size=(2, rows))
    z = 0.9 * x + np.sqrt(0.19) * noise
    return pd.DataFrame({"x": x, "z": z, "y": events(rng, 0.25 * x + 0.5 * z)})


def rare_ratings(rows, rng):
    """Six rows are treated, which lifts most of them to the top class."""
    table = pd.DataFrame({"t": 1 * (np.arange(rows) < 6), "x": rng.normal(size=rows)})
    latent = 3 * table.t + 0.5 * table.x + rng.logistic(size=rows)
    return table.assign(y=np.digitize(latent, [-0.7, 0.7]))


def curved(rows, rng):
    x, z = rng.normal(size=(2, rows))
    x = 0.5 * z + 0.87 * x
    return pd.DataFrame({"x": x, "z": z, "y": events(rng, -1 + 0.8 * x**2 + 0.5 * z)})


def hump(x):
    return np.cos(1.5 * x)


def faint_curve(z):
    return -0.3 * z + 0.12 * z**2


def two_curves(rows, rng):
    x, z = rng.uniform(-2, 2, (2, rows))
    return pd.DataFrame({"x": x, "z": z, "y": events(rng, hump(x) + faint_curve(z))})


def classes(rows, rng, groups=None):
    """Three classes, whose log-odds against the first are 0.5 x and -1 + t - 0.5 x."""
    x, t = rng.normal(size=rows), rng.integers(0, 2, rows)
    p = softmax(np.column_stack([0 * x, 0.5 * x, -1 + t - 0.5 * x]), axis=1)
    group = np.arange(rows) % (groups or rows)
    luck = ndtr(_correlated(rng, group, 0.3 if groups else 0))
    y = np.array([*"abc"])[(luck[:, None] > p.cumsum(axis=1)[:, :2]).sum(axis=1)]
    return pd.DataFrame({"y": y, "t": t, "x": x, "site": group})


def ratings(sizes, share, rng):
    """An ordinal target with slopes of 0.7 and 0.5, in sites that are treated as a whole."""
    site = _members(sizes)
    table = pd.DataFrame({"site": site, "t": site % 2, "x": rng.normal(size=len(site))})
    luck = ndtr(_correlated(rng, site, share))
    latent = 0.7 * table.t + 0.5 * table.x + np.log(luck / (1 - luck))
    return table.assign(y=np.digitize(latent, [-1, 0.5, 2]))


def clustered(sizes, treated, coef, rng, share=0.2, x_share=0.5):
    """The first sites are treated. A copula makes outcomes dependent, and keeps the logit exact."""
    site = _members(sizes)
    table = pd.DataFrame({"site": site, "t": 1 * (site < treated)})
    table["x"] = _correlated(rng, site, x_share)
    table["g"] = np.array([*"abcdef"])[rng.permutation(len(sizes)) % 6][site]
    return _with_outcome(table, coef, ndtr(_correlated(rng, site, share)))


def skewed_clusters(count, rng):
    sizes = np.ceil(rng.lognormal(2.3, 1.2, count)).astype(int)
    return clustered(sizes, count // 3, (-0.5, 0.5, 0.5), rng)


def survey(strata, rng, spread=0.5, domain=None):
    """Two units of 30 rows in each stratum, and lognormal weights. x is mostly a unit's."""
    unit = _members([30] * 2 * strata)
    table = pd.DataFrame({"unit": unit, "stratum": unit // 2, "t": rng.integers(0, 2, len(unit))})
    table["x"] = _correlated(rng, unit, 0.8)
    table["w"] = np.exp(spread * _correlated(rng, unit, 0.5))
    table = _with_outcome(table, (-0.5, 0.5, 1.2), ndtr(_correlated(rng, unit, 0.1)))
    return table if domain is None else table.assign(y=table.y.where(table.stratum < domain))


def weighted(rows, spread, rng):
    return cohort(rows, (-0.5, 0.5, 1.0), rng).assign(w=rng.lognormal(0, spread, rows))


def litters(rows, sizes, correlation, rng):
    """Beta-binomial counts, whose mean has the log-odds -0.5 + 0.5 t + 0.5 x."""
    table = pd.DataFrame({"t": np.arange(rows) % 2, "x": rng.normal(size=rows)})
    trials = rng.choice(sizes, rows)
    p = expit(-0.5 + 0.5 * table.t + 0.5 * table.x)
    if correlation:
        p = rng.beta(p * (1 / correlation - 1), (1 - p) * (1 / correlation - 1))
    return table.assign(y=rng.binomial(trials, p), n=trials)


def matched(sets, size, rng, people=None):
    """One case in each set, by slopes of 0.7 and 0.5. Some people choose in several sets."""
    table = pd.DataFrame({"set": _members([size] * sets), "x": rng.normal(size=sets * size)})
    table["t"] = rng.integers(0, 2, len(table))
    utility = (0.7 * table.t + 0.5 * table.x + rng.gumbel(size=len(table))).to_numpy()
    best = utility.reshape(sets, size).max(axis=1).repeat(size)
    return table.assign(y=1 * (utility == best), person=table.set % (people or sets))


def panel(units, waves, spread, rng):
    """Each unit has its own intercept, with which x is correlated. The slope is 1."""
    unit = _members([waves] * units)
    level = rng.normal(size=units)[unit]
    x = 0.5 * level + rng.normal(size=len(unit))
    return pd.DataFrame({"unit": unit, "x": x, "y": events(rng, spread * level + x)})


def groups(sizes, spread, rng, intercept=-0.5, slope_spread=0.0):
    """Random intercepts, and slopes of x. Every other site is treated; both slopes are 0.5."""
    site = _members(sizes)
    table = pd.DataFrame({"site": site, "t": site % 2, "x": rng.normal(size=len(site))})
    intercepts, slopes = rng.normal(size=(2, len(sizes)))[:, site]
    fixed = (intercept + 0.5 * table.x).to_numpy()
    spreads = np.hypot(spread, slope_spread * table.x.to_numpy())
    for name, shift in (("p0", 0.0), ("p1", 0.5)):
        over_groups = expit((fixed + shift)[:, None] + spreads[:, None] * NODES)
        table[name] = over_groups @ NODE_WEIGHTS / NODE_WEIGHTS.sum()
    random = spread * intercepts + slope_spread * slopes * table.x
    return table.assign(y=events(rng, fixed + 0.5 * table.t + random))


def eyes(people, rng):
    """Pairs with a standard deviation of 2, in clinics that do not differ. The slope is 0.5."""
    person = _members([2] * people)
    table = pd.DataFrame({"person": person, "clinic": person % 15, "t": np.arange(2 * people) % 2})
    return table.assign(y=events(rng, -2 + 0.5 * table.t + rng.normal(0, 2, people)[person]))


def crossed(people, items, rng):
    """Everyone answers every item. t is an item's and x a person's; both slopes are 0.5."""
    person, item = np.divmod(np.arange(people * items), items)
    table = pd.DataFrame({"person": person, "item": item, "t": item % 2})
    table["x"] = rng.normal(size=people)[person]
    random = rng.normal(size=people)[person] + rng.normal(0, 0.7, items)[item]
    return table.assign(y=events(rng, 0.5 * table.t + 0.5 * table.x + random))


def incomplete(draw, column, rng):
    """About 30% of a column is missing at random, more often where the event happened."""
    table = draw(rng)
    is_missing = rng.random(len(table)) < expit(-1.4 + table.y / table.get("n", 1))
    return table.assign(**{column: table[column].mask(is_missing)})


def coded(rows, rng):
    """A confounder of t, which has no effect. 8% of its values are written as 999."""
    table = cohort(rows, (-0.5, 0.0, 1.2), rng)
    return table.assign(x=table.x.mask(rng.random(rows) < 0.08, 999))


def coded_batches(rows, rng):
    """The same for counts of five trials."""
    table = coded(rows, rng)
    return table.assign(y=rng.binomial(5, table.p0), n=5)


def coded_groups(rows, rng):
    """The same in 50 sites, whose intercepts have a standard deviation of 0.5."""
    table = coded(rows, rng).assign(site=np.arange(rows) % 50)
    intercepts = rng.normal(0, 0.5, 50)[table.site]
    return table.assign(y=events(rng, np.log(table.p0 / (1 - table.p0)) + intercepts))


def rated_panel(units, waves, rng):
    """A panel with an ordinal target, whose slope is 1."""
    table = panel(units, waves, 1.0, rng)
    latent = table.x + rng.normal(size=units)[table.unit] + rng.logistic(size=len(table))
    return table.assign(y=np.digitize(latent, [-1, 0, 1.5]))


def batches(rows, rng):
    """Binomial counts of up to 30 trials, whose log-odds are -1 + 0.5 x² + 0.5 z."""
    table = curved(rows, rng).assign(n=rng.integers(1, 30, rows))
    return table.assign(y=rng.binomial(table.n, expit(-1 + 0.5 * table.x**2 + 0.5 * table.z)))


def rated_twice(people, raters, rng):
    """Two of some raters see each person, whose standard deviation is 1.5. The slopes are 0.5."""
    person = _members([2] * people)
    table = pd.DataFrame({"person": person, "rater": rng.integers(0, raters, len(person))})
    table["t"] = np.arange(len(person)) % 2
    table["x"] = rng.normal(size=people)[person]
    random = rng.normal(0, 1.5, people)[person] + rng.normal(0, 0.7, raters)[table.rater]
    return table.assign(y=events(rng, -0.5 + 0.5 * table.t + 0.5 * table.x + random))
