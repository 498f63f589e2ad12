"""Design effects: how far clusters and hidden copies overstate the evidence for a smooth.

A clustered one is a sandwich variance over the model's, averaged over the smooth's coefficients,
as in Rao and Scott (1981). It is large for what is constant within a cluster, and near 1 otherwise.
"""

from collections.abc import Sequence

import numpy as np
from scipy import sparse

from ogive._util.arrays import Floats, Ints
from ogive.methods.search.axes import Grid
from ogive.methods.search.evidence import Posterior, ScoreTest
from ogive.methods.search.rows import Rows, node_count
from ogive.methods.search.smooths import Smooth

# A variance from few clusters is itself uncertain. At the sizes that decide, Student's t with n
# degrees of freedom has a square about 1 + 7 / n times the normal's.
_STUDENT = 7.0
_NEGLIGIBLE = 1.3
_CLEAR = 2.5  # standard errors


class Clusters:
    """The rows' clusters, with the loss's slope and curvature along each row's scores."""

    def __init__(self, members: Ints, slopes: Floats, curvatures: Floats, fitted: int) -> None:
        """`fitted` is how many coefficients of each score the slopes were made to balance."""
        members, rows = np.unique(members, return_inverse=True)[1], np.arange(len(members))
        self._summers = [sparse.csc_array((column, (members, rows))) for column in slopes.T]
        mass = np.bincount(members, curvatures.sum(axis=1)) + 1e-300
        self._shares = mass / mass.sum()
        count = 1 / float(self._shares @ self._shares)  # Kish's effective number
        self._left = max(1 - fitted / count, 0.5)  # the share of their scatter that the fit leaves

    def sums(self, design: Floats) -> Floats:
        """For each score, cluster and column of a design, the loss's slope."""
        return np.stack([summer @ design for summer in self._summers])

    def design_effect(self, sums: Floats, variance: float, other: float = 0.0) -> float:
        """The scatter of `sums` over the total `variance` that independent rows would give them.

        They are centred, or a real effect would pass for dependence. `other` is variance that
        does not come from the clusters.
        """
        centred = sums - self._shares[:, None] * sums.sum(axis=1, keepdims=True)
        squares = np.square(centred).sum(axis=(0, 2))
        ratio = (float(squares.sum()) + other) / max(variance, 1e-300)
        if ratio <= 1:
            return 1.0
        # Satterthwaite's degrees of freedom, since a few clusters can carry most of the scatter.
        shares = squares / (squares.sum() + 1e-300)
        return 1 + (ratio - 1) / self._left * (1 + _STUDENT * float(shares @ shares))


class Sandwich:
    """The clusters' slopes at the fit that `posterior` describes."""

    def __init__(
        self, rows: Rows, posterior: Posterior, slopes: Floats, curvatures: Floats
    ) -> None:
        assert rows.clusters is not None
        self._rows, self._posterior = rows, posterior
        self._clusters = Clusters(rows.clusters, slopes, curvatures, posterior.core)
        sums = [self._sums(b.grid, b.basis) for b in posterior.smooths if b.basis is not None]
        self._whitened = np.concatenate(sums, axis=2) @ posterior.roots

    def _sums(self, grid: Grid, basis: Floats) -> Floats:
        design = np.zeros((len(self._rows), basis.shape[1]))
        self._rows.interpolate(grid, basis, design)
        return self._clusters.sums(design)

    def _total(self, variances: Floats) -> float:
        """The summed variance of all scores' slopes, given each one's information."""
        return self._rows.freedom * float(np.trace(variances, axis1=1, axis2=2).sum())

    def measure_straight_smooths(self) -> None:
        """Give the columns' own smooths their design effects. Wide smooths keep theirs of 1."""
        posterior = self._posterior
        for smooth in posterior.smooths:
            if smooth.basis is not None and not smooth.added:
                roots = posterior.roots[:, posterior.places[smooth]]
                covariances = roots @ posterior.roots.mT
                variance = self._total(covariances @ posterior.gram @ covariances.mT)
                smooth.design_effect = self._clusters.design_effect(
                    self._whitened @ roots.mT, variance
                )

    def measure_candidates(self, grid: Grid, test: ScoreTest, smooths: Sequence[Smooth]) -> None:
        """Give new smooths on one grid their design effects."""
        posterior = self._posterior
        sums = self._sums(grid, np.eye(node_count(grid))) - self._whitened @ test.explained.mT
        # A candidate also inherits the slope that the priors leave in smooths that resemble it.
        # Their design effects made those priors stronger, and so that slope steeper.
        effects = [smooth.design_effect for smooth in posterior.smooths for _ in smooth.coef.T]
        pulls = np.sqrt(posterior.precisions * effects)[: posterior.core]
        inherited = test.explained @ posterior.roots.mT * pulls
        for smooth in smooths:
            assert smooth.basis is not None
            own = self._total(smooth.basis.T @ test.information @ smooth.basis)
            other = self._rows.freedom * float(np.square(smooth.basis.T @ inherited).sum())
            smooth.design_effect = self._clusters.design_effect(sums @ smooth.basis, own, other)


def dispersion(
    rows: Rows, derivatives: tuple[Floats, Floats], fitted: float, patterns: Ints, most: float
) -> float:
    """The factor by which the residuals of equal rows vary more than independent ones would.

    It shows copies that cannot be told from chance one by one. It is 1 unless clearly more, and at
    most `most`. The rows' first and second `derivatives` come from a fit with `fitted`
    coefficients for each score.
    """
    slopes, curvatures = derivatives
    observed = np.sum([np.bincount(patterns, column) ** 2 for column in slopes.T], axis=0)
    expected = np.bincount(patterns, rows.freedom * curvatures.sum(axis=1))
    left = 1 - fitted / np.count_nonzero(np.bincount(patterns))
    excess = observed - left * expected
    if left < 0.25 or excess.sum() <= _CLEAR * np.linalg.norm(excess):
        return 1.0
    factor = min(most, float(observed.sum() / (left * expected.sum() + 1e-300)))
    return factor if factor > _NEGLIGIBLE else 1.0
