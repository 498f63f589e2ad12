"""How much memory and processor time this process may use.

A container or a batch job is limited by Linux's control groups, and not by the machine's size.
Their limits are read from the files of either version, 1 or 2.
"""

import math
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path
from typing import Final

from ogive._util.errors import InputError

#: A table in memory, with its design matrix and a fit's vectors, takes about this many times the
#: bytes of its values.
FIT_MEMORY_FACTOR: Final = 5
_ALWAYS_FITS: Final = 2**27  # bytes, for which free memory is not looked up
_USABLE_SHARE: Final = 0.8  # of the free memory
_MEMBERSHIP: Final = Path("/proc/self/cgroup")
_MOUNT: Final = Path("/sys/fs/cgroup")
# For each version: the limit, the use, and the part of the use that is cache and would be given up.
_MEMORY_FILES: Final = [
    ("memory.max", "memory.current", "inactive_file"),
    ("memory.limit_in_bytes", "memory.usage_in_bytes", "total_inactive_file"),
]
# For each version: the files that hold a quota of processor time, and its period.
_CPU_FILES: Final = [("cpu.max",), ("cpu.cfs_quota_us", "cpu.cfs_period_us")]
# A file is absent in the other version, and holds a word where there is no limit.
_NO_LIMIT: Final = (OSError, ValueError)


def free_memory() -> int:
    """The bytes that are available, within a container's limit if there is one."""
    import psutil

    return int(min(psutil.virtual_memory().available, spare_memory()))


def require_memory(size: int, what: str) -> None:
    """Raise InputError if `size` bytes are more than most of the free memory.

    `what` names the work that needs them, to start the message, as in "Sorting the predictions".
    """
    if size <= _ALWAYS_FITS:
        return
    free = free_memory()
    if size > _USABLE_SHARE * free:
        needed = size // 10**8 / 10 if size < 1e300 else math.inf  # an int can outgrow a float
        raise InputError(
            f"{what} would need {needed:,.1f} GB of memory, and {free / 1e9:,.1f} GB is free."
        )


def _groups(controller: str) -> Iterator[Path]:
    """The folders of this process's control group and of all above it, whose limits bind it too.

    A container may see its own group as the top one, so those that do not exist are passed over.
    """
    with suppress(OSError):
        for line in _MEMBERSHIP.read_text().splitlines():
            _, controllers, name = line.split(":", 2)
            if not controllers or controller in controllers.split(","):
                top = _MOUNT / controller if controllers else _MOUNT
                group = Path(name.lstrip("/"))
                yield from (top / folder for folder in (group, *group.parents))


def spare_memory() -> float:
    """The bytes that are left under the tightest control group's limit; infinite without one."""
    spare = math.inf
    for group in _groups("memory"):
        for limit, use, cache in _MEMORY_FILES:
            with suppress(*_NO_LIMIT):
                left = int((group / limit).read_text()) - int((group / use).read_text())
                statistics = dict(map(str.split, (group / "memory.stat").read_text().splitlines()))
                spare = min(spare, left + int(statistics.get(cache, 0)))
    return max(spare, 0)


def allowed_cores() -> float:
    """The tightest quota of processor time, in cores; infinite without one."""
    shares = []
    for group in _groups("cpu"):
        for names in _CPU_FILES:
            with suppress(*_NO_LIMIT):
                quota, period = " ".join((group / name).read_text() for name in names).split()
                shares.append(int(quota) / int(period))
    return min((share for share in shares if share > 0), default=math.inf)  # version 1 writes -1
