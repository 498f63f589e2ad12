"""The rows' losses under many sets of linear predictors at once, for unordered classes.

`eta` has the shape (k, K, rows), for a batch of k problems with K = classes - 1 linear predictors:
a softmax's first class is the reference. With the rows last, every operation runs along a long
axis, and NumPy is as quick as a compiled kernel.

The logit's formulas are for points near a good fit. A row whose odds against its own class
overflow has an infinite loss here, and the caller turns to the family's own arithmetic.
"""

from abc import ABC, abstractmethod
from functools import cached_property
from typing import Final

import numpy as np

from ogive._util.arrays import Floats, Ints
from ogive.model.families.base import Family
from ogive.model.families.binary import Binary
from ogive.model.families.links import Link

_LEAST_EXPONENT: Final = -340.0  # keeps products of probabilities clear of slow subnormal numbers


class BatchRows(ABC):
    """Each row's loss and its derivatives, before its weight.

    Attributes
    ----------
    losses, derivatives
        Of shapes (k, rows) and (k, K, rows).
    """

    losses: Floats
    derivatives: Floats

    @property
    @abstractmethod
    def information(self) -> Floats:
        """Each row's expected Hessian by its linear predictors, of shape (k, K, K, rows)."""

    @abstractmethod
    def determinant_derivatives(self, covariances: Floats) -> Floats:
        """As `Nominal.determinant_derivatives`, for covariances of shape (k, K, K, rows)."""


def batch_rows(family: Family, eta: Floats, labels: Ints) -> BatchRows:
    """The rows' losses in a `Binary` or a `Softmax` family. `eta` may be overwritten."""
    if not isinstance(family, Binary):
        return _SoftmaxRows(eta, labels)
    events = family.kernel_labels(labels)
    if family.link.is_canonical:
        return _LogitRows(eta, events)
    return _LinkRows(family.link, eta, events)


def _odds(log_odds: Floats) -> Floats:
    """Replace log-odds by odds, in place."""
    return np.exp(log_odds.clip(_LEAST_EXPONENT, np.inf, out=log_odds), out=log_odds)


class _LogitRows(BatchRows):
    """log(1 + o), where o is the odds against the class that was observed."""

    def __init__(self, eta: Floats, events: Ints) -> None:
        self._signs = 1.0 - 2.0 * events
        eta *= self._signs
        odds = _odds(eta)
        self._totals = odds + 1
        self._p_other = np.divide(odds, self._totals, out=odds)
        self.losses = np.log(self._totals[:, 0])
        self.derivatives = self._p_other * self._signs

    @cached_property
    def information(self) -> Floats:
        return (self._p_other / self._totals)[:, None]

    def determinant_derivatives(self, covariances: Floats) -> Floats:
        leverages = (self.information * covariances)[:, 0]
        return leverages * (self._signs - 2 * self.derivatives)  # times 1 - 2p


class _LinkRows(BatchRows):
    """Two classes under any link, by the link's own methods."""

    def __init__(self, link: Link, eta: Floats, events: Ints) -> None:
        self._link = link
        self._eta = eta
        losses, self.derivatives, _ = link.loss(eta, np.broadcast_to(events == 1, eta.shape))
        self.losses = losses[:, 0]

    @cached_property
    def information(self) -> Floats:
        return self._link.information(self._eta)[:, None]

    def determinant_derivatives(self, covariances: Floats) -> Floats:
        leverages = (self.information * covariances)[:, 0]
        derivatives = leverages * self._link.log_information_derivative(self._eta)
        return np.where(leverages == 0, 0.0, derivatives)


class _SoftmaxRows(BatchRows):
    """log Σ o, where o is each class's odds against the class that was observed."""

    def __init__(self, eta: Floats, labels: Ints) -> None:
        indicators = 1.0 * (labels == np.arange(1, eta.shape[1] + 1)[:, None])
        observed = np.einsum("kcr,cr->kr", eta, indicators)
        eta -= observed[:, None]
        odds = _odds(eta)
        totals = _odds(-observed) + odds.sum(axis=1)
        self._p = np.divide(odds, totals[:, None], out=odds)
        self.losses = np.log(totals)
        self.derivatives = self._p - indicators

    @cached_property
    def information(self) -> Floats:
        p = self._p
        return np.asarray(p[:, :, None] * (np.eye(p.shape[1])[..., None] - p[:, None]))

    def determinant_derivatives(self, covariances: Floats) -> Floats:
        p = self._p
        cross = np.einsum("kcdr,kdr->kcr", covariances, p)
        weighted = p * (np.einsum("kccr->kcr", covariances) - 2 * cross)
        return np.asarray(weighted - p * weighted.sum(axis=1, keepdims=True))
