"""How the commands talk to the terminal: results, notes, progress, errors and exit statuses.

Results go to standard output, and everything else to standard error. The exit status is 2 for
refused input, 1 for a failed fit or write, and 128 plus the signal's number after an interruption.
A reader that closes the pipe early, as `head` does, is not an error.
"""

import atexit
import errno
import functools
import gc
import os
import shutil
import signal
import sys
import time
import warnings
from collections import Counter
from collections.abc import Callable, Iterable, Iterator
from contextlib import ExitStack, contextmanager
from contextvars import copy_context
from typing import Any, Final

import click

from ogive._util import progress
from ogive._util.errors import (
    DataWarning,
    FitError,
    InputError,
    OutputError,
    spell_options,
    spelled,
)
from ogive.api.options.declaration import flag_for
from ogive.report.formatting import printable

Command = Callable[..., None]

#: Work that ends sooner than this shows no progress, which would only flicker.
_PROGRESS_DELAY_SECONDS: Final = 0.5


def print_note(text: object) -> None:
    """Print a note, warning or error on standard error, with any options spelled as flags."""
    _show_progress("")
    click.echo(printable(spelled(str(text))), err=True)


def print_bytes(content: bytes) -> None:
    """Write all the bytes to standard output.

    Raises BrokenPipeError if the reader has left, and OutputError for any other failure.
    """
    if sys.stdout is None:
        raise OutputError("Cannot write the results: standard output is closed.")
    try:
        rest = memoryview(content)
        while rest:  # an unbuffered stream may take only a part
            rest = rest[sys.stdout.buffer.write(rest) :]
        sys.stdout.buffer.flush()
    except OSError as error:
        _abandon_output()
        if _has_reader_left(error):
            raise BrokenPipeError from error
        raise OutputError(f"Cannot write all the results: {error.strerror}.") from error


def _has_reader_left(error: OSError) -> bool:
    """Whether a write failed on a closed pipe, which Windows reports as an invalid argument."""
    return isinstance(error, BrokenPipeError) or (os.name == "nt" and error.errno == errno.EINVAL)


def _abandon_output() -> None:
    """Point standard output at the null device, so that its buffer cannot fail again at exit."""
    os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())


class CommandGroup(click.Group):
    """The `ogive` command's group. It refuses repeated flags, and spells options as flags."""

    def resolve_command(
        self, ctx: click.Context, args: list[str]
    ) -> tuple[str | None, click.Command | None, list[str]]:
        """Refuse a flag of one value that is given twice, of which click would keep the last."""
        name, command, arguments = super().resolve_command(ctx, args)
        if command is not None and not ctx.resilient_parsing:
            context = click.Context(command, ctx, name, resilient_parsing=True)
            _, _, flags_given = command.make_parser(context).parse_args(list(arguments))
            for flag, count in Counter(flags_given).items():
                takes_one = isinstance(flag, click.Option) and not (flag.multiple or flag.is_flag)
                if takes_one and count > 1:
                    message = f"{flag.opts[0]} takes one value, and was given {count} times."
                    raise click.UsageError(message, context)
        return name, command, arguments

    def main(self, *arguments: Any, **settings: Any) -> Any:
        """Run a command, and report a full disk even where click itself prints, as for the help."""
        # In a copy of the context, so that messages name options as flags only during this run.
        context = copy_context()
        context.run(spell_options, _as_flag)
        settings.setdefault("windows_expand_args", False)  # a glob is one table, read by ogive
        if os.name == "nt":  # whose shells leave ~ as it is
            homes = ("~/", "~\\")
            sys.argv[:] = [
                os.path.expanduser(word) if word.startswith(homes) else word for word in sys.argv
            ]
        try:
            return context.run(super().main, *arguments, **settings)
        except OSError as error:
            if _has_reader_left(error):
                _abandon_output()
                sys.exit(0)
            if error.errno not in (errno.ENOSPC, errno.EFBIG, errno.EDQUOT):
                raise
            _abandon_output()
            print_note(f"Error: Cannot write: {error.strerror}.")
            sys.exit(1)


def is_terminal() -> bool:
    """Whether a person is reading standard output."""
    return sys.stdout is not None and sys.stdout.isatty()


