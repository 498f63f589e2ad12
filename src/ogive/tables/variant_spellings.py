"""Deciding whether similar spellings in a column are one level or several.

"Male" and "male" are one level, typed in two ways. But case matters in genotypes (Aa, aa), in
symbols (mM, mm) and in identifiers (0057Qzk), and 345.1 and 345.10 may be two diagnosis codes. The
rules here tell these apart from the column's spellings and their frequencies. A spelling that is
rare beside a similar one counts as a typing slip.
"""

import re
from collections import Counter, defaultdict
from collections.abc import Collection, Mapping
from itertools import groupby
from typing import Final

#: Spellings that could be one level, each with its number of rows.
Group = Counter[str]

# Words of two letters, which are not to be taken for symbols.
_SHORT_WORDS: Final = {"no", "ok", "on", "ja", "si", "sí", "да"}
# A capital that neither upper case, lower case nor an initial capital explains.
_INNER_CAPITAL: Final = re.compile("[a-zµμ][A-Z]|[A-Z]{2}[a-z]")
# Text that could be an identifier: ASCII without spaces.
_TOKEN: Final = re.compile(r"[\w+/=:#-]+", re.ASCII)
_DIGIT: Final = re.compile("[0-9]")
# With fewer spellings, odd capitals alone do not show that they are identifiers.
_MIN_IDENTIFIERS: Final = 20
_ZERO_DECIMALS: Final = re.compile("[.,]0+$")


def case_merges(groups: Mapping[str, Group]) -> dict[str, str]:
    """Map the spellings that are variants of one level to the commonest of them.

    `groups` has all of a column's spellings, grouped by their case-folded form. Spellings that stay
    apart, or have no variants, are not in the result.
    """
    with_variants = {key: group for key, group in groups.items() if len(group) > 1}
    n_rows = sum(group.total() for group in groups.values())
    n_variant_rows = sum(group.total() for group in with_variants.values())
    heterozygous = [group for group in groups.values() if any(map(_is_heterozygous, group))]
    # A rare allele looks like a slip, but not in a column that holds nothing else.
    has_genotypes = sum(group.total() for group in heterozygous) > 0.9 * n_rows or any(
        _is_heterozygous(name) for group in heterozygous for name in _common_spellings(group)
    )

    has_identifiers = _are_identifiers(
        {name for group in groups.values() for name in _common_spellings(group)}
    )

    def is_one_value(key: str, group: Group) -> bool:
        if len({_capitals(name) for name in group}) == 1:  # they differ, but not in case
            return True
        if has_identifiers:
            return False
        if any(map(_is_symbol, group)) or (has_genotypes and _are_alleles(key)):
            return False
        if len(common := _common_spellings(group)) == 1:  # the others are slips
            return True
        if sum(bool(_INNER_CAPITAL.search(name)) for name in common) > 1:
            return False
        is_word = key in _SHORT_WORDS or not (_is_short(key) or _are_alleles(key))
        # Co and CO are two things, unless most other rows' levels come in several cases too.
        return is_word or n_variant_rows - group.total() > (n_rows - group.total()) / 2

    merges: dict[str, str] = {}
    for key, group in with_variants.items():
        if is_one_value(key, group):
            merges |= dict.fromkeys(group, _common_spellings(group)[0])
    return merges


def cased_levels(levels: Collection[str]) -> set[str]:
    """The levels in which case matters, so that a cell in another case does not match them."""
    if _are_identifiers(levels):
        return set(levels)
    alleles = set(filter(_are_alleles, levels))
    symbols = set(filter(_is_symbol, levels))
    return symbols | alleles if any(map(_is_heterozygous, alleles)) else symbols


def distinct_codes(groups: Mapping[float, Group]) -> list[str]:
    """Spellings of one number that show a column to hold codes, such as 345.1 and 345.10.

    `groups` has the column's spellings by numeric value. The result is the first set of such
    spellings, or an empty list if the column is simply numbers.
    """
    with_variants = ((value, group) for value, group in groups.items() if len(group) > 1)
    common = {
        value: {_digits(name): name for name in _common_spellings(group)}
        for value, group in with_variants
    }
    clashing = {value: sorted(names.values()) for value, names in common.items() if len(names) > 1}
    integers = {value for value in groups if value.is_integer()}
    # One program writes 1 where another writes 1.0, and does so for every whole number.
    is_habit = len(integers) == len(groups) or (len(integers) > 1 and integers <= clashing.keys())
    for names in clashing.values():
        bare = {_ZERO_DECIMALS.sub("", name) for name in names}
        if not (is_habit and len(names) == 2 and len(bare) == 1 and bare <= set(names)):
            return names
    return []


