"""`ogive predict`."""

from typing import Any

import click

from ogive._util.files import require_writable
from ogive.cli.common import print_text, remark, reported, showing_progress
from ogive.cli.flags import reading_flags


@click.command()
@click.argument("model")
@click.argument("data")
@click.option("--out", metavar="FILE", help="Write to a .csv, .tsv, .parquet or .xlsx file.")
@click.option("--keep", metavar="COLUMN", multiple=True, help="Copy an input column, as text.")
@click.option("--reasons", type=int, metavar="N", help="Add the N columns that pushed hardest.")
@click.option(
    "--adverse", is_flag=True, help="Only reasons that raise the risk, with their values."
)
@click.option("--sort", is_flag=True, help="List the rows by falling risk.")
@click.option("--top", type=int, metavar="N", help="List only the N riskiest.")
@reading_flags
@reported
def predict(
    model: str,
    data: str,
    out: str | None,
    keep: tuple[str, ...],
    reasons: int | None,
    adverse: bool,
    sort: bool,
    top: int | None,
    **reading: Any,
) -> None:
    """Write each row's predicted class and probabilities, as CSV unless --out says otherwise.

    \b
    Example:
      ogive predict model.json examples/penguins.csv --keep island --reasons 2
      ogive predict model.json examples/penguins.csv --out scores.xlsx
    """
    from ogive.export.predictions import prediction_frames, ranked
    from ogive.export.writers import csv_blocks, write_table, writer_for
    from ogive.model.model import load
    from ogive.tables.sources.opening import input_files, opened

    if adverse and reasons is None:
        raise click.UsageError("--adverse needs --reasons.")
    out = None if out == "-" else out
    require_writable([out], [model, *input_files(data)])
    if out is not None:
        writer_for(out)  # refuses a format before any work is done
    fitted = load(model)
    with opened(data, **reading) as source:
        frames = prediction_frames(fitted, source, remark, keep, reasons, adverse)
        if sort or top is not None:
            frames = ranked(fitted, frames, top)
        if out is None:
            print_text(csv_blocks(frames))
        else:
            with showing_progress():
                write_table(frames, out)
