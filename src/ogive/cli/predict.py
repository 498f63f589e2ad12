"""`ogive predict`."""

from typing import Any

import click

from ogive.cli.common import reading_options, remark, reported
from ogive.files import replacing, require_writable


@click.command()
@click.argument("model")
@click.argument("data")
@click.option("--out", metavar="FILE", help="Write to a file instead of standard output.")
@click.option("--keep", metavar="COLUMN", multiple=True, help="Copy an input column, as text.")
@reading_options
@reported
def predict(model: str, data: str, out: str | None, keep: tuple[str, ...], **reading: Any) -> None:
    """Write each row's predicted class and probabilities as CSV.

    \b
    Example:
      ogive predict model.json examples/penguins.csv --keep island
    """
    from ogive.export.predictions import prediction_frame
    from ogive.model import load
    from ogive.tables import read_table

    require_writable([out], [model, data])
    fitted, table = load(model), read_table(data, **reading)
    frame = prediction_frame(fitted, table, keep)
    for sentence in table.remarks:
        remark(sentence)
    if out is None:
        click.echo(frame.write_csv().encode(), nl=False)
    else:
        with replacing(out) as file:
            frame.write_csv(file)
