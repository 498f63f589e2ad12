"""The analyst's front door: from a table to a model and what it says."""

from ogive.analysis.analysis import Analysis
from ogive.analysis.comparison import compare
from ogive.analysis.entry import fit
from ogive.analysis.evaluation import Evaluation, evaluate
from ogive.analysis.steps import pool
