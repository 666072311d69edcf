"""Bounds on the memory that concurrent requests use."""

import ctypes
import platform
from collections.abc import Callable
from threading import Lock

M_MMAP_THRESHOLD, M_ARENA_MAX = -3, -8  # parameters of glibc's mallopt
MMAP_THRESHOLD_BYTES = 2**20

_scan_lock = Lock()


def configure_allocator() -> None:
    """Make glibc share one heap among threads, and release large blocks. Else each thread keeps its peak."""
    if platform.libc_ver()[0] == "glibc":
        libc = ctypes.CDLL(None)
        libc.mallopt(M_ARENA_MAX, 1)
        libc.mallopt(M_MMAP_THRESHOLD, MMAP_THRESHOLD_BYTES)


def run_scan[**P, T](query: Callable[P, T], *arguments: P.args, **keywords: P.kwargs) -> T:
    """Call `query`, which reads the whole training set, when no other such call is running."""
    with _scan_lock:
        return query(*arguments, **keywords)
