"""What the commands share: reading flags, remarks, progress and exit statuses."""

import functools
import os
import sys
import time
import warnings
from collections.abc import Callable, Iterable, Iterator
from contextlib import ExitStack, contextmanager
from typing import Any

import click

from ogive import progress
from ogive.errors import DataWarning, FitError, InputError
from ogive.report.layout import printable

Command = Callable[..., None]


def reading_options(command: Command) -> Command:
    """Add the flags that say how to read DATA."""
    options = [
        click.option("--sheet", metavar="NAME", help="The workbook's sheet to read."),
        click.option("--encoding", metavar="NAME", help="The text's encoding, such as cp1252."),
        click.option("--separator", metavar="CHAR", help="What separates the cells."),
        click.option("--decimal", type=click.Choice([".", ","]), help="The decimal mark."),
        click.option("--dates", type=click.Choice(["dmy", "mdy"]), help="Day or month first."),
        click.option("--memory", metavar="SIZE", help="Stream a table that would need more."),
    ]
    return functools.reduce(lambda inner, option: option(inner), reversed(options), command)


def remark(text: object) -> None:
    """Tell the user something that is not a result."""
    click.echo(printable(str(text)), err=True)


def print_text(blocks: Iterable[str]) -> None:
    """Print results as they are, in UTF-8. A terminal gets control characters spelled out."""
    for text in blocks:
        if sys.stdout.isatty():
            click.echo("\n".join(map(printable, text.split("\n"))), nl=False)
        else:
            click.echo(text.encode(), nl=False)


def print_json(content: Any) -> None:
    """Print one JSON object, with null for what is not finite."""
    import msgspec

    click.echo(msgspec.json.format(msgspec.json.encode(content), indent=2))


def reported(command: Command) -> Command:
    """Turn ogive's errors into messages and exit statuses, and its warnings into remarks."""

    @functools.wraps(command)
    def run(**arguments: Any) -> None:
        from ogive.kernels.jit import on_compile

        sys.stdout.reconfigure(errors="backslashreplace")  # type: ignore[union-attr]
        notice = "Compiling kernels for this machine. It takes a few seconds, and is cached."
        try:
            with warnings.catch_warnings(), on_compile(lambda: remark(notice)):
                warnings.simplefilter("always", DataWarning)
                warnings.showwarning = lambda message, *_, **__: remark(message)
                command(**arguments)
        except (InputError, FitError, MemoryError) as error:
            remark(f"Error: {'Out of memory. ' * isinstance(error, MemoryError)}{error}")
            sys.exit(2 if isinstance(error, InputError) else 1)
        except BrokenPipeError:
            # The reader has all it wants. What is still buffered must not fail again at exit.
            os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        except KeyboardInterrupt:
            remark("Interrupted.")
            sys.exit(130)

    return run


@contextmanager
def showing_progress() -> Iterator[None]:
    """On a terminal, show a line of progress once the work has taken half a second."""
    begun = time.monotonic()
    with ExitStack() as stack:

        @functools.cache
        def status() -> Any:
            from rich.console import Console

            return stack.enter_context(Console(stderr=True).status(""))

        def show(text: str) -> None:
            if time.monotonic() - begun > 0.5:
                from rich.text import Text

                status().update(Text(printable(text)))

        with progress.reporting_to(show if sys.stderr.isatty() else None):
            yield
