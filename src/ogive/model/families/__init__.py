"""Kinds of model. Nothing outside this package asks which one it has."""

from ogive.model.families.base import Family
from ogive.model.families.binary import Binary
from ogive.model.families.links import LOGIT, Link
from ogive.model.families.multiclass import OneVsRest, Softmax
from ogive.model.families.ordinal import Ordinal

#: The families of three or more classes, by the value of `multiclass` that asks for each.
FAMILIES: dict[str, type[Family]] = {"softmax": Softmax, "ovr": OneVsRest, "ordinal": Ordinal}


def family_of(n_classes: int, name: str = "softmax", event: int = 1, link: Link = LOGIT) -> Family:
    """With two classes, all but the ordered are one, which models the risk of the class `event`."""
    kind = FAMILIES[name]
    if n_classes == 2 and not kind.is_ordered:
        return Binary(2, event, link=link)
    return kind(n_classes, link=link)
