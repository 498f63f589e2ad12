"""What the estimators share that find a shape for each column of a raw table."""

from dataclasses import dataclass
from typing import Any, ClassVar

from scipy.sparse import issparse

from ogive._util.arrays import Floats
from ogive._util.errors import InputError
from ogive.api.estimators.base import Classifier
from ogive.methods.preparation.request import FitRequest, Method
from ogive.model.model import Model
from ogive.solve.linear import Solver


@dataclass(repr=False, eq=False, kw_only=True)
class Shaped(Classifier):
    """It takes gaps, directions and special codes, but no sparse matrix."""

    #: What an error calls it.
    _title: ClassVar[str]

    monotone: Any = None
    special: Any = None

    def _shaped_spec(self, method: Method, **more: Any) -> FitRequest:
        special = () if self.special is None else self.special
        return self._spec(method, Solver(), monotone=self.monotone or {}, special=special, **more)

    def _scored(self, X: Any) -> tuple[Model, Floats]:
        if issparse(X):
            raise InputError(f"{self._title} does not support sparse input. Pass X.toarray().")
        return super()._scored(X)

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.allow_nan, tags.input_tags.sparse = True, False
        return tags
