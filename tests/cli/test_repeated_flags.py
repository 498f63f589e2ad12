"""A flag that takes one value is refused when it is given twice."""

import click
import pytest
from click.testing import CliRunner

from ogive.cli import main

FLAGS = [
    (name, flag.opts[0])
    for name, command in main.commands.items()
    for flag in command.params
    if isinstance(flag, click.Option) and not (flag.multiple or flag.is_flag)
]


@pytest.mark.parametrize("name", sorted({name for name, _ in FLAGS}))
def test_every_such_flag_of_a_command(name):
    for flag in (flag for command, flag in FLAGS if command == name):
        result = CliRunner().invoke(main, [name, flag, "1", flag, "2"])
        assert result.exit_code == 2
        assert f"{flag} takes one value, and was given 2 times" in result.output


def test_a_value_that_looks_like_the_flag_is_no_repeat():
    result = CliRunner().invoke(main, ["fit", "absent.csv", "--target", "--target"])
    assert "takes one value" not in result.output
