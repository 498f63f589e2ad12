"""What a fit may ask of labelled rows, wherever they are."""

from abc import ABC, abstractmethod
from collections.abc import Callable
from typing import TYPE_CHECKING, Any, NoReturn, Self

import numpy as np

from ogive.arrays import Floats, Ints
from ogive.blocks.base import Combine, summed
from ogive.families import Binary, Family, Logit
from ogive.families.logit import as_logit

if TYPE_CHECKING:
    from ogive.objectives.dataset import Dataset, Sample


class Data(ABC):
    """Rows in blocks, each a `Dataset`. Whatever must be exact is a sum over the blocks."""

    n_rows: int
    family: Family
    #: The shape of the coefficients: a row for each score.
    shape: tuple[int, int]
    #: The weight of each class.
    class_totals: Floats
    #: Whether reading a row costs so much that each pass might as well sum the Hessian too.
    hessian_is_free = False

    @property
    @abstractmethod
    def pilot(self) -> "Dataset":
        """Rows in memory that stand for all, to take scales and costs from."""

    @property
    @abstractmethod
    def in_memory(self) -> "Dataset":
        """All the rows, for work on single rows. Refused where they are not in memory."""

    @abstractmethod
    def map(self, change: Callable[["Dataset"], "Dataset"]) -> Self:
        """The data with each block changed."""

    @abstractmethod
    def reduce(self, function: Callable[["Dataset"], Any], combine: Combine = summed) -> Any:
        """`function` of each block, combined in a fixed order."""

    @abstractmethod
    def centred(self) -> Self:
        """The same data with a centre near each column's middle."""

    @abstractmethod
    def sample(self, size: int) -> "Sample":
        """About `size` rows."""

    @property
    @abstractmethod
    def pilot_sample(self) -> "Sample":
        """The pilot rows, with their own weights told apart."""

    @abstractmethod
    def loss_and_gradient(self, coef: Floats) -> tuple[float, Floats]:
        """The weighted cross-entropy and its gradient."""

    @abstractmethod
    def hessian(self, coef: Floats, draws: int | None = None, rough: bool = False) -> Floats:
        """The loss's second derivatives, as a new matrix: exact, or from about `draws` rows."""

    @abstractmethod
    def relabelled(self, family: Family, labels: Ints) -> Self:
        """The same rows under another family, in which class k has become `labels[k]`."""

    @property
    def n_classes(self) -> int:
        """How many classes there are."""
        return self.family.n_classes

    @property
    def logit(self) -> Logit:
        """The family, for work that needs a multinomial logit."""
        return as_logit(self.family)

    @property
    def centre(self) -> Floats:
        """What is subtracted from the columns."""
        return self.pilot.design.centre

    @property
    def expansion(self) -> float:
        """The factor on the pilot rows' own weights."""
        return self.n_rows / self.pilot.n_rows

    def stand_in(self, coef: Floats) -> "Dataset | None":
        """Rows in memory to fit first, where huge cells would make a fit from `coef` crawl."""
        return None

    def lightest(self) -> float:
        """The least weight of a pilot row that has some."""
        weights = self.pilot.weights
        return 1.0 if weights is None else float(weights[weights > 0].min()) / self.expansion

    def select(self, columns: Ints) -> Self:
        """The same rows under some columns of X."""
        return self.map(lambda block: block.with_design(block.design.select(columns)))

    def parts(self) -> list[Self]:
        """The data of each model that the family fits separately; for most, just these."""
        classes = np.arange(self.n_classes)
        return [self.relabelled(Binary(), 1 * (classes == k)) for k in self.family.parts] or [self]

    def means(self) -> Floats:
        """The weighted mean of each column as given, after a 1 for the intercept."""
        sums = self.reduce(lambda block: block.column_sums())
        means: Floats = sums / sums[0]
        means[1:] += self.centre
        return means

    def spreads(self) -> tuple[Floats, Floats]:
        """The means and standard deviations of the design's columns; 0 for a constant one."""
        centred = self.centred()
        moments = centred.reduce(lambda block: block.design.moments(block.row_weights[:, None]))
        means, squares = (sums[0, 1:] / sums[0, 0] for sums in moments)
        if not np.isfinite(squares).all():
            self.refuse_not_finite()
        variances = squares - means**2
        spreads = np.sqrt(np.where(variances > 1e-14 * squares, variances, 0.0))
        return means + (centred.centre - self.centre), spreads

    def standardisation(self) -> tuple[Floats, Floats]:
        """The design's means, and its numeric columns' standard deviations; 1 for the others."""
        means, spreads = self.spreads()
        return means, np.where(self.pilot.design.is_numeric & (spreads > 0), spreads, 1.0)

    def refuse_not_finite(self) -> NoReturn:
        """Explain a sum that came out not finite."""
        self.pilot.design.refuse_not_finite()
