import pytest
from click.testing import CliRunner

from ogive.cli import main
from ogive.tables.formats.reader import read_table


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
