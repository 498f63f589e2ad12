"""`ogive demo`."""

from pathlib import Path

import click

from ogive.cli.common import print_text, remark, reported


@click.command()
@click.option(
    "--out", metavar="FOLDER", default="ogive-demo", help="For the page.", show_default=True
)
@reported
def demo(out: str) -> None:
    """Show why a straight boundary fails on two circles and on XOR, and what mends it.

    \b
    Example:
      ogive demo --out pictures
    """
    from ogive.cli.demonstration import run

    table, page = run(Path(out))
    print_text([f"{table}\n"])
    remark(f"Drew the boundaries in {page}.")
