"""Flags and help that come from the table of options."""

from collections.abc import Callable, Iterable
from functools import cached_property, partial
from typing import Any

import click

from ogive.api.options.declaration import SWITCH, Option, Task
from ogive.api.options.table import OPTIONS, OUTPUT, READING, TASKS, TERMS

Command = Callable[..., None]


def flags(*names: str) -> Callable[[Command], Command]:
    """Give a command the flags of some options. One that is not given arrives as None."""

    def decorate(command: Command) -> Command:
        for name in reversed(names):
            command = _flag(OPTIONS[name])(command)
        return command

    return decorate


#: The flags that say how to read DATA.
reading_flags = flags(*(declared.name for declared in TASKS[READING]), "memory")


def given(arguments: dict[str, Any]) -> dict[str, Any]:
    """Those of a command's arguments that the user gave."""
    return {name: value for name, value in arguments.items() if value is not None}


def _flag(declared: Option) -> Callable[[Command], Command]:
    value = declared.value
    settings: dict[str, Any] = {"default": None, "help": declared.summary}
    if value is SWITCH:
        if declared.default is not None:  # one flag, for the other state
            settings["flag_value"] = not declared.default
    else:
        settings["type"] = (
            click.Choice(declared.choices) if declared.has_closed_choices else value.word_type
        )
        settings["metavar"] = declared.metavar
        settings["multiple"] = value.repeats
        settings["callback"] = partial(_parsed, value.parse)
        if declared.default is not None:
            settings["help"] += f"  [default: {declared.default}]"
    return click.option("/".join(declared.flags), declared.name, **settings)


def _parsed(
    parse: Callable[[Any], Any] | None, _: click.Context, __: click.Parameter, words: Any
) -> Any:
    if words is None or words == ():
        return None
    try:
        return words if parse is None else parse(words)
    except ValueError as error:
        raise click.BadParameter(str(error)) from None


class TaskHelpCommand(click.Command):
    """A command whose help fits one screen, and shows the other flags a task at a time."""

    #: The tasks of the flags that only the command has.
    own_flags: tuple[tuple[Task, str], ...] = (
        (TERMS, "target"),
        (TERMS, "formula"),
        (OUTPUT, "as_json"),
    )

    def get_help_option(self, ctx: click.Context) -> click.Option:
        return self._help_flag

    @cached_property
    def _help_flag(self) -> click.Option:
        """One that may be followed by a task. click needs the same object each time it asks."""
        return click.Option(
            ["-h", "--help"],
            is_flag=False,
            flag_value="",
            is_eager=True,
            expose_value=False,
            callback=self._show_help,
        )

    def _show_help(self, context: click.Context, _: click.Parameter, word: str | None) -> None:
        if word is None or context.resilient_parsing:
            return
        formatter = context.make_formatter()
        if tasks := [task for task in TASKS if word in (task.word, "all")]:
            self._write_flags(context, formatter, tasks)
        else:
            self.format_help(context, formatter)
        click.echo(formatter.getvalue().strip("\n"))
        context.exit()

    def format_options(self, ctx: click.Context, formatter: click.HelpFormatter) -> None:
        self._write_flags(ctx, formatter, [TERMS, OUTPUT])
        with formatter.section(f"More flags, by `{ctx.command_path} --help TASK` or `--help all`"):
            formatter.write_dl([(t.word, t.title) for t in TASKS if t not in (TERMS, OUTPUT)])

    def _write_flags(
        self, context: click.Context, formatter: click.HelpFormatter, tasks: Iterable[Task]
    ) -> None:
        records = {flag.name: flag.get_help_record(context) for flag in self.params}
        for task in tasks:
            names = [name for its_task, name in self.own_flags if its_task is task]
            names += [declared.name for declared in TASKS[task]]
            with formatter.section(task.title):
                formatter.write_dl([record for name in names if (record := records[name])])
