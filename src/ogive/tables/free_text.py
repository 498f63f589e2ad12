"""Telling free text, such as notes and reviews, from categories, names and addresses.

A column is free text if its cells are phrases, and if new ones keep turning up. Only the first rows
are read, so a streamed table is judged as it would be in memory.
"""

import re
from collections import Counter
from collections.abc import Sequence
from typing import Final

from ogive.tables.multiple_choice import detect_multiple_choice
from ogive.tables.tokens import Tokens

#: How many of a table's first rows decide.
JUDGED_ROWS: Final = 20_000
#: How many of their different texts are examined word by word.
EXAMINED_TEXTS: Final = 200

_MANY_TEXTS: Final = 2000
_LONG_TEXT: Final = 40  # characters
# More texts than this, and this share of the rows, must occur only once.
_FEW_TEXTS: Final = 10
_LEAST_UNIQUE_SHARE: Final = 0.25
# A smaller share will do if they are whole sentences, as when a few notes are not stock phrases.
_LEAST_SHARE_OF_SENTENCES: Final = 0.02
# The mean number of words that makes a phrase. Names and addresses have a few words too, so a short
# phrase needs words in lower case, or a column's name that says what it is.
_WORDS_OF_A_SENTENCE: Final = 7
_WORDS_IN_LOWER_CASE: Final = 2.5
_WORDS_UNDER_A_HINT: Final = 1.5
_HINT: Final = re.compile(
    r"(text|title|headline|subject|body|note|comment|review|message|description|query)s?$", re.I
)
_PERSONAL: Final = re.compile(r"(name|address|street)(es|s)?[\W_]*\d*$", re.I)


def are_many_sentences(texts: Sequence[str]) -> bool:
    """Whether a column's different cells are too many and too long to be checked one by one."""
    first_texts = texts[:EXAMINED_TEXTS]
    return len(texts) > _MANY_TEXTS and sum(map(len, first_texts)) > _LONG_TEXT * len(first_texts)


def may_be_phrases(texts: Sequence[str]) -> bool:
    """A quick first test of a column's first different cells, which nearly all others fail."""
    return len(texts) > _FEW_TEXTS and any(" " in text or not text.isascii() for text in texts)


def is_free_text(name: str, cells: Sequence[str]) -> bool:
    """Whether a column is free text, given its name and the filled cells of its first rows."""
    counts = Counter(cells)
    unique = [text for text, count in counts.items() if count == 1]
    if len(unique) <= max(_FEW_TEXTS, _LEAST_SHARE_OF_SENTENCES * len(cells)):
        return False
    if _PERSONAL.search(name):
        return False
    is_varied = len(unique) > _LEAST_UNIQUE_SHARE * len(cells)
    texts = list(counts) if is_varied else unique
    texts = texts[:: 1 + len(texts) // EXAMINED_TEXTS]
    return _are_phrases(name, texts, is_varied) and detect_multiple_choice(texts) is None


def _are_phrases(name: str, texts: Sequence[str], may_be_short: bool) -> bool:
    """Whether some texts have enough words, on average."""
    spaced = [[word for word in text.split() if word[0].isalpha()] for text in texts]
    n_words = sum(map(len, spaced))
    n_lower_case = sum(word.islower() for words in spaced for word in words)
    # Where a script has no spaces, a word has about two characters.
    tokens = Tokens.of([text for text in texts if not text.isascii()])
    is_character = [len(word) == 1 and word.isalpha() for word in tokens.words]
    n_words += sum(is_character[code] for code in tokens.codes.tolist()) // 2
    if n_words >= _WORDS_OF_A_SENTENCE * len(texts):
        return True
    if not may_be_short:
        return False
    joined = "".join(texts)
    if sum(map(str.isdigit, joined)) > sum(map(str.isalpha, joined)) / 2:  # as in dates and codes
        return False
    is_hinted = _HINT.search(name) is not None and n_words >= _WORDS_UNDER_A_HINT * len(texts)
    return is_hinted or n_lower_case >= _WORDS_IN_LOWER_CASE * len(texts)
