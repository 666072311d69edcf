"""A temporary PostgreSQL cluster that by default listens only on a unix socket."""

import atexit
import os
import shutil
import signal
import subprocess
import tempfile
from contextlib import suppress
from functools import cache
from pathlib import Path
from typing import Any

import psycopg

from harness.waiting import wait_until

BIN_DIRECTORY = max(Path("/usr/lib/postgresql").glob("*/bin"), default=None)
PASSWORD = "s3cr3t-pw"
HBA_CONF = (
    "local all postgres trust\nlocal all all scram-sha-256\nhostssl all all 127.0.0.1/32 scram-sha-256\n"
)


class PostgresCluster:
    """A cluster whose database `spamfilter` belongs to an unprivileged role of that name, with a password."""

    process: subprocess.Popen[bytes]

    def __init__(self, *settings: str, port: int = 5432) -> None:
        if not BIN_DIRECTORY:
            raise FileNotFoundError("PostgreSQL is not installed in /usr/lib/postgresql")
        self.directory = Path(tempfile.mkdtemp(prefix="pg", dir="/tmp"))  # a socket's path must be short
        self.port = port
        self._log_path = self.directory / "log"
        self._process_options: dict[str, Any] = {"cwd": self.directory}
        if os.getuid() == 0:  # PostgreSQL refuses to run as root
            shutil.chown(self.directory, "postgres")
            self._process_options |= {"user": "postgres", "group": "postgres", "extra_groups": []}

        data_directory = self.directory / "data"
        initdb = [
            f"{BIN_DIRECTORY}/initdb",
            "--no-sync",
            "--no-locale",
            "-U",
            "postgres",
            f"{data_directory}",
        ]
        subprocess.run(initdb, check=True, capture_output=True, **self._process_options)
        (data_directory / "pg_hba.conf").write_text(HBA_CONF)

        settings = (
            "listen_addresses=",
            f"port={port}",
            f"unix_socket_directories={self.directory}",
            *settings,
        )
        options = [f"--{setting}" for setting in settings]
        self._command = [f"{BIN_DIRECTORY}/postgres", "-D", f"{data_directory}", *options]
        self._spawn_server()
        atexit.register(self.remove)
        self.start()
        self.execute(f"CREATE ROLE spamfilter LOGIN PASSWORD '{PASSWORD}'", "postgres")
        self.execute("CREATE DATABASE spamfilter OWNER spamfilter", "postgres")
        self.url = f"postgresql://spamfilter:{PASSWORD}@/spamfilter?host={self.directory}&port={port}"

    def start(self) -> None:
        """Start the server unless it is running, and wait until it accepts connections."""
        try:
            wait_until(self._try_start)
        except TimeoutError as error:
            error.add_note(self._log_path.read_text())
            raise

    def get_process_ids(self) -> list[int]:
        pid = self.process.pid
        return [pid, *map(int, Path(f"/proc/{pid}/task/{pid}/children").read_text().split())]

    def send_signal(self, signal_number: int) -> None:
        """Send `signal_number` to the postmaster and all its children."""
        self.process.send_signal(signal.SIGSTOP)  # so that it neither forks nor reaps a child meanwhile
        for pid in reversed(self.get_process_ids()):
            with suppress(ProcessLookupError):
                os.kill(pid, signal_number)

    def kill(self) -> None:
        self.send_signal(signal.SIGKILL)
        self.process.wait()

    def remove(self) -> None:
        if self.process.poll() is None:
            self.send_signal(signal.SIGCONT)
            self.process.send_signal(signal.SIGQUIT)
            self.process.wait()
        shutil.rmtree(self.directory, ignore_errors=True)

    def execute(self, statement: str, database: str = "spamfilter") -> list[Any]:
        """Execute `statement` in `database` as the superuser, and return its rows."""
        address = f"host={self.directory} port={self.port}"
        with psycopg.connect(address, user="postgres", dbname=database, autocommit=True) as connection:
            cursor = connection.execute(statement)
            return cursor.fetchall() if cursor.description else []

    def drop_model(self) -> None:
        wait_until(self._try_drop_model)

    def _try_drop_model(self) -> bool:
        try:
            self.execute("DROP SCHEMA IF EXISTS spamfilter CASCADE")
        except psycopg.errors.DeadlockDetected:  # with a replicator's poll, which locks in another order
            return False
        return True

    def _spawn_server(self) -> None:
        with self._log_path.open("ab") as log:
            self.process = subprocess.Popen(self._command, stdout=log, stderr=log, **self._process_options)

    def _try_start(self) -> bool:
        if self.process.poll() is not None:  # it exits while the processes of a killed server remain
            self._spawn_server()
        try:
            self.execute("SELECT", "postgres")
        except psycopg.OperationalError:
            return False
        return True


@cache
def _get_shared_cluster() -> PostgresCluster:
    # With these settings a crash loses acknowledged commits, unless the client sets synchronous_commit.
    return PostgresCluster("fsync=off", "synchronous_commit=off", "wal_writer_delay=10s")


def start_empty_cluster() -> PostgresCluster:
    """Return this process's shared cluster, running and without a model."""
    cluster = _get_shared_cluster()
    if cluster.process.poll() is None:
        cluster.send_signal(signal.SIGCONT)
    cluster.start()
    cluster.drop_model()
    return cluster
