"""Checks of the settings that users give, shared by `ogive.fit` and the estimators.

Each `require_` function returns nothing if the value is valid. Otherwise it raises an error that
gives the setting's `name`, what is allowed, and what was given.
"""

import difflib
import functools
import inspect
import math
import numbers
from collections.abc import Callable, Collection, Iterable
from typing import Any, Final, ParamSpec, TypeVar, get_args

from ogive._util.errors import InputError

#: The most classes that a target may have.
MOST_CLASSES: Final = 10_000
_UNSTATED_LIMIT: Final = 1e300  # an upper limit this large is not worth naming in a message

Parameters = ParamSpec("Parameters")
Result = TypeVar("Result")


def require_number(
    name: str, value: Any, low: float, high: float = math.inf, *, above: bool = False
) -> None:
    """Refuse anything but a number from `low` to `high`. With `above`, `low` is refused too."""
    is_in_range = isinstance(value, (float, int, numbers.Real)) and low <= float(value) <= high
    if not is_in_range or (above and value == low):
        lower = f"above {low:g}" if above else f"of at least {low:g}"
        upper = f" and at most {high:g}" if high < _UNSTATED_LIMIT else ""
        raise InputError(f"{name} must be a number {lower}{upper}, not {value!r}.")


def require_count(name: str, value: Any, least: int) -> None:
    """Refuse anything but a whole number of at least `least`."""
    if not isinstance(value, (int, numbers.Integral)) or int(value) < least:
        raise InputError(f"{name} must be a whole number of at least {least}, not {value!r}.")


def require_choice(name: str, value: Any, choices: Collection[Any]) -> None:
    """Refuse anything but one of `choices`."""
    if value.__hash__ is None or value not in choices:
        listed = ", ".join(map(repr, choices))
        raise InputError(f"{name} must be one of {listed}, not {value!r}.")


def require_flag(name: str, value: Any) -> None:
    """Refuse anything but true or false."""
    require_choice(name, value, [True, False])


def require_keywords(given: Iterable[str], known: Collection[str]) -> None:
    """Raise TypeError for a keyword that is not known, and suggest the closest that is."""
    for name in given:
        if name not in known:
            closest = difflib.get_close_matches(name, known, 1)
            suggestion = f" Did you mean {closest[0]!r}?" if closest else ""
            raise TypeError(f"There is no keyword {name!r}.{suggestion}")


def suggests_keywords(function: Callable[Parameters, Result]) -> Callable[Parameters, Result]:
    """Make a function's TypeError for an unknown keyword name the closest, as Python 3.13 does.

    A ``**keywords`` parameter must be annotated as ``Unpack[SomeTypedDict]``, whose keys it takes.
    """
    known: set[str] = set()
    for name, parameter in inspect.signature(function).parameters.items():
        if parameter.kind is parameter.VAR_KEYWORD:
            known.update(get_args(parameter.annotation)[0].__annotations__)
        else:
            known.add(name)

    @functools.wraps(function)
    def checked(*arguments: Parameters.args, **keywords: Parameters.kwargs) -> Result:
        require_keywords(keywords, known)
        return function(*arguments, **keywords)

    return checked
