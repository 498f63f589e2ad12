"""Families: how a row's linear predictors give its class probabilities, and the likelihood.

`base.Family` is the interface, and `links` has the link functions. `binary`, `multiclass` and
`ordinal` are the families of independent rows; `matched` and `mixed` are those of rows in groups.
Code outside this package should ask a family what it can do, rather than which one it is.
"""

from ogive.model.families.base import Family
from ogive.model.families.binary import Binary
from ogive.model.families.links import LOGIT, Link
from ogive.model.families.multiclass import OneVsRest, Softmax
from ogive.model.families.ordinal import Ordinal

#: The families of three or more classes, by the value of `multiclass` that asks for each.
FAMILIES: dict[str, type[Family]] = {"softmax": Softmax, "ovr": OneVsRest, "ordinal": Ordinal}


def family_of(n_classes: int, name: str = "softmax", event: int = 1, link: Link = LOGIT) -> Family:
    """The family for a target with `n_classes` classes, given a key of `FAMILIES`.

    With two classes, every unordered family is `Binary`, which models the risk of the class
    `event`.
    """
    kind = FAMILIES[name]
    if n_classes == 2 and not kind.is_ordered:
        return Binary(2, event, link=link)
    return kind(n_classes, link=link)
