"""The Markov chain over the missing values, which visits one incomplete predictor at a time."""

import itertools
from collections.abc import Iterator, Sequence

import numpy as np

from ogive._util import progress
from ogive._util.arrays import Floats, Ints
from ogive._util.limits import require_memory
from ogive.methods.imputation.covariates import CovariateModel, Variable
from ogive.methods.imputation.outcome import OutcomeModel

_CANDIDATES = 10  # donors among which each missing value is chosen
_SWEEPS_BETWEEN_TABLES = 2
_ROWS_PER_COEFFICIENT = 20  # with fewer, a covariate model has straight lines only


def chained_equations(
    variables: Sequence[Variable],
    auxiliary: Sequence[Variable],
    outcome: OutcomeModel,
    burn_in: int,
    rng: np.random.Generator,
) -> Iterator[dict[str, tuple[Ints, Ints]]]:
    """Endless imputations: for each incomplete variable, its missing rows and their donor rows.

    The `variables` are the predictors that `outcome` reads. Complete `auxiliary` columns only help
    to predict them. The first imputation comes after `burn_in` sweeps over the variables.
    """
    sample = outcome.sample
    lines = {variable.name: variable.linear_features() for variable in [*variables, *auxiliary]}
    bends = {variable.name: variable.bent_features() for variable in [*variables, *auxiliary]}
    width = sum(block.shape[1] for block in [*lines.values(), *bends.values()])
    require_memory(64 * len(sample.labels) * width, "Imputation")
    models = {
        variable.name: CovariateModel(variable, sample.units, sample.groupings, sample.row_weights)
        for variable in variables
        if variable.is_missing.any()
    }

    def predictors(name: str) -> Floats:
        has_room = models[name].n_known >= _ROWS_PER_COEFFICIENT * width
        features = [*lines.items(), *bends.items()] if has_room else lines.items()
        others = [block for other, block in features if other != name]
        return np.hstack([np.empty((len(sample.labels), 0)), *others])

    def lend(name: str) -> None:
        rows, donors = models[name].donors()
        lines[name][rows] = lines[name][donors]
        bends[name][rows] = bends[name][donors]
        outcome.lend(name, rows, donors)

    def sweep() -> None:
        outcome.draw_parameters(rng)
        for name, model in models.items():
            if len(model.open_units):
                candidates = model.candidates(predictors(name), _CANDIDATES, rng)
                model.accept(outcome.choose(name, model.units, model.open_units, candidates, rng))
                lend(name)

    for name, model in models.items():
        model.start_at_random(rng)
        lend(name)
    with progress.reporting_to(None):
        for name, model in models.items():
            model.start_from_known_rows(predictors(name), rng)
            lend(name)
    for number in itertools.count(1):
        progress.report("imputing table %d", number)
        with progress.reporting_to(None):
            for _ in range(burn_in if number == 1 else _SWEEPS_BETWEEN_TABLES):
                sweep()
        yield {name: model.donors() for name, model in models.items()}
