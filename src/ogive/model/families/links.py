"""Link functions. A link is the inverse of a distribution function F, with P(y = 1) = F(η).

Here η is the linear predictor. The logit, the probit and the complementary log-log each give F and
its derivatives in forms that keep their digits far into the tails.

To add a link, write its class and put it in `LINKS`. Other modules have special code only for the
logit, and otherwise go by a link's attributes.
"""

import math
from abc import ABC, abstractmethod
from dataclasses import dataclass
from functools import cache
from typing import ClassVar, Final, NamedTuple

import numpy as np

from ogive._util.arrays import Floats, Mask
from ogive._util.errors import InputError
from ogive._util.lazy import scipy
from ogive.model.families.expressions import Symbol, Tails

_LEAST_EXPONENT: Final = -340.0  # below it, the square of exp(x) nears the subnormal numbers
_LARGEST_EXPONENT: Final = 700.0  # a little short of overflow


@dataclass(frozen=True)
class Scale:
    """The words in which every report names a link's linear predictor and coefficients.

    Attributes
    ----------
    predictor
        The unit of the linear predictor η, such as "log-odds".
    quantity
        What exp(η) is, such as "odds"; None if it has no meaning.
    definition
        A sentence that tells a newcomer what the quantity, or else the predictor, is.
    is_plural
        Whether the quantity takes a plural verb, as in "the odds are".
    """

    predictor: str
    quantity: str | None
    definition: str = ""
    is_plural: bool = False

    @property
    def ratio(self) -> str | None:
        """What exp(coefficient) is, such as "odds ratio"; None if it has no meaning."""
        return None if self.quantity is None else f"{self.quantity} ratio"

    def negated(self) -> "Scale":
        """The scale of an ordinal model, whose η is minus the link of P(Y <= j)."""
        quantity = None if self.quantity is None else f"inverse {self.quantity}"
        definition = (
            f"{self.definition} Here the probability is that of a class or a lower one, and the "
            "scale is reversed, so that more means higher classes."
        )
        return Scale(f"negative {self.predictor}", quantity, definition.strip(), self.is_plural)


class LogLoss(NamedTuple):
    """Minus the log-probability of an outcome, with its derivatives by the linear predictor."""

    value: Floats
    first: Floats
    second: Floats