def print_text(blocks: Iterable[str]) -> None:
    """Print results as they are, in UTF-8. A terminal gets control characters spelled out."""
    for text in blocks:
        if is_terminal():
            shown = "\n".join(map(printable, text.split("\n")))
            print_bytes(shown.encode(sys.stdout.encoding, "backslashreplace"))
        else:
            print_bytes(text.encode(errors="backslashreplace"))


def print_result(result: Any, as_json: bool) -> None:
    """Print an `Analysis` or `Evaluation`: its summary, or JSON with null for NaN and infinity."""
    import msgspec

    if as_json:
        print_bytes(msgspec.json.format(msgspec.json.encode(result.as_dict()), indent=2) + b"\n")
    else:
        print_text([f"{result}\n"])


def _as_flag(keyword: str, value: str | None) -> str:
    """Spell an option for a message as the command line does: ``C='cv'`` becomes ``-C cv``.

    `value` is the `repr` of the option's value, or None to name the option alone.
    """
    flag = flag_for(keyword, state=value != "False")
    if value in (None, "True", "False"):
        return flag
    word = str(value).strip("'")
    return f"{flag} {word if word.isalnum() else value}"


def reports_errors(command: Command) -> Command:
    """Decorate a command: errors become messages and exit statuses, and warnings become notes."""

    @functools.wraps(command)
    def run(**arguments: Any) -> None:
        from ogive.numerics.kernels.jit import on_compile

        compiling_note = (
            "Compiling kernels for this machine. It takes a few seconds, and is cached."
        )
        try:
            with (
                _exiting_on_signals(),
                warnings.catch_warnings(),
                on_compile(lambda: print_note(compiling_note)),
            ):
                warnings.simplefilter("always", DataWarning)
                warnings.showwarning = lambda message, *_, **__: print_note(message)
                command(**arguments)
        except (InputError, FitError, OutputError) as error:
            print_note(f"Error: {error}")
            sys.exit(2 if isinstance(error, InputError) else 1)
        except MemoryError as error:
            print_note(f"Error: Out of memory. {error}")
            sys.exit(1)
        except BrokenPipeError:
            pass  # the reader has all that it wants, as `head` does
        except KeyboardInterrupt:
            print_note("Interrupted.")
            sys.exit(128 + signal.SIGINT)

    return run


@contextmanager
def _exiting_on_signals() -> Iterator[None]:
    """Let SIGTERM and SIGHUP unwind the stack, as Ctrl-C does, so that no scratch file is left."""

    def end(number: int, _: object) -> None:
        sys.exit(128 + number)

    with ExitStack() as stack:
        for name in ("SIGTERM", "SIGHUP"):
            number = getattr(signal, name, None)
            if number and signal.getsignal(number) == signal.SIG_DFL:  # nohup's choice stands
                previous = signal.signal(number, end)
                stack.callback(signal.signal, number, previous)
        yield


@contextmanager
def importing_library() -> Iterator[None]:
    """Keep the garbage collector away from the libraries' objects, which last as long as we do.

    Searching them, as they are imported and again at exit, would take a fifth of a small command's
    time. The collector is left alone in a program that had loaded NumPy before it ran a command.
    """
    if "numpy" in sys.modules:
        yield
        return
    gc.disable()
    try:
        yield
    finally:
        gc.freeze()
        gc.enable()
        atexit.register(gc.freeze)


@contextmanager
def showing_progress() -> Iterator[None]:
    """On a terminal, show a line of progress once the work has taken half a second."""
    begun = time.monotonic()

    def show(text: str) -> None:
        if time.monotonic() - begun > _PROGRESS_DELAY_SECONDS:
            _show_progress(text)

    try:
        with progress.reporting_to(show):
            yield
    finally:
        _show_progress("")


def _show_progress(text: str) -> None:
    """Write over the terminal's current line."""
    if sys.stderr and sys.stderr.isatty() and os.environ.get("TERM") != "dumb":
        line = printable(text)[: shutil.get_terminal_size().columns - 1]
        click.echo(f"\r\x1b[K{line}", err=True, nl=False)
