"""The fit of a model with free text.

1. The other terms are settled without the words, by the method that was asked for.
2. Each text's vocabulary is learned.
3. Folds of a sample choose the words' ridge, and drop any pairs, or whole text, that do not help.
4. The words and the other terms are fitted together, to all the rows.

A prior's variance does not depend on the number of rows, so a sample can choose it for them all.
"""

import math
from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from functools import partial, reduce
from typing import Final, NamedTuple

import numpy as np

from ogive._util.arrays import Array, Floats
from ogive._util.diagnostic import Diagnostic
from ogive._util.errors import InputError, option
from ogive.inference.fit_description import CrossValidation, TextEstimator
from ogive.inference.results import Fit
from ogive.methods.duplicates import find_units
from ogive.methods.independent_units import N_FOLDS, Units, assign_folds
from ogive.methods.preparation.observations import Observations
from ogive.methods.preparation.problem import Problem
from ogive.methods.text.other_terms import OtherTerms, other_terms
from ogive.methods.text.ridge import FIRST_C, Choice, FoldFits, WordRidge
from ogive.methods.text.vocabulary import learn_vocabulary, sampled, text_bytes
from ogive.model.preparation_notes import TextAsWords, TextDoesNotHelp
from ogive.model.terms.encoders.text import TextEncoder
from ogive.solve.cross_validation import Fold, testable_folds, usable_folds
from ogive.solve.linear import fit_linear
from ogive.solve.objectives.data import Block
from ogive.solve.objectives.spill import spilled

# The most rows, and bytes of text, that the ridge is chosen on.
_MOST_ROWS: Final = 20_000
_MOST_BYTES: Final = 10_000_000
#: Folds are fitted until so many rows have been tested, or none is left.
_TESTED_ROWS: Final = 4000

Texts = Sequence[TextEncoder]


def fit_with_text(problem: Problem, solve: Callable[[Problem], Fit]) -> Fit:
    """Fit a problem's terms, and the words of its texts. `solve` fits a problem without words."""
    request = problem.request
    source = problem.source
    sizes = {column: text_bytes(source, column) for column in source.roles.text}
    learned = {column: learn_vocabulary(source, column, sizes[column]) for column in sizes}
    for column in request.text:
        if learned[column] is None:
            cause = "no word of it is in two rows" if sizes[column] else "it is empty"
            raise InputError(f"{option('text')} names {column!r}, but {cause}.")
    texts: Texts = [text for text in learned.values() if text is not None]

    terms = problem.model_spec.terms
    if terms.sparse:  # it has been fitted before, as for a bootstrap sample
        unworded = [term for term in terms.terms if sizes.keys().isdisjoint(term.variables())]
        problem = problem.with_features(terms.with_terms(unworded))
    others = other_terms(replace(problem, has_words=False), solve)
    share = min(_MOST_ROWS / len(source), _MOST_BYTES / max(sum(sizes.values()), 1))
    sample = _sample(problem, others, texts, share)
    folds = _folds(sample, request.seed)
    texts, choice = _choose(sample.block, folds, texts, others, request.fit_intercept)

    data = spilled(others.data(texts, problem))
    penalty = WordRidge.of(data, texts, others.penalty).penalty(choice.C)
    # On much text, the digits beyond the solver's own tolerance would take most of the time.
    solver = request.solver if share >= 1 else replace(request.solver, tol=math.inf)
    solution = fit_linear(data, penalty, solver, request.fit_intercept)

    model = others.model(texts, solution)
    of_others = None if others.fit is None else others.fit.estimator
    validation = CrossValidation(N_FOLDS, choice.log_loss)
    estimator = TextEstimator(choice.C if texts else None, validation, of_others)
    fit = others.fit or Fit(model, estimator)
    tested = np.concatenate([(fold.test * sample.weights)[fold.test > 0] for fold in folds])
    return replace(
        fit,
        model=model,
        estimator=estimator,
        solution=solution,
        objective=None,
        out_of_fold=(choice.eta, tested),
        diagnostics=[*fit.diagnostics, *_notes(source.roles.text, texts)],
    )


