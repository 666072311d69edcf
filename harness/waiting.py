"""Poll for a condition that another process brings about."""

import time
from collections.abc import Callable

POLL_INTERVAL_SECONDS = 0.05


def wait_until[T](predicate: Callable[[], T], timeout_seconds: float = 90) -> T:
    """Return the first truthy result of `predicate`, or raise `TimeoutError` after `timeout_seconds`."""
    deadline = time.monotonic() + timeout_seconds
    while not (result := predicate()):
        if time.monotonic() > deadline:
            raise TimeoutError(f"{predicate!r} was still false after {timeout_seconds} s")
        time.sleep(POLL_INTERVAL_SECONDS)
    return result
