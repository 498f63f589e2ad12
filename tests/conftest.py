import pytest
from click.testing import CliRunner

from ogive.cli import main


@pytest.fixture
def cli(tmp_path, monkeypatch):
    """Run `ogive` in an empty folder, and require the exit status."""
    monkeypatch.chdir(tmp_path)

    def run(*arguments, status=0, input=None):
        result = CliRunner().invoke(main, map(str, arguments), input, catch_exceptions=False)
        assert result.exit_code == status, result.output
        return result

    return run