def _notes(columns: Sequence[str], texts: Texts) -> Iterator[Diagnostic]:
    """A note on what became of each of the `columns` of text."""
    kept = {text.column: text for text in texts}
    for column in columns:
        if (text := kept.get(column)) is None:
            yield TextDoesNotHelp(columns=(column,))
        else:
            yield TextAsWords(len(text.words), len(text.firsts), columns=(column,))


class _Sample(NamedTuple):
    """Some rows with their design, weights before any class weights, counts, and any clusters."""

    block: Block
    weights: Floats
    counts: Floats
    clusters: Array | None


def _sample(problem: Problem, others: OtherTerms, texts: Texts, share: float) -> _Sample:
    """A `share` of the training rows, in memory."""
    source = problem.source
    sample_of_chunk = partial(
        _sample_of_chunk, others, texts, share, source.is_streamed, source.roles.cluster
    )
    chunks = source.reduce(sample_of_chunk, source.columns)
    blocks, weights, counts, clusters = zip(*chunks, strict=True)
    all_clusters = None
    if clusters[0] is not None:
        all_clusters = np.unique(np.concatenate(clusters), return_inverse=True)[1]
    block = reduce(Block.followed_by, blocks)
    return _Sample(block, np.concatenate(weights), np.concatenate(counts), all_clusters)


def _sample_of_chunk(
    others: OtherTerms,
    texts: Texts,
    share: float,
    is_streamed: bool,
    cluster: str | None,
    rows: Observations,
) -> list[_Sample]:
    rows = sampled(rows, share, is_streamed)
    if not len(rows):
        return []
    weights = rows.counts if rows.weights is None else rows.weights
    clusters: Array | None = rows.clusters
    if cluster is not None:  # by name, since each chunk numbers them in its own way
        names = rows.table.levels(cluster)
        clusters = np.array(names.levels, object)[names.codes]
    return [_Sample(others.block(texts, rows), weights, rows.counts, clusters)]


def _folds(sample: _Sample, seed: int) -> list[Fold]:
    """Enough stratified folds to choose by. They keep clusters, and copies of a row, together."""
    block, _, counts, clusters = sample
    if clusters is None:  # a random projection tells which rows are equal
        direction = np.random.default_rng(0).random((1, block.design.width))
        projection = block.design.linear_predictors(direction).astype(np.float32).ravel()
        units = find_units([projection], block.labels, counts)
    else:
        units = Units.of_clusters(block.labels, counts, clusters)
    parts = units.split(partial(assign_folds, seed), np.full(N_FOLDS, 1 / N_FOLDS), seed)
    usable = usable_folds(parts, counts, block.labels, block.row_weights)
    folds = list(testable_folds(block, usable))
    if len(units) < N_FOLDS or not folds:
        raise InputError(
            f"The penalty on words is chosen by {N_FOLDS} folds, for which there are too few "
            f"{'rows' if clusters is None else 'clusters'} of each class."
        )
    return folds[: math.ceil(_TESTED_ROWS * N_FOLDS / len(units))]


def _choose(
    data: Block, folds: list[Fold], texts: Texts, others: OtherTerms, fit_intercept: bool
) -> tuple[Texts, Choice]:
    """The texts that help, each with its pairs only if those help, and the strength of the ridge.

    `data` has the columns of all `texts`.
    """
    n_others = np.size(others.penalty.ridge)
    starts = np.cumsum([n_others, *(text.width for text in texts)])
    start_of = {text.column: start for text, start in zip(texts, starts, strict=False)}

    def fits_of(kept: Texts) -> FoldFits:
        columns = [start_of[text.column] + np.arange(text.width) for text in kept]
        selected = data.select(np.concatenate([np.arange(n_others), *columns]))
        return FoldFits(selected, folds, kept, others.penalty, fit_intercept)

    choice = fits_of(texts).best(FIRST_C) if texts else fits_of([]).at(FIRST_C)
    for text in list(texts):
        # What would be left of it: first its single words, and then nothing.
        for smaller in [[text.without_pairs()], []] if text.firsts else [[]]:
            rest = [other for other in texts if other.column != text.column]
            kept = sorted([*rest, *smaller], key=lambda other: start_of[other.column])
            fits = fits_of(kept)
            if fits.at(choice.C).log_loss <= choice.log_loss + fits.noise:
                texts = kept
                choice = fits.best(choice.C) if kept else fits.at(choice.C)
    return texts, choice
