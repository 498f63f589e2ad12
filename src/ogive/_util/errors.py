"""The errors and warnings that ogive raises on purpose, and how their messages name options.

An option is a keyword in Python, such as ``max_iter=5``, and a flag on the command line, such as
``--max-iter 5``. A message therefore holds a marker from `option`, and `spelled` replaces that by
the right form when the message is shown.
"""

import re
import warnings
from collections.abc import Callable
from contextvars import ContextVar
from typing import Final

# A marker. Unicode's characters for private use set it apart from users' text in a message.
_OPTION: Final = re.compile("\ue000(\\w+)(?:=([^\ue001]*))?\ue001")

#: Writes an option, given its keyword and the `repr` of any value.
Spelling = Callable[[str, str | None], str]
_spelling: ContextVar[Spelling] = ContextVar(
    "spelling", default=lambda keyword, value: keyword if value is None else f"{keyword}={value}"
)
#: Set how options are written in this context. The command line gives one that writes flags.
spell_options = _spelling.set


def option(keyword: str, value: object = None) -> str:
    """An option inside a message, to be spelled as a keyword or as a flag where that is shown.

    It is a marker and not yet a word because the message may be made on a Dask worker, which
    cannot know whether Python or the command line asked, or at import, before either has.
    Only `spelled` reads markers, and nothing is decided by one.
    """
    return f"\ue000{keyword}\ue001" if value is None else f"\ue000{keyword}={value!r}\ue001"


def spelled(sentence: str) -> str:
    """Replace each marker from `option` by Python's keyword, or as `spell_options` has set."""
    return _OPTION.sub(lambda marker: _spelling.get()(marker[1], marker[2]), sentence)


class SpelledError(Exception):
    """An error whose message may name options. They are spelled where it is shown, not raised."""

    def __init__(self, message: str) -> None:
        super().__init__(spelled(message))
        self._template = message

    def __str__(self) -> str:
        return spelled(self._template)


class InputError(SpelledError, ValueError):
    """Input that is refused. The message names the cause; the command exits with status 2."""


class MissingExtraError(InputError, ImportError):
    """An optional library is not installed. The message names the extra that has it."""


class FitError(SpelledError, RuntimeError):
    """A fit that failed on valid input. The command exits with status 1."""


class OutputError(OSError):
    """Results could not be written whole. The command exits with status 1."""


class DataWarning(UserWarning):
    """A caveat on a fit, prediction or export that went ahead, such as an unseen level."""


class SeparationWarning(UserWarning):
    """The classes are separated, so the unpenalised coefficients have no finite optimum."""


def warn(message: str, category: type[Warning] = UserWarning) -> None:
    """Issue a warning at the line that called ogive, however deep inside it the cause was met."""
    import inspect  # here, since `import ogive` should cost next to nothing
    import traceback

    frames = traceback.walk_stack(inspect.currentframe())
    modules = [frame.f_globals.get("__name__", "") for frame, _ in frames]
    # The outermost counts, since frames of contextlib or scikit-learn may lie between ours.
    outermost = max(depth for depth, name in enumerate(modules) if name.split(".")[0] == "ogive")
    warnings.warn(spelled(message), category, stacklevel=outermost + 2)
