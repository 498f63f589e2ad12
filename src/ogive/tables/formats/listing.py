"""Which files a path, a folder or a glob stands for.

A folder is searched recursively for files whose names suggest a table, without by-products such as
_SUCCESS and temporary files. The folder of a Delta, Iceberg or Hudi table also keeps the Parquet
files of earlier versions, so reading them all would bring back deleted rows. Of a Delta table only
the current files are listed, and the other two are refused.
"""

import glob
import os
import re
from collections.abc import Iterator
from dataclasses import dataclass, replace
from itertools import takewhile
from pathlib import Path
from typing import Final
from urllib.parse import unquote

from ogive._util.diagnostic import DataNote
from ogive._util.errors import InputError
from ogive._util.extras import import_optional
from ogive._util.files import PathLike
from ogive.tables.notes import ReadingDecision

# The names of files that hold tables. Hadoop, Hive, Trino and Dask give theirs no telling suffix.
_TABLE_NAME: Final = re.compile(
    r".*\.(parquet|pq|parq|csv|tsv|txt|gz|bz2|xz|part|jsonl|ndjson|feather|arrow)"
    r"|part-[-\w]+(\.json)?|\d{6,}_\d+[-\w]*",
    re.IGNORECASE,
)
# What stands for a missing value in a folder's name such as year=2024.
_HIVE_MISSING: Final = ("__HIVE_DEFAULT_PARTITION__", "")

_ADVICE: Final = "Export the table to plain Parquet files first."


@dataclass(frozen=True)
class Listing:
    """The files of one table, in the order of their names.

    `title` is the path or glob as the user gave it, and only folders below `root` give columns.
    """

    title: str
    root: Path
    paths: list[Path]
    notes: tuple[DataNote, ...] = ()

    def folder_columns(self, path: Path) -> dict[str, str | None]:
        """The columns that Hive partitioning keeps in the folders' names, as in year=2024."""
        folders = path.parts[len(self.root.parts) : -1]
        pairs = (map(unquote, part.split("=", 1)) for part in folders if "=" in part)
        return {name: None if value in _HIVE_MISSING else value for name, value in pairs}

    @property
    def is_one_file(self) -> bool:
        """Whether it is a single file, with no notes and no columns from its folders' names."""
        return len(self.paths) == 1 and not (self.notes or self.folder_columns(self.paths[0]))

    def absolute(self) -> "Listing":
        """The listing with absolute paths, for a process with another working directory."""
        return replace(
            self, root=self.root.absolute(), paths=[path.absolute() for path in self.paths]
        )


def list_files(source: PathLike, whole_path: bool = False) -> Listing:
    """List the file, the tables in a folder or the matches of a glob.

    Empty files in a folder or glob are left out, and InputError is raised if none remains.
    Folders such as year=2024 give columns if the search found them, or with `whole_path` if the
    path spells them. So one day's folder has the columns of a model that was fitted on many.
    """
    title = os.fspath(source)
    path = Path(os.path.expanduser(source))
    if os.path.isdir(path):
        root = path
        candidates = set(_tables_in(path))
    elif os.path.exists(path) or not glob.has_magic(str(path)):
        return Listing(title, Path(path.anchor) if whole_path else path.parent, [path])
    else:
        root = Path(*takewhile(lambda part: not glob.has_magic(part), path.parts))
        candidates = set(_matches(path, root))
    paths, notes = _current_files(
        sorted(file for file in candidates if file.is_file() and file.stat().st_size)
    )
    if not paths:
        raise InputError(
            f"Cannot read {title}: there are no CSV, Parquet, JSON Lines or Arrow files in it."
        )
    return Listing(title, Path(path.anchor) if whole_path else root, paths, notes)


def _is_auxiliary(path: Path, root: Path) -> bool:
    """Whether a path is a writer's by-product, such as _SUCCESS, _temporary/ or .part.crc."""
    below = path.parts[len(root.parts) :]
    is_marked = (part[0] == "." or (part[0] == "_" and "=" not in part) for part in below)
    return any(is_marked)


def _tables_in(folder: Path) -> Iterator[Path]:
    return (
        path
        for path in folder.rglob("*")
        if _TABLE_NAME.fullmatch(path.name) and not _is_auxiliary(path, folder)
    )


def _matches(pattern: Path, root: Path) -> Iterator[Path]:
    """The files that a glob matches, and the tables in the folders that it matches.

    A pattern with a suffix, such as *.csv, takes its files even if their names start with "_".
    """
    for path in map(Path, glob.glob(str(pattern), recursive=True)):
        if path.is_dir():
            yield from () if _is_auxiliary(path, root) else _tables_in(path)
        elif not _is_auxiliary(path.parent if pattern.suffix else path, root):
            yield path


def _current_files(paths: list[Path]) -> tuple[list[Path], tuple[DataNote, ...]]:
    """The paths without those of earlier versions of a Delta table, and a note on each table."""
    absolute = {path: Path(os.path.abspath(path)) for path in paths if path.suffix == ".parquet"}
    stale = set()
    notes = []
    for folder in sorted({folder for path in absolute.values() for folder in path.parents}):
        if os.path.isdir(folder / "_delta_log"):
            version, live = _delta_files(folder)
            stale |= {
                path
                for path in absolute
                if absolute[path] not in live and absolute[path].is_relative_to(folder)
            }
            notes.append(ReadingDecision.DELTA_VERSION.note(table=folder.name, version=version))
        elif kind := _unsupported_lake(folder):
            raise InputError(
                f"{folder} is {kind} table, which ogive cannot read: its files may hold rows that "
                f"were deleted or replaced. {_ADVICE}"
            )
    return [path for path in paths if path not in stale], tuple(notes)


def _unsupported_lake(folder: Path) -> str | None:
    """The words "a Hudi" or "an Iceberg" if the folder is such a table, and else None."""
    if os.path.isdir(folder / ".hoodie"):
        return "a Hudi"
    metadata = folder / "metadata"
    return (
        "an Iceberg" if os.path.isdir(metadata) and any(metadata.glob("*.metadata.json*")) else None
    )


def _delta_files(folder: Path) -> tuple[int, set[Path]]:
    """The latest version of a Delta table, and the files that it consists of."""
    deltalake = import_optional("deltalake", f"Reading the Delta table {folder}")
    import_optional("pyarrow", f"Reading the Delta table {folder}")
    try:
        table = deltalake.DeltaTable(folder)
        # This refuses the features under which the files alone are not the table.
        files = {folder / name for name in table.to_pyarrow_dataset().files}
        cause = _obstacle(folder, files, table.metadata().partition_columns)
    except (deltalake.exceptions.DeltaError, OSError) as error:
        cause = re.split(r"\.\s|\n", str(error).strip())[0].rstrip(".")
    if cause:
        raise InputError(f"Cannot read the Delta table {folder}: {cause}. {_ADVICE}")
    return table.version(), files


def _obstacle(folder: Path, files: set[Path], partition_columns: list[str]) -> str | None:
    """Why a Delta table cannot be read as a plain folder of these files; None if it can."""
    for path in sorted(files):
        if not (path.is_relative_to(folder) and path.is_file()):
            return f"its file {path.name} is not in its folder"
        keys = {unquote(part.partition("=")[0]) for part in path.relative_to(folder).parts[:-1]}
        if not keys.issuperset(partition_columns):
            return "its folders are not named for its partitions"
    return None if files else "it has no rows"
