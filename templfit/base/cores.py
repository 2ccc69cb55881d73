"""How many cores there are to use. loky knows too, but takes longer to import than most fits take to run."""

import math
import os
import sys
from contextlib import suppress
from functools import cache
from pathlib import Path

_CONTROL_GROUP = Path("/sys/fs/cgroup")
# For versions 2 and 1 of Linux's control groups: the files that hold a quota of CPU time, and then its period.
_QUOTA_FILES = (("cpu.max",), ("cpu/cpu.cfs_quota_us", "cpu/cpu.cfs_period_us"))


def paid_cores(control_group: Path) -> int | None:
    """Those that the CPU quota of a container pays for; None without one."""
    for names in _QUOTA_FILES:
        with suppress(OSError, ValueError):  # No limit is written as "max", or as -1.
            quota, period = (int(word) for name in names for word in (control_group / name).read_text().split())
            if quota > 0 and period > 0:
                return math.ceil(quota / period)
    return None


@cache
def usable_cores() -> int:
    """Those that this process may run on, and that are paid for."""
    if sys.platform != "linux":
        return os.cpu_count() or 1
    allowed = len(os.sched_getaffinity(0))
    return min(allowed, paid_cores(_CONTROL_GROUP) or allowed)
