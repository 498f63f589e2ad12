"""Which files a path, a folder or a glob stands for.

Delta, Iceberg and Hudi tables, whose folders keep the Parquet files of earlier versions too.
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

# Hadoop, Hive, Trino and Dask give their parts no telling suffix.
_TABLE_NAME = re.compile(
    r".*\.(parquet|pq|parq|csv|tsv|txt|gz|bz2|xz|part)|part-[-\w]+|\d{6,}_\d+[-\w]*", re.IGNORECASE
)
_HIVE_GAPS = ("__HIVE_DEFAULT_PARTITION__", "")


@dataclass(frozen=True)
class Listing:
    """Files in the order of their names. `root` is the folder that the search began in."""

    title: str
    root: Path
    paths: list[Path]
    notes: tuple[DataNote, ...] = ()

    def folder_columns(self, path: Path) -> dict[str, str | None]:
        """The columns that Hive partitioning keeps in the folders' names, as in year=2024."""
        folders = path.parts[len(self.root.parts) : -1]
        pairs = (map(unquote, part.split("=", 1)) for part in folders if "=" in part)
        return {name: None if value in _HIVE_GAPS else value for name, value in pairs}

    @property
    def is_one_file(self) -> bool:
        """Whether one file says all that there is to say."""
        return len(self.paths) == 1 and not (self.notes or self.folder_columns(self.paths[0]))

    def absolute(self) -> "Listing":
        """The same files, for a process in another folder."""
        return replace(self, root=self.root.absolute(), paths=[p.absolute() for p in self.paths])


def list_files(source: PathLike) -> Listing:
    """The file, a folder's tables or a glob's matches."""
    title, path = os.fspath(source), Path(os.path.expanduser(source))
    if os.path.isdir(path):
        root, found = path, set(_tables_in(path))
    elif os.path.exists(path) or not glob.has_magic(str(path)):
        return Listing(title, path.parent, [path])
    else:
        root = Path(*takewhile(lambda part: not glob.has_magic(part), path.parts))
        found = set(_matches(path, root))
    paths, notes = current_files(sorted(p for p in found if p.is_file() and p.stat().st_size))
    if not paths:
        raise InputError(f"Cannot read {title}: there are no CSV or Parquet files in it.")
    return Listing(title, root, paths, notes)


def _is_aside(path: Path, root: Path) -> bool:
    """Writers leave such things as _SUCCESS, _temporary/ and .part.crc beside the data."""
    below = path.parts[len(root.parts) :]
    is_marked = (part[0] == "." or (part[0] == "_" and "=" not in part) for part in below)
    return any(is_marked)


def _tables_in(folder: Path) -> Iterator[Path]:
    return (
        p for p in folder.rglob("*") if _TABLE_NAME.fullmatch(p.name) and not _is_aside(p, folder)
    )


def _matches(pattern: Path, root: Path) -> Iterator[Path]:
    """A pattern for any name may match folders, and one for a suffix asks for just those files."""
    for path in map(Path, glob.glob(str(pattern), recursive=True)):
        if path.is_dir():
            yield from () if _is_aside(path, root) else _tables_in(path)
        elif not _is_aside(path.parent if pattern.suffix else path, root):
            yield path


_ADVICE: Final = "Export the table to plain Parquet files first."


def current_files(paths: list[Path]) -> tuple[list[Path], tuple[DataNote, ...]]:
    """The files, but for those that are no part of their table now; and notes on that."""
    full = {path: Path(os.path.abspath(path)) for path in paths if path.suffix == ".parquet"}
    stale, notes = set(), []
    for folder in sorted({folder for path in full.values() for folder in path.parents}):
        if os.path.isdir(folder / "_delta_log"):
            version, live = _delta_files(folder)
            stale |= {p for p in full if full[p] not in live and full[p].is_relative_to(folder)}
            notes.append(ReadingDecision.DELTA_VERSION.note(table=folder.name, version=version))
        elif kind := _other_kind(folder):
            raise InputError(
                f"{folder} is {kind} table, which ogive cannot read: its files may hold rows that "
                f"were deleted or replaced. {_ADVICE}"
            )
    return [path for path in paths if path not in stale], tuple(notes)


def _other_kind(folder: Path) -> str | None:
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
    """What keeps a Delta table's files, read as any folder's are, from being the table."""
    for path in sorted(files):
        if not (path.is_relative_to(folder) and path.is_file()):
            return f"its file {path.name} is not in its folder"
        keys = {unquote(part.partition("=")[0]) for part in path.relative_to(folder).parts[:-1]}
        if not keys.issuperset(partition_columns):
            return "its folders are not named for its partitions"
    return None if files else "it has no rows"
