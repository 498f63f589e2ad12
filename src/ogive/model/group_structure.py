"""How a model treats rows that belong together.

A model is a family, a link and a group structure. Callers ask the structure what the model can
do, and never which structure it is. A new structure is a subclass here, a line in
`group_structure`, and the family that gives its likelihood.
"""

from dataclasses import dataclass
from typing import ClassVar, Final

from ogive.model.families.base import Family
from ogive.model.families.matched import ConditionalLogit
from ogive.model.terms.design import Terms
from ogive.model.terms.matrix import Features


@dataclass(frozen=True)
class GroupStructure:
    """What a model assumes of its rows. This base is the structure of independent rows.

    Clusters are no group structure: they change the standard errors, and not the likelihood.
    """

    #: What a sentence calls it, as in "a model with matched sets".
    title: ClassVar[str] = "independent rows"
    #: Whether the log-likelihood is a sum over rows.
    rows_are_independent: ClassVar[bool] = True
    #: Whether a row's prediction needs no other row, so that a table can be split into chunks.
    predicts_rowwise: ClassVar[bool] = True
    #: Whether a prediction is a row's risk. Otherwise it only compares rows of one group.
    has_absolute_risks: ClassVar[bool] = True
    #: Whether a common intercept can be estimated. Otherwise each group has its own.
    has_intercept: ClassVar[bool] = True
    #: Whether groups have effects that are drawn from a distribution, whose variance is estimated.
    has_variance_components: ClassVar[bool] = False

    @property
    def conditioned_on(self) -> str | None:
        """The column of the sets on whose numbers of events the likelihood is conditioned."""
        return None

    @property
    def absorbed(self) -> tuple[str, ...]:
        """The names of the groupings whose groups each have an intercept that is estimated."""
        return ()

    def likelihood_family(self, family: Family, is_classical: bool = False) -> Family:
        """The family whose likelihood is maximised, where each row's outcome follows `family`.

        `is_classical` asks a mixed model to treat small groups like any others, as lme4 does.
        Raises InputError if the family or its link has no such likelihood.
        """
        return family


@dataclass(frozen=True)
class MatchedSets(GroupStructure):
    """Each level of `column` has its own intercept, which is conditioned out."""

    column: str
    title = "matched sets"
    rows_are_independent = False
    predicts_rowwise = False
    has_absolute_risks = False
    has_intercept = False

    @property
    def conditioned_on(self) -> str:
        return self.column

    def likelihood_family(self, family: Family, is_classical: bool = False) -> Family:
        return ConditionalLogit.over(family)


@dataclass(frozen=True)
class RandomGroups(GroupStructure):
    """Groups have normal effects, which are integrated out. The model's terms list them."""

    title = "random effects"
    rows_are_independent = False
    has_variance_components = True

    def likelihood_family(self, family: Family, is_classical: bool = False) -> Family:
        from ogive.model.families.mixed.glmm import GLMM  # which prediction does not need

        return GLMM.over(family, is_classical=is_classical)


@dataclass(frozen=True)
class AbsorbedGroups(GroupStructure):
    """Each group of some `groupings` has its own intercept. The model's terms list them."""

    groupings: tuple[str, ...]
    title = "absorbed effects"
    rows_are_independent = False
    has_intercept = False

    @property
    def absorbed(self) -> tuple[str, ...]:
        return self.groupings

    def likelihood_family(self, family: Family, is_classical: bool = False) -> Family:
        from ogive.model.families.absorbed import AbsorbedEffects  # which prediction does not need

        return AbsorbedEffects.over(family)


INDEPENDENT_ROWS: Final = GroupStructure()
RANDOM_GROUPS: Final = RandomGroups()


def group_structure(features: Features, matched: str | None) -> GroupStructure:
    """The structure of a model with some terms, and perhaps a column of `matched` sets."""
    if matched is not None:
        return MatchedSets(matched)
    if isinstance(features, Terms) and features.random:
        if features.random[0].is_absorbed:
            return AbsorbedGroups(tuple(grouping.name for grouping in features.random))
        return RANDOM_GROUPS
    return INDEPENDENT_ROWS
