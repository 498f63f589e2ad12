"""`ogive evaluate`."""

from typing import Any

import click

from ogive.cli.common import print_result, remark, reported, showing_progress
from ogive.cli.flags import flags, given, reading_flags


@click.command()
@click.argument("model")
@click.argument("data")
@click.option("--target", metavar="COLUMN", help="The column of classes, if not the model's.")
@click.option("--cluster", metavar="COLUMN", help="Groups of dependent rows, if not the fit's.")
@flags("confidence")
@click.option("--classical", is_flag=True, help="DeLong's interval of the AUC, as R has it.")
@click.option("--report", metavar="HTML", help="Write a page that explains the results.")
@click.option("--json", "as_json", is_flag=True, help="Print the results as one JSON object.")
@reading_flags
@flags("scheduler")
@reported
def evaluate(model: str, data: str, as_json: bool, **options: Any) -> None:
    """Compare a model's predictions with the true classes.

    \b
    Example:
      ogive evaluate model.json examples/penguins.csv
    """
    from ogive.api import evaluation

    with showing_progress():
        result = evaluation.evaluate(model, data, **given(options))
    print_result(result, as_json)
    if options["report"]:
        remark(f"Wrote the report to {options['report']}.")
