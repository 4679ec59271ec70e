"""Threads. The heavy work (zlib, OpenCV, NumPy, the runtimes) releases the interpreter lock."""

import math
import os
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import Executor, Future
from contextlib import suppress
from pathlib import Path

CGROUPS, OWN_CGROUPS = Path("/sys/fs/cgroup"), Path("/proc/self/cgroup")


def cores() -> int:
    """How many threads any pool may keep busy.

    That is the cores which this process may use, within its container's quota, shared among a
    machine's torchrun ranks, and no more than `OMP_NUM_THREADS`.
    """
    allowed = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count()
    count = min([allowed or 1, *_cpu_quotas()]) // int(os.environ.get("LOCAL_WORLD_SIZE", 1))
    wanted = os.environ.get("OMP_NUM_THREADS", "").split(",")[0].strip()
    if wanted.isdecimal() and int(wanted) > 0:
        count = min(count, int(wanted))
    return max(1, count)


def _cpu_quotas() -> Iterator[int]:
    """In cores, the quota of this process's cgroup and of each one above it."""
    memberships = OWN_CGROUPS.read_text().splitlines() if OWN_CGROUPS.exists() else []
    for membership in memberships:
        _, controllers, group = membership.split(":", 2)
        if not controllers:  # cgroup v2
            root, names = CGROUPS, ["cpu.max"]
        elif "cpu" in controllers.split(","):
            root, names = CGROUPS / "cpu", ["cpu.cfs_quota_us", "cpu.cfs_period_us"]
        else:
            continue
        own = Path(group.lstrip("/"))
        for folder in (own, *own.parents):
            # A missing file, "max" and -1 all mean that there is no quota.
            with suppress(OSError, ValueError):
                text = " ".join((root / folder / name).read_text() for name in names)
                quota, period = map(int, text.split())
                if quota > 0:
                    yield math.ceil(quota / period)


def rank_and_world() -> tuple[int, int]:
    """This process's number under torchrun, and how many there are."""
    return int(os.environ.get("RANK", 0)), int(os.environ.get("WORLD_SIZE", 1))


def ordered_map[Item, Result](
    pool: Executor, work: Callable[[Item], Result], items: Iterable[Item], ahead: int
) -> Iterator[Result]:
    """Like `pool.map`, but only `ahead` results wait at a time, so memory stays flat."""
    pending: deque[Future[Result]] = deque()
    for item in items:
        pending.append(pool.submit(work, item))
        if len(pending) > ahead:
            yield pending.popleft().result()
    while pending:
        yield pending.popleft().result()
