"""The columns that predictions have, wherever they are computed."""

from collections.abc import Sequence

from ogive._util.errors import InputError, option
from ogive.model.model import Model


def output_columns(model: Model, keep: Sequence[str]) -> list[str]:
    """The kept columns, `prediction`, `p_CLASS` for each class, and a card's `score`."""
    answers = ["prediction", *(f"p_{label}" for label in model.class_names)]
    answers += ["score"] if model.card else []
    require_unkept(answers, keep)
    return [*keep, *answers]


def reason_sign(model: Model, adverse: bool) -> int:
    """The sign of the summands that count as reasons, or 0 for both. A card's are its points."""
    if adverse and not model.family.has_single_effect:
        raise InputError(f"{option('adverse', True)} needs one risk: two classes, or ordered ones.")
    return -1 if model.card else int(adverse)


def reason_columns(model: Model, sign: int, rank: int, keep: Sequence[str]) -> list[str]:
    """Those of one reason: its column and its size, and for an adverse one the row's own value."""
    kinds = ["reason", "points" if model.card else "push", *(["value"] if sign else [])]
    require_unkept(names := [f"{kind}_{rank}" for kind in kinds], keep)
    return names


def export_form(model: Model) -> str:
    """How an export gets from the model's scores to its probabilities."""
    if model.family.export_form is None:
        raise InputError(f"A model of this kind, {model.family.title}, cannot be exported.")
    return model.family.export_form


def require_unkept(outputs: Sequence[str], keep: Sequence[str]) -> None:
    """Refuse to keep a column that has the name of an output."""
    if clashes := set(keep) & set(outputs):
        kept = option("keep", min(clashes))
        raise InputError(f"{kept} would clash with the output column of that name.")
