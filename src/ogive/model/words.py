"""The words of a model's free text, with their effects, and which of them matter most."""

import math
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Final

import numpy as np

from ogive._util.arrays import Floats
from ogive.model.explain import TIED_DECIMALS
from ogive.model.model import Model
from ogive.model.terms.design import Terms
from ogive.model.terms.encoders.text import TextEncoder

#: Over n texts, an importance has a standard error of at least 2 / sqrt(n). This is two of those.
_CLEAR_IMPORTANCE: Final = 4.0


@dataclass(frozen=True)
class Word:
    """A word, or a pair of words, in a `column` of free text.

    Attributes
    ----------
    label
        The class that it speaks for. Of ordered classes that is the lowest or the highest.
    share
        The share of the training texts that have it.
    estimate
        What it adds to the linear predictor in a text of the median length. With three or more
        unordered classes, that is the linear predictor of its `label`.
    """

    column: str
    word: str
    label: str
    share: float
    estimate: float


def texts_of(model: Model) -> Iterator[tuple[TextEncoder, slice]]:
    """The encoder of each free text, with the slice of its coefficients."""
    if isinstance(terms := model.features, Terms) and terms.sparse:
        for term, at in terms.placed():
            if term.block and isinstance(text := terms.sparse[term.block.column], TextEncoder):
                yield text, at


def words_by_importance(model: Model, count: int | None = None) -> list[Word]:
    """For each text and each class, the words that speak for it, the most important first.

    A word's importance is the standard deviation of its contribution over the texts, so a common
    word can outrank a rare one with a larger effect. With a `count`, each class gets at most so
    many, and none that chance could easily explain, unless they rival the strongest of all.
    """
    words = []
    for text, at in texts_of(model):
        labels = text.labels()
        lengths = np.fromiter(map(len, labels), np.intp)
        shares = text.shares
        slopes = model.layers[0][:, at] / math.sqrt(text.length)
        deviations = np.sqrt(shares * (1 - shares))
        least = 0.0
        if count is not None:
            greatest = (np.abs(slopes) * deviations).max()
            least = min(_CLEAR_IMPORTANCE / math.sqrt(text.n_texts), greatest / 2)
        for label, estimates, sign in _directions(model, slopes):
            importances = sign * estimates * deviations
            ranked = np.lexsort([-lengths, -importances.round(TIED_DECIMALS)])[:count]
            ranked = ranked[(importances[ranked] > 0) & (importances[ranked] >= least)]
            words += [
                Word(text.column, labels[j], label, shares.item(j), estimates.item(j))
                for j in ranked.tolist()
            ]
    return words


def _directions(model: Model, slopes: Floats) -> list[tuple[str, Floats, int]]:
    """Each class that a word can speak for, with the slopes that decide it and their sign then."""
    names = model.class_names
    if not model.family.has_single_effect:
        return [(name, of_class, 1) for name, of_class in zip(names, slopes, strict=True)]
    event = model.family.event
    lowest, highest = (0, -1) if event is None else (1 - event, event)
    return [(names[highest], slopes[0], 1), (names[lowest], slopes[0], -1)]
