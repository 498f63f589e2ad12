"""`ogive fit`."""

from typing import Any

import click

from ogive.cli.common import print_json, reading_options, remark, reported, showing_progress


@click.command()
@click.argument("data")
@click.option("--target", metavar="COLUMN", required=True, help="The column to predict.")
@click.option("--out", metavar="MODEL", help="Save the model as JSON.")
@click.option("--json", "as_json", is_flag=True, help="Print the results as one JSON object.")
@click.option("--positive", metavar="LABEL", help="The class whose odds are modelled.")
@click.option("--ignore", metavar="COLUMN", multiple=True, help="Leave a column out.")
@click.option("--categorical", metavar="COLUMN", multiple=True, help="Read a column as levels.")
@click.option("--missing", type=click.Choice(["drop", "fill"]), help="What to do about gaps.")
@click.option("--weights", metavar="COLUMN", help="How many observations each row counts.")
@click.option("-C", "C", type=float, help="Add a penalty; smaller is stronger.")
@click.option("--solver", metavar="NAME", help="auto, newton or lbfgs.")
@click.option("--max-iter", type=int, metavar="N", help="The most iterations to allow.")
@reading_options
@reported
def fit(data: str, target: str, as_json: bool, **flags: Any) -> None:
    """Fit a model to a table and say what it shows.

    \b
    Example:
      ogive fit examples/penguins.csv --target sex --out model.json
    """
    from ogive import analysis

    with showing_progress():
        result = analysis.fit(target, data, **{k: v for k, v in flags.items() if v is not None})
    if as_json:
        print_json(result.as_dict())
    else:
        click.echo(result)
    if flags["out"]:
        remark(f"Saved the model to {flags['out']}.")
