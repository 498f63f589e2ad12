"""Tasks that share their passes get what they would alone."""

import threading
from functools import partial
from itertools import count

import pytest

from ogive.numerics.chunks import Streamed
from ogive.numerics.shared_passes import in_shared_passes

ROWS = [[1, 2], [3], [4, 5, 6]]


def chunks():
    return Streamed(lambda: (chunk for chunk in ROWS), 2, count(1))


def power_sums(n_passes, chunks):
    return [chunks.reduce(lambda rows, k=k: sum(x**k for x in rows)) for k in range(n_passes)]


def test_the_longest_task_sets_the_number_of_passes():
    tasks = [
        *(partial(power_sums, n_passes) for n_passes in (2, 0, 3)),
        lambda chunks: chunks.map(lambda rows: rows if len(rows) > 1 else None).reduce(min, max),
        lambda chunks: chunks.reduce(lambda rows: None),
    ]
    shared = chunks()
    assert in_shared_passes(shared, tasks) == [[6, 21], [], [6, 21, 91], 4, None]
    assert next(shared.passes) == 4


@pytest.mark.parametrize("error", [ValueError, KeyboardInterrupt])
@pytest.mark.parametrize("is_in_a_pass", [True, False])
def test_an_error_ends_every_task(error, is_in_a_pass):
    def fail(_):
        raise error

    def failing(chunks):
        return chunks.reduce(fail) if is_in_a_pass else fail(chunks.reduce(sum))

    with pytest.raises(error):
        in_shared_passes(chunks(), [partial(power_sums, 9), failing, partial(power_sums, 9)])
    assert not [thread for thread in threading.enumerate() if "ogive-tasks" in thread.name]
