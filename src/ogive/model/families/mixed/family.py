"""The family of a model with random effects."""

from dataclasses import dataclass, replace

import numpy as np

from ogive._util.arrays import Floats
from ogive._util.errors import InputError, option
from ogive.model.families.base import BlockLike, Family
from ogive.model.families.mixed.likelihood import Joint
from ogive.model.families.tied import GroupedFamily
from ogive.model.families.ties import Groups
from ogive.model.families.variation import Integration, VarianceComponent


@dataclass(frozen=True)
class GLMM(GroupedFamily):
    """Its loss is at the best variance parameters for the coefficients.

    So the inverse of its Hessian is the coefficients' part of the inverse in all parameters, and
    tests and profile intervals allow for the variances unasked.
    """

    #: How the effects are integrated out. By default the groups decide.
    integration: Integration | None = None
    #: Whether to keep to lme4's methods: Laplace's approximation, however small the groups are.
    is_classical: bool = False
    name, title = "mixed", "random effects"
    loss_error = 1e-8

    def __post_init__(self) -> None:
        if not self.link.is_log_concave:
            raise InputError(
                f"Under the {self.link.name} link a group's likelihood can have several modes, so "
                f"its random effects cannot be integrated. Choose another {option('link')}."
            )

    def comparable(self, block: BlockLike, larger: BlockLike) -> Family:
        """An exact likelihood less an approximate one would be mostly the approximation's error."""
        integration = larger.prepared.integration
        is_alike = block.prepared.integration is integration
        return self if is_alike else replace(self, integration=integration)

    @property
    def plain(self) -> Family:
        return self.rows

    def prepare(self, block: BlockLike) -> Joint:
        groups = [kind for kind in block.memberships if isinstance(kind, Groups)]
        return Joint(block, groups, self.link, self.integration, self.is_classical)

    def n_variance_parameters(self, block: BlockLike) -> int:
        return len(block.prepared.entries)

    def approach(self, block: BlockLike, coef: Floats, fit_intercept: bool) -> Floats:
        return np.asarray(block.prepared.least(coef, fit_intercept))

    def variance_components(self, block: BlockLike, coef: Floats) -> list[VarianceComponent]:
        return list(block.prepared.variance_components(coef))

    def loss_and_gradient(self, block: BlockLike, coef: Floats) -> tuple[float, Floats]:
        joint: Joint = block.prepared
        point = joint.profiled(coef)
        slopes = np.append(np.zeros(joint.first), point.gradient[: -len(joint.entries)])
        return point.value, slopes[None]

    def hessian(
        self, block: BlockLike, coef: Floats, draws: int | None = None, rough: bool = False
    ) -> Floats:
        joint: Joint = block.prepared
        whole, count = joint.hessian(joint.profiled(coef).x), len(joint.entries)
        cross, own = whole[:-count, -count:], whole[-count:, -count:]
        # A triangle with a zero on its diagonal can turn without changing anything.
        profiled = whole[:-count, :-count] - cross @ np.linalg.pinv(own, 1e-7, True) @ cross.T
        return np.pad(profiled, (joint.first, 0))
