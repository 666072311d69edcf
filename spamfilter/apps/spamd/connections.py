"""Concurrent client connections, none of which can block another.

A connection has an idle timeout but no total timeout. At the connection limit or the memory limit, the
connection that has been idle longest is evicted.
"""

import asyncio
import os
import socket
import time
from collections.abc import Callable, Iterable
from contextlib import suppress
from functools import cached_property

from spamfilter.apps.spamd.aliases import AliasResolver
from spamfilter.apps.spamd.handlers import Response
from spamfilter.apps.spamd.monitoring import Metrics, write_log
from spamfilter.apps.spamd.pool import LARGE_MESSAGE_BYTES, OVERLOADED_REASON, WorkerPool
from spamfilter.apps.spamd.protocol import STATIC_REPLIES, Request, RequestError, parse_request

LISTEN_BACKLOG = 1024
MAX_CONNECTIONS = 500  # well within the usual limit of 1,024 open files
MAX_BUFFERED_BYTES = 2**28
RECEIVE_CHUNK_BYTES = 2**16

EVICTION_GRACE_SECONDS = 1  # a younger connection is not evicted to admit another
ACCEPT_RETRY_SECONDS = 0.02
LINGER_SECONDS = 2  # for the client to close after the reply
SHUTDOWN_GRACE_SECONDS = 10  # for clients to finish sending or receiving


class Connection:
    """A client's socket. A wait raises `TimeoutError` after `timeout_seconds`, or on eviction."""

    def __init__(self, client_socket: socket.socket, timeout_seconds: float) -> None:
        client_socket.setblocking(False)
        self.socket, self.timeout_seconds = client_socket, timeout_seconds
        self.loop = asyncio.get_running_loop()
        self.connected_at = self.idle_since = time.monotonic()
        self.buffered_bytes = 0  # of the request, and later of the reply
        self.waiter: asyncio.Future[bool] | None = None

    @property
    def is_idle(self) -> bool:
        return self.waiter is not None and not self.waiter.done()

    def evict(self) -> None:
        self.buffered_bytes = self.timeout_seconds = 0
        self._wake_waiter(is_ready=False)

    async def receive_chunk(self) -> bytes:
        while True:
            with suppress(BlockingIOError):
                return self.socket.recv(RECEIVE_CHUNK_BYTES)
            await self._wait_for_socket(self.loop.add_reader, self.loop.remove_reader)

    async def send_all(self, data: bytes) -> None:
        unsent = memoryview(data)
        while unsent := unsent[self.socket.send(unsent) :]:
            await self._wait_for_socket(self.loop.add_writer, self.loop.remove_writer)

    async def drain_input(self) -> None:
        """Half-close and discard input. Closing with unread input would reset, and might lose the reply."""
        self.socket.shutdown(socket.SHUT_WR)
        self.timeout_seconds = min(self.timeout_seconds, LINGER_SECONDS)
        deadline = time.monotonic() + LINGER_SECONDS
        while await self.receive_chunk() and time.monotonic() < deadline:
            await asyncio.sleep(0)

    async def _wait_for_socket(self, watch: Callable[..., object], unwatch: Callable[[int], object]) -> None:
        self.waiter, self.idle_since = self.loop.create_future(), time.monotonic()
        watch(self.socket.fileno(), self._wake_waiter, True)
        timer = self.loop.call_later(self.timeout_seconds, self._wake_waiter, False)
        is_ready = await self.waiter
        timer.cancel()
        unwatch(self.socket.fileno())
        if not is_ready:
            raise TimeoutError

    def _wake_waiter(self, is_ready: bool) -> None:
        if self.waiter and not self.waiter.done():
            self.waiter.set_result(is_ready)


