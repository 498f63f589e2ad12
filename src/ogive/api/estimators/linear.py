"""What the linear estimators share: coefficients, and scikit-learn's spellings of a penalty."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any, Final, Literal, Self

import numpy as np
from scipy import sparse
from sklearn.utils.validation import check_is_fitted

from ogive._util.arrays import Floats
from ogive._util.checks import require_choice, require_number
from ogive._util.errors import InputError, warn
from ogive.api.estimators.selection import Selectable
from ogive.methods.preparation.request import FitRequest, Method
from ogive.methods.preparation.source import Source
from ogive.model.families import family_of
from ogive.model.families.links import LINKS, LOGIT
from ogive.model.model import Model
from ogive.model.terms.matrix import Matrix, small_linear_predictors
from ogive.numerics.optimize.objective import DEFAULT_TOL
from ogive.solve.linear import Solver

_SCIKIT_LEARN_SOLVERS: Final = ("liblinear", "newton-cg", "newton-cholesky", "sag", "saga")


def l1_share(penalty: str | None, l1_ratio: float | None, default: float = 0.0) -> float:
    """The lasso's share of the penalty. As in scikit-learn, a named penalty decides."""
    require_choice("penalty", penalty, ["auto", "l1", "l2", "elasticnet", None])
    if l1_ratio is None and penalty == "elasticnet":
        raise InputError("l1_ratio must be specified when penalty is elasticnet.")
    require_number("l1_ratio", l1_ratio or 0.0, 0, 1)
    share = {"l1": 1.0, "l2": 0.0, None: 0.0}.get(penalty, l1_ratio or 0.0)
    if l1_ratio not in (share, default, None):
        warn_overruled(penalty, "l1_ratio", l1_ratio)
    return share


def warn_overruled(penalty: str | None, name: str, value: Any) -> None:
    """Say that a setting has no effect, lest a search over it seem to have tried it."""
    warn(f"{name}={value} is ignored, because penalty={penalty!r} decides. Leave one of them out.")


@dataclass(repr=False, eq=False, kw_only=True)
class Linear(Selectable):
    """An estimator whose fitted state is `coef_` and `intercept_`."""

    fit_intercept: bool = True
    offset: str | None = None
    solver: str = "auto"
    tol: float = DEFAULT_TOL
    max_iter: int = Solver.max_iter
    multiclass: Literal["softmax", "ovr"] = "softmax"
    link: str = LOGIT.name
    degree: int = 1
    interactions: bool = True
    random_state: Any = None
    dual: bool = False
    intercept_scaling: float = 1

    def _linear_spec(self, method: Method, learning_rate: float | None = None) -> FitRequest:
        if self.multiclass == "ordinal":  # type: ignore[comparison-overlap]
            raise InputError("For ordered classes, use ogive.OrdinalRegression.")
        name = "auto" if self.solver in _SCIKIT_LEARN_SOLVERS else self.solver
        shared = ("fit_intercept", "multiclass", "link", "degree", "interactions")
        solver = Solver(name, self.tol, self.max_iter, learning_rate)
        return self._spec(method, solver, **{name: getattr(self, name) for name in shared})

    def _describe(self, model: Model, source: Source, is_named: bool) -> None:
        super()._describe(model, source, is_named)
        # In Fortran's order, the coefficients that a sparse cell needs lie together.
        self.coef_ = model.layers[0][:, 1:].copy(order="F")
        self.intercept_ = model.layers[0][:, 0].copy()

    @property
    def coef_names_(self) -> list[str]:
        """The name of each column of `coef_`."""
        return self.model_.features.labels()[1:]

    def _sizes(self) -> Iterator[tuple[Sequence[str], Floats]]:
        """A term's widest contrast: a number's slope, or the gap between its furthest levels."""
        coef = self._layers()[0]
        for term, at in self.model_.terms.placed():
            own = coef[:, at]
            yield term.columns(), own.max(axis=1, initial=0) - own.min(axis=1, initial=0)

    def _layers(self) -> list[Floats]:
        slopes: Any = self.coef_
        slopes = slopes.toarray() if sparse.issparse(slopes) else np.asarray(slopes)
        coef = np.empty((len(slopes), 1 + slopes.shape[1]), order="F")
        coef[:, 0], coef[:, 1:] = self.intercept_, slopes
        return [coef]

    def _model(self, layers: list[Floats]) -> Model:
        if hasattr(self, "_outline"):
            return super()._model(layers)
        # The attributes were assigned, not fitted.
        classes = np.asarray(self.classes_)
        features = Matrix(np.shape(self.coef_)[1])
        require_choice("link", self.link, LINKS)
        family = family_of(len(classes), self.multiclass, link=LINKS[self.link])
        return Model(features, classes, family, layers, threshold=self.threshold)

    def _scored(self, X: Any) -> tuple[Model, Floats]:
        # A few rows of a matrix cost less than joining `coef_` and `intercept_` would.
        if hasattr(self, "classes_") and type(slopes := vars(self).get("coef_")) is np.ndarray:
            model = self._model([])
            if isinstance(model.features, Matrix):
                scores = small_linear_predictors(X, slopes, self.intercept_)
                if scores is not None:
                    return model, scores
        return super()._scored(X)

    def sparsify(self) -> Self:
        """Hold `coef_` as a sparse matrix, which is smaller after an L1 fit."""
        check_is_fitted(self, "coef_")
        self.coef_ = sparse.csr_matrix(self.coef_)
        return self

    def densify(self) -> Self:
        """Hold `coef_` as an array again."""
        check_is_fitted(self, "coef_")
        self.coef_ = self._layers()[0][:, 1:].copy(order="F")
        return self
