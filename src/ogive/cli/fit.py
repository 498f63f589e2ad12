"""`ogive fit`."""

from typing import Any

import click

from ogive.cli.common import print_result, reading_options, remark, reported, showing_progress


def _sizes(_: click.Context, __: click.Parameter, text: str | None) -> list[int] | None:
    try:
        return None if text is None else [int(size) for size in text.split(",")]
    except ValueError:
        raise click.BadParameter(f"{text!r} is not a list of sizes, such as 16,8.") from None


def _strength(_: click.Context, __: click.Parameter, text: str | None) -> float | str | None:
    try:
        return text if text in (None, "cv") else float(text or "")
    except ValueError:
        raise click.BadParameter(f"{text!r} is neither a number nor cv.") from None


def _numbers_by_name(texts: tuple[str, ...], if_unread: str, if_twice: str) -> dict[str, float]:
    try:
        numbers = {name: float(value) for name, value in (text.rsplit("=", 1) for text in texts)}
    except ValueError:
        raise click.BadParameter(if_unread) from None
    if len(numbers) < len(texts):
        raise click.BadParameter(if_twice)
    return numbers


def _class_weight(_: click.Context, __: click.Parameter, texts: tuple[str, ...]) -> object:
    if texts in ((), ("balanced",)):
        return "balanced" if texts else None
    form = "Give balanced, or LABEL=WEIGHT for some classes."
    return _numbers_by_name(texts, form, "Give each class one weight.")


def _by_column(_: click.Context, flag: click.Parameter, texts: tuple[str, ...]) -> object:
    pairs = [text.split("=", 1) for text in texts]
    if any(len(pair) < 2 for pair in pairs) or len({pair[0] for pair in pairs}) < len(pairs):
        raise click.BadParameter(f"Give {flag.metavar}, once for each column.")
    return dict(pairs) or None


def _steps(_: click.Context, __: click.Parameter, texts: tuple[str, ...]) -> object:
    form = "Give COLUMN=STEP, such as age=10."
    return _numbers_by_name(texts, form, "Give each column one step.") or None


def _codes(_: click.Context, __: click.Parameter, texts: tuple[str, ...]) -> object:
    codes: dict[str, list[float]] = {}
    for name, _sign, values in (text.rpartition("=") for text in texts):
        try:
            codes.setdefault(name or "*", []).extend(map(float, values.split(",")))
        except ValueError:
            raise click.BadParameter(
                f"{values!r} is not a list of numbers, such as -9,-8."
            ) from None
    return codes or None


_TASKS = {
    "What to fit": "target formula positive reference ignore categorical missing",
    "What to write": "out report as_json",
    "Weights and design": "weights sampling_weights class_weight offset cluster strata imputations",
    "Other targets and matched sets": "trials multiclass order link matched",
    "Errors and tests": "cov firth intervals tests confidence classical",
    "For a paper": "contrast by hypothesis curve crude per table figure label",
    "Curves, pairs and networks": "auto max_terms forbid_pairs interactions degree hidden restarts",
    "Scorecards and directions": "scorecard points odds double bins monotone special",
    "Penalties": "C l1_ratio one_standard_error",
    "Checking predictions": "holdout holdout_after threshold seed",
    "Reading the file": "sheet encoding separator decimal dates",
    "Size and solvers": "memory scheduler solver learning_rate max_iter",
}


class _ByTask(click.Command):
    """A command whose help has its flags under headings."""

    def format_options(self, ctx: click.Context, formatter: click.HelpFormatter) -> None:
        records = {flag.name: flag.get_help_record(ctx) for flag in self.params}
        for task, names in _TASKS.items():
            with formatter.section(task):
                formatter.write_dl([*filter(None, map(records.get, names.split()))])


