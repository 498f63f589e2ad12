"""scikit-learn's scorers, made to work on any classes and on folds that lack one."""

import copy
import inspect
from typing import Any

from sklearn.metrics import check_scoring

from ogive.arrays import Array


def scorer_for(estimator: Any, scoring: Any, classes: Array) -> Any:
    """A scorer whose metric is told the classes and the positive one, unless it was already."""
    scorer = check_scoring(estimator, scoring)
    # Scorers have no public way to add an argument. A plain function is left as it is.
    if not (hasattr(scorer, "_score_func") and hasattr(scorer, "_kwargs")):
        return scorer
    known: dict[str, Any] = {"labels": classes}
    if len(classes) == 2 and scorer._kwargs.get("average", "binary") == "binary":
        known["pos_label"] = classes[1]
    takes = inspect.signature(scorer._score_func).parameters
    scorer = copy.copy(scorer)
    scorer._kwargs = {name: known[name] for name in known if name in takes} | scorer._kwargs
    return scorer
