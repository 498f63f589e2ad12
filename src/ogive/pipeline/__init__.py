"""The one route to a fit: `pose` takes a `Spec` and a `Source` to a `Problem`, for `solve`."""

from ogive.pipeline.coded_target import without_coded_outcomes
from ogive.pipeline.codes import with_codes
from ogive.pipeline.formulas import formula_columns
from ogive.pipeline.given import refuse_gaps
from ogive.pipeline.imputation import imputed
from ogive.pipeline.methods import solve
from ogive.pipeline.observations import Observations, Roles, Wanted, dropping
from ogive.pipeline.problem import Problem, pose
from ogive.pipeline.reading import read_weights, table_source
from ogive.pipeline.source import Census, Source
from ogive.pipeline.stacked import BOOKKEEPING, completed_tables, imputation_column
from ogive.pipeline.tests import sharing_tests, term_tests
from ogive.pipeline.units import on_copies, units_of, values_of
