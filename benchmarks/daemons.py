"""Run the servers that the benchmarks measure, on unix sockets, and send requests to them."""

import selectors
import socket
import subprocess
import sys
import time
from collections.abc import Iterable, Iterator
from contextlib import AbstractContextManager, contextmanager
from itertools import islice
from pathlib import Path
from tempfile import mkdtemp

from harness.waiting import wait_until

# The Bayes classifier alone, with the packaged settings except min_learns.
RSPAMD_CONFIG = """
options {
  filters = "";
  allow_raw_input = true;
  classify_headers = ["User-Agent", "X-Mailer", "Content-Type", "X-MimeOLE"];
  words_decay = 600;
  url_tld = "/usr/share/rspamd/effective_tld_names.dat";
  disable_hyperscan = true;
  hs_cache_dir = "%(directory)s";
  dns { nameserver = ["127.0.0.1:%(dns_port)d"]; }
}
logging { type = "console"; level = "error"; }
worker "controller" { bind_socket = "%(socket_path)s mode=0600"; count = %(worker_count)d; }
redis { servers = "%(redis_path)s"; }
classifier "bayes" {
  backend = "redis";
  servers = "%(redis_path)s";
  new_schema = true;
  cache { }
  tokenizer { name = "osb"; }
  min_tokens = 11;
  min_learns = 1;
  learn_condition = 'return require("lua_bayes_learn").can_learn';
  statfile { symbol = "BAYES_HAM"; spam = false; }
  statfile { symbol = "BAYES_SPAM"; spam = true; }
}
group "statistics" {
  symbols {
    BAYES_HAM { weight = -1; }
    BAYES_SPAM { weight = 1; }
  }
}
actions { reject = 15; }
"""


@contextmanager
def run_daemon(socket_path: Path, *command: object) -> Iterator[int]:
    """Run `command`, wait until it creates `socket_path`, and yield its process id."""
    log_path = socket_path.with_suffix(".log")
    with log_path.open("wb") as log:
        process = subprocess.Popen(list(map(str, command)), stdout=log, stderr=log, cwd=socket_path.parent)
    try:
        wait_until(lambda: socket_path.exists() or process.poll() is not None)
        if process.returncode is not None:
            sys.exit(f"{command[0]} exited with status {process.returncode}:\n{log_path.read_text()}")
        yield process.pid
    finally:
        process.terminate()
        process.wait()


def run_redis(socket_path: Path) -> AbstractContextManager[int]:
    return run_daemon(socket_path, "redis-server", "--port", 0, "--unixsocket", socket_path, "--save", "")


@contextmanager
def run_rspamd(redis_path: Path, worker_count: int = 1) -> Iterator[Path]:
    """Run rspamd on the Redis socket `redis_path`, and yield the path of its own socket."""
    directory = Path(mkdtemp(dir=redis_path.parent))
    socket_path = directory / "rspamd.sock"
    config_path = socket_path.with_suffix(".conf")
    # This socket replaces the system's name server, so that no DNS query can leave the host.
    with socket.socket(type=socket.SOCK_DGRAM) as dns_socket:
        dns_socket.bind(("127.0.0.1", 0))
        variables = {
            "directory": directory,
            "dns_port": dns_socket.getsockname()[1],
            "redis_path": redis_path,
            "socket_path": socket_path,
            "worker_count": worker_count,
        }
        config_path.write_text(RSPAMD_CONFIG % variables)
        with run_daemon(socket_path, "rspamd", "-f", "-i", "-c", config_path, f"--var=DBDIR={directory}"):
            yield socket_path


def build_spamd_request(verb: str, raw: bytes, headers: str = "") -> bytes:
    return f"{verb} SPAMC/1.5\r\n{headers}Content-length: {len(raw)}\r\n\r\n".encode() + raw


def build_http_request(route: str, raw: bytes) -> bytes:
    return f"POST {route} HTTP/1.0\r\nContent-Length: {len(raw)}\r\n\r\n".encode() + raw


def stream_responses(
    socket_path: Path, requests: Iterable[bytes], concurrency: int
) -> Iterator[tuple[bytes, float]]:
    """Send `requests` over `concurrency` connections, and yield each response with its latency in seconds."""
    requests = iter(requests)
    with selectors.DefaultSelector() as selector:
        while True:
            for request in islice(requests, concurrency - len(selector.get_map())):
                start_time, connection = time.perf_counter(), socket.socket(socket.AF_UNIX)
                connection.setsockopt(socket.SOL_SOCKET, socket.SO_SNDBUF, 2**20)
                connection.connect(str(socket_path))
                connection.sendall(request)
                if not request.startswith(b"POST"):
                    connection.shutdown(socket.SHUT_WR)  # as spamc does
                selector.register(connection, selectors.EVENT_READ, (connection, start_time, []))
            if not selector.get_map():
                return
            for key, _ in selector.select():
                connection, start_time, chunks = key.data
                chunks.append(connection.recv(2**16))
                if not chunks[-1]:
                    selector.unregister(connection)
                    connection.close()
                    yield b"".join(chunks), time.perf_counter() - start_time


def send_requests(socket_path: Path, requests: Iterable[bytes], concurrency: int = 1) -> list[bytes]:
    """Send `requests`, and return the responses in order of completion."""
    return [response for response, _ in stream_responses(socket_path, requests, concurrency)]
