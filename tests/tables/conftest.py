import pytest

from ogive.tables import read_table


@pytest.fixture
def read(tmp_path):
    """Save text or bytes as a file and read it."""

    def read(content, name="data.csv", **options):
        path = tmp_path / name
        path.write_bytes(content.encode() if isinstance(content, str) else content)
        return read_table(path, **options)

    return read


@pytest.fixture
def written(read):
    """A tab-separated file whose column "x" has these cells."""

    def written(cells, **options):
        return read("n\tx\n" + "".join(f"1\t{cell}\n" for cell in cells), **options)

    return written
