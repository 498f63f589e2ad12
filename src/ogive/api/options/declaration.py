"""What is declared of each option."""

from collections.abc import Iterator, Mapping
from dataclasses import KW_ONLY, dataclass, field, replace
from typing import Any, Literal, NamedTuple, get_args, get_origin

from ogive._util.checks import require_choice
from ogive._util.errors import option
from ogive.api.options.rules import Rules, Setting
from ogive.api.options.values import CHOICE, SWITCH, Value


class Task(NamedTuple):
    """A group of options: its word in ``ogive fit --help WORD``, its heading, and its page."""

    word: str
    title: str
    page: str


@dataclass(frozen=True, eq=False)
class Option:
    """One row of the table of options.

    Attributes
    ----------
    task, value
        The group that it is listed in, and the kind of value that it takes.
    summary, details
        A line for the command's help, and what the docstring and the manual add to that.
    rules, rules_at
        How it bears on other options: at any value but its default, and at particular values.
    neutral
        A value that asks for nothing, as the default does.
    name, hint, default
        Those of its field in `Options`, which `for_field` fills in.
    """

    task: Task
    value: Value
    summary: str
    details: str = ""
    _: KW_ONLY
    rules: Rules = field(default_factory=Rules)
    rules_at: Mapping[Any, Rules] = field(default_factory=dict)
    neutral: object = None
    name: str = ""
    hint: Any = None
    default: Any = None

    def for_field(self, name: str, hint: Any, default: Any) -> "Option":
        """The same declaration, with its field's name, type and default."""
        return replace(self, name=name, hint=hint, default=default)

    @property
    def choices(self) -> tuple[str, ...]:
        """The words in its type's `Literal`."""
        literals = [
            part for part in (self.hint, *get_args(self.hint)) if get_origin(part) is Literal
        ]
        return tuple(word for literal in literals for word in get_args(literal))

    @property
    def has_closed_choices(self) -> bool:
        """Whether `choices` are all its values. With `str` in its type, a registry decides."""
        return self.value is CHOICE and str not in get_args(self.hint)

    @property
    def flags(self) -> list[str]:
        """How the command line spells it. A switch has a flag for each state but its default."""
        if self.value is not SWITCH:
            return [flag_for(self.name)]
        return [flag_for(self.name, state) for state in (True, False) if state is not self.default]

    @property
    def metavar(self) -> str:
        """What stands for its value after the flag."""
        return "|".join(self.choices) if self.value is CHOICE else self.value.metavar

    def check(self, value: Any) -> None:
        """Raise InputError if a value is not of its kind."""
        if self.has_closed_choices:
            require_choice(option(self.name), value, self.choices)
        elif self.value.check is not None:
            self.value.check(option(self.name), value)

    def requests(self, value: Any) -> Iterator[tuple[Setting, Rules]]:
        """What a value asks for: the option as such, and the option at that value."""
        if value is None or (
            isinstance(value, str | int | float) and value in (self.default, self.neutral)
        ):
            return
        yield Setting(self.name), self.rules
        if isinstance(value, str | bool):
            yield Setting(self.name, value), self.rules_at.get(value, Rules())


def flag_for(name: str, state: bool = True) -> str:
    """A keyword as a flag: ``--l1-ratio``, ``-C``, or ``--no-firth`` for a `state` of False."""
    word = name.replace("_", "-")
    if not state:
        return f"--no-{word}"
    return f"-{word}" if len(word) == 1 else f"--{word}"
