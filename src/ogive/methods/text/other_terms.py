"""How a model's other terms stand beside its words.

They are fitted together with the words, under the penalty that they would have had without them. A
term search has no such penalty to pass on, so its linear predictors take the place of its terms.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from typing import Final

import numpy as np
from scipy.sparse import csr_array, hstack

from ogive._util.arrays import Floats
from ogive.inference.fit_description import PenalisedEstimator
from ogive.inference.results import Fit
from ogive.methods.penalised import penalty_scales
from ogive.methods.preparation.observations import Observations
from ogive.methods.preparation.problem import Problem
from ogive.methods.preparation.request import MaximumLikelihood, TermSearch
from ogive.model.model import Model, ModelSpecification
from ogive.model.terms.design import Terms
from ogive.model.terms.encoders.text import TextEncoder
from ogive.model.terms.factors import SparseBlock, Term
from ogive.numerics.matrices.sparse import Sparse
from ogive.solve.linear import Solution
from ogive.solve.objectives.data import Block, Data
from ogive.solve.objectives.penalty import Penalty

#: The standard deviation of the prior on a standardised column that has no penalty. It only keeps
#: a coefficient finite where the classes are separated (Gelman et al., 2008).
_WEAK_PRIOR_SD: Final = 2.5


@dataclass(frozen=True)
class OtherTerms:
    """The terms of `model_spec`, whose design columns come before the words', with their `penalty`.

    `fit` has what was decided about them, and `factors` are the problem's `weight_factors`.
    """

    model_spec: ModelSpecification
    factors: Floats | None
    penalty: Penalty
    fit: Fit | None

    def with_words(self, texts: Sequence[TextEncoder]) -> ModelSpecification:
        """The whole model."""
        terms = self.model_spec.terms
        blocks = [Term([SparseBlock(text.column, text.column)]) for text in texts]
        features = Terms([*terms.encoders, *texts], terms.terms + blocks)
        return replace(self.model_spec, features=features)

    def block(self, texts: Sequence[TextEncoder], rows: Observations) -> Block:
        """Some rows, with the design that is fitted."""
        return rows.block(self.with_words(texts), self.factors, may_be_explicit=False)

    def data(self, texts: Sequence[TextEncoder], problem: Problem) -> Data:
        """All the rows, with the design that is fitted."""
        return problem.source.data(self.with_words(texts), self.factors, may_be_explicit=False)

    def model(self, texts: Sequence[TextEncoder], solution: Solution) -> Model:
        """The model that a fit of `data` stands for."""
        return Model.of(self.with_words(texts), solution.layers, solution.means)


@dataclass(frozen=True)
class SearchedTerms(OtherTerms):
    """The terms of a search, whose centred linear predictors come before the words.

    Their coefficients rescale the search's effects: what the words explain is no longer noise.
    """

    fit: Fit

    def block(self, texts: Sequence[TextEncoder], rows: Observations) -> Block:
        model = self.fit.model
        coef, means = model.linear_parts()
        eta = model.terms.linear_predictors(model.terms.read(rows.table), coef) - coef @ means
        blocks = [csr_array(eta), *(text.block(rows.table).as_scipy() for text in texts)]
        design = Sparse(hstack(blocks, format="csr"))
        return Block(design, rows.labels, model.family, rows.weighted(self.factors))

    def data(self, texts: Sequence[TextEncoder], problem: Problem) -> Data:
        return self.block(texts, problem.source.rows)

    def model(self, texts: Sequence[TextEncoder], solution: Solution) -> Model:
        assert solution.means is not None
        coef, means = self.fit.model.linear_parts()
        intercepts, factors, of_words = np.split(solution.coef, [1, 1 + len(coef)], axis=1)
        if len(coef) == 1:  # a negative factor is noise, and would turn a monotone effect round
            factors = factors.clip(0)
        slopes = factors @ coef[:, 1:]
        layer = np.hstack([intercepts - slopes @ means[1:, None], slopes, of_words])
        all_means = np.append(means, solution.means[1 + len(coef) :])
        return Model.of(self.with_words(texts), [layer], all_means)


def other_terms(problem: Problem, solve: Callable[[Problem], Fit]) -> OtherTerms:
    """Settle the terms and the penalty of a `problem` that has no words, by `solve` if need be."""
    method = problem.request.method
    model_spec = problem.model_spec
    factors = problem.weight_factors
    n_columns = model_spec.terms.width - 1
    if not n_columns:
        return OtherTerms(model_spec, factors, _as_arrays(Penalty(), 0), None)
    if isinstance(method, MaximumLikelihood):
        weak = Penalty.of(_WEAK_PRIOR_SD**2, 0.0, problem.data.standardisation()[1])
        return OtherTerms(model_spec, factors, _as_arrays(weak, n_columns), None)

    fit = solve(problem).converged(problem.request.solver)
    if isinstance(method, TermSearch):
        weak = _as_arrays(Penalty.of(_WEAK_PRIOR_SD**2), len(fit.model.layers[0]))
        return SearchedTerms(replace(model_spec, features=fit.model.terms), factors, weak, fit)
    assert isinstance(fit.estimator, PenalisedEstimator)
    penalty = Penalty.of(fit.estimator.C, fit.estimator.l1_ratio, penalty_scales(problem)[0])
    return OtherTerms(model_spec, factors, _as_arrays(penalty, n_columns), fit)


def _as_arrays(penalty: Penalty, n_columns: int) -> Penalty:
    return Penalty(np.full(n_columns, penalty.ridge), np.full(n_columns, penalty.lasso))
