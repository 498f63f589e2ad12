"""A container's limits, read from made-up control groups."""

import math
import os

import pytest

from ogive._util import limits
from ogive.numerics.kernels.threads import usable_cores

V2 = {"memory.max": "1000", "memory.current": "700", "memory.stat": "anon 5\ninactive_file 200"}
V1 = {
    "memory.limit_in_bytes": "1000",
    "memory.usage_in_bytes": "700",
    "memory.stat": "inactive_file 1\ntotal_inactive_file 200",
}
V1_LINES = "5:memory:/jobs/7\n3:cpu,cpuacct:/jobs/7\n0::/"


@pytest.fixture
def groups(tmp_path, monkeypatch):
    def make(membership, folders):
        (tmp_path / "cgroup").write_text(membership)
        for folder, files in folders.items():
            (tmp_path / "mount" / folder).mkdir(parents=True, exist_ok=True)
            for name, text in files.items():
                (tmp_path / "mount" / folder / name).write_text(text + "\n")

    monkeypatch.setattr(limits, "_MEMBERSHIP", tmp_path / "cgroup")
    monkeypatch.setattr(limits, "_MOUNT", tmp_path / "mount")
    usable_cores.cache_clear()
    yield make
    usable_cores.cache_clear()


@pytest.mark.parametrize(
    ("membership", "folders"),
    [
        ("0::/", {"": V2}),
        ("0::/jobs/7", {"jobs": V2, "jobs/7": V2 | {"memory.max": "max"}}),
        ("0::/jobs/7", {"jobs": V2 | {"memory.max": "9000"}, "jobs/7": V2}),
        (V1_LINES, {"memory/jobs/7": V1}),
        (V1_LINES, {"memory": V1}),
    ],
    ids=["own", "parent's", "tightest", "version 1", "version 1 in a container"],
)
def test_free_memory_is_within_the_limit_and_counts_cache_as_free(groups, membership, folders):
    groups(membership, folders)
    assert limits.free_memory() == 1000 - 700 + 200


@pytest.mark.parametrize(
    ("membership", "folders", "cores"),
    [
        ("0::/", {"": {"cpu.max": "50000 100000"}}, 0.5),
        ("0::/a", {"": {"cpu.max": "150000 100000"}, "a": {"cpu.max": "max 100000"}}, 1.5),
        (V1_LINES, {"cpu": {"cpu.cfs_quota_us": "100000", "cpu.cfs_period_us": "100000"}}, 1),
        (V1_LINES, {"cpu": {"cpu.cfs_quota_us": "-1", "cpu.cfs_period_us": "100000"}}, math.inf),
    ],
)
def test_threads_stay_within_the_quota(groups, monkeypatch, membership, folders, cores):
    monkeypatch.setattr(os, "sched_getaffinity", lambda _: range(32), raising=False)
    for name in ("NUMBA_NUM_THREADS", "OMP_NUM_THREADS"):
        monkeypatch.delenv(name, raising=False)
    groups(membership, folders)
    assert limits.allowed_cores() == cores
    assert usable_cores() == {0.5: 1, 1: 1, 1.5: 2, math.inf: 32}[cores]


def test_without_control_groups_there_is_no_limit(groups):
    assert (limits.spare_memory(), limits.allowed_cores()) == (math.inf, math.inf)
