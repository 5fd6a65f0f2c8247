"""Refuse what cannot fit in memory, before the system has to."""

import math
import os
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

_SURELY_FITS = 2**24  # bytes
_CONTAINER_LIMITS = ("/sys/fs/cgroup/memory.max", "/sys/fs/cgroup/memory/memory.limit_in_bytes")


def size_text(size: float) -> str:
    """Return a number of bytes as people write it."""
    for unit in ("B", "kB", "MB", "GB", "TB"):
        if size < 999.5:
            return f"{size:.3g} {unit}"
        size /= 1000
    return f"{size:,.1f} PB"


def available_memory() -> float:
    """Return the most bytes that this process can hope to get."""
    limits = [2.0**62]
    with suppress(AttributeError, ValueError, OSError):
        limits.append(os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGE_SIZE"))
    with suppress(OSError, IndexError):
        limits.append(1024 * int(Path("/proc/meminfo").read_text().partition("MemAvailable:")[2].split()[0]))
    for file in _CONTAINER_LIMITS:
        with suppress(OSError, ValueError):
            limits.append(int(Path(file).read_text()))
    return min(limit for limit in limits if limit > 0)


def require_memory(size: int, what: str, remedies: str) -> None:
    """Unless `size` bytes can be had, raise a MemoryError that says what to do instead."""
    available = available_memory() if size > _SURELY_FITS else math.inf
    if size > available:
        raise MemoryError(
            f"{what} would take {size_text(size)}, and {size_text(available)} of memory is available. "
            + remedies
        )


@contextmanager
def allocating(size: int, what: str, remedies: str) -> Iterator[None]:
    """Like `require_memory`, for a block that takes the bytes, which the system may still refuse."""
    require_memory(size, what, remedies)
    try:
        yield
    except MemoryError:
        raise MemoryError(
            f"{what} would take {size_text(size)}, which the system refused. {remedies}"
        ) from None