@dataclass(frozen=True)
class Link(ABC):
    """The distribution F of a latent error, which takes a linear predictor η to a probability.

    F must be strictly between 0 and 1 everywhere, so that separation is the same for all links.
    Each method works elementwise, on an array of any shape. The abstract ones are enough to fit,
    and the two expressions to export. A link overrides others only to keep more digits in the
    tails, or to be quicker.
    """

    #: The value of `link` that asks for it, and what a paper calls the model.
    name: ClassVar[str]
    title: ClassVar[str]
    scale: ClassVar[Scale]
    #: The variance of F, beside which a random effect's variance gives the intraclass correlation.
    latent_variance: ClassVar[float]
    #: Whether F is normal, so that its mean over normal effects is F of a rescaled η.
    is_normal: ClassVar[bool] = False
    #: Whether F(-η) = 1 - F(η), so that swapping the classes only changes the coefficients' signs.
    is_symmetric: ClassVar[bool] = False
    #: Whether F' is log-concave. The loss is then convex, so a minimum is proved to be the least.
    is_log_concave: ClassVar[bool] = False
    #: Whether η is the log-odds. The observed information is then the expected, a matched set's
    #: intercept can be conditioned out, and the compiled kernels apply.
    is_canonical: ClassVar[bool] = False

    @abstractmethod
    def quantile(self, probability: Floats) -> Floats:
        """The link itself: the η at which F(η) is `probability`."""

    @abstractmethod
    def log_cdf(self, eta: Floats) -> Floats:
        """log F(η), the log-probability of the event."""

    @abstractmethod
    def log_survival(self, eta: Floats) -> Floats:
        """log(1 - F(η)), the log-probability of no event."""

    @abstractmethod
    def log_density(self, eta: Floats) -> Floats:
        """log F'(η)."""

    @abstractmethod
    def log_density_derivative(self, eta: Floats) -> Floats:
        """F''(η) / F'(η)."""

    def tails_expression(self, eta: Symbol) -> Tails:
        """F(η), 1 - F(η) and log F(η), in the few operations that SQL and ONNX both have.

        A link that cannot be written in those is not exported.
        """
        raise InputError(f"The {self.name} link has no formula that SQL and ONNX can compute.")

    def quantile_expression(self, cdf: Symbol, survival: Symbol) -> Symbol:
        """η, given F(η) and 1 - F(η), in the operations that SQL and ONNX both have.

        Exports need it to average over random effects, unless F `is_normal`.
        """
        raise InputError(f"Random effects cannot be exported under the {self.name} link.")

    def cdf(self, eta: Floats) -> Floats:
        """The inverse link F(η), the probability of the event."""
        return np.exp(self.log_cdf(eta))

    def density(self, eta: Floats) -> Floats:
        """F'(η), the derivative of the probability by the linear predictor."""
        return np.exp(self.log_density(eta))

    def cdf_and_density(self, eta: Floats) -> tuple[Floats, Floats]:
        """F(η) and F'(η)."""
        return self.cdf(eta), self.density(eta)

    def log_tails(self, eta: Floats) -> tuple[Floats, Floats]:
        """log F(η) and log(1 - F(η))."""
        return self.log_cdf(eta), self.log_survival(eta)

    @property
    def log_odds_unit(self) -> float:
        """About how far η moves for one unit of log-odds: the ratio of the interquartile ranges."""
        lower, upper = self.quantile(np.array([0.25, 0.75]))
        return float(upper - lower) / (2 * math.log(3))

    def event_loss(self, eta: Floats) -> LogLoss:
        """-log F(η). With r = F'/F, its derivatives are -r and r (r - F''/F')."""
        return self._tail_loss(eta, self.log_cdf(eta), -1.0)

    def non_event_loss(self, eta: Floats) -> LogLoss:
        """-log(1 - F(η)). With h = F'/(1 - F), its derivatives are h and h (h + F''/F')."""
        if not self.is_symmetric:
            return self._tail_loss(eta, self.log_survival(eta), 1.0)
        mirrored = self.event_loss(-eta)
        return mirrored._replace(first=-mirrored.first)

    @np.errstate(over="ignore", invalid="ignore")
    def _tail_loss(self, eta: Floats, log_probability: Floats, sign: float) -> LogLoss:
        """The loss of an event (`sign` -1) or a non-event (+1), given its log-probability."""
        first = sign * np.exp(self.log_density(eta) - log_probability)
        # Where the density has underflowed, F''/F' may have overflowed.
        second = np.where(first == 0, 0.0, first * (first + self.log_density_derivative(eta)))
        if self.is_log_concave:  # only rounding could make it negative
            second = np.maximum(second, 0.0)
        return LogLoss(-log_probability, first, second)

    def loss(self, eta: Floats, is_event: Mask) -> LogLoss:
        """Each outcome's negative log-likelihood and its derivatives. `is_event` is like `eta`."""
        if self.is_symmetric:
            signs = np.where(is_event, 1.0, -1.0)
            mirrored = self.event_loss(signs * eta)
            return mirrored._replace(first=signs * mirrored.first)
        loss_arrays = np.empty((3, *eta.shape))
        loss_arrays[:, is_event] = self.event_loss(eta[is_event])
        loss_arrays[:, ~is_event] = self.non_event_loss(eta[~is_event])
        return LogLoss(*loss_arrays)

    def information(self, eta: Floats) -> Floats:
        """The expected second derivative of one trial's loss, F'² / (F (1 - F)).

        It is the working weight of iteratively reweighted least squares.
        """
        return -self.event_loss(eta).first * self.non_event_loss(eta).first

    def log_information_derivative(self, eta: Floats) -> Floats:
        """The derivative of the logarithm of `information`, for Jeffreys's prior."""
        tails = self.event_loss(eta).first + self.non_event_loss(eta).first
        return 2 * self.log_density_derivative(eta) + tails


def power_of_e(exponents: Floats) -> Floats:
    """exp(x), but 0 where its square would be a slow, subnormal number, as in the kernels."""
    is_tiny = exponents < _LEAST_EXPONENT
    return np.where(is_tiny, 0.0, np.exp(np.maximum(exponents, _LEAST_EXPONENT)))


