"""`ogive fit`."""

from typing import Any

import click

from ogive.api.options.table import OPTIONS
from ogive.cli.common import print_result, remark, reported, showing_progress
from ogive.cli.flags import CommandByTask, flags, given


@click.command(cls=CommandByTask)
@click.argument("data")
@click.option("--target", metavar="COLUMN", help="The column to predict; ogive chooses terms.")
@click.option("--formula", metavar="FORMULA", help="Or name the terms: 'y ~ a + log(b) * c'.")
@click.option("--json", "as_json", is_flag=True, help="Print the results as one JSON object.")
@flags(*OPTIONS)
@reported
def fit(data: str, target: str | None, formula: str | None, as_json: bool, **options: Any) -> None:
    """Fit a model to a table and say what it shows.

    \b
    Example:
      ogive fit examples/penguins.csv --target sex --out model.json
      ogive fit examples/penguins.csv --formula "sex ~ body_mass_g * species" --tests
    """
    if (target is None) == (formula is None):
        raise click.UsageError("Give either --target or --formula.")
    if formula is not None and {*formula}.isdisjoint("~\u223c\u02dc"):
        raise click.UsageError("A formula needs a ~, as in 'target ~ a + b'.")
    if options["by"] and not options["contrast"]:
        raise click.UsageError("--by needs --contrast.")
    from ogive.api import entry

    with showing_progress():
        result = entry.fit(formula or target or "", data, **given(options))
    print_result(result, as_json)
    if options["out"]:
        remark(f"Saved the model to {options['out']}.")
    for name in ("report", "table", "figure"):
        if options[name]:
            remark(f"Wrote the {name} to {options[name]}.")
