"""What every kind of model offers."""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any, ClassVar, Literal, Protocol

import numpy as np

from ogive._util.arrays import Floats, Ints, Mask
from ogive.model.families.links import LOGIT, Link, Scale
from ogive.model.families.memberships import Membership
from ogive.model.families.parameters import ParameterGroup, ParameterLayout
from ogive.model.families.variance_components import VarianceComponent
from ogive.numerics.kernels.passes import Targets
from ogive.numerics.matrices.design import Design

NEVER = -100.0  # the score of a class without weight
ExportForm = Literal["sigmoid", "softmax", "normalised sigmoids", "cumulative"]


class BlockLike(Protocol):
    """Labelled rows in memory. `objectives.Block` describes each of these."""

    design: Design
    labels: Ints
    weights: Floats | None
    targets: Targets
    memberships: tuple[Membership, ...]

    @property
    def class_totals(self) -> Floats: ...

    @property
    def prepared(self) -> Any: ...

    @property
    def row_weights(self) -> Floats: ...

    def linear_predictors(self, coef: Floats) -> Floats: ...

    def weighted(self, values: Floats) -> Floats: ...


@dataclass(frozen=True)
class Family(ABC):
    """The probabilities of `n_classes` classes, as a function of a row's linear scores.

    Scores have a column for each of `outputs`, and coefficients a row for each, with the intercept
    first. The abstract methods are enough for maximum likelihood and all that follows from it.
    """

    n_classes: int
    link: Link = field(default=LOGIT, kw_only=True)
    #: The value of `multiclass` that asks for it, and what a summary calls it.
    name: ClassVar[str]
    title: ClassVar[str]
    #: How an exported model gets from scores to probabilities; None if it cannot.
    export_form: ClassVar[ExportForm | None] = None
    #: Whether the classes' order matters, and whether a column adds the same to every score.
    is_ordered: ClassVar[bool] = False
    shares_slopes: ClassVar[bool] = False
    #: Whether the loss is a sum over rows, and whether it depends on a common intercept.
    rows_are_independent: ClassVar[bool] = True
    has_intercept: ClassVar[bool] = True
    #: How far its loss may be off, where that comes from a search of its own.
    loss_error: ClassVar[float] = 0.0

    @property
    @abstractmethod
    def n_linear_predictors(self) -> int:
        """How many scores a row has."""

    @abstractmethod
    def parameter_groups(self, classes: Sequence[str]) -> list[ParameterGroup]:
        """The parameters that the data can identify, named for these classes."""

    @abstractmethod
    def log_probabilities(self, scores: Floats) -> Floats:
        """A column for each class."""

    @abstractmethod
    def loss_derivatives(self, scores: Floats, labels: Ints) -> Floats:
        """The slope of each row's loss, minus the log of its class's probability, by each score."""

    @abstractmethod
    def row_hessians(self, scores: Floats, labels: Ints) -> Floats:
        """For each row, the matrix of its loss's second derivatives by the scores."""

    def expected_row_hessians(self, scores: Floats, labels: Ints) -> Floats:
        """The matrices that standard errors rest on, of shape (rows, scores, scores).

        They are the `curvatures`, unless the family `has_expected_information`.
        """
        return self.row_hessians(scores, labels)

    @property
    def has_expected_information(self) -> bool:
        """Whether standard errors rest on an expectation that differs from the Hessian."""
        return False

    def null_intercepts(self, totals: Floats) -> Floats:
        """Scores to start from, given the weight of each class."""
        return np.zeros(self.n_linear_predictors)

    def sum_to_zero(self, coef: Floats) -> Floats:
        """The coefficients of the same model that are least in size."""
        return coef

    def probabilities(self, scores: Floats) -> Floats:
        """A column for each class."""
        return np.exp(self.log_probabilities(scores))

    def predicted_classes(self, scores: Floats, threshold: float) -> Ints:
        """The class that each row's scores choose."""
        return np.asarray(self.log_probabilities(scores).argmax(axis=1))

    def loss(self, scores: Floats, labels: Ints, weights: Floats | None) -> float:
        """The rows' summed log-loss."""
        losses = -self.log_probabilities(scores)[np.arange(len(labels)), labels]
        return float(losses.sum() if weights is None else losses @ weights)

    def loss_and_gradient(self, block: BlockLike, coef: Floats) -> tuple[float, Floats]:
        """A block's loss, and its slopes by the coefficients."""
        scores = block.linear_predictors(coef)
        residuals = block.weighted(self.loss_derivatives(scores, block.labels))
        return self.loss(scores, block.labels, block.weights), block.design.sums(residuals)

    def hessian(
        self, block: BlockLike, coef: Floats, draws: int | None = None, rough: bool = False
    ) -> Floats:
        """A block's second derivatives. A family may take them from about `draws` rows, and in
        single precision if `rough`."""
        curvatures = self.row_hessians(block.linear_predictors(coef), block.labels)
        return block.design.grams(
            lambda j, k: block.weighted(curvatures[:, j, k]), self.n_linear_predictors
        )

    def newton_sums(self, block: BlockLike, coef: Floats) -> tuple[float, Floats, Floats]:
        """The loss, its gradient and its Hessian."""
        return *self.loss_and_gradient(block, coef), self.hessian(block, coef)

    def loss_and_parameter_gradient(
        self, block: BlockLike, coef: Floats, layout: ParameterLayout
    ) -> tuple[float, Floats]:
        """A block's loss, and its slopes by the family's parameters."""
        loss, gradient = self.loss_and_gradient(block, coef)
        return loss, layout.restrict(gradient.ravel())

    def information(self, block: BlockLike, coef: Floats, layout: ParameterLayout) -> Floats:
        """Its second derivatives by them."""
        return layout.restrict_matrix(self.hessian(block, coef))

    def block_loss_derivatives(self, block: BlockLike, coef: Floats) -> Floats:
        """The slopes of a block's loss by each row's scores, before the row's weight."""
        return self.loss_derivatives(block.linear_predictors(coef), block.labels)

    def row_information(self, block: BlockLike, coef: Floats) -> tuple[Design, Floats]:
        """A design and its rows' unweighted curvatures, whose products sum to the information."""
        return block.design, self.expected_row_hessians(block.linear_predictors(coef), block.labels)

    def shared_working_weights(self, block: BlockLike, coef: Floats) -> Floats:
        """Each row's weighted second derivative, as all its scores move together."""
        return block.weighted(
            self.row_hessians(block.linear_predictors(coef), block.labels).sum(axis=(1, 2))
        )

    def prepare(self, block: BlockLike) -> Any:
        """What a block keeps for the family between passes, as its `prepared`."""
        return None

    def informative_design(self, block: BlockLike) -> Design:
        """The block's design, less whatever the likelihood cannot see."""
        return block.design

    def refined_start(self, block: BlockLike, coef: Floats, fit_intercept: bool) -> Floats:
        """The way on from the estimate of the `plain` family."""
        return coef

    def comparable(self, block: BlockLike, larger: BlockLike) -> "Family":
        """The family whose likelihood is found in the same way as a larger model's."""
        return self

    def n_variance_parameters(self, block: BlockLike) -> int:
        """How many it estimates beside those of its groups."""
        return 0

    def variance_components(self, block: BlockLike, coef: Floats) -> list[VarianceComponent]:
        """The variance and the effects of each of the block's groupings."""
        return []

    @property
    def scale(self) -> Scale:
        """What a linear predictor, and the exponential of a slope, are called in this family."""
        return self.link.scale

    @property
    def takes_offset(self) -> bool:
        """Whether adding one number to all of a row's scores has a meaning."""
        return self.n_linear_predictors == 1 or self.shares_slopes

    @property
    def has_single_effect(self) -> bool:
        """Whether each term has one effect: on the event, or on being in a higher class."""
        return self.event is not None or self.shares_slopes

    @property
    def independent_family(self) -> "Family | None":
        """A logit that has an estimate just where this family has one, and starts its fit."""
        return None

    @property
    def non_proportional(self) -> "Family | None":
        """The family in which the scores no longer share their slopes, if that is to be tested."""
        return None

    def is_valid(self, coef: Floats) -> bool:
        """Whether some coefficients make a model of this family."""
        return True

    def expansion(self, present: Mask, outputs: int) -> tuple[Floats, Floats]:
        """A matrix and constants, which take the scores of the `present` classes' model to all."""
        spread, never = np.eye(len(present))[:, present], np.where(present, 0.0, NEVER)
        if present.sum() == 1:
            spread = np.zeros((self.n_linear_predictors, 1))
        elif outputs == 1:
            # Separate models each take the whole log-odds; a joint one shares it out.
            spread = spread @ [[-1.0], [1.0]] / (1 if self.one_vs_rest_classes else 2)
        return spread, np.diff(never) if self.n_linear_predictors == 1 else never

    def expanded(self, coef: Floats, present: Mask) -> Floats:
        """A last layer of that model, or a stack of them, with scores for all classes."""
        if present.all():
            return coef
        spread, constants = self.expansion(present, coef.shape[-2])
        wide = spread @ coef
        wide[..., 0] += constants
        return wide

    def kernel_labels(self, labels: Ints) -> Ints:
        """The labels as a fused kernel takes them."""
        return labels

    @property
    def one_vs_rest_classes(self) -> Sequence[int]:
        """If it is fitted as separate models of one class against the rest, those classes."""
        return ()

    @property
    def event(self) -> int | None:
        """The class whose odds are modelled, if one score says it all."""
        return None

    @property
    def reported_classes(self) -> list[int]:
        """The classes whose probabilities are worth stating."""
        return list(range(self.n_classes))

    def log_odds_contrast(self, label: int) -> Floats | None:
        """The combination of the scores that is a class's log-odds, if it has odds ratios."""
        return None

    def linear_predictor_names(self, classes: Sequence[str]) -> list[str]:
        """What each score is the score of."""
        return list(classes[: self.n_linear_predictors])

    def comparison_title(self, label: str, reference: str | None) -> str:
        """The title of a group's coefficients, given the class whose own are all zero, if any."""
        return ""
