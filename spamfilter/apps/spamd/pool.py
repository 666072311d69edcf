"""Scheduling of requests on workers, such that no message blocks another.

Small messages, large messages and TELL each have a multilevel queue. A job holds a slot of one level until
that level's timeout, and then moves to the next. So no job waits long for one that is slower than itself.
"""

import asyncio
import os
from collections.abc import Iterator
from contextlib import contextmanager, nullcontext, suppress
from functools import partial
from typing import NamedTuple

from spamfilter.apps.spamd import handlers
from spamfilter.apps.spamd.handlers import Response
from spamfilter.apps.spamd.monitoring import write_log
from spamfilter.apps.spamd.protocol import Request, RequestError
from spamfilter.apps.spamd.worker import Job, Worker
from spamfilter.filter import Filter

LARGE_MESSAGE_BYTES = 2**18
FAST_TIMEOUT_SECONDS = 0.25  # a typical message takes a millisecond
MEDIUM_TIMEOUT_SECONDS = 3  # enough to load the counts, or to read a costly message on a busy machine
SLOW_SLOT_COUNT = 4  # in each level after the first
MAX_EXPENSIVE_REQUESTS = 250  # half of the connections, so that typical messages are always admitted

OVERLOADED_REASON = "the server is too busy"


class QueueLevel(NamedTuple):
    slots: asyncio.Semaphore
    timeout_seconds: float | None


type RequestQueue = tuple[QueueLevel, ...]


def create_queue(fast_slot_count: int) -> RequestQueue:
    return (
        QueueLevel(asyncio.Semaphore(fast_slot_count), FAST_TIMEOUT_SECONDS),
        QueueLevel(asyncio.Semaphore(SLOW_SLOT_COUNT), MEDIUM_TIMEOUT_SECONDS),
        QueueLevel(asyncio.Semaphore(SLOW_SLOT_COUNT), None),
    )


class WorkerPool:
    def __init__(self, spam_filter: Filter, worker_count: int) -> None:
        self.spam_filter, self.worker_count = spam_filter, worker_count
        self.small_queue, self.large_queue = create_queue(worker_count), create_queue(worker_count)
        self.training_queue = create_queue(1)
        self.idle_workers: list[Worker] = []
        self.expensive_request_count = 0  # pending requests that are large, slow or TELL
        self.refit_task: asyncio.Task[None] | None = None

    async def dispatch_request(self, request: Request) -> Response:
        if request.verb == "TELL":
            queue = self.training_queue
        elif request.is_larger_than(LARGE_MESSAGE_BYTES):
            queue = self.large_queue
        else:
            return await self._run_request(request, self.small_queue)
        with self._admit_expensive_request():
            response = await self._run_request(request, queue)
        if response.is_refit_due and (not self.refit_task or self.refit_task.done()):
            self.refit_task = asyncio.create_task(self._refit_model())
        return response

    async def check_readiness(self) -> bool:
        with suppress(RequestError):
            return await self._run_job(handlers.check_readiness, self.small_queue) == handlers.READY_RESPONSE
        return False

    def close(self) -> None:
        if self.refit_task:  # the next TELL restarts it
            self.refit_task.cancel()
        while self.idle_workers:
            self.idle_workers.pop().kill()

    async def _refit_model(self) -> None:
        """Refit in a dedicated process, whose exit releases the memory."""
        worker = await Worker.start(self.spam_filter)
        try:
            worker.submit_job(handlers.refit_model)
            response = await worker.read_response()
        finally:
            worker.kill()
        write_log(response.log_line if response else "the refit process died")

    async def _run_request(self, request: Request, queue: RequestQueue) -> Response:
        for handler in (handlers.handle_request, handlers.handle_worker_failure):
            if response := await self._run_job(partial(handler, request), queue):
                return response
        raise RequestError("two workers died on this request", os.EX_TEMPFAIL)

    async def _run_job(self, job: Job, queue: RequestQueue) -> Response | None:
        worker: Worker | None = None
        for slots, timeout_seconds in queue:
            must_restart = worker is not None and slots.locked()
            if worker and must_restart:  # when a slot is free, which bounds the process count
                worker.kill()
                worker = None
            with self._admit_expensive_request() if must_restart else nullcontext():
                async with slots:
                    worker = worker or await self._start_job(job)
                    if await worker.wait_for_job(timeout_seconds):
                        return await self._finish_job(worker)
        raise AssertionError("the last level has a timeout")

    async def _start_job(self, job: Job) -> Worker:
        while self.idle_workers and self.idle_workers[-1].has_exited:
            self.idle_workers.pop().kill()
        worker = self.idle_workers.pop() if self.idle_workers else await Worker.start(self.spam_filter)
        worker.submit_job(job)
        return worker

    async def _finish_job(self, worker: Worker) -> Response | None:
        response = await worker.read_response()
        if response and len(self.idle_workers) < self.worker_count:
            self.idle_workers.append(worker)
        else:
            worker.kill()
        return response

    @contextmanager
    def _admit_expensive_request(self) -> Iterator[None]:
        if self.expensive_request_count >= MAX_EXPENSIVE_REQUESTS:
            raise RequestError(OVERLOADED_REASON, os.EX_TEMPFAIL)
        self.expensive_request_count += 1
        try:
            yield
        finally:
            self.expensive_request_count -= 1
