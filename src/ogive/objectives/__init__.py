"""Losses and penalties over a dataset, as functions that an optimiser can minimise."""

from ogive.objectives.data import Data, Dataset
from ogive.objectives.logistic import LogisticObjective
from ogive.objectives.penalty import Penalty

__all__ = ["Data", "Dataset", "LogisticObjective", "Penalty"]
