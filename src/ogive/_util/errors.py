"""The errors and warnings that ogive raises on purpose."""

import re
import warnings
from collections.abc import Callable
from contextvars import ContextVar
from typing import Final

# Characters for private use, which set an option's name apart from users' text in a message.
_OPTION: Final = re.compile("\ue000(\\w+)(?:=([^\ue001]*))?\ue001")

#: Writes an option, given its keyword and the `repr` of any value.
Spelling = Callable[[str, str | None], str]
_spelling: ContextVar[Spelling] = ContextVar(
    "spelling", default=lambda keyword, value: keyword if value is None else f"{keyword}={value}"
)
spell_options = _spelling.set


def option(keyword: str, value: object = None) -> str:
    """An option inside a message, to be spelled as a keyword or as a flag where that is shown.

    It is a marker and not yet a word because the message may be made on a Dask worker, which
    cannot know whether Python or the command line asked, or at import, before either has.
    Only `spelled` reads markers, and nothing is decided by one.
    """
    return f"\ue000{keyword}\ue001" if value is None else f"\ue000{keyword}={value!r}\ue001"


def spelled(sentence: str) -> str:
    """The sentence with its options as Python's keywords, or as `spell_options` has said."""
    return _OPTION.sub(lambda found: _spelling.get()(found[1], found[2]), sentence)


class SpelledError(Exception):
    """An error that may be raised on any thread or worker, and is spelled where it is shown."""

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
    """Rows were scored with something missing, such as a level never seen in training."""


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
    warnings.warn(message, category, stacklevel=outermost + 2)
