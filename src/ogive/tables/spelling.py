"""Which spellings of a level mean the same, and which mark a missing value.

Text is compared at three degrees of looseness: `tidy` ignores padding, `fold` also ignores case and
typography, and `meaning` also ignores how a number or a date is written. `respell` matches new data
to a model's levels by each in turn. In training, `commonest_spellings` merges the variants within a
column. `marks_missing` decides whether a marker such as "NA" is a missing value or a real level.
"""

import re
import string
import unicodedata
from collections import Counter, defaultdict
from collections.abc import Callable, Collection, Iterable, Mapping, Sequence
from datetime import UTC, datetime
from functools import lru_cache
from typing import Final, TypeVar

import numpy as np

from ogive._util.arrays import Ints
from ogive.numerics.kernels.vectors import looked_up
from ogive.tables.columns import Label, Levels
from ogive.tables.formatting import spell
from ogive.tables.variant_spellings import Group, case_merges, cased_levels

T = TypeVar("T")

#: The words that count as numbers.
TRUTHS: Final = {"false": 0, "true": 1}
_NO_AND_YES: Final = (("no", "yes"), ("n", "y"), ("false", "true"), ("f", "t"))
_ANSWERS: Final = {word for pair in _NO_AND_YES for word in pair}

#: Markers of a missing value, in lower case. `marks_missing` has the exceptions.
MARKERS: Final = frozenset(
    {"", "na", "n/a", "n.a.", "<na>", "nan", "nat", "null", "(null)", "<null>", "\\n", "(blank)"}
    | {"?", ".", "..", "...", "-", "--", "---", "–", "—"}
    | {"#n/a", "#na", "#div/0!", "#value!", "#ref!", "#name?", "#num!", "#null!"}
    | {"#spill!", "#calc!", "#field!", "#blocked!", "#connect!", "#busy!", "#unknown!", "#error!"}
    | {"#python!", "#timeout!", "#external!", "#getting_data"}
    | {"#nv", "#n/d", "#н/д", "#wert!", "#знач!", "#дел/0!"}
)
#: Stata and SAS tell the reasons for a missing value apart by letter: .a to .z.
LETTERED: Final = frozenset(f".{letter}" for letter in string.ascii_lowercase + "_")
#: Everything that may mark a missing value in a column of text.
POSSIBLE_MARKERS: Final = MARKERS | LETTERED | {"none"}
#: Markers that can also be an answer: "not any", or the name of a genotype.
NOTHING: Final = frozenset({"none", "null"})
#: What marks a missing value among numbers or dates. In text, some can be real categories.
NUMBER_MARKERS: Final = POSSIBLE_MARKERS | {
    "missing",
    "unknown",
    "not available",
    "not applicable",
}

#: Zero-width and direction marks, which `tidy` drops.
INVISIBLE: Final = "\u200b\u200e\u200f\ufeff"
#: Curly quotes and long dashes, which `fold` turns into their ASCII forms.
TYPOGRAPHIC: Final = "‘’“”–—"
_DROPPED: Final = str.maketrans("", "", "\0" + INVISIBLE)
_TYPOGRAPHY: Final = str.maketrans(TYPOGRAPHIC, "''\"\"--")
_NUMERAL: Final = re.compile(r"[+-]?(\d{1,40}\.?\d*|\.\d+)(e[+-]?\d{1,3})?", re.ASCII)
_LETTER: Final = re.compile(r"[^\W\d_]\.?")
# An abbreviation such as a country's code.
_CODE: Final = re.compile(r"[A-Z]{2,5}")
# Levels beside which "null" is a genotype or a hypothesis.
_BESIDE_NULL: Final = re.compile(
    r"wild.?type|wt|het(ero(zygous|zygote))?|(non|not).?null|present|missense|alternative", re.I
)
# The start of an ISO date or timestamp.
_MOMENT: Final = re.compile(r"\d{4}-\d\d-\d\d($|[ tT]\d\d:\d\d)", re.ASCII)


def tidy(text: str) -> str:
    """The text without padding, doubled spaces or invisible marks, and with accents composed."""
    if not (text.isascii() and text.isprintable()):
        text = unicodedata.normalize("NFC", text.translate(_DROPPED))
    return " ".join(text.split())


