"""Linear equations in the coefficients, such as `a + b = 0, 2 * c = d`. The text is never run."""

import difflib
import re
from collections.abc import Iterator, Sequence
from itertools import pairwise

import numpy as np
from scipy import linalg

from ogive._util.arrays import Floats
from ogive._util.errors import InputError
from ogive.inference.intervals import Inference
from ogive.inference.reported_effects import Hypothesis
from ogive.methods.effects.fitted_model import known
from ogive.tables.formatting import listed

MOST_BRACKETS, MOST_CHARACTERS = 30, 10_000
_OTHER = re.compile(r"(?P<number>(?:\d+\.?\d*|\.\d+)(?:[eE][+-]?\d+)?)|==|[-+*/(),=\u2212]")
_SPELLINGS = {"==": "=", "\u2212": "-"}


def hypothesis(text: str, names: Sequence[str], inference: Inference) -> Hypothesis:
    """The test of all its equations together, given the name of each of the estimate's values."""
    sides, estimate = _Parser(text, names).equations(), inference.estimate
    combinations = sides[:, :-1] @ estimate.working_to_values
    values = sides @ np.append(estimate.values, 1.0)
    errors = np.linalg.norm(estimate.working_to_values @ estimate.covariance_root, axis=1)
    kept = _independent(sides * np.append(errors, 1.0), text)
    chi2, p = map(known, inference.joint_test(values[kept], combinations[kept]))
    if len(sides) > 1:
        return Hypothesis(text, len(kept), chi2, p)
    claims = inference.linear(values, combinations, has_p=False)
    return Hypothesis(text, 1, chi2, p, *(known(x[0]) for x in (values, claims.low, claims.high)))


def _independent(sides: Floats, text: str) -> list[int]:
    """The equations that do not follow from the others."""
    if not (lengths := np.linalg.norm(sides[:, :-1], axis=1)).all():
        raise InputError(f"An equation of the hypothesis {text!r} has no coefficient left in it.")
    sides = sides / lengths[:, None]
    triangle, order = linalg.qr(sides[:, :-1].T, mode="r", pivoting=True)
    kept = order[: np.count_nonzero(np.abs(triangle.diagonal()) > 1e-10)]
    point = np.linalg.lstsq(sides[kept, :-1], -sides[kept, -1])[0]
    if np.abs(sides @ np.append(point, 1.0)).max() > 1e-8 * np.abs(sides[:, -1]).max():
        raise InputError(f"The equations of the hypothesis {text!r} contradict each other.")
    return sorted(kept.tolist())


class _Parser:
    """An expression is a vector: a factor for each name, and then a constant."""

    def __init__(self, text: str, names: Sequence[str]) -> None:
        if len(text) > MOST_CHARACTERS:
            raise InputError(f"A hypothesis is limited to {MOST_CHARACTERS:,} characters.")
        self._text, self._names, self._depth = text, names, 0
        self._tokens = [*self._scanned(), ""][::-1]

    def _refusal(self, cause: str) -> InputError:
        return InputError(f"The hypothesis {self._text!r} {cause}.")

    def _scanned(self) -> Iterator[str | Floats]:
        """The longest name that fits is read, with or without its spaces."""
        places = [k for k, letter in enumerate(self._text) if not letter.isspace()]
        bare, at = "".join(self._text.split()), 0
        squeezed = ["".join(name.split()) for name in self._names]
        while at < len(bare):
            fitting = [k for k, name in enumerate(squeezed) if name and bare.startswith(name, at)]
            best = max(
                fitting,
                default=None,
                key=lambda k: (len(squeezed[k]), self._text.startswith(self._names[k], places[at])),
            )
            other, vector = _OTHER.match(self._text, places[at]), np.zeros(len(self._names) + 1)
            if best is not None and not (other and len(other[0]) >= len(squeezed[best])):
                if self._names.count(self._names[best]) > 1:
                    raise self._refusal(
                        f"names {self._names[best]!r}, which several coefficients are called"
                    )
                vector[best], at = 1.0, at + len(squeezed[best])
                yield vector
            elif other:
                vector[-1], at = float(other["number"] or 0), at + len(other[0])
                yield vector if other["number"] else _SPELLINGS.get(other[0], other[0])
            else:
                raise self._unknown(places[at])

    def _unknown(self, place: int) -> InputError:
        start = place - len(re.split(r"[\s=,+*/(-]", self._text[:place])[-1])
        word = re.split(r"[\s=,+*/]", self._text[start:])[0]
        closest = difflib.get_close_matches(word, self._names, n=1, cutoff=0.5)
        advice = f"Did you mean {closest[0]!r}? " if closest else ""
        advice += f"The coefficients are {listed(self._names, 12)}"
        return self._refusal(f"has {word!r}, which is no coefficient. {advice}")

    def _takes(self, *signs: str) -> str | None:
        is_next = isinstance(token := self._tokens[-1], str) and token in signs
        return str(self._tokens.pop()) if is_next else None

    def equations(self) -> Floats:
        """A row for each: its left side less its right, which is zero if it is left out."""
        rows: list[Floats] = []
        while not rows or self._takes(","):
            sides = [self._sum()]
            while self._takes("="):
                sides.append(self._sum())
            rows += [left - right for left, right in pairwise(sides)] or sides
        if len(self._tokens) > 1:
            raise self._refusal("lacks a sign, or has a bracket too many. Write 2 * a = b + c")
        if not np.isfinite(rows).all():
            raise self._refusal("has a number that is not finite")
        return np.array(rows)

    def _sum(self) -> Floats:
        total = self._product()
        while sign := self._takes("+", "-"):
            total = total + (1 if sign == "+" else -1) * self._product()
        return total

    @np.errstate(all="ignore")
    def _product(self) -> Floats:
        total = self._operand()
        while sign := self._takes("*", "/"):
            other = self._operand()
            if sign == "*" and not total[:-1].any():
                total, other = other, total
            if other[:-1].any():
                raise self._refusal("is not linear: coefficients can only be multiplied by numbers")
            total = total * other[-1] if sign == "*" else total / other[-1]
        return total

    def _operand(self) -> Floats:
        factor = 1.0
        while sign := self._takes("+", "-"):
            factor *= 1 if sign == "+" else -1
        if not isinstance(token := self._tokens[-1], str):
            self._tokens.pop()
            return factor * token
        self._depth += 1
        if not self._takes("(") or self._depth > MOST_BRACKETS:
            raise self._refusal(
                f"needs a coefficient or a number at {f'{token!r}' if token else 'its end'}"
            )
        inside = self._sum()
        self._depth -= 1
        if not self._takes(")"):
            raise self._refusal("leaves a bracket open")
        return factor * inside
