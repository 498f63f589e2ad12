"""What an analysis found, as plain records that the summary, the JSON and the page all show."""

from ogive.results.effects import (
    Contrast,
    EffectScale,
    Hypothesis,
    Measure,
    OddsCurve,
    OddsTable,
    TableRow,
)
from ogive.results.fit import (
    Coefficient,
    Fit,
    Performance,
    Results,
    ScoredRows,
    TermTest,
    coefficients_of,
)
