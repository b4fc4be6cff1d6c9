"""How much memory this process may take, and refusing a job that needs more."""

from contextlib import suppress
from pathlib import Path

import psutil

TASK_BYTES = 500e6  # What the work on one piece or block of a log may take.
# Where Linux says what a control group, such as a container, may take: versions 2 and 1.
_GROUPS = ("/sys/fs/cgroup", "memory.max"), ("/sys/fs/cgroup/memory", "memory.limit_in_bytes")


def spare() -> int:
    """The bytes that this process can add, under the machine's, its group's and its own limits."""
    process = psutil.Process()
    used = process.memory_info()
    left = [limit - used.rss for limit in (psutil.virtual_memory().total, *_group_limits())]
    if psutil.LINUX:
        for kind, taken in (psutil.RLIMIT_AS, used.vms), (psutil.RLIMIT_DATA, used.data):
            if (limit := process.rlimit(kind)[0]) != psutil.RLIM_INFINITY:
                left.append(limit - taken)
    return max(0, min(left))


def limits_address_space() -> bool:
    """Tell whether what is only mapped or reserved counts too, as under `ulimit -v`."""
    return psutil.LINUX and psutil.Process().rlimit(psutil.RLIMIT_AS)[0] != psutil.RLIM_INFINITY


def _group_limits() -> list[int]:
    limits = []
    with suppress(OSError):
        for line in Path("/proc/self/cgroup").read_text().splitlines():
            group = Path(line.split(":", 2)[2].lstrip("/"))
            for root, name in _GROUPS:
                for folder in group, *group.parents:
                    with suppress(OSError, ValueError):
                        limits.append(int(Path(root, folder, name).read_text()))
    return limits


def release() -> None:
    """Hand back what the allocators keep of freed memory, which another thread could not use."""
    import pyarrow as pa

    for pool in pa.default_memory_pool(), pa.system_memory_pool():
        pool.release_unused()


def require(size: float, job: str, remedy: str) -> None:
    """Refuse a `job` that needs `size` bytes, unless they are to spare."""
    if size > (left := spare()):
        raise ValueError(
            f"{job} needs about {gigabytes(size)} of memory, and {gigabytes(left)} is left; "
            f"{remedy}"
        )


def gigabytes(size: float) -> str:
    return f"{size / 1e9:,.{1 if size > 1e9 else 2}f} GB"
