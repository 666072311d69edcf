"""A model in PostgreSQL behind a standby, a pooler, role timeouts and verified TLS."""

import os
import shutil
import socket
import subprocess
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing

import pytest

from harness.postgres import PASSWORD, PostgresCluster
from harness.waiting import wait_until
from spamfilter import Filter
from spamfilter.errors import ModelError, UnreachableError
from spamfilter.store import open_store
from spamfilter.store.postgres.tables import PostgresTables
from tests.store.support import require_empty_cluster
from tests.support import build_mails, generate_messages, skip_unless_ci

POOLER_CONFIG = f"""\
[databases]
spamfilter = host={{directory}} user=spamfilter password={PASSWORD}
[pgbouncer]
unix_socket_dir = {{directory}}
listen_port = 6432
auth_type = any
pool_mode = transaction
default_pool_size = 4
server_round_robin = 1
"""
LIST_ADVISORY_LOCKS = "SELECT pid FROM pg_locks WHERE locktype = 'advisory'"


@pytest.fixture
def cluster():
    cluster = require_empty_cluster()
    with Filter(cluster.url) as model:
        model.learn_all(build_mails(generate_messages(6)))
    yield cluster
    cluster.execute("ALTER ROLE spamfilter RESET ALL")


@pytest.fixture
def pooler_url(cluster):
    if not shutil.which("pgbouncer"):
        skip_unless_ci("pgbouncer")
    config_path = cluster.directory / "pgbouncer.ini"
    config_path.write_text(POOLER_CONFIG.format(directory=cluster.directory))
    user_options = ["-u", "postgres"] if os.getuid() == 0 else []
    with subprocess.Popen(["pgbouncer", "-q", *user_options, config_path]) as process:
        try:
            wait_until((cluster.directory / ".s.PGSQL.6432").exists)
            yield f"postgresql://spamfilter@:6432/spamfilter?host={cluster.directory}"
        finally:
            process.terminate()


@pytest.fixture(scope="module")
def second_cluster():
    """Return a cluster that also listens on loopback."""
    require_empty_cluster()
    with socket.create_server(("127.0.0.1", 0)) as listener:
        port = listener.getsockname()[1]
    cluster = PostgresCluster("fsync=off", "listen_addresses=127.0.0.1", port=port)
    yield cluster
    cluster.remove()


def test_concurrent_corrections_through_transaction_pooler(cluster, pooler_url):
    def train_as_user(user):
        with Filter(pooler_url, user=f"user{user}") as model:
            if user % 2:
                model.follow()
            for label, raw in generate_messages(5, seed=user + 1):
                model.learn(raw, label)

    with ThreadPoolExecutor(5) as threads:
        list(threads.map(train_as_user, range(5)))
    with Filter(pooler_url) as model:
        model.info(check=True)
        assert len(model.get_samples()) == 6 + 5 * 5
    assert cluster.execute(LIST_ADVISORY_LOCKS) == []


def test_locks_survive_commits_and_errors_through_transaction_pooler(cluster, pooler_url):
    with closing(open_store(pooler_url)) as store, closing(open_store(pooler_url)) as other_store:
        with store.try_lock_refit() as has_lock, other_store.try_lock_refit() as other_has_lock:
            assert has_lock and not other_has_lock
        with store.lock_for_writing():
            [(holder_pid,)] = cluster.execute(LIST_ADVISORY_LOCKS)
            store.replace_model(store.read_snapshot())
            assert other_store.metadata.revision == store.metadata.revision
            with pytest.raises(ModelError, match="division"), store._begin_read() as tables:
                tables.connection.execute("SELECT 1 / 0")
            query = f"SELECT state ^@ 'idle in', backend_xmin FROM pg_stat_activity WHERE pid = {holder_pid}"
            assert cluster.execute(query) == [(True, None)]
        assert cluster.execute(LIST_ADVISORY_LOCKS) == []


@pytest.mark.parametrize("setting", ["statement_timeout", "idle_in_transaction_session_timeout"])
def test_error_names_role_timeout(cluster, setting, monkeypatch):
    def exceed_timeout(tables):
        if setting != "statement_timeout":
            pid = tables.connection.info.backend_pid
            wait_until(lambda: not cluster.execute(f"SELECT pid FROM pg_stat_activity WHERE pid = {pid}"))
        tables.connection.execute("SELECT pg_sleep(60)")

    cluster.execute(f"ALTER ROLE spamfilter SET {setting} = 200")
    monkeypatch.setattr(PostgresTables, "verify", exceed_timeout)
    with Filter(cluster.url) as model, pytest.raises(ModelError, match=f"cannot use .* role's {setting}"):
        model.info()


def test_role_timeouts_do_not_limit_holding_or_awaiting_the_lock(cluster):
    for setting in ("statement_timeout", "lock_timeout", "idle_in_transaction_session_timeout"):
        cluster.execute(f"ALTER ROLE spamfilter SET {setting} = 500")

    def take_lock():
        with closing(open_store(cluster.url)) as store, store.lock_for_writing():
            return True

    with ThreadPoolExecutor() as threads, closing(open_store(cluster.url)) as holder:
        with holder.lock_for_writing():
            waiter = threads.submit(take_lock)
            time.sleep(1.2)  # longer than the timeouts, and than one attempt to lock
            assert not waiter.done()
        assert waiter.result()


def test_tls_certificate_is_verified(second_cluster, monkeypatch):
    data_directory = second_cluster.directory / "data"
    for name in ("server", "other"):
        command = (
            f"openssl req -x509 -newkey rsa:2048 -nodes -subj /CN=db.test -keyout {name}.key -out {name}.crt"
        )
        subprocess.run(command.split(), cwd=data_directory, check=True, capture_output=True)
    shutil.chown(data_directory / "server.key", data_directory.owner())
    second_cluster.execute("ALTER SYSTEM SET ssl = on")
    second_cluster.kill()
    second_cluster.start()

    def train_over_tls(host, certificate_name):
        monkeypatch.setenv("PGSSLROOTCERT", str(data_directory / certificate_name))
        url = f"postgresql://spamfilter@{host}:{second_cluster.port}/spamfilter?hostaddr=127.0.0.1"
        with Filter(url) as model:
            return model.learn("hello", "ham")

    monkeypatch.setenv("PGPASSWORD", PASSWORD)
    monkeypatch.setenv("PGSSLMODE", "verify-full")
    assert train_over_tls("db.test", "server.crt").ham == 1
    with pytest.raises(UnreachableError, match="certificate verify failed"):
        train_over_tls("db.test", "other.crt")
    with pytest.raises(UnreachableError, match="does not match host name"):
        train_over_tls("other.test", "server.crt")


def test_url_with_standby_first_writes_to_primary(cluster, second_cluster):
    second_cluster.process.terminate()  # a standby that crashed would wait for its primary
    second_cluster.process.wait()
    (second_cluster.directory / "data/standby.signal").touch()
    second_cluster.start()
    address = f"host={second_cluster.directory},{cluster.directory}&port={second_cluster.port},{cluster.port}"
    with Filter(f"postgresql://spamfilter:{PASSWORD}@/spamfilter?{address}") as model:
        assert model.learn("zeppelin", "spam").spam == 1
        assert model.info(check=True)["spam"] == 4
