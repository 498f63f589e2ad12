"""The tables of the words that matter most to a model of free text."""

from collections.abc import Iterator
from itertools import groupby
from typing import Final

from ogive.inference.reported_effects import EffectScale
from ogive.model.model import Model
from ogive.model.words import Word, texts_of, words_by_importance
from ogive.report.blocks import Row, Table
from ogive.report.formatting import exponentiated, number, percent

_LEAST_WORDS: Final = 3  # for a class, however many classes there are


def word_tables(model: Model, n_words: int) -> Iterator[Table]:
    """A table for each text, with about `n_words` words, under the classes that they speak for."""
    family = model.family
    scale = EffectScale.of(family)
    is_ratio = scale.is_ratio and family.has_single_effect
    n_groups = 2 if family.has_single_effect else len(model.classes)
    strongest = words_by_importance(model, max(n_words // n_groups, _LEAST_WORDS))

    def row(word: Word) -> Row:
        effect = exponentiated(word.estimate) if is_ratio else number(word.estimate, 3)
        return Row(word.word, [percent(word.share), effect], "member")

    for text, _ in texts_of(model):
        rows = []
        of_text = (word for word in strongest if word.column == text.column)
        for label, words in groupby(of_text, lambda word: word.label):
            rows += [Row(f"Towards {label}", kind="heading"), *map(row, words)]
        header = ["Word", "Texts with it", scale.name.capitalize() if is_ratio else "Coefficient"]
        note = (
            f"An effect is that in a text of {text.length:,.0f} words, and is smaller in a longer "
            "one. The words of a pair add their own effects to the pair's."
        )
        if any(row.name.startswith("#####") for row in rows):
            note += " A run of # is any number with so many digits."
        yield Table(header, rows, f"The words that matter most in {text.column}", note)
