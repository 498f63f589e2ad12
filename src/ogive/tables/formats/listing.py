"""Which files a path, a folder or a glob stands for."""

import glob
import os
import re
from collections.abc import Iterator
from dataclasses import dataclass, replace
from itertools import takewhile
from pathlib import Path
from urllib.parse import unquote

from ogive._util.diagnostic import DataNote
from ogive._util.errors import InputError
from ogive._util.files import PathLike
from ogive.tables.formats.lakes import current_files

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
