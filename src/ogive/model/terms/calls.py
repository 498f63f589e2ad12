"""The curves that a formula may call for."""

from typing import Final

import numpy as np

from ogive._util.errors import InputError
from ogive.model.terms.arithmetic import Scope
from ogive.model.terms.factors import Curve
from ogive.model.terms.signatures import bound
from ogive.model.terms.syntax import Node

MOST_POLY_DEGREE: Final = 20
MOST_KNOTS: Final = 100


def curve(call: Node, scope: Scope) -> Curve:
    """A polynomial, a spline or a standardised column."""
    name = call.text
    function = call.function
    given = bound(call)
    expression = scope.number(given["x"])
    if function in ("center", "scale", "standardize"):
        centre, scale = scope.standardisation(call)
        if not (np.isfinite([centre, scale]).all() and abs(scale) > 1e-300):
            raise InputError(f"The values in {name} are too large or small to compute with.")
        return Curve(name, expression, [], [centre], [[[0.0, 1 / scale]]])

    def count(key: str, default: int, least: int, most: int) -> int:
        value = scope.single(given[key]) if key in given else default
        if value in range(least, most + 1):
            return int(value)
        raise InputError(f"In {name}, {key} must be a whole number from {least} to {most}.")

    curves = scope.sample(name, expression)
    if function == "poly":
        return curves.polynomials(
            count("degree", 1, 1, MOST_POLY_DEGREE), bool(count("raw", 0, 0, 1))
        )
    if function == "cr":
        return curves.cardinal_spline(count("df", 3, 3, MOST_KNOTS))
    if function == "rcs":
        # One number is a count of knots, and several are the knots.
        parms = scope.numbers(given["parms"]) if "parms" in given else []
        if len(parms) > MOST_KNOTS:
            raise InputError(f"The knots of {name} must be up to {MOST_KNOTS} numbers.")
        if len(parms) > 1:
            return curves.restricted_spline(np.array(parms))
        return curves.restricted_spline(curves.harrells_knots(count("parms", 5, 3, MOST_KNOTS)))
    if count("intercept", 0, 0, 1):
        raise InputError(f"{name} cannot have an intercept of its own: the model's serves.")
    if "Boundary.knots" in given:
        curves = curves.within(scope.numbers(given["Boundary.knots"]))
    degree = count("degree", 3, 1, 5) if function == "bs" else 1
    if "knots" not in given:
        inner = count("df", degree, degree, MOST_KNOTS) - degree
        knots = curves.quantiles(np.linspace(0, 1, inner + 2)[1:-1])
    elif "df" in given:
        raise InputError(f"{name} takes df or knots, not both.")
    elif len(knots := np.array(scope.numbers(given["knots"]))) > MOST_KNOTS:
        raise InputError(f"The knots of {name} must be up to {MOST_KNOTS} numbers.")
    return curves.b_spline(knots, degree) if function == "bs" else curves.natural_spline(knots)
