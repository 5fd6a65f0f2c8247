"""How many cores this process may keep busy."""

import functools
import math
import os
from collections.abc import Iterator
from pathlib import Path, PurePosixPath

_MEMBERSHIP = Path("/proc/self/cgroup")
_GROUPS = Path("/sys/fs/cgroup")


def usable_cores() -> int:
    """Return the cores that the affinity mask allows, or a container's quota, rounded up, if that is less."""
    allowed = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1
    return math.ceil(min(allowed, _quota(_MEMBERSHIP, _GROUPS)))


@functools.cache
def _quota(membership: Path, groups: Path) -> float:
    """Return the tightest limit, in cores, of the process's control groups and those above them."""
    return min(map(_limit, _folders(membership, groups)), default=math.inf)


def _folders(membership: Path, groups: Path) -> Iterator[Path]:
    for line in _read(membership).splitlines():
        controllers, _, group = line.partition(":")[2].partition(":")
        if not controllers or "cpu" in controllers.split(","):  # version 2 names none
            # A container may see its own group mounted at the top, whatever path it is told.
            path = PurePosixPath(group.lstrip("/"))
            for top in {groups / controllers, groups / "cpu"}:
                yield from (top / level for level in (path, *path.parents))


def _limit(folder: Path) -> float:
    text = _read(folder / "cpu.max") or " ".join(
        _read(folder / f"cpu.cfs_{name}_us") for name in ("quota", "period")
    )
    try:
        quota, period = map(int, text.split())
    except ValueError:  # no such files, or "max"
        return math.inf
    return quota / period if quota > 0 and period > 0 else math.inf


def _read(path: Path) -> str:
    try:
        return os.fsdecode(path.read_bytes())
    except OSError:
        return ""
