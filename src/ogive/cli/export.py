"""`ogive export`."""

from typing import Any

import click

from ogive._util.errors import InputError
from ogive._util.files import replacing, require_suffix, require_writable
from ogive.cli.common import is_terminal, print_bytes, print_text, remark, reported

_FORMATS = click.Choice(["sql", "onnx"], case_sensitive=False)
_DIALECTS = (
    "duckdb, sqlite, postgres, mysql, spark, trino, databricks, bigquery, redshift or snowflake"
)


@click.command()
@click.argument("model")
@click.option("--to", "target", type=_FORMATS, required=True, help="One SELECT, or an ONNX graph.")
@click.option("--dialect", metavar="NAME", help=f"{_DIALECTS}.  [default: duckdb]")
@click.option("--table", metavar="NAME", help="The table to score.  [default: data]")
@click.option("--keep", metavar="COLUMN", multiple=True, help="Also select a key column.")
@click.option("--reasons", type=int, metavar="N", help="Add the N columns that pushed hardest.")
@click.option("--adverse", is_flag=True, default=None, help="Only reasons that raise the risk.")
@click.option("--out", metavar="FILE", help="Write to a file instead of standard output.")
@reported
def export(model: str, target: str, out: str | None, **flags: Any) -> None:
    """Write a model as SQL or ONNX that goes from raw columns to probabilities.

    \b
    Example:
      ogive export model.json --to sql --dialect postgres --table penguins
      ogive export model.json --to onnx --out model.onnx
    """
    import ogive

    if flags["adverse"] and flags["reasons"] is None:
        raise click.UsageError("--adverse needs --reasons.")
    out = None if out == "-" else out
    require_writable([out], [model])
    if out is not None:
        require_suffix(out, f".{target}")
    options = {k: v for k, v in flags.items() if v not in (None, ())}
    if target == "sql":
        text = ogive.to_sql(model, **options) + "\n"
        if out is None:
            print_text([text])
            return
        content = text.encode()
    else:
        if options:
            raise InputError(f"--{next(iter(options))} does not apply to ONNX.")
        if out is None and is_terminal():
            raise InputError("ONNX is not text. Name a file for it with --out.")
        content = ogive.to_onnx(model).SerializeToString()
        if out is None:
            print_bytes(content)
            return
    with replacing(out) as file:
        file.write(content)
    remark(f"Wrote {out}.")