def _are_identifiers(names: Collection[str]) -> bool:
    """Whether a column's usual spellings are identifiers in which case counts, and not words.

    Either many have capitals where no word has them, as in 0057Qzk, or many pairs such as A0 and
    a0 differ in the case of a letter or two that spell no word, or one inner letter is a code, as
    in hid, hId, had and hAd.
    """
    tokens = [name for name in names if _TOKEN.fullmatch(name)]
    numbered = [name for name in tokens if _DIGIT.search(name)]
    if 2 * len(tokens) <= len(names):
        return False
    twinned = [name for name in tokens if _INNER_CAPITAL.search(name) and name.lower() in names]
    if len({re.sub("[A-Z]", "_", name) for name in twinned}) < len(twinned):
        return True
    n_odd_case = sum(map(_has_stray_capitals, tokens))
    are_mostly_odd = len(names) >= _MIN_IDENTIFIERS and 2 * n_odd_case >= len(names)
    if are_mostly_odd and len(set(map(str.lower, names))) < len(names):
        return True
    spellings: dict[str, list[str]] = defaultdict(list)
    for name in numbered:
        spellings[name.lower()].append(name)
    n_paired = sum(len(alike) for alike in spellings.values() if _differ_as_identifiers(alike))
    return 4 * n_paired >= len(names) > 0 or (n_paired > 0 and 4 * n_odd_case >= len(names))


def _has_stray_capitals(name: str) -> bool:
    """Whether its case is none of upper, lower and a capital at the start."""
    return name not in (name.upper(), name.lower(), name.capitalize(), name.title())


def _differ_as_identifiers(spellings: list[str]) -> bool:
    """Whether case variants differ in a way that retyping a name would not produce."""
    if len(spellings) < 2:
        return False
    if any(map(_has_stray_capitals, spellings)):
        return True
    # Site1 and site1 begin with a word, and a hexadecimal key changes its case throughout.
    changed = [k for k, letters in enumerate(zip(*spellings, strict=True)) if len(set(letters)) > 1]
    return len(changed) <= 2 and not (changed[0] == 0 and spellings[0][:3].isalpha())


def _common_spellings(group: Group) -> list[str]:
    """The spellings that are more than a few slips, with the commonest first."""
    most = max(group.values())
    names = (name for name, count in group.items() if count == most or count > max(2, most / 10))
    return sorted(names, key=lambda name: (-group[name], name))


def _capitals(name: str) -> tuple[bool, ...]:
    """For each letter that has a case, whether it is a capital."""
    return tuple(letter.isupper() for letter in name if letter.lower() != letter.upper())


def _is_short(name: str) -> bool:
    return sum(map(str.isalpha, name)) <= 2


def _is_symbol(name: str) -> bool:
    """Whether it is a short symbol such as mM, whose capitals nobody types by accident."""
    return bool(_INNER_CAPITAL.search(name)) and _is_short(name) and name.lower() != "no"


def _are_alleles(name: str) -> bool:
    """Whether each letter comes twice, as in Aa and AaBb, or the whole does, as in Wt/wt."""
    first, _, second = name.lower().partition("/")
    runs = groupby(filter(str.isalpha, first + second))
    has_case = name.lower() != name.upper()
    return has_case and (first == second or all(len(list(run)) > 1 for _, run in runs))


def _is_heterozygous(name: str) -> bool:
    """Whether it is a genotype in mixed case, such as Aa."""
    return name != name.lower() and name != name.upper() and _are_alleles(name)


def _digits(numeral: str) -> str:
    """A numeral's digits and exponent mark, without its sign or any separators."""
    return re.sub("[^0-9e]", "", re.sub("^[+-]?[.,]", "0", numeral.lower()))
