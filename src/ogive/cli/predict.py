"""`ogive predict`."""

from typing import Any

import click

from ogive.cli.common import print_text, reading_options, remark, reported
from ogive.files import require_writable


@click.command()
@click.argument("model")
@click.argument("data")
@click.option("--out", metavar="FILE", help="Write to a .csv, .tsv, .parquet or .xlsx file.")
@click.option("--keep", metavar="COLUMN", multiple=True, help="Copy an input column, as text.")
@reading_options
@reported
def predict(model: str, data: str, out: str | None, keep: tuple[str, ...], **reading: Any) -> None:
    """Write each row's predicted class and probabilities, as CSV unless --out says otherwise.

    \b
    Example:
      ogive predict model.json examples/penguins.csv --keep island
      ogive predict model.json examples/penguins.csv --out scores.xlsx
    """
    from ogive.export.predictions import prediction_frame
    from ogive.export.writers import csv_blocks, write_table, writer_for
    from ogive.model import load
    from ogive.tables import read_table

    out = None if out == "-" else out
    require_writable([out], [model, data])
    if out is not None:
        writer_for(out)  # refuses a format before any work is done
    fitted, table = load(model), read_table(data, **reading)
    frame = prediction_frame(fitted, table, keep)
    for sentence in table.remarks:
        remark(sentence)
    if out is None:
        print_text(csv_blocks([frame]))
    else:
        write_table([frame], out)
