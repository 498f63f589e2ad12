"""The libraries that a plain install leaves out, and the extra that installs each."""

from importlib import import_module
from types import ModuleType
from typing import Final

from ogive.errors import MissingExtraError

#: For each optional library, by its import name, its extra in pyproject.toml.
EXTRAS: Final = {
    "deltalake": "delta",
    "distributed": "dask",
    "docx": "word",
    "matplotlib": "plots",
    "onnx": "onnx",
}


def import_optional(library: str, purpose: str) -> ModuleType:
    """Import an optional library, or raise MissingExtraError with the command that installs it.

    Call it before any `import` statement that needs the library.

    Parameters
    ----------
    library : a key of `EXTRAS`.
    purpose : what needs it, as the subject of a sentence, such as "Exporting to ONNX".
    """
    extra = EXTRAS[library]
    try:
        return import_module(library)
    except ModuleNotFoundError as error:
        # pip finds `ogive[extra]` already installed, and so fetches only the extra's libraries.
        raise MissingExtraError(
            f"{purpose} needs {error.name}, from the extra {extra!r}: pip install 'ogive[{extra}]'"
        ) from None
