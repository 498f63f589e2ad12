from collections import defaultdict

import pytest
from click.testing import CliRunner

from ogive.cli import main
from ogive.tables.formats.reader import read_table


def pytest_addoption(parser):
    parser.addoption(
        "--quick", action="store_true", help="of a slow test, run only the first of several cases"
    )


def pytest_collection_modifyitems(config, items):
    """Under --quick, a slow test runs its first case if it has several, and otherwise none."""
    if not config.getoption("quick"):
        return
    cases = defaultdict(list)
    for item in items:
        if item.get_closest_marker("slow"):
            cases[item.parent, item.originalname].append(item)
    left_out = {item for each in cases.values() for item in (each[1:] or each)}
    config.hook.pytest_deselected(items=list(left_out))
    items[:] = [item for item in items if item not in left_out]


@pytest.fixture
def cli(tmp_path, monkeypatch):
    """Run `ogive` in an empty folder, and require the exit status."""
    monkeypatch.chdir(tmp_path)

    def run(*arguments, status=0, input=None):
        result = CliRunner().invoke(main, map(str, arguments), input, catch_exceptions=False)
        assert result.exit_code == status, result.output
        return result

    return run


@pytest.fixture
def read(tmp_path):
    """Save text or bytes as a file and read it."""

    def read(content, name="data.csv", **options):
        path = tmp_path / name
        path.write_bytes(content.encode() if isinstance(content, str) else content)
        return read_table(path, **options)

    return read
