"""What a plain install does, and what it says of each extra that it lacks."""

import json
import re
import subprocess
import sys
import tomllib
from pathlib import Path

import pytest

from ogive._util.extras import EXTRAS

ROOT = Path(__file__).parents[1]
PROJECT = tomllib.loads((ROOT / "pyproject.toml").read_text())["project"]


def names(requirements):
    return {re.match(r"'?([\w-]+)", requirement)[1] for requirement in requirements}


def test_each_message_installs_its_extra_and_all_has_every_extra():
    declared = PROJECT["optional-dependencies"]
    for extra in EXTRAS.values():
        assert names(extra.requirements.split()) == names(declared[extra.name])
        assert not names(declared[extra.name]) & names(PROJECT["dependencies"])
    every = ",".join(sorted(extra.name for extra in EXTRAS.values()))
    assert declared["all"] == [f"ogive[{every}]"]


@pytest.fixture(scope="module")
def refusals(tmp_path_factory):
    """Run plain_install.py with the optional libraries hidden."""
    script = ROOT / "tests" / "plain_install.py"
    folder = tmp_path_factory.mktemp("plain")
    done = subprocess.run([sys.executable, script], cwd=folder, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    return json.loads(done.stdout)


@pytest.mark.parametrize("extra", EXTRAS.values(), ids=EXTRAS)
def test_a_missing_extra_is_named(refusals, extra):
    assert refusals[extra.name]
    for message in refusals[extra.name]:
        assert f"ogive[{extra.name}]" in message
        assert f"pip install {extra.requirements}" in message
