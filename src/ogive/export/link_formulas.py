"""Formulas on top of a link that the exports share: random effects, and ordered classes.

They are written once with `Symbol`s, the link's symbolic expressions, which each export then
translates. F is the inverse link, and η a linear predictor.
"""

from collections.abc import Callable, Sequence
from functools import reduce
from itertools import pairwise
from operator import add
from typing import Final

from ogive._util.errors import InputError
from ogive.model.averaging import NODES, WEIGHTS, Scaling, link_sign
from ogive.model.families.base import Family
from ogive.model.families.expressions import Symbol
from ogive.model.families.links import Link
from ogive.model.model import Model

#: η is clipped to this for the quadrature, so that nothing underflows. Further out, averaging
#: shifts a linear predictor by as much as it does here.
_LARGEST_PREDICTOR: Final = 200.0
#: A smaller variance is taken to be 0.
_LEAST_VARIANCE: Final = 1e-300

#: Given m and s, the means of F(m + sz) and 1 - F(m + sz) for a standard normal z, as weighted sums
#: by `averaging.NODES` and `averaging.WEIGHTS`.
Quadrature = Callable[[Symbol, Symbol], tuple[Symbol, Symbol]]


def export_form(model: Model) -> str:
    """The family's name for the way from linear predictors to probabilities, such as "sigmoid".

    Raises InputError if the family has none, and so cannot be exported.
    """
    if model.family.export_form is None:
        raise InputError(f"A model of this kind, {model.family.title}, cannot be exported.")
    return model.family.export_form


def averaged_predictor(
    family: Family, predictor: Symbol, variance: Symbol, quadrature: Quadrature
) -> Symbol:
    """One of a family's linear predictors, after averaging its risk over a normal random effect."""
    if link_sign(family) > 0:
        return _averaged(family.link, predictor, variance, quadrature)
    return -_averaged(family.link, -predictor, variance, quadrature)


def _averaged(link: Link, predictor: Symbol, variance: Symbol, quadrature: Quadrature) -> Symbol:
    """F⁻¹(E F(η + σz)) for a standard normal z, given the `predictor` η and the `variance` σ².

    It mirrors `averaging.averaged_predictors`. A probit has a closed form. With any other link, η
    and σ are scaled down together where σ is too large for the nodes, as `Scaling` explains.
    """
    most_variance, latent_mean, latent_variance = Scaling.of(link)
    if link.is_normal:
        return predictor * (latent_variance / (variance + latent_variance)).sqrt()
    capped = variance.clip(0, most_variance)
    factor = ((capped + latent_variance) / (variance + latent_variance)).sqrt()
    centre = (predictor - latent_mean) * factor + latent_mean
    bounded = centre.clip(-_LARGEST_PREDICTOR, _LARGEST_PREDICTOR)
    averaged = link.quantile_expression(*quadrature(bounded, capped.sqrt())) + (centre - bounded)
    return variance.if_below(_LEAST_VARIANCE, predictor, averaged)


def node_by_node(link: Link, centre: Symbol, deviation: Symbol) -> tuple[Symbol, Symbol]:
    """A link's `Quadrature` with each node written out, for an export that has no arrays."""
    at_nodes = [link.tails_expression(centre + node * deviation) for node in NODES.tolist()]
    weighted = list(zip(WEIGHTS.tolist(), at_nodes, strict=True))
    return (
        reduce(add, (weight * tails.cdf for weight, tails in weighted)),
        reduce(add, (weight * tails.survival for weight, tails in weighted)),
    )


def ordered_probabilities(link: Link, etas: Sequence[Symbol]) -> list[Symbol]:
    """Each ordered class's probability. Each η is x'b less a threshold, so F(-η) is cumulative."""
    tails = [link.tails_expression(-eta) for eta in etas]
    inner = [probability_between(lower[:2], upper[:2]) for lower, upper in pairwise(tails)]
    return [tails[0].cdf, *inner, tails[-1].survival]


def probability_between(lower: tuple[Symbol, Symbol], upper: tuple[Symbol, Symbol]) -> Symbol:
    """An ordered class's probability, given (F, 1 - F) at the thresholds below and above it.

    It is the difference of whichever tails are small, so that little cancels.
    """
    lower_cdf, lower_survival = lower
    upper_cdf, upper_survival = upper
    difference = lower_cdf.if_below(0.5, upper_cdf - lower_cdf, lower_survival - upper_survival)
    return difference.clip(0, 1)