@click.command(cls=_ByTask)
@click.argument("data")
@click.option("--target", metavar="COLUMN", help="The column to predict; ogive chooses terms.")
@click.option("--formula", metavar="FORMULA", help="Or name the terms: 'y ~ a + log(b) * c'.")
@click.option("--out", metavar="MODEL", help="Save the model as JSON.")
@click.option("--report", metavar="HTML", help="Write a page that explains the results.")
@click.option("--json", "as_json", is_flag=True, help="Print the results as one JSON object.")
@click.option("--positive", metavar="LABEL", help="The class whose odds are modelled.")
@click.option(
    "--reference",
    metavar="COLUMN=LEVEL",
    multiple=True,
    callback=_by_column,
    help="The level or class that the others are compared with.",
)
@click.option("--ignore", metavar="COLUMN", multiple=True, help="Leave a column out.")
@click.option("--categorical", metavar="COLUMN", multiple=True, help="Read a column as levels.")
@click.option(
    "--missing", type=click.Choice(["drop", "fill", "impute"]), help="What to do about gaps."
)
@click.option("--imputations", metavar="COLUMN", help="Pool the completed tables that it numbers.")
@click.option("--trials", metavar="COLUMN", help="The target counts successes among these.")
@click.option("--matched", metavar="COLUMN", help="Compare rows only within its sets.")
@click.option("--weights", metavar="COLUMN", help="How many observations each row counts.")
@click.option("--sampling-weights", metavar="COLUMN", help="Survey weights; sandwich errors.")
@click.option("--class-weight", multiple=True, callback=_class_weight, help="balanced, or LABEL=W.")
@click.option("--offset", metavar="COLUMN", help="Add a column to the log-odds.")
@click.option(
    "-C", "C", metavar="NUMBER|cv", callback=_strength, help="Add a penalty; smaller is stronger."
)
@click.option("--l1-ratio", type=float, metavar="R", help="The penalty's share of lasso, 0 to 1.")
@click.option(
    "--one-standard-error", is_flag=True, help="With cv, the strongest that does as well."
)
@click.option(
    "--multiclass", metavar="NAME", help="For 3 or more classes: softmax, ovr or ordinal."
)
@click.option("--link", metavar="NAME", help="The link function.  [default: logit]")
@click.option("--order", metavar="A,B,C", help="An ordinal target's classes, from the lowest up.")
@click.option("--threshold", type=float, metavar="P", help="Predict the positive class from P up.")
@click.option("--degree", type=int, metavar="N", help="Add powers and products of the numbers.")
@click.option(
    "--no-interactions", "interactions", flag_value=False, default=None, help="Add no products."
)
@click.option("--auto", is_flag=True, help="Find curves and pairs.")
@click.option("--max-terms", type=int, metavar="N", help="The most that --auto may add.")
@click.option("--forbid-pairs", metavar="A[:B]", multiple=True, help="Never join these columns.")
@click.option("--scorecard", is_flag=True, help="Give whole points to bins of each column.")
@click.option("--points", type=float, metavar="N", help="The score at --odds.  [default: 600]")
@click.option("--odds", type=float, metavar="N", help="Against the event.  [default: 50]")
@click.option("--double", type=float, metavar="N", help="Points to double them.  [default: 20]")
@click.option("--bins", metavar="FILE", help="Refit a card that --table wrote and you edited.")
@click.option(
    "--monotone",
    metavar="COLUMN=up|down",
    multiple=True,
    callback=_by_column,
    help="Which way the risk may go as it rises.",
)
@click.option(
    "--special",
    metavar="[COLUMN=]A,B",
    multiple=True,
    callback=_codes,
    help="Values that are codes, not quantities.",
)
@click.option("--hidden", metavar="16,8", callback=_sizes, help="Train such a network.")
@click.option("--restarts", type=int, metavar="N", help="How many starts a network tries.")
@click.option("--holdout", type=float, metavar="FRACTION", help="Set rows aside to test on.")
@click.option(
    "--holdout-after",
    metavar="COLUMN=VALUE",
    multiple=True,
    callback=_by_column,
    help="Or test on the later rows.",
)
@click.option("--seed", type=int, metavar="N", help="Fixes every random choice.  [default: 0]")
@click.option("--cov", type=click.Choice(["HC0", "HC1", "HC3"]), help="Sandwich errors.")
@click.option("--cluster", metavar="COLUMN", help="Allow for dependence within its groups.")
@click.option(
    "--strata", metavar="COLUMN", help="A survey's strata, within which it drew clusters."
)
@click.option("--firth/--no-firth", default=None, help="Firth's estimate.  [default: if separated]")
@click.option("--intervals", type=click.Choice(["wald", "profile"]), help="How to find the limits.")
@click.option("--tests", is_flag=True, help="Add a test of each term.")
@click.option("--confidence", type=float, metavar="LEVEL", default=0.95, help="Of every interval.")
@click.option("--classical", is_flag=True, help="R's and Stata's numbers, even if they mislead.")
@click.option(
    "--contrast", metavar="COLUMN[=A,B]", multiple=True, help="Compare standardised risks."
)
@click.option("--by", metavar="COLUMN", help="Make contrasts within each of its levels.")
@click.option("--hypothesis", metavar="'A = B'", multiple=True, help="Test equations in the terms.")
@click.option(
    "--curve", metavar="COLUMN[=X]", multiple=True, help="The odds ratio along it, against X."
)
@click.option("--crude", is_flag=True, help="Set crude odds ratios beside the adjusted.")
@click.option(
    "--per",
    metavar="COLUMN=STEP",
    multiple=True,
    callback=_steps,
    help="A number's step in that table.",
)
@click.option(
    "--table", metavar="FILE", help="Write it, or a card: .docx, .tex, .md, .html, .xlsx or .csv."
)
@click.option("--figure", metavar="FILE", help="Draw these results: .pdf, .svg or .png.")
@click.option(
    "--label",
    metavar="COLUMN=TEXT",
    multiple=True,
    callback=_by_column,
    help="What tables and figures call it.",
)
@click.option("--solver", metavar="NAME", help="auto, newton, lbfgs, bfgs, scg or gd.")
@click.option("--learning-rate", type=float, metavar="R", help="A fixed step for gd.")
@click.option("--max-iter", type=int, metavar="N", help="The most iterations to allow.")
@click.option("--scheduler", metavar="ADDRESS", help="Compute on a running Dask cluster.")
@reading_options
@reported
def fit(data: str, target: str | None, formula: str | None, as_json: bool, **flags: Any) -> None:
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
    if flags["by"] and not flags["contrast"]:
        raise click.UsageError("--by needs --contrast.")
    from ogive import analysis

    with showing_progress():
        given = {name: value for name, value in flags.items() if value not in (None, ())}
        result = analysis.fit(formula or target or "", data, **given)
    print_result(result, as_json)
    if flags["out"]:
        remark(f"Saved the model to {flags['out']}.")
    for name in ("report", "table", "figure"):
        if flags[name]:
            remark(f"Wrote the {name} to {flags[name]}.")