class ConnectionManager:
    def __init__(self, pool: WorkerPool, aliases: AliasResolver, allow_tell: bool, timeout_seconds: float):
        self.pool, self.aliases = pool, aliases
        self.allow_tell, self.timeout_seconds = allow_tell, timeout_seconds
        self.metrics = Metrics(pool.check_readiness)
        self.tasks: dict[Connection, asyncio.Task[None]] = {}

    @cached_property
    def loop(self) -> asyncio.AbstractEventLoop:
        return asyncio.get_running_loop()

    def start_accepting(self, listener: socket.socket) -> None:
        if listener.fileno() >= 0:  # it may have been closed before a retry
            self.loop.add_reader(listener, self._admit_connection, listener)

    def stop_accepting(self, listener: socket.socket) -> None:
        """Stop watching `listener`, but serve the connections that are already in its backlog."""
        self.loop.remove_reader(listener)
        for _ in range(LISTEN_BACKLOG):
            if not self._accept_connection(listener):
                break

    async def drain_connections(self) -> None:
        timeout_seconds: float = SHUTDOWN_GRACE_SECONDS
        while self.tasks:
            await asyncio.wait(self.tasks.values(), timeout=timeout_seconds)
            timeout_seconds = LINGER_SECONDS
            for connection in self.tasks:
                if connection.is_idle:
                    connection.evict()

    def _admit_connection(self, listener: socket.socket) -> None:
        if len(self.tasks) >= MAX_CONNECTIONS:
            cutoff_time = time.monotonic() - EVICTION_GRACE_SECONDS
            if not _evict_longest_idle(other for other in self.tasks if other.connected_at < cutoff_time):
                self.loop.remove_reader(listener)
                self.loop.call_later(ACCEPT_RETRY_SECONDS, self.start_accepting, listener)
                return
        self._accept_connection(listener)

    def _accept_connection(self, listener: socket.socket) -> bool:
        try:
            connection = Connection(listener.accept()[0], self.timeout_seconds)
        except OSError:
            return False
        self.tasks[connection] = self.loop.create_task(self._serve_connection(connection))
        return True

    async def _serve_connection(self, connection: Connection) -> None:
        try:
            with connection.socket, suppress(OSError):  # a client may disconnect or time out at any point
                response = await self._get_response(connection)
                write_log(response.log_line)
                self.metrics.count_event(response.event)
                self._reserve_buffer(connection, len(response.reply))
                await connection.send_all(response.reply)
                await connection.drain_input()
        finally:
            del self.tasks[connection]

    async def _get_response(self, connection: Connection) -> Response:
        try:
            return await self._route_request(await self._receive_request(connection))
        except RequestError as error:
            return Response.from_error(error)
        except TimeoutError:
            reason = "the client was idle for too long"
        except Exception as error:
            reason = f"the request failed ({type(error).__name__})"
        return Response.from_error(RequestError(reason, os.EX_TEMPFAIL))

    async def _receive_request(self, connection: Connection) -> Request:
        buffer = bytearray()
        while True:
            chunk = await connection.receive_chunk()
            buffer += chunk
            if not self._reserve_buffer(connection, len(buffer)):
                raise RequestError(OVERLOADED_REASON, os.EX_TEMPFAIL)
            if request := parse_request(buffer, is_eof=not chunk):
                return request
            if len(buffer) > LARGE_MESSAGE_BYTES:
                await asyncio.sleep(0)  # a read that does not block never yields to other tasks

    def _reserve_buffer(self, connection: Connection, size_bytes: int) -> bool:
        """Account `size_bytes` to `connection`, evicting idle ones as needed. Return whether it fits."""
        connection.buffered_bytes = size_bytes
        if size_bytes <= LARGE_MESSAGE_BYTES:
            return True
        while sum(other.buffered_bytes for other in self.tasks) > MAX_BUFFERED_BYTES:
            candidates = (other for other in self.tasks if other.buffered_bytes > LARGE_MESSAGE_BYTES)
            if not _evict_longest_idle(candidates):
                return False
        return True

    async def _route_request(self, request: Request) -> Response:
        if request.verb in STATIC_REPLIES:
            return Response(STATIC_REPLIES[request.verb])
        if request.verb == "TELL" and not self.allow_tell:
            raise RequestError("TELL is off; start the server with --allow-tell", os.EX_UNAVAILABLE)
        if "user" in request.headers:
            request = request._replace(user=self.aliases.resolve_user(request.headers["user"]))
        start_time = time.monotonic()
        response = await self.pool.dispatch_request(request)
        self.metrics.latency.observe(time.monotonic() - start_time)
        return response


def _evict_longest_idle(connections: Iterable[Connection]) -> bool:
    idle_connections = [connection for connection in connections if connection.is_idle]
    if idle_connections:
        min(idle_connections, key=lambda connection: connection.idle_since).evict()
    return bool(idle_connections)
