"""The words that matter most to a model of free text, as tables and as sentences."""

from itertools import groupby
from typing import Final

from ogive.inference.reported_effects import EffectScale
from ogive.model.model import Model
from ogive.model.words import Word, texts_of, words_by_importance
from ogive.report.blocks import Block, Group, Paragraph, Row, Statements, Table
from ogive.report.formatting import exponentiated, number, percent, say
from ogive.tables.formatting import counted

_LEAST_WORDS: Final = 3  # for a class, however many classes there are
_WORDS_AT_A_GLANCE: Final = 6


def _by_column_and_class(words: list[Word]) -> dict[tuple[str, str], list[Word]]:
    return {key: list(group) for key, group in groupby(words, lambda w: (w.column, w.label))}


def word_tables(model: Model, n_words: int) -> list[Block]:
    """For each text, about `n_words` words, in a table for each class that they speak for."""
    family = model.family
    scale = EffectScale.of(family)
    is_ratio = scale.is_ratio and family.has_single_effect
    header = ["Word", "Texts with it", scale.name.capitalize() if is_ratio else "Coefficient"]
    n_tables = 2 if family.has_single_effect else len(model.classes)
    strongest = words_by_importance(model, max(n_words // n_tables, _LEAST_WORDS))

    def row(word: Word) -> Row:
        effect = exponentiated(word.estimate) if is_ratio else number(word.estimate)
        return Row(word.word, [percent(word.share), effect])

    blocks: list[Block] = []
    for text, _ in texts_of(model):
        tables = [
            Table(header, [*map(row, words)], f"Words in {column} that point to {label}")
            for (column, label), words in _by_column_and_class(strongest).items()
            if column == text.column
        ]
        note = (
            f"An effect is that in a text of {counted(round(text.length), 'word')}, and is smaller "
            "in a longer one. Words that move the most predictions the furthest come first."
        )
        if text.firsts:
            note += " The words of a pair add their own effects to the pair's."
        blocks += [Group(tables, "tables"), Paragraph(note, "note")]
    return blocks


def words_at_a_glance(model: Model, label: str) -> list[Block]:
    """For each text, the few words that point most to a class, and for one risk also away."""
    strongest = _by_column_and_class(words_by_importance(model, _WORDS_AT_A_GLANCE))
    sentences: dict[str, list[str]] = {}
    for (column, pointed_to), words in strongest.items():
        if model.family.has_single_effect or pointed_to == label:
            listed = say(" · ").join(word.word for word in words)
            sentences.setdefault(column, []).append(say("Pointing to {}: ", pointed_to) + listed)
    items = {f"Words in {column}": say("<br>").join(lines) for column, lines in sentences.items()}
    return [Statements(items)] if items else []
