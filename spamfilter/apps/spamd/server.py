"""Server start-up and shutdown: check the model, open the sockets, and serve until a stop signal.

The protocol has no authentication, so the listening address is the only access control. By default it is
a unix socket that only its owner can use.
"""

import asyncio
import errno
import multiprocessing
import os
import signal
import socket
from collections.abc import Callable, Iterator
from contextlib import ExitStack, closing, contextmanager
from pathlib import Path

from spamfilter.apps.delivery.pipeline import rate_message
from spamfilter.apps.spamd.aliases import AliasResolver
from spamfilter.apps.spamd.connections import LISTEN_BACKLOG, ConnectionManager
from spamfilter.apps.spamd.monitoring import write_log
from spamfilter.apps.spamd.pool import WorkerPool
from spamfilter.apps.spamd.worker import STOP_SIGNALS
from spamfilter.errors import NoModelError, SpamfilterError, UnreachableError
from spamfilter.filter import Filter
from spamfilter.paths import get_data_directory

DEFAULT_SOCKET_NAME = "spamd.sock"
OWNER_MODE, OWNER_AND_GROUP_MODE = 0o600, 0o660
MAX_DEFAULT_WORKERS = 5  # each has its own copy of the counts
WARM_UP_MESSAGE = b"From: a@a.example\nContent-Type: text/html\n\n<a style=color:red href=http://a.example>a"


def run_server(
    spam_filter: Filter,
    *,
    socket_path: Path | None,
    host: str | None,
    port: int | None,
    allow_tell: bool,
    timeout_seconds: float,
    worker_count: int | None,
    aliases_path: Path | None,
    metrics_port: int | None,
) -> None:
    aliases = AliasResolver(aliases_path)
    _check_model(spam_filter)
    with ExitStack() as stack:
        listeners = []
        if socket_path:
            listeners.append(stack.enter_context(_open_unix_listener(socket_path, OWNER_AND_GROUP_MODE)))
        elif port is None:
            listeners.append(stack.enter_context(_open_unix_listener(_prepare_default_socket(), OWNER_MODE)))
        if port is not None:
            listeners += map(stack.enter_context, _open_tcp_listeners(host, port))
        metrics_listeners: list[socket.socket] = []
        if metrics_port is not None:
            metrics_listeners += map(stack.enter_context, _open_tcp_listeners(None, metrics_port))
        core_count = os.cpu_count() or 1  # an extra worker keeps the cores busy while another awaits a job
        pool = WorkerPool(spam_filter, worker_count or min(core_count + 1, MAX_DEFAULT_WORKERS))
        manager = ConnectionManager(pool, aliases, allow_tell, timeout_seconds)
        asyncio.run(_serve_until_stopped(manager, listeners, metrics_listeners, stack.close))
    write_log("stopped")


async def _serve_until_stopped(
    manager: ConnectionManager,
    listeners: list[socket.socket],
    metrics_listeners: list[socket.socket],
    close_listeners: Callable[[], object],
) -> None:
    """Serve until a stop signal, then finish every connection that is already established."""
    loop, stop_event = asyncio.get_running_loop(), asyncio.Event()
    for signal_number in STOP_SIGNALS:
        loop.add_signal_handler(signal_number, stop_event.set)
    loop.add_signal_handler(signal.SIGCHLD, multiprocessing.active_children)  # which reaps exited workers
    signal.signal(signal.SIGHUP, signal.SIG_IGN)  # requests a reload, but there is nothing to reload

    metrics_servers = [
        await asyncio.start_server(manager.metrics.handle_scrape, sock=listener)
        for listener in metrics_listeners
    ]
    if metrics_listeners:
        write_log(f"metrics on {_format_addresses(metrics_listeners)}")
    for listener in listeners:
        listener.setblocking(False)
        manager.start_accepting(listener)
    write_log(f"listening on {_format_addresses(listeners)}; TELL is {'on' if manager.allow_tell else 'off'}")
    with closing(manager.pool):
        await stop_event.wait()
        for listener in listeners:
            manager.stop_accepting(listener)
        for metrics_server in metrics_servers:
            metrics_server.close()
        close_listeners()
        await manager.drain_connections()
        loop.remove_signal_handler(signal.SIGCHLD)  # the last workers exit while the loop closes


def _check_model(spam_filter: Filter) -> None:
    """Raise if the model is unreadable, and log whether it is ready."""
    spam_filter.follow(write_log)  # persists after `close`, so that each worker continues the replication
    try:
        write_log(_describe_readiness(spam_filter))
        rate_message(spam_filter, WARM_UP_MESSAGE)  # imports the parsers once, before any fork
    except UnreachableError:
        write_log("mail is deferred until the database is reachable")
    spam_filter.close()


def _describe_readiness(spam_filter: Filter) -> str:
    try:
        reason = spam_filter.info()["reason"]  # which also verifies the model
    except NoModelError:
        reason = f"there is no model at {spam_filter.name} yet"
    return f"all mail is unsure for now: {reason}" if reason else f"classifying with {spam_filter.name}"


def _prepare_default_socket() -> Path:
    """Create the directory of the default socket, and return the socket's path."""
    path = get_data_directory() / DEFAULT_SOCKET_NAME
    with _translate_bind_errors(str(path)):
        path.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
    return path


@contextmanager
def _open_unix_listener(path: Path, mode: int) -> Iterator[socket.socket]:
    with socket.socket(socket.AF_UNIX) as listener:
        with _translate_bind_errors(str(path)):
            _remove_stale_socket(path)
            listener.bind(str(path))
        try:
            path.chmod(mode)  # before `listen`, so no client can connect earlier
            listener.listen(LISTEN_BACKLOG)
            yield listener
        finally:
            path.unlink(missing_ok=True)


def _remove_stale_socket(path: Path) -> None:
    """Remove `path` if it is a socket without a listener, as a killed server leaves behind."""
    with socket.socket(socket.AF_UNIX) as probe:
        probe.setblocking(False)
        if path.is_socket() and probe.connect_ex(str(path)) == errno.ECONNREFUSED:
            path.unlink()


def _open_tcp_listeners(host: str | None, port: int) -> Iterator[socket.socket]:
    """Listen on `host`, or else on both loopback addresses, since a client's "localhost" may be either."""
    with _translate_bind_errors(f"{host or 'localhost'} port {port}"):
        address_infos = socket.getaddrinfo(host or None, port, type=socket.SOCK_STREAM)
        for family, address in sorted({(family, address) for family, _, _, _, address in address_infos}):
            try:
                bind_address = (address[0], port, *address[2:])
                listener = socket.create_server(bind_address, family=family, backlog=LISTEN_BACKLOG)
            except OSError as error:
                if host or family == socket.AF_INET or error.errno == errno.EADDRINUSE:
                    raise
            else:
                port = listener.getsockname()[1]  # the system chooses one for port 0
                yield listener


def _format_addresses(listeners: list[socket.socket]) -> str:
    names = [listener.getsockname() for listener in listeners]
    return ", ".join(name if isinstance(name, str) else f"{name[0]} port {name[1]}" for name in names)


@contextmanager
def _translate_bind_errors(address: str) -> Iterator[None]:
    try:
        yield
    except (OSError, UnicodeError) as error:
        reason = str(getattr(error, "strerror", None) or error).partition(" (")[0]
        raise SpamfilterError(
            f"cannot listen on {address}: {reason}; see --socket, --host, --port and --metrics"
        ) from error
