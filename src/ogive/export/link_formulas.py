"""What every exporter builds on a link's expressions: random effects, and ordered classes."""

from collections.abc import Callable
from typing import Final

from ogive.model.averaging import Scaling
from ogive.model.families.expressions import Symbol
from ogive.model.families.links import Link

#: Beyond this, averaging shifts a linear predictor as it does here, where nothing underflows.
_LARGEST_PREDICTOR: Final = 200.0
_LEAST_VARIANCE: Final = 1e-300

#: Given m and s, the sums over `averaging.NODES` z of `WEIGHTS` times F(m + sz) and 1 - F(m + sz).
Quadrature = Callable[[Symbol, Symbol], tuple[Symbol, Symbol]]


def averaged_predictor(
    link: Link, predictor: Symbol, variance: Symbol, quadrature: Quadrature
) -> Symbol:
    """`averaging.averaged_predictors`: the link of the mean of F(η + σz) over a normal z."""
    most_variance, latent_mean, latent_variance = Scaling.of(link)
    if link.is_normal:
        return predictor * (latent_variance / (variance + latent_variance)).sqrt()
    capped = variance.clip(0, most_variance)
    factor = ((capped + latent_variance) / (variance + latent_variance)).sqrt()
    centre = (predictor - latent_mean) * factor + latent_mean
    bounded = centre.clip(-_LARGEST_PREDICTOR, _LARGEST_PREDICTOR)
    averaged = link.quantile_expression(*quadrature(bounded, capped.sqrt())) + (centre - bounded)
    return variance.if_below(_LEAST_VARIANCE, predictor, averaged)


def probability_between(lower: tuple[Symbol, Symbol], upper: tuple[Symbol, Symbol]) -> Symbol:
    """That of an ordered class, given F and 1 - F at the thresholds below and above it.

    It is the difference of whichever tails are small, so that little cancels.
    """
    lower_cdf, lower_survival = lower
    upper_cdf, upper_survival = upper
    return lower_cdf.if_below(0.5, upper_cdf - lower_cdf, lower_survival - upper_survival).clip(
        0, 1
    )
