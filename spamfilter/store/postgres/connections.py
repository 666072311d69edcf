"""A fork-safe pool of connections whose every wait has a timeout."""

import os
import threading
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from typing import Any

import psycopg
from psycopg.conninfo import conninfo_to_dict
from psycopg.pq import TransactionStatus

from spamfilter.database_url import MALFORMED_URL_MESSAGE
from spamfilter.errors import SettingError

PING_TIMEOUT_SECONDS = 3  # two in a row stay within Dovecot's 10 s
STATEMENT_TIMEOUT_SECONDS = 600
MAX_IDLE_CONNECTIONS = 2

# Each end detects a dead peer within 30 s. The server then releases that connection's locks.
DEFAULT_OPTIONS = {
    "fallback_application_name": "spamfilter",
    "connect_timeout": PING_TIMEOUT_SECONDS,
    "keepalives_idle": 10,
    "keepalives_interval": 5,
    "keepalives_count": 3,
    "tcp_user_timeout": 25_000,
}
SESSION_SETUP = """
SET tcp_keepalives_idle = 10; SET tcp_keepalives_interval = 5; SET tcp_keepalives_count = 3;
SET tcp_user_timeout = 25000
"""


class Connection(psycopg.Connection[Any]):
    timeout_seconds = STATEMENT_TIMEOUT_SECONDS

    def wait(self, gen: Any, interval: float = 0.1, timeout: float | None = None) -> Any:
        return super().wait(gen, interval, timeout or self.timeout_seconds)

    def execute_short(self, statement: str) -> psycopg.Cursor[Any]:
        """Execute `statement` with a timeout of `PING_TIMEOUT_SECONDS`."""
        self.timeout_seconds = PING_TIMEOUT_SECONDS
        try:
            return self.execute(statement)
        finally:
            self.timeout_seconds = STATEMENT_TIMEOUT_SECONDS

    def execute_or_close(self, cleanup_statement: str) -> None:
        """Execute `cleanup_statement`, or else close the connection, which also rolls back and unlocks."""
        try:
            self.execute_short(cleanup_statement)
        except psycopg.Error:
            self.close()


class ProcessConnections:
    """The connections of one process. A forked child must neither use nor close its parent's."""

    def __init__(self) -> None:
        self.pid = os.getpid()
        self.idle: list[Connection] = []
        self.pinned: dict[int, Connection] = {}  # by thread id


class ConnectionPool:
    def __init__(self, url: str) -> None:
        try:
            self.options: dict[str, Any] = DEFAULT_OPTIONS | conninfo_to_dict(url.strip())
        except psycopg.Error, ValueError:
            raise SettingError(MALFORMED_URL_MESSAGE) from None  # the original message would quote the URL
        if _has_several_hosts(self.options) and "PGTARGETSESSIONATTRS" not in os.environ:
            self.options.setdefault("target_session_attrs", "read-write")  # or libpq accepts a standby
        self._connections = ProcessConnections()

    @contextmanager
    def acquire_connection(self, first_statement: str) -> Iterator[Connection]:
        """Yield this thread's pinned connection or a pooled one, after executing `first_statement` on it."""
        connections = self._get_connections()
        if connection := connections.pinned.get(threading.get_ident()):
            connection.execute_short(first_statement)
            yield connection
            return
        connection = self._reuse_connection(first_statement) or self._open_connection(first_statement)
        try:
            yield connection
        finally:
            is_idle = connection.info.transaction_status == TransactionStatus.IDLE
            if is_idle and len(connections.idle) < MAX_IDLE_CONNECTIONS:
                connections.idle.append(connection)
            else:
                connection.close()

    @contextmanager
    def pin_connection(self, connection: Connection) -> Iterator[None]:
        """Make `acquire_connection` yield `connection` in this thread."""
        pinned, thread_id = self._get_connections().pinned, threading.get_ident()
        pinned[thread_id] = connection
        try:
            yield
        finally:
            del pinned[thread_id]

    def has_pinned_connection(self) -> bool:
        return threading.get_ident() in self._get_connections().pinned

    def close(self) -> None:
        with suppress(IndexError):  # other threads may pop too
            while True:
                self._get_connections().idle.pop().close()

    def _reuse_connection(self, first_statement: str) -> Connection | None:
        try:
            connection = self._get_connections().idle.pop()
        except IndexError:
            return None
        try:
            connection.execute_short(first_statement)
        except psycopg.Error:  # the server has restarted, so the other idle connections are broken too
            connection.close()
            self.close()
            return None
        return connection

    def _open_connection(self, first_statement: str) -> Connection:
        connection = Connection.connect(**self.options, autocommit=True, prepare_threshold=None)
        try:
            connection.execute_short(SESSION_SETUP)
            connection.execute_short(first_statement)
        except BaseException:
            connection.close()
            raise
        return connection

    def _get_connections(self) -> ProcessConnections:
        if self._connections.pid != os.getpid():
            self._connections = ProcessConnections()
        return self._connections


def _has_several_hosts(options: dict[str, Any]) -> bool:
    host_lists = (options.get(name, os.environ.get(f"PG{name.upper()}", "")) for name in ("host", "hostaddr"))
    return any("," in host_list for host_list in host_lists)
