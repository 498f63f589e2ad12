"""Whether spellings that differ only in case, or in how a number is written, are one value.

A group has the spellings that could be one value, each with its number of rows.
"""

import re
from collections import Counter, defaultdict
from collections.abc import Collection, Mapping
from itertools import groupby

Group = Counter[str]

_SHORT_WORDS = {"no", "ok", "on", "ja", "si", "sí", "да"}
# Neither upper case, lower case nor a capital at the start gives these.
_INNER_CAPITAL = re.compile("[a-zµμ][A-Z]|[A-Z]{2}[a-z]")
_TOKEN = re.compile(r"[\w+/=:#-]+", re.ASCII)
_DIGIT = re.compile("[0-9]")
_MANY_KEYS = 20
_ZERO_DECIMALS = re.compile("[.,]0+$")


def case_merges(groups: Mapping[str, Group]) -> dict[str, str]:
    """For each spelling that is another retyped, that one. `groups` has all of a column's."""
    clashing = {key: group for key, group in groups.items() if len(group) > 1}
    rows = sum(group.total() for group in groups.values())
    clashing_rows = sum(group.total() for group in clashing.values())
    mixed = [group for group in groups.values() if any(map(_is_heterozygous, group))]
    # A rare allele looks like a slip, but not in a column that holds nothing else.
    has_genotypes = sum(group.total() for group in mixed) > 0.9 * rows or any(
        _is_heterozygous(name) for group in mixed for name in _usual(group)
    )

    has_keys = _are_keys({name for group in groups.values() for name in _usual(group)})

    def is_one_value(key: str, group: Group) -> bool:
        if len({_capitals(name) for name in group}) == 1:
            return True
        if has_keys:
            return False
        if any(map(_is_symbol, group)) or (has_genotypes and _are_alleles(key)):
            return False
        if len(usual := _usual(group)) == 1:
            return True
        if sum(bool(_INNER_CAPITAL.search(name)) for name in usual) > 1:
            return False
        is_word = key in _SHORT_WORDS or not (_is_short(key) or _are_alleles(key))
        # Co and CO are two things, unless most other levels come in several cases too.
        return is_word or clashing_rows - group.total() > (rows - group.total()) / 2

    merged = (group for key, group in clashing.items() if is_one_value(key, group))
    return {name: best for group in merged for best in _usual(group)[:1] for name in group}


def cased_levels(levels: Collection[str]) -> set[str]:
    """The levels of a model that a cell in another case does not match."""
    if _are_keys(levels):
        return set(levels)
    alleles = set(filter(_are_alleles, levels))
    symbols = set(filter(_is_symbol, levels))
    return symbols | alleles if any(map(_is_heterozygous, alleles)) else symbols


def distinct_codes(groups: Mapping[float, Group]) -> list[str]:
    """Spellings of one number that show a column to hold codes, such as 345.1 and 345.10."""
    several = ((value, group) for value, group in groups.items() if len(group) > 1)
    usual = {value: {_digits(name): name for name in _usual(g)} for value, g in several}
    clashing = {value: sorted(names.values()) for value, names in usual.items() if len(names) > 1}
    whole = {value for value in groups if value.is_integer()}
    # One program writes 1 where another writes 1.0, and does so for every whole number.
    is_habit = len(whole) == len(groups) or (len(whole) > 1 and whole <= clashing.keys())
    for names in clashing.values():
        bare = {_ZERO_DECIMALS.sub("", name) for name in names}
        if not (is_habit and len(names) == 2 and len(bare) == 1 and bare <= set(names)):
            return names
    return []


def _are_keys(names: Collection[str]) -> bool:
    """Whether a column's usual spellings are identifiers in which case counts, and not words.

    Either many have capitals where no word has them, as in 0057Qzk, or many pairs such as A0 and
    a0 differ in the case of a letter or two that spell no word.
    """
    tokens = [name for name in names if _TOKEN.fullmatch(name)]
    numbered = [name for name in tokens if _DIGIT.search(name)]
    if 2 * len(tokens) <= len(names):
        return False
    mixed = sum(map(_has_stray_capitals, tokens))
    if len(names) >= _MANY_KEYS and 2 * mixed >= len(names) > len(set(map(str.lower, names))):
        return True
    spellings: dict[str, list[str]] = defaultdict(list)
    for name in numbered:
        spellings[name.lower()].append(name)
    paired = sum(len(alike) for alike in spellings.values() if _differ_as_keys(alike))
    return 4 * paired >= len(names) > 0 or (paired > 0 and 4 * mixed >= len(names))


def _has_stray_capitals(name: str) -> bool:
    """Whether its case is none of upper, lower and a capital at the start."""
    return name not in (name.upper(), name.lower(), name.capitalize(), name.title())


def _differ_as_keys(spellings: list[str]) -> bool:
    """Whether spellings that are alike but for case differ as nobody would retype a name."""
    if len(spellings) < 2:
        return False
    if any(map(_has_stray_capitals, spellings)):
        return True
    # Site1 and site1 begin with a word, and a hexadecimal key changes its case throughout.
    changed = [k for k, letters in enumerate(zip(*spellings, strict=True)) if len(set(letters)) > 1]
    return len(changed) <= 2 and not (changed[0] == 0 and spellings[0][:3].isalpha())


def _usual(group: Group) -> list[str]:
    """The spellings that are more than a few slips, with the commonest first."""
    most = max(group.values())
    names = (name for name, count in group.items() if count == most or count > max(2, most / 10))
    return sorted(names, key=lambda name: (-group[name], name))


def _capitals(name: str) -> tuple[bool, ...]:
    return tuple(letter.isupper() for letter in name if letter.lower() != letter.upper())


def _is_short(name: str) -> bool:
    return sum(map(str.isalpha, name)) <= 2


def _is_symbol(name: str) -> bool:
    """Such as mM, which nobody types by accident."""
    return bool(_INNER_CAPITAL.search(name)) and _is_short(name) and name.lower() != "no"


def _are_alleles(name: str) -> bool:
    """Whether each letter comes twice, as in Aa and AaBb, or the whole does, as in Wt/wt."""
    first, _, second = name.lower().partition("/")
    runs = groupby(filter(str.isalpha, first + second))
    has_case = name.lower() != name.upper()
    return has_case and (first == second or all(len(list(run)) > 1 for _, run in runs))


def _is_heterozygous(name: str) -> bool:
    return name != name.lower() and name != name.upper() and _are_alleles(name)


def _digits(numeral: str) -> str:
    """What could tell two codes apart: neither signs nor the marks between thousands."""
    return re.sub("[^0-9e]", "", re.sub("^[+-]?[.,]", "0", numeral.lower()))
