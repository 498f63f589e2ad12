"""The levels of a column of written text: spellings merged, markers made gaps."""

from collections import Counter
from collections.abc import Sequence

from ogive.tables.columns import Levels
from ogive.tables.distinct import Distinct
from ogive.tables.spelling import fold, is_doubtful, is_gap, listed, regroup, respell, tidy


def text_levels(distinct: Distinct, known: Sequence[str]) -> Levels:
    """The column's levels in code-point order, spelled as in `known` where they match."""
    exact = set(known)
    written = [cell if cell in exact else tidy(cell) for cell in distinct.spellings.to_list()]
    names = respell(written, known) if known else _merge_cases(written, distinct)
    changed = {old: new for old, new in zip(written, names, strict=True) if old != new}
    levels = set(names)
    doubtful = {name for name in levels if is_doubtful(name)}
    # A model's levels alone decide, so that a row's score does not depend on the other rows.
    ordinary = {name for name in exact or levels if not is_doubtful(name)}
    gaps = {name for name in doubtful - exact if is_gap(name, ordinary)}
    if merged := [old for old, new in changed.items() if new not in gaps]:
        distinct.remark(
            f"has other spellings of a level: {listed(merged)}. "
            f"They were merged, so {merged[0]!r} counts as {changed[merged[0]]!r}."
        )
    if markers := sorted(gaps - {""}):
        distinct.remark(f"has {listed(markers)}, read as missing.")
    if kept := sorted(doubtful - gaps - exact):
        distinct.remark(f"has {listed(kept)}, kept as a level and not read as missing.")
    return regroup(distinct.codes, names, {name: name for name in sorted(levels - gaps)})


def _merge_cases(names: list[str], distinct: Distinct) -> list[str]:
    """Each name as the commonest of its spellings."""
    keys = {name: fold(name) for name in names}
    if len(set(keys.values())) == len(keys):
        return names
    counts: Counter[str] = Counter()
    for name, count in zip(names, distinct.counts.tolist(), strict=True):
        counts[name] += count
    rarest_first = sorted(counts, key=lambda name: (-counts[name], name), reverse=True)
    commonest = {keys[name]: name for name in rarest_first}
    return [commonest[keys[name]] for name in names]
