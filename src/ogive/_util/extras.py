"""The libraries that a plain install leaves out, and the extra that installs each."""

from importlib import import_module
from types import ModuleType
from typing import Final, NamedTuple

from ogive._util.errors import MissingExtraError


class Extra(NamedTuple):
    """An extra's name in pyproject.toml, and its libraries as `pip install` takes them."""

    name: str
    requirements: str


#: Each optional library's extra, by the library's import name.
EXTRAS: Final = {
    "deltalake": Extra("delta", "deltalake pyarrow"),
    "distributed": Extra("dask", "'dask[array,dataframe,distributed]'"),
    "docx": Extra("word", "python-docx"),
    "duckdb": Extra("duckdb", "duckdb pyarrow"),
    "matplotlib": Extra("plots", "matplotlib"),
    "onnx": Extra("onnx", "onnx"),
    "pandas": Extra("pandas", "pandas"),
    "pyarrow": Extra("parquet", "pyarrow"),
    "pyreadstat": Extra("readstat", "pyreadstat"),
    "sklearn": Extra("sklearn", "scikit-learn"),
    "sqlglot": Extra("sql", "sqlglot"),
}


def import_optional(library: str, purpose: str) -> ModuleType:
    """Import an optional library, or raise MissingExtraError with the command that installs it.

    Call it before any `import` statement that needs the library.

    Parameters
    ----------
    library : str
        A key of `EXTRAS`.
    purpose : str
        What needs it, as the subject of a sentence, such as "Exporting to ONNX".
    """
    extra = EXTRAS[library]
    try:
        return import_module(library)
    except ModuleNotFoundError as error:
        # The command names the libraries, since `ogive` on a package index is another project.
        raise MissingExtraError(
            f"{purpose} needs the extra ogive[{extra.name}]. "
            f"Add it with: pip install {extra.requirements}"
        ) from error
