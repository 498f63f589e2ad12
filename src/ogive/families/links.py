"""Link functions. A link is the inverse of a distribution function F, with P(y = 1) = F(η)."""

import math
from abc import ABC, abstractmethod
from dataclasses import dataclass
from typing import ClassVar, Final

import numpy as np
from scipy import special

from ogive.arrays import Floats


@dataclass(frozen=True)
class Scale:
    """What a link's linear predictor and coefficients are called. Every sentence takes its words
    from here.

    Attributes
    ----------
    predictor
        The unit of the linear predictor η, such as "log-odds".
    quantity
        What exp(η) is, such as "odds"; None if it has no meaning.
    """

    predictor: str
    quantity: str | None

    @property
    def ratio(self) -> str | None:
        """What exp(coefficient) is, such as "odds ratio"; None if it has no meaning."""
        return None if self.quantity is None else f"{self.quantity} ratio"


@dataclass(frozen=True)
class Link(ABC):
    """The distribution F of a latent error, which takes a linear predictor η to a probability.

    Each method works elementwise, on an array of any shape.
    """

    #: The value of `link` that asks for it, and what a paper calls the model.
    name: ClassVar[str]
    title: ClassVar[str]
    scale: ClassVar[Scale]
    #: The variance of F, beside which a random effect's variance gives the intraclass correlation.
    latent_variance: ClassVar[float]
    #: Whether F is normal, so that its mean over normal effects is F of a rescaled η.
    is_normal: ClassVar[bool] = False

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

    def cdf(self, eta: Floats) -> Floats:
        """The inverse link F(η), the probability of the event."""
        return np.exp(self.log_cdf(eta))

    def density(self, eta: Floats) -> Floats:
        """F'(η), the derivative of the probability by the linear predictor."""
        return np.exp(self.log_density(eta))


class LogitLink(Link):
    """F(η) = 1 / (1 + exp(-η)), the logistic distribution."""

    name = "logit"
    title = "logistic regression"
    scale = Scale("log-odds", "odds")
    latent_variance = math.pi**2 / 3

    def quantile(self, probability: Floats) -> Floats:
        return np.asarray(special.logit(probability))

    def log_cdf(self, eta: Floats) -> Floats:
        return np.asarray(special.log_expit(eta))

    def log_survival(self, eta: Floats) -> Floats:
        return self.log_cdf(-eta)

    def log_density(self, eta: Floats) -> Floats:
        return self.log_cdf(eta) + self.log_cdf(-eta)

    def log_density_derivative(self, eta: Floats) -> Floats:
        return -np.tanh(eta / 2)


class ProbitLink(Link):
    """F(η) = Φ(η), the standard normal distribution."""

    name = "probit"
    title = "probit regression"
    scale = Scale("probit", None)
    latent_variance = 1.0
    is_normal = True

    def quantile(self, probability: Floats) -> Floats:
        return np.asarray(special.ndtri(probability))

    def log_cdf(self, eta: Floats) -> Floats:
        return np.asarray(special.log_ndtr(eta))

    def log_survival(self, eta: Floats) -> Floats:
        return self.log_cdf(-eta)

    def log_density(self, eta: Floats) -> Floats:
        return -(eta**2 + math.log(2 * math.pi)) / 2

    def log_density_derivative(self, eta: Floats) -> Floats:
        return -eta


class CloglogLink(Link):
    """F(η) = 1 - exp(-exp(η)), under which exp(η) is a cumulative hazard."""

    name = "cloglog"
    title = "complementary log-log regression"
    scale = Scale("log-hazard", "hazard")
    latent_variance = math.pi**2 / 6

    def quantile(self, probability: Floats) -> Floats:
        return np.log(-np.log1p(-probability))

    def log_cdf(self, eta: Floats) -> Floats:
        # Below -37, 1 - exp(-exp(η)) equals exp(η) to the last digit.
        return np.where(eta < -37, eta, np.log(-np.expm1(-np.exp(eta.clip(-37, 37)))))

    def log_survival(self, eta: Floats) -> Floats:
        return -np.exp(eta)

    def log_density(self, eta: Floats) -> Floats:
        return eta - np.exp(eta)

    def log_density_derivative(self, eta: Floats) -> Floats:
        return -np.expm1(eta)


LOGIT: Final = LogitLink()
LINKS: Final[dict[str, Link]] = {link.name: link for link in (LOGIT, ProbitLink(), CloglogLink())}
