"""`ogive fit`."""

from typing import Any

import click

from ogive.cli.common import print_json, reading_options, remark, reported, showing_progress


def _sizes(_: click.Context, __: click.Parameter, text: str | None) -> list[int] | None:
    try:
        return None if text is None else [int(size) for size in text.split(",")]
    except ValueError:
        raise click.BadParameter(f"{text!r} is not a list of sizes, such as 16,8.") from None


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
@click.option("--multiclass", type=click.Choice(["softmax", "ovr"]), help="For 3 or more classes.")
@click.option("--threshold", type=float, metavar="P", help="Predict the positive class from P up.")
@click.option("--degree", type=int, metavar="N", help="Add powers and products of the numbers.")
@click.option(
    "--no-interactions", "interactions", flag_value=False, default=None, help="Add powers only."
)
@click.option(
    "--hidden", metavar="16,8", callback=_sizes, help="Train a network with these layers."
)
@click.option("--holdout", type=float, metavar="FRACTION", help="Set rows aside to test on.")
@click.option("--seed", type=int, metavar="N", help="Fixes every random choice.  [default: 0]")
@click.option("--solver", metavar="NAME", help="auto, newton, lbfgs, bfgs, scg or gd.")
@click.option("--learning-rate", type=float, metavar="R", help="A fixed step for gd.")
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
