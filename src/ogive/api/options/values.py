"""The kinds of value that an option takes: how each is written as a flag, parsed and checked."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from functools import partial
from typing import Any, Final

from ogive._util.checks import require_count, require_flag, require_number
from ogive._util.errors import InputError


@dataclass(frozen=True)
class Value:
    """A kind of value.

    Attributes
    ----------
    metavar
        What stands for it in the help, such as ``COLUMN=LEVEL``. A switch has none.
    word_type
        What the word after the flag is read as.
    repeats
        Whether the flag may be given several times. Its words then come as a tuple.
    parse
        Turns the word, or the tuple, into the value that Python would give. It raises
        ValueError with advice on how to write it.
    check
        Given the option's name for a message and a value, raises InputError if that is not of
        this kind. Ranges that the estimators share are checked where both are, in `FitRequest`.
    """

    metavar: str
    word_type: type = str
    repeats: bool = False
    parse: Callable[[Any], Any] | None = None
    check: Callable[[str, Any], None] | None = None


def _require_column(name: str, value: Any) -> None:
    if not isinstance(value, str):
        raise InputError(f"{name} must be the name of a column.")


def _require_dict(name: str, value: Any) -> None:
    if not isinstance(value, Mapping):
        raise InputError(f"{name} must be a dict, with columns for its keys.")


def _require_one_item(name: str, value: Any) -> None:
    if not isinstance(value, Mapping) or len(value) != 1:
        raise InputError(f"{name} must be a dict of one column and its value.")


def _parse_texts_by_column(metavar: str, words: tuple[str, ...]) -> dict[str, str]:
    pairs = [word.split("=", 1) for word in words]
    if any(len(pair) < 2 for pair in pairs) or len({pair[0] for pair in pairs}) < len(pairs):
        raise ValueError(f"Give {metavar}, once for each column.")
    return dict(pairs)


def _parse_numbers_by_name(
    words: tuple[str, ...], if_unread: str, if_twice: str
) -> dict[str, float]:
    try:
        numbers = {name: float(number) for name, number in (word.rsplit("=", 1) for word in words)}
    except ValueError:
        raise ValueError(if_unread) from None
    if len(numbers) < len(words):
        raise ValueError(if_twice)
    return numbers


def _parse_steps(words: tuple[str, ...]) -> dict[str, float]:
    advice = "Give COLUMN=STEP, such as age=10."
    return _parse_numbers_by_name(words, advice, "Give each column one step.")


def _parse_class_weights(words: tuple[str, ...]) -> str | dict[str, float]:
    if words == ("balanced",):
        return "balanced"
    advice = "Give balanced, or LABEL=WEIGHT for some classes."
    return _parse_numbers_by_name(words, advice, "Give each class one weight.")


def _parse_layer_sizes(word: str) -> list[int]:
    try:
        return [int(size) for size in word.split(",")]
    except ValueError:
        raise ValueError(f"{word!r} is not a list of sizes, such as 16,8.") from None


def _parse_strength(word: str) -> float | str:
    try:
        return word if word == "cv" else float(word)
    except ValueError:
        raise ValueError(f"{word!r} is neither a number nor cv.") from None


def _parse_codes(words: tuple[str, ...]) -> dict[str, list[float]]:
    codes: dict[str, list[float]] = {}
    for word in words:
        column, _, numbers = word.rpartition("=")
        try:
            codes.setdefault(column or "*", []).extend(map(float, numbers.split(",")))
        except ValueError:
            raise ValueError(f"{numbers!r} is not a list of numbers, such as -9,-8.") from None
    return codes


def by_column(metavar: str, check: Callable[[str, Any], None] = _require_dict) -> Value:
    """A dict from columns to texts, whose flag is given once for each, as ``COLUMN=TEXT``."""
    return Value(metavar, repeats=True, parse=partial(_parse_texts_by_column, metavar), check=check)


def several(metavar: str) -> Value:
    """A list of texts, whose flag is given once for each."""
    return Value(metavar, repeats=True)


#: A flag with no word after it: ``--name`` is True, and ``--no-name`` is False.
SWITCH: Final = Value("", bool, check=require_flag)
#: One of the words in the `Literal` of the option's type.
CHOICE: Final = Value("NAME")
COLUMN: Final = Value("COLUMN", check=_require_column)
FILE: Final = Value("FILE")
COUNT: Final = Value("N", int)
NUMBER: Final = Value("NUMBER", float)
SEED: Final = Value("N", int, check=partial(require_count, least=0))
FRACTION: Final = Value(
    "FRACTION", float, check=partial(require_number, low=0, high=0.99, above=True)
)
LAST_VALUE: Final = by_column("COLUMN=VALUE", _require_one_item)
STEPS: Final = Value("COLUMN=STEP", repeats=True, parse=_parse_steps, check=_require_dict)
CLASS_WEIGHTS: Final = Value("balanced|LABEL=W", repeats=True, parse=_parse_class_weights)
LAYER_SIZES: Final = Value("16,8", parse=_parse_layer_sizes)
STRENGTH: Final = Value("NUMBER|cv", parse=_parse_strength)
CODES: Final = Value("[COLUMN=]A,B", repeats=True, parse=_parse_codes)
