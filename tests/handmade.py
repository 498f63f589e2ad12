"""Models that are put together from factors, with random coefficients, and rows to try them on."""

from datetime import datetime, timedelta

import numpy as np
import polars as pl

from ogive import Model
from ogive.model.families import family_of
from ogive.model.terms.design import Terms
from ogive.model.terms.encoders.categories import CategoryEncoder
from ogive.model.terms.encoders.dates import DateEncoder
from ogive.model.terms.encoders.numbers import NumberEncoder
from ogive.model.terms.factors import Apply, Category, Curve, MissingIndicator, Number, Term


def category(column, levels, **options):
    shares = np.arange(1.0, len(levels) + 1)
    return CategoryEncoder(column, list(levels), (shares / shares.sum()).tolist(), **options)


def model_of(numbers, categories, terms, classes=("no", "yes"), hidden=(), scale=0.3, **options):
    features = Terms([*numbers, *categories], [Term(list(factors)) for factors in terms])
    rng, width, layers = np.random.default_rng(0), features.width, []
    for size in (*hidden, 1 if len(classes) == 2 else len(classes)):
        layers.append(rng.normal(0, scale, (size, width)))
        width = size + 1
    family = family_of(
        len(classes), options.pop("multiclass", "softmax"), options.pop("positive", 1)
    )
    return Model(features, np.array(classes), family, layers, **options)


def curve(name, expression, breaks, columns, powers):
    pieces = np.random.default_rng(1).normal(0, 0.3, (columns, len(breaks) + 1, powers))
    return Curve(name, expression, breaks, [-1.0, *breaks], pieces.tolist())


def every_factor(**options):
    """A model with each kind of input, factor and operation, alone and in products."""
    x, z = Number("x", "x"), Number("z", "z")
    plan, region = Category("plan", "plan", 1), Category("region", "region")
    spline = curve("bs(x)", "x", [-0.5, 0.0, 1.0], 4, 4)
    ramps = curve("s(log(z))", Apply("log", ["z"]), [-1.0, 0.5], 2, 2)
    expressions = [
        Apply("**", ["x", 2.0]),
        Apply("**", ["z", "x"]),
        Apply("**", ["z", -0.5]),
        Apply("/", [Apply("-", ["x", -1.5]), Apply("+", ["z", 1.0])]),
        Apply("sqrt", [Apply("abs", [Apply("*", ["x", "z"])])]),
        Apply("exp", [Apply("*", [Apply("-", [0.0, 0.5]), "z"])]),
        Apply("/", [Apply("-", ["day", 19_000.0]), 365.0]),
        Apply("log", [2.0]),
    ]
    terms = [[x], [z], [MissingIndicator("x[missing]", "x")], [plan], [region], [spline], [ramps]]
    terms += [[Number(f"I({k})", expression)] for k, expression in enumerate(expressions)]
    terms += [[curve("poly(z)", "z", [], 2, 3)], [curve("cut(x)", "x", [0.0], 1, 1)]]
    terms += [
        [x, z],
        [plan, region],
        [z, plan],
        [spline, ramps],
        [ramps, region, x],
        [plan, spline],
    ]
    terms += [[MissingIndicator("x[missing]", "x"), region]]
    terms += [
        [MissingIndicator.of("x", [-9.0, -8.0])],
        [MissingIndicator.of("x", [999.9])],
        [MissingIndicator.of("z", [99.0]), plan],
    ]
    numbers = [
        NumberEncoder("x", 0.25, special=[-9.0, -8.0, 999.9], stand_in=0.5),
        NumberEncoder("z", special=[99.0], stand_in=1.5),
        DateEncoder("day", 19_100.5),
    ]
    categories = [
        category("plan", ["basic", "Plus", "pro"]),
        category(
            "region",
            ["east", "west", "(other)", "(missing)"],
            pooled=["north", "south"],
            pool=2,
            missing_level=3,
            fills_missing=True,
        ),
    ]
    return model_of(numbers, categories, terms, **options)


def rows(count=150):
    """Rows for `every_factor`, with gaps, codes, unseen levels and values on the curves' breaks."""
    rng = np.random.default_rng(2)

    def some(usual, *odd):
        return [odd[rng.integers(len(odd))] if rng.random() < 0.15 else value for value in usual]

    days = [datetime(2022, 1, 1) + timedelta(seconds=int(s)) for s in rng.integers(0, 1e8, count)]
    plans = rng.choice(["basic", "Plus", "pro", " PRO ", "plus"], count).tolist()
    regions = rng.choice(["east", "west", "north", "South", "(other)"], count).tolist()
    return pl.DataFrame(
        {
            "x": some(rng.normal(size=count).tolist(), None, np.nan, -0.5, 0.0, 1.0, -9.0, 999.9),
            "z": some(rng.lognormal(0, 0.6, count).tolist(), None, 0.0, -1.0, -2.5, 99.0),
            "day": some(days, None),
            "plan": some(plans, None, "gold", "n/a"),
            "region": some(regions, None, "", "NA", "up"),
            "exposure": some(rng.normal(size=count).tolist(), None),
        }
    )
