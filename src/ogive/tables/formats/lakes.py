"""Delta, Iceberg and Hudi tables, whose folders keep the Parquet files of earlier versions too."""

import os
import re
from pathlib import Path
from typing import Final
from urllib.parse import unquote

from ogive._util.diagnostic import DataNote
from ogive._util.errors import InputError
from ogive._util.extras import import_optional
from ogive.tables.reading_notes import Reading

_ADVICE: Final = "Export the table to plain Parquet files first."


def current_files(paths: list[Path]) -> tuple[list[Path], tuple[DataNote, ...]]:
    """The files, but for those that are no part of their table now; and notes on that."""
    full = {path: Path(os.path.abspath(path)) for path in paths if path.suffix == ".parquet"}
    stale, notes = set(), []
    for folder in sorted({folder for path in full.values() for folder in path.parents}):
        if os.path.isdir(folder / "_delta_log"):
            version, live = _delta_files(folder)
            stale |= {p for p in full if full[p] not in live and full[p].is_relative_to(folder)}
            notes.append(Reading.DELTA_VERSION.note(table=folder.name, version=version))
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
