"""`spamfilter` with deterministic timeouts, and a fault for each message that has a `Fault` header."""

import os
import pickle
import re
import signal
import time
from itertools import count
from pathlib import Path

from spamfilter import Filter
from spamfilter.apps.spamd import connections, pool, resource_limits, worker
from spamfilter.cli import main

LONG_TIMEOUT_SECONDS = 600
retained_blocks = []


def run_busy_loop():
    signal.alarm(min(signal.alarm(0), 1))  # shortens the time limit, if there is one
    sum(count())  # never leaves C, where Python handles no signal and runs no other thread


def exhaust_memory():
    for _ in range(100):
        retained_blocks.append(bytes(resource_limits.BASE_MEMORY_BYTES // 10))  # untouched, so not resident


def leak_memory():
    retained_blocks.append(bytes(2 * worker.MAX_MEMORY_GROWTH_BYTES))


def kill_process():
    os.kill(os.getpid(), signal.SIGKILL)


def wait_for_unblock_file():
    while not Path("unblock").exists():
        time.sleep(0.02)


FAULTS = {
    b"busy_loop": run_busy_loop,
    b"exhaust_memory": exhaust_memory,
    b"leak_memory": leak_memory,
    b"crash": kill_process,
    b"block": wait_for_unblock_file,
    b"delay": lambda: None,  # see `inject_timeouts`
}


def inject_faults(method):
    def call_with_fault(self, raw, *arguments, **options):
        if header := re.search(rb"^Fault: (\w+)", raw, re.M):
            FAULTS[header[1]]()
        return method(self, raw, *arguments, **options)

    return call_with_fault


def inject_timeouts(worker_class):
    """Make a job exceed a level's timeout because of its fault, whatever the machine's speed."""
    submit_job, wait_for_job = worker_class.submit_job, worker_class.wait_for_job

    def submit_and_record(self, job):
        self.pickled_job = pickle.dumps(job)
        submit_job(self, job)

    async def wait_by_fault(self, timeout_seconds):
        if timeout_seconds and b"Fault: block" in self.pickled_job:
            return await wait_for_job(self, 0.05)
        if timeout_seconds == pool.FAST_TIMEOUT_SECONDS and b"Fault: delay" in self.pickled_job:
            return False
        return await wait_for_job(self, None)

    worker_class.submit_job, worker_class.wait_for_job = submit_and_record, wait_by_fault


if __name__ == "__main__":
    resource_limits.BASE_TIMEOUT_SECONDS = connections.EVICTION_GRACE_SECONDS = LONG_TIMEOUT_SECONDS
    connections.SHUTDOWN_GRACE_SECONDS = 0.2
    inject_timeouts(worker.Worker)
    for name in ("classify", "explain", "compute_message_id"):
        setattr(Filter, name, inject_faults(getattr(Filter, name)))
    main()