class LogitLink(Link):
    """F(η) = 1 / (1 + exp(-η)), the logistic distribution."""

    name = "logit"
    title = "logistic regression"
    scale = Scale("log-odds", "odds", "The odds are a probability divided by its opposite.", True)
    latent_variance = math.pi**2 / 3
    is_symmetric = True
    is_log_concave = True
    is_canonical = True

    def quantile(self, probability: Floats) -> Floats:
        return np.asarray(scipy.special.logit(probability))

    def log_cdf(self, eta: Floats) -> Floats:
        return np.minimum(eta, 0.0) + self._log_of_likelier(eta)

    def log_tails(self, eta: Floats) -> tuple[Floats, Floats]:
        likelier = self._log_of_likelier(eta)
        return likelier + np.minimum(eta, 0.0), likelier - np.maximum(eta, 0.0)

    @staticmethod
    def _log_of_likelier(eta: Floats) -> Floats:
        """log F(|η|), whose exponential cannot overflow."""
        return -np.log1p(power_of_e(-np.abs(eta)))

    def log_survival(self, eta: Floats) -> Floats:
        return self.log_cdf(-eta)

    def log_density(self, eta: Floats) -> Floats:
        return self.log_cdf(eta) + self.log_cdf(-eta)

    def log_density_derivative(self, eta: Floats) -> Floats:
        return -np.tanh(eta / 2)

    def tails_expression(self, eta: Symbol) -> Tails:
        # Below -40, log F(η) equals η to the last digit.
        bounded = eta.clip(-_LARGEST_EXPONENT, _LARGEST_EXPONENT)
        cdf = 1 / (1 + (-bounded).exp())
        return Tails(cdf, 1 / (1 + bounded.exp()), eta.if_below(-40, eta, cdf.log()))

    def quantile_expression(self, cdf: Symbol, survival: Symbol) -> Symbol:
        return (cdf / survival).log()

    def cdf(self, eta: Floats) -> Floats:
        return np.asarray(scipy.special.expit(eta))

    def density(self, eta: Floats) -> Floats:
        return self.information(eta)

    def cdf_and_density(self, eta: Floats) -> tuple[Floats, Floats]:
        lesser_odds = power_of_e(-np.abs(eta))
        likelier = 1 / (1 + lesser_odds)
        # The maximum is 1 where the event is the likelier class, and is faster than a choice.
        return np.maximum(lesser_odds, eta > 0) * likelier, lesser_odds * likelier * likelier

    def event_loss(self, eta: Floats) -> LogLoss:
        return LogLoss(-self.log_cdf(eta), -self.cdf(-eta), self.information(eta))

    def information(self, eta: Floats) -> Floats:
        lesser_odds = power_of_e(-np.abs(eta))
        return lesser_odds / np.square(1 + lesser_odds)


def _scaled_normal_tail(x: Symbol) -> Symbol:
    """Φ(-x) exp(x²/2) for x ≥ 0, within a relative 1e-13, and exactly 1/2 at 0.

    With t = (x - 5) / (x + 5), which runs from -1 to 1, it is (1 + (1 + t) Q(t)) 2.5 / (x + 5).
    Q is so smooth that a polynomial of degree 20 serves.
    """
    t = (x - 5) / (x + 5)
    return (1 + (1 + t) * t.polynomial(_normal_tail_coefficients())) * 2.5 / (x + 5)


@cache
def _normal_tail_coefficients() -> list[float]:
    """The coefficients of the polynomial Q above, by interpolation at Chebyshev's points."""
    chebyshev = np.polynomial.chebyshev
    t = chebyshev.chebpts1(21)
    x = 5 * (1 + t) / (1 - t)
    exact = (scipy.special.erfcx(x / math.sqrt(2)) * (x + 5) / 5 - 1) / (1 + t)
    return [float(c) for c in chebyshev.cheb2poly(chebyshev.chebfit(t, exact, 20))]


