"""`ogive demo`."""

from pathlib import Path

import click

from ogive.cli.common import print_text, remark, reported


@click.command()
@click.option(
    "--out",
    metavar="FOLDER",
    default="ogive-demo",
    show_default=True,
    type=Path,
    help="Where to put the picture.",
)
@reported
def demo(out: Path) -> None:
    """Show why a straight boundary fails on two circles and on XOR, and what mends it.

    \b
    Example:
      ogive demo --out pictures
    """
    from ogive.demo import run

    table, picture = run(out)
    print_text([f"{table}\n"])
    remark(f"Drew the boundaries in {picture}.")
