"""How much memory this process may use."""

import sys
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path, PurePosixPath

import psutil

_OWN_GROUPS, _GROUPS = Path("/proc/self/cgroup"), Path("/sys/fs/cgroup")


def usable_memory() -> int:
    """In bytes: the least of the machine's memory, a container's or a job's limit, and what `ulimit` leaves."""
    return min([psutil.virtual_memory().total, *_limits_of_groups(), *_room_under_ulimit()])


def gigabytes(size: float) -> str:
    return f"{size / 1e9:,.{0 if size >= 1e10 else 1}f} GB"


def _limits_of_groups() -> Iterator[int]:
    """Of Linux's control groups, in version 1 or 2. A group is also bound by those above it."""
    for line in _OWN_GROUPS.read_text().splitlines() if _OWN_GROUPS.exists() else ():
        _, controllers, name = line.split(":", 2)
        if not controllers:
            root, file = _GROUPS, "memory.max"
        elif "memory" in controllers.split(","):
            root, file = _GROUPS / "memory", "memory.limit_in_bytes"
        else:
            continue
        own = PurePosixPath(name.lstrip("/"))
        for group in (own, *own.parents):
            with suppress(OSError, ValueError):  # a container hides some groups, and "max" is no limit
                yield int((root / group / file).read_text())


def _room_under_ulimit() -> Iterator[int]:
    """These limits count all that is mapped, of which torch's libraries alone may take gigabytes."""
    if sys.platform == "linux":
        process = psutil.Process()
        mapped = process.memory_info()
        for kind, used in ((psutil.RLIMIT_AS, mapped.vms), (psutil.RLIMIT_DATA, mapped.data)):
            if (limit := process.rlimit(kind)[0]) != psutil.RLIM_INFINITY:
                yield max(limit - used, 0)