class ProbitLink(Link):
    """F(η) = Φ(η), the standard normal distribution."""

    name = "probit"
    title = "probit regression"
    scale = Scale("probit", None, "The probit of a probability is its standard normal quantile.")
    latent_variance = 1.0
    is_normal = True
    is_symmetric = True
    is_log_concave = True

    def quantile(self, probability: Floats) -> Floats:
        return np.asarray(scipy.special.ndtri(probability))

    def log_cdf(self, eta: Floats) -> Floats:
        return np.asarray(scipy.special.log_ndtr(eta))

    def log_survival(self, eta: Floats) -> Floats:
        return self.log_cdf(-eta)

    def log_density(self, eta: Floats) -> Floats:
        return -(eta**2 + math.log(2 * math.pi)) / 2

    def log_density_derivative(self, eta: Floats) -> Floats:
        return -eta

    def tails_expression(self, eta: Symbol) -> Tails:
        # Few databases have erf. So Φ(-x) is taken as exp(-x²/2) times a smooth factor. The bounds
        # keep every step from overflowing or underflowing, which a database may refuse.
        distance = abs(eta).clip(1e-20, 1e150)
        half_square = distance * distance / 2
        factor = _scaled_normal_tail(distance.clip(0, 1e8))
        tail = factor * (-half_square.clip(0, 680)).exp()
        cdf = eta.if_below(0, tail, 1 - tail)
        log_cdf = eta.if_below(0, factor.log() - half_square, cdf.log())
        return Tails(cdf, eta.if_below(0, 1 - tail, tail), log_cdf)

    def event_loss(self, eta: Floats) -> LogLoss:
        # The inverse Mills ratio φ/Φ, by the scaled erfc, in which the exponentials cancel exactly.
        mills = math.sqrt(2 / math.pi) / scipy.special.erfcx(eta / -math.sqrt(2))
        # Far to the left mills + η cancels, and the second derivative is 1 - 1/η² to 11 digits.
        asymptotic = 1 - np.minimum(eta, -1e3) ** -2.0
        second = np.where(eta < -1e3, asymptotic, mills * (mills + eta))
        return LogLoss(-self.log_cdf(eta), -mills, second)


class CloglogLink(Link):
    """F(η) = 1 - exp(-exp(η)), under which exp(η) is a cumulative hazard."""

    name = "cloglog"
    title = "complementary log-log regression"
    scale = Scale("log-hazard", "hazard", "A risk p means a cumulative hazard of −log(1 − p).")
    latent_variance = math.pi**2 / 6
    is_log_concave = True

    def quantile(self, probability: Floats) -> Floats:
        return np.log(-np.log1p(-probability))

    def log_cdf(self, eta: Floats) -> Floats:
        hazard = self._hazard(np.maximum(eta, -37))
        # Each form of log(1 - exp(-hazard)) keeps its digits on one side of log 2 (Mächler, 2012).
        unlikely = np.log(-np.expm1(-hazard))
        likely = np.log1p(-np.exp(-np.maximum(hazard, math.log(2))))
        # Below -37, F(η) equals exp(η) to the last digit.
        return np.where(eta < -37, eta, np.where(hazard < math.log(2), unlikely, likely))

    def log_survival(self, eta: Floats) -> Floats:
        return -self._hazard(eta)

    def log_density(self, eta: Floats) -> Floats:
        return np.minimum(eta, _LARGEST_EXPONENT) - self._hazard(eta)

    def log_density_derivative(self, eta: Floats) -> Floats:
        return 1 - self._hazard(eta)

    def tails_expression(self, eta: Symbol) -> Tails:
        hazard = eta.clip(-690, 6.5).exp()
        survival = (-hazard).exp()
        # Databases have no expm1 or log1p, so series take over where 1 would swamp a small value.
        series = hazard * hazard.polynomial([(-1) ** k / math.factorial(k + 1) for k in range(7)])
        cdf = hazard.if_below(0.01, series, 1 - survival)
        return Tails(cdf, survival, eta.if_below(-40, eta, cdf.log()))

    def quantile_expression(self, cdf: Symbol, survival: Symbol) -> Symbol:
        series = cdf * cdf.polynomial([1 / k for k in range(1, 9)])
        return cdf.if_below(0.01, series, -survival.log()).log()

    def non_event_loss(self, eta: Floats) -> LogLoss:
        hazard = self._hazard(eta)
        return LogLoss(hazard, hazard.copy(), hazard.copy())

    @staticmethod
    def _hazard(eta: Floats) -> Floats:
        """exp(η), kept finite so that a weight or a probability of 0 can multiply it."""
        return np.exp(np.minimum(eta, _LARGEST_EXPONENT))


LOGIT: Final = LogitLink()
LINKS: Final[dict[str, Link]] = {link.name: link for link in (LOGIT, ProbitLink(), CloglogLink())}
