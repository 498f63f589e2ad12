"""The names of the columns of predictions, which `ogive predict` and exported SQL share.

`keep` names the columns of the data that are copied to the output. A row's *reasons*, or reason
codes, are the columns that contribute most to its prediction. `model.card` is the model's
scorecard, if it has one.
"""

from collections.abc import Sequence

from ogive._util.errors import InputError, option
from ogive.model.model import Model


def output_columns(model: Model, keep: Sequence[str]) -> list[str]:
    """The columns in `keep`, `prediction`, `p_CLASS` for each class, and a scorecard's `score`."""
    computed = ["prediction", *(f"p_{label}" for label in model.class_names)]
    if model.card:
        computed.append("score")
    require_no_clash(computed, keep)
    return [*keep, *computed]


def reason_sign(model: Model, adverse: bool) -> int:
    """The sign that a column's contribution must have to count as a reason, or 0 for either.

    `adverse` asks only for reasons that raise the risk, whose sign is 1. A scorecard's reasons are
    always adverse, and their sign is -1, since they lower its points.
    """
    if adverse and not model.family.has_single_effect:
        raise InputError(f"{option('adverse', True)} needs one risk: two classes, or ordered ones.")
    return -1 if model.card else int(adverse)


def reason_columns(model: Model, sign: int, rank: int, keep: Sequence[str]) -> list[str]:
    """The names of the output columns for one reason. The strongest has `rank` 1.

    `reason_1` names a column of the data, and `push_1` or a scorecard's `points_1` is that column's
    contribution. If `sign`, from `reason_sign`, is not 0, `value_1` is the row's value there.
    """
    kinds = ["reason", "points" if model.card else "push"]
    if sign:
        kinds.append("value")
    names = [f"{kind}_{rank}" for kind in kinds]
    require_no_clash(names, keep)
    return names


def require_no_clash(outputs: Sequence[str], keep: Sequence[str]) -> None:
    """Refuse to keep a column of the data that has the name of an output."""
    if clashes := set(keep) & set(outputs):
        kept = option("keep", min(clashes))
        raise InputError(f"{kept} would clash with the output column of that name.")