def fold(text: str) -> str:
    """The tidied text without differences of case, typography or a final full stop.

    A single letter keeps its case, since it may be a code.
    """
    text = tidy(text)
    if not text.isascii():
        text = unicodedata.normalize("NFKC", text).translate(_TYPOGRAPHY)
    text = without_stop(text)
    return text.lower() if len(text) > 1 else text


def without_stop(text: str) -> str:
    """The text without a stray final full stop. A single letter keeps it: "A." may be a code."""
    return text[:-1] if len(text) > 2 and text[-1] == "." and text[-2] not in ". " else text


def letter_twins(levels: Collection[str]) -> dict[str, str]:
    """For each level that is a single letter, map its other form to it: "Y." to "Y", "N" to "N.".

    A form that is a level itself is left out.
    """
    letters = filter(_LETTER.fullmatch, levels)
    twins = {level[0] + ("" if level[1:] else "."): level for level in letters}
    return {twin: level for twin, level in twins.items() if twin not in levels}


def parse_moment(text: str) -> datetime | None:
    """The time in UTC that an ISO date or timestamp stands for, or None for other text."""
    if not _MOMENT.match(text):
        return None
    try:
        moment = datetime.fromisoformat(text.upper().replace(" UTC", "Z"))
        return moment.astimezone(UTC).replace(tzinfo=None) if moment.tzinfo else moment
    except (ValueError, OverflowError):
        return None


def may_mark_missing(level: str) -> bool:
    """Whether a level of a text column could mark a missing value. `marks_missing` decides."""
    return level.lower() in POSSIBLE_MARKERS


def marks_missing(level: str, others: Collection[str]) -> bool:
    """Whether a level of a text column marks a missing value.

    Several markers are real levels in some columns, as "-" is beside "+". So the answer depends on
    `others`, the column's levels that cannot be markers.
    """
    if level.lower() == "none":
        return len(others) > 1 and _are_answers(others)
    if level in ("null", "Null") and _make_null_a_level(others):
        return False
    if level.lower() in LETTERED:  # or a file's extension, among others
        return bool(others) and not any(re.match(r"\.[a-zA-Z]", other) for other in others)
    if level == "NA":  # Namibia or North America, among codes
        return not others or _are_answers(others) or not all(map(_CODE.fullmatch, others))
    if level in ("-", "--"):
        return "+" not in others
    return level.lower() in MARKERS and level not in ("Na", "Nan", "Nat")


def commonest_spellings(counts: Mapping[str, int]) -> dict[str, str]:
    """Map each spelling in a column to the commonest variant of the same level.

    `counts` has the number of rows with each spelling. One without variants maps to itself.
    """
    keys = {name: fold(name) for name in counts}
    letters = [name for name in counts if _LETTER.fullmatch(name)]
    if len(letters) > 2 and not letter_twins(letters):  # each comes with a stop and without
        keys |= {name: name[0] for name in letters}
    names = {name: name for name in counts}
    if len(set(keys.values())) == len(keys):
        return names
    groups: dict[str, Group] = defaultdict(Counter)
    for name, count in counts.items():
        groups[keys[name]][name] = count
    return names | case_merges(groups)


def respell(spellings: Iterable[str], known: Sequence[str]) -> list[str]:
    """Each spelling as the `known` level that it matches; unchanged if none or several do.

    The tests grow looser: `tidy`, `fold`, `meaning`, a letter with or without a full stop, and
    finally other ways to say yes and no.
    """
    spellings = list(spellings)
    exact = set(known)
    unmatched = set(spellings) - exact if known else set()
    matches: dict[str, str] = {}
    for key in (tidy, fold, meaning):
        if unmatched:
            levels = _levels_by(key, tuple(known))
            matches |= {
                cell: levels[key_of_cell]
                for cell in unmatched
                if (key_of_cell := key(cell)) in levels
            }
            unmatched -= matches.keys()
    if any(len(cell) <= 2 for cell in unmatched):
        matches |= {cell: level for cell, level in letter_twins(exact).items() if cell in unmatched}
        unmatched -= matches.keys()
    if unmatched and (answers := answer_levels(exact)):
        matches |= {cell: answers.get(meaning(cell).lower(), cell) for cell in unmatched}
    return [matches.get(spelling, spelling) for spelling in spellings]


