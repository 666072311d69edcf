"""Batching, and order-preserving parallel maps that stay serial when there are too few tasks."""

import os
import signal
import sys
from collections import deque
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager
from itertools import chain, islice
from typing import Any
lazy from concurrent.futures import BrokenExecutor, Future, ProcessPoolExecutor, ThreadPoolExecutor, wait
lazy from multiprocessing import get_context, parent_process
lazy from threading import Thread

from spamfilter.errors import SpamfilterError

type ProgressCallback = Callable[[Iterable[Any], str, int], Iterable[Any]]

MIN_PARALLEL_TASKS = 4
PENDING_TASKS_PER_WORKER = 4  # keeps each worker busy, and bounds the mail in memory
MAX_WINDOWS_WORKERS = 61  # the limit of ProcessPoolExecutor on Windows
WATCHDOG_INTERVAL_SECONDS = 0.2
# Forked workers start at once, with the model already in memory. Other systems cannot fork safely.
START_METHOD = "fork" if sys.platform == "linux" else "spawn"
WORKER_KILLED_MESSAGE = "a worker was killed, possibly because memory ran out; try --workers 1"
MAIN_GUARD_HINT = '. A script that uses workers must do its work under `if __name__ == "__main__":`'

_worker_function: Callable[[Any], Any]  # set in each worker process


def ignore_progress[T](items: Iterable[T], description: str, total: int) -> Iterable[T]:
    """Return `items` unchanged: the `ProgressCallback` that displays nothing."""
    return items


def batch_by_size[T](
    items: Iterable[T], get_size: Callable[[T], int], max_size: int, max_items: int
) -> Iterator[list[T]]:
    """Yield consecutive batches of `items`. Each ends with the item that reaches either limit."""
    batch, batch_size = [], 0
    for item in items:
        batch.append(item)
        batch_size += get_size(item)
        if batch_size >= max_size or len(batch) >= max_items:
            yield batch
            batch, batch_size = [], 0
    if batch:
        yield batch


def resolve_worker_count(workers: int) -> int:
    """Return `workers` as a positive count. -1 means one for each available core."""
    worker_count = workers if workers > 0 else max((os.process_cpu_count() or 1) + 1 + workers, 1)
    return min(worker_count, MAX_WINDOWS_WORKERS) if sys.platform == "win32" else worker_count


def map_in_threads[T, R](function: Callable[[T], R], tasks: Sequence[T], workers: int) -> list[R]:
    """Apply `function` to `tasks` in threads. This suits numpy code, which releases the GIL."""
    worker_count = resolve_worker_count(workers)
    if worker_count == 1 or len(tasks) < MIN_PARALLEL_TASKS:
        return list(map(function, tasks))
    with ThreadPoolExecutor(worker_count) as pool:
        return list(pool.map(function, tasks))


def map_in_processes[T, R](
    function: Callable[[T], R],
    tasks: Iterator[T],
    workers: int,
    make_picklable: Callable[[], Callable[[T], R]] | None = None,
) -> Iterator[R]:
    """Apply `function` to `tasks` in processes. If given, `make_picklable` builds what those run instead."""
    first_tasks = list(islice(tasks, MIN_PARALLEL_TASKS))
    tasks = chain(first_tasks, tasks)
    worker_count = resolve_worker_count(workers)
    if worker_count == 1 or len(first_tasks) < MIN_PARALLEL_TASKS:
        return map(function, tasks)
    return _map_in_pool(make_picklable() if make_picklable else function, tasks, worker_count)


def _map_in_pool[T, R](function: Callable[[T], R], tasks: Iterator[T], worker_count: int) -> Iterator[R]:
    pending: deque[Future[R]] = deque()
    try:
        with _open_pool(function, worker_count) as pool:
            for task in tasks:
                pending.append(pool.submit(_run_task, task))
                if len(pending) > PENDING_TASKS_PER_WORKER * worker_count:
                    yield _wait_for_result(pending.popleft(), pool)
            while pending:
                yield _wait_for_result(pending.popleft(), pool)
    except BrokenExecutor:
        hint = "" if START_METHOD == "fork" else MAIN_GUARD_HINT
        raise SpamfilterError(WORKER_KILLED_MESSAGE + hint) from None


def _wait_for_result[R](future: Future[R], pool: ProcessPoolExecutor) -> R:
    """Return the result of `future`, or raise `BrokenExecutor` if a worker of `pool` has died.

    The pool itself blocks forever on a worker that dies partway through sending a result.
    """
    while not wait([future], timeout=WATCHDOG_INTERVAL_SECONDS).done:
        if not all(process.is_alive() for process in list(pool._processes.values())):
            raise BrokenExecutor
    return future.result()


@contextmanager
def _open_pool(function: Callable[[Any], Any], worker_count: int) -> Iterator[ProcessPoolExecutor]:
    with ProcessPoolExecutor(
        worker_count, get_context(START_METHOD), _initialize_worker, (function,)
    ) as pool:
        try:
            yield pool
        except BaseException:
            # `kill_workers` leaves the result pipe open, and the pool's thread blocked on a partial result.
            for process in list(pool._processes.values()):
                process.kill()
            pool._result_queue._writer.close()  # type: ignore[attr-defined]
            raise


def _initialize_worker(function: Callable[[Any], Any]) -> None:
    global _worker_function
    signal.signal(signal.SIGINT, signal.SIG_IGN)  # the parent process terminates its workers
    Thread(target=_exit_with_parent, daemon=True).start()
    _worker_function = function


def _exit_with_parent() -> None:
    if parent := parent_process():
        parent.join()
        os._exit(1)


def _run_task(task: Any) -> Any:
    return _worker_function(task)
