"""Time and memory limits for processing one message. The kernel enforces them, so they cover C code too."""

import os
import resource
import signal
from collections.abc import Iterator
from contextlib import contextmanager
from functools import cache

BASE_TIMEOUT_SECONDS = 10  # Postal, for one, times out after 15
MIN_BYTES_PER_SECOND = 2**20
BASE_MEMORY_BYTES = 2**30
MEMORY_PER_MESSAGE_BYTE = 10


@contextmanager
def limit_resources(message_bytes: int) -> Iterator[None]:
    """Set limits in proportion to `message_bytes`. A timeout kills the process; excess allocations fail."""
    soft_limit, hard_limit = resource.getrlimit(resource.RLIMIT_AS)
    if used_bytes := get_memory_usage():
        new_limit = used_bytes + BASE_MEMORY_BYTES + MEMORY_PER_MESSAGE_BYTE * message_bytes
        if soft_limit == resource.RLIM_INFINITY or new_limit < soft_limit:
            resource.setrlimit(resource.RLIMIT_AS, (new_limit, hard_limit))
    signal.alarm(BASE_TIMEOUT_SECONDS + message_bytes // MIN_BYTES_PER_SECOND)
    try:
        yield
    finally:
        signal.alarm(0)
        resource.setrlimit(resource.RLIMIT_AS, (soft_limit, hard_limit))


def get_memory_usage() -> int:
    """Return the size of this process's address space in bytes, or 0 on systems other than Linux."""
    try:
        page_count = os.pread(_open_statm(os.getpid()), 32, 0).split()[0]
    except OSError:
        return 0
    return int(page_count) * resource.getpagesize()


@cache
def _open_statm(pid: int) -> int:
    """Open the file once for each `pid`, since every request reads it."""
    return os.open("/proc/self/statm", os.O_RDONLY)
