"""Losses and penalties over a dataset, as functions that an optimiser can minimise."""

from ogive.objectives.data import Data
from ogive.objectives.dataset import Dataset
from ogive.objectives.logistic import LogisticObjective, Penalty

__all__ = ["Data", "Dataset", "LogisticObjective", "Penalty"]
