"""A process that runs one job at a time, and the server's handle to it.

A worker ignores stop signals, so a signal to the process group interrupts no request. It exits when the
server closes its socket, so it never outlives the server for long.
"""

import asyncio
import gc
import multiprocessing
import os
import pickle
import signal
import socket
from collections.abc import Callable
from contextlib import suppress
from multiprocessing.process import BaseProcess
from typing import Self

from spamfilter.apps.spamd.handlers import Response
from spamfilter.apps.spamd.monitoring import write_log
from spamfilter.apps.spamd.resource_limits import get_memory_usage
from spamfilter.errors import ModelError
from spamfilter.filter import Filter

STOP_SIGNALS = (signal.SIGTERM, signal.SIGINT)
LENGTH_PREFIX_BYTES = 8
MAX_FILE_DESCRIPTORS = 4096  # more than the server ever opens; the system's limit may be billions
MAX_MEMORY_GROWTH_BYTES = 2**28  # a worker that retains more is replaced

type Job = Callable[[Filter], Response]


class Worker:
    def __init__(self, process: BaseProcess, reader: asyncio.StreamReader, writer: asyncio.StreamWriter):
        self.process, self.reader, self.writer = process, reader, writer
        self.length_prefix = b""  # empty until the response starts to arrive

    @classmethod
    async def start(cls, spam_filter: Filter) -> Self:
        """Fork a worker. `spam_filter` must be closed, since an SQLite connection must not cross a fork."""
        parent_socket, child_socket = socket.socketpair()
        with child_socket:
            context = multiprocessing.get_context("fork")
            process = context.Process(target=_run_jobs, args=(spam_filter, child_socket))
            process.start()
        return cls(process, *await asyncio.open_connection(sock=parent_socket))

    @property
    def has_exited(self) -> bool:
        return self.writer.is_closing() or self.reader.at_eof()

    def submit_job(self, job: Job) -> None:
        self.length_prefix = b""
        self.writer.write(pickle.dumps(job))

    async def wait_for_job(self, timeout_seconds: float | None) -> bool:
        """Return whether the job completes or the process dies within `timeout_seconds`."""
        with suppress(TimeoutError, asyncio.IncompleteReadError, ConnectionError):
            async with asyncio.timeout(timeout_seconds):
                self.length_prefix = await self.reader.readexactly(LENGTH_PREFIX_BYTES)
        return bool(self.length_prefix) or self.has_exited

    async def read_response(self) -> Response | None:
        """Return the job's response, or None if the process has died."""
        try:
            self.length_prefix = self.length_prefix or await self.reader.readexactly(LENGTH_PREFIX_BYTES)
            data = await self.reader.readexactly(int.from_bytes(self.length_prefix))
            response, exceeds_memory_limit = pickle.loads(data)
        except EOFError, ConnectionError:
            return None
        if exceeds_memory_limit:
            self.kill()
        return response

    def kill(self) -> None:
        self.process.kill()
        self.writer.transport.abort()


def _run_jobs(spam_filter: Filter, connection: socket.socket) -> None:
    _detach_from_server(connection)
    initial_bytes = get_memory_usage()
    try:
        with suppress(EOFError, ConnectionError), connection.makefile("rb") as job_stream:
            while True:  # until the server closes the socket
                response = pickle.load(job_stream)(spam_filter)
                growth_bytes = get_memory_usage() - initial_bytes
                data = pickle.dumps((response, _exceeds_memory_limit(growth_bytes, spam_filter)))
                connection.sendall(len(data).to_bytes(LENGTH_PREFIX_BYTES) + data)
                del response, data  # an idle worker retains no mail
    except Exception as error:  # a traceback might quote mail
        write_log(f"worker {os.getpid()} failed ({type(error).__name__})")


def _exceeds_memory_limit(growth_bytes: int, spam_filter: Filter) -> bool:
    """Check `growth_bytes`, allowing for cached counts, which are smaller than the training set."""
    if growth_bytes > MAX_MEMORY_GROWTH_BYTES:
        with suppress(ModelError):
            growth_bytes -= spam_filter.metadata.training_set_bytes
    return growth_bytes > MAX_MEMORY_GROWTH_BYTES


def _detach_from_server(connection: socket.socket) -> None:
    """Reset the inherited signal handlers, and close every inherited descriptor except `connection`."""
    signal.set_wakeup_fd(-1)
    signal.signal(signal.SIGALRM, signal.SIG_DFL)
    for signal_number in STOP_SIGNALS:
        signal.signal(signal_number, signal.SIG_IGN)
    gc.freeze()  # or a collected socket might close a descriptor that has been reused
    os.closerange(3, connection.fileno())
    os.closerange(connection.fileno() + 1, MAX_FILE_DESCRIPTORS)