@lru_cache(48)  # a model that serves rows asks about the same levels again and again
def _levels_by(key: Callable[[str], str], known: tuple[str, ...]) -> dict[str, str]:
    """The `known` levels by `key`, without those that share one or whose case or digits matter."""
    if key is meaning and are_codes(known):
        return {}
    case_sensitive = set() if key is tidy else cased_levels(known)
    levels = unshared((key(level), level) for level in set(known))
    return {level_key: level for level_key, level in levels.items() if level not in case_sensitive}


@lru_cache(16)
def are_codes(known: tuple[str, ...]) -> bool:
    """Whether the levels are codes, since two of them spell one number, as 1.1 and 1.10 do.

    Cells are then matched to them as text, and not by their numeric value.
    """
    numerals = {level for level in map(str.lower, known) if _NUMERAL.fullmatch(level)}
    return len(set(map(meaning, numerals))) < len(numerals)


def unshared(pairs: Iterable[tuple[str, T]]) -> dict[str, T]:
    """A dict of the (key, value) pairs whose key occurs only once."""
    values: dict[str, T | None] = {}
    for key, value in pairs:
        values[key] = None if key in values else value
    return {key: value for key, value in values.items() if value is not None}


def answer_levels(known: Collection[str]) -> dict[str, str]:
    """If the two `known` levels mean no and yes, map each way to say those to its level.

    For the levels "N" and "Y", "no", "false" and "0" map to "N". Other levels give an empty dict.
    """
    pairs = (*_NO_AND_YES, ("0", "1"))
    by_word = {level.lower(): level for level in known} if len(known) == 2 else {}
    for no, yes in pairs:
        if by_word.keys() == {no, yes}:
            return {
                word: by_word[answer]
                for pair in pairs
                for word, answer in zip(pair, (no, yes), strict=True)
            }
    return {}


def regroup(codes: Ints, names: Sequence[str | None], labels: dict[str, Label]) -> Levels:
    """Recode a categorical column, merging, dropping or reordering its levels.

    Parameters
    ----------
    codes : array of shape (n_rows,)
        The old codes, with -1 for a missing value.
    names : sequence of str or None
        For each old code, its new level. One that is not in `labels` becomes a missing value.
    labels : dict
        The new levels in order, each with its typed value.
    """
    numbering: dict[str | None, int] = {name: code for code, name in enumerate(labels)}
    new_codes = np.array([*(numbering.get(name, -1) for name in names), -1], dtype=np.int32)
    return Levels(looked_up(new_codes, codes), tuple(labels), tuple(labels.values()))


def sorted_levels(labels: dict[str, Label]) -> list[str]:
    """The levels sorted by their typed values, `labels`, or by name if any of those is text."""
    is_text = any(isinstance(label, str) for label in labels.values())
    return sorted(labels, key=None if is_text else labels.__getitem__)


def match_levels(column: Levels, known: Sequence[str]) -> Levels:
    """The column with its levels spelled as in `known`, and merged where they then coincide."""
    if not known or column.levels == tuple(known):
        return column
    names = respell(column.levels, known)
    if tuple(names) == column.levels:
        return column
    pairs = zip(names, column.labels, strict=True)
    labels = {name: name if isinstance(label, str) else label for name, label in pairs}
    return regroup(column.codes, names, labels)


def _are_answers(levels: Collection[str]) -> bool:
    """Whether there are levels, and each is a way to say yes or no."""
    return bool(levels) and all(level.lower() in _ANSWERS for level in levels)


def _make_null_a_level(levels: Collection[str]) -> bool:
    """Whether "null" is a real level beside these, as it is beside "wild type" or "non-null"."""
    return any(map(_BESIDE_NULL.fullmatch, levels))


def meaning(text: str) -> str:
    """A canonical text for a value, so that "1", "1.0" and "true" all give "1".

    An ISO date or timestamp becomes its time in UTC. Other text is returned as `fold` gives it.
    """
    folded = fold(text)
    if moment := parse_moment(folded):
        return str(moment)
    if folded in TRUTHS:
        return str(TRUTHS[folded])
    if not _NUMERAL.fullmatch(folded):
        return folded
    return str(int(folded)) if folded.lstrip("+-").isdigit() else spell(float(folded))
