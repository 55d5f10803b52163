"""Whether a run's buffers will fit. They fill slowly, so the system would say so only hours in."""

from collections.abc import Iterator, Mapping
from contextlib import suppress
from pathlib import Path

import psutil

from plasticine.errors import require

MEMBERSHIP = Path("/proc/self/cgroup")
CGROUPS = Path("/sys/fs/cgroup")
LIMIT_FILES = {"": "memory.max", "memory": "memory.limit_in_bytes"}
"""By controller: version 2 of control groups names none."""


def require_memory(needs: Mapping[str, int], ranks_here: int) -> None:
    total, available = ranks_here * sum(needs.values()), available_memory()
    large = {cause: size for cause, size in needs.items() if size * ranks_here >= total / 20}
    parts = " and ".join(f"{size / 1e9:,.1f} GB for {cause}" for cause, size in large.items())
    each = f" on each of {ranks_here} ranks" if ranks_here > 1 else ""
    require(
        total <= available,
        f"the run would need {parts}{each}, and {available / 1e9:,.1f} GB of memory is available. "
        "Lower those settings, or ask for more memory.",
    )


def available_memory() -> int:
    """In bytes, within the limit of any container or cluster job."""
    used = psutil.Process().memory_info().rss
    return min([psutil.virtual_memory().available, *(limit - used for limit in _job_limits())])


def _job_limits() -> Iterator[int]:
    for line in MEMBERSHIP.read_text().splitlines() if MEMBERSHIP.exists() else ():
        _, controller, path = line.split(":", 2)
        group = Path(path.lstrip("/"))
        for folder in (group, *group.parents) if controller in LIMIT_FILES else ():
            # A group with no limit has no such file, or "max" in it.
            with suppress(OSError, ValueError):
                yield int((CGROUPS / controller / folder / LIMIT_FILES[controller]).read_text())
