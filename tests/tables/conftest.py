import pytest


@pytest.fixture
def written(read):
    """A tab-separated file whose column "x" has these cells."""

    def written(cells, **options):
        return read("n\tx\n" + "".join(f"1\t{cell}\n" for cell in cells), **options)

    return written
