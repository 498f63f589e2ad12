"""The design effects of blocks, fitted or not, with the rest of the model projected out."""

import numpy as np

from ogive.arrays import Floats
from ogive.search.axes import Grid
from ogive.search.clusters import Clusters
from ogive.search.posterior import Posterior
from ogive.search.rows import Rows, node_count


class Sandwich:
    """The clusters' slopes at the fit that `posterior` describes."""

    def __init__(
        self, rows: Rows, posterior: Posterior, slopes: Floats, curvatures: Floats
    ) -> None:
        assert rows.clusters is not None
        self._rows, self._posterior = rows, posterior
        self._clusters = Clusters(rows.clusters, slopes, curvatures, posterior.core)
        sums = [self._sums(b.grid, b.basis) for b in posterior.blocks if b.basis is not None]
        self._whitened = np.concatenate(sums, axis=2) @ posterior.roots

    def _sums(self, grid: Grid, basis: Floats) -> Floats:
        design = np.zeros((len(self._rows), basis.shape[1]))
        self._rows.interpolate(grid, basis, design)
        return self._clusters.sums(design)

    def projected(self, grid: Grid, explained: Floats) -> Floats:
        """For each score and cluster, the slopes of a grid's nodes as the fitted blocks adjust."""
        return self._sums(grid, np.eye(node_count(grid))) - self._whitened @ explained.mT

    def design_effect(self, sums: Floats, variances: Floats) -> float:
        """That of clusters' `sums`, given the model's variance matrix of each score's total."""
        expected = self._rows.freedom * np.trace(variances, axis1=1, axis2=2).sum()
        return self._clusters.design_effect(sums, float(expected))

    def measure_straight_blocks(self) -> None:
        """Give the columns' own blocks their design effects. Wide blocks keep theirs of 1."""
        posterior = self._posterior
        for block in posterior.blocks:
            if block.basis is not None and not block.added:
                roots = posterior.roots[:, posterior.places[block]]
                covariances = roots @ posterior.roots.mT
                variances = covariances @ posterior.gram @ covariances.mT
                block.design_effect = self.design_effect(self._whitened @ roots.mT, variances)
