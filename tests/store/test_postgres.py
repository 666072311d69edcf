"""Behavior specific to a model in PostgreSQL. test_stores.py has the contract of all stores."""

import os
import signal
import subprocess
import sys
import traceback
from unittest.mock import Mock

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from harness.postgres import PASSWORD
from harness.waiting import wait_until
from spamfilter import Filter
from spamfilter.database_url import redact_password
from spamfilter.errors import (
    CorruptModelError,
    ModelError,
    NoModelError,
    SettingError,
    SpamfilterError,
    UnreachableError,
)
from spamfilter.model.metadata import ModelMetadata
from spamfilter.model.storage import EMPTY_SCOPE, ChangeSet, ModelSnapshot
from spamfilter.store import open_store
from spamfilter.store.postgres import change_log, connections, replica, replication
from tests.apps.synthetic_mail import build_message, build_training_mails
from tests.store.support import (
    SCOPE_A,
    SCOPE_B,
    build_count_table,
    has_scope_counts,
    require_empty_cluster,
    start_replicating,
)
from tests.support import build_mails, generate_messages, run_command

TOKEN_KEYS = np.arange(5, dtype=np.uint64)


@pytest.fixture
def cluster():
    return require_empty_cluster()


@pytest.fixture
def store(cluster):
    store = open_store(cluster.url)
    store.replace_model(ModelSnapshot(ModelMetadata(), scope_counts={"ann": SCOPE_A}))
    yield store
    store.close()


def write_counts(store, counts, **other_changes):
    metadata, count_table = ModelMetadata(revision=store.metadata.revision), build_count_table(counts)
    metadata.totals.vocabulary_size = len(store.read_scoring_snapshot().count_table.merge(count_table).keys)
    assert store.apply_changes(ChangeSet(metadata, count_table, **other_changes))


def assert_replicated(host, store):
    wait_until(lambda: host.metadata.revision == store.metadata.revision)
    assert host.get_counts(TOKEN_KEYS)[1].tolist() == store.get_counts(TOKEN_KEYS)[1].tolist()


def test_verdicts_match_sqlite_and_exports_are_interchangeable(cluster, public_stream, tmp_path):
    training_pairs, test_messages = public_stream[:300], [raw for _, raw in public_stream[300:400]]

    def classify_test_messages(model):
        return [list(model.for_user(user).classify_all(test_messages)) for user in (None, "bob")]

    with (
        Filter(tmp_path / "model") as sqlite,
        Filter(cluster.url) as postgres,
        Filter(tmp_path / "copy") as copy,
    ):
        for model in (sqlite, postgres):
            model.learn_all(build_mails(training_pairs))
            model.for_user("ann").learn(b"Subject: a\0b =?utf-8?q?=00?=\n\nsome text", "spam")
            model.for_user("bob").learn(test_messages[0], "spam")
            model.forget(training_pairs[0][1])

        assert classify_test_messages(postgres) == classify_test_messages(sqlite)
        for source, target in ((postgres, copy), (sqlite, postgres)):
            source.export(tmp_path / "export")
            with (tmp_path / "export").open("rb") as export:
                target.import_(export, replace=True)
            assert target.get_samples() == source.get_samples()
            assert classify_test_messages(target) == classify_test_messages(sqlite)
        assert postgres.info(check=True)["ready"]


def test_replica_is_updated_incrementally(cluster, store, monkeypatch):
    monkeypatch.setattr(replica, "MAX_DELTA_TOKENS", 2)
    host = start_replicating(open_store(cluster.url))
    for full_read in ("read_count_table", "read_flags"):
        monkeypatch.setattr(replica, full_read, Mock(side_effect=AssertionError))
    write_counts(store, {1: (2, 0), 2: (0, 1)}, contacts={7: 1, 8: 2})
    assert_replicated(host, store)
    write_counts(store, {1: (0, 0), 3: (1, 1), 4: (0, 9)}, scope_counts={"bob": SCOPE_B, "ann": EMPTY_SCOPE})
    write_counts(store, {2: (0, 0)}, contacts={7: 0})
    assert_replicated(host, store)
    assert host.get_contacts([7, 8, 9]) == {8: 2}
    assert has_scope_counts(host, "bob", SCOPE_B) and has_scope_counts(host, "ann", EMPTY_SCOPE)


def test_replica_behind_change_log_is_reloaded(cluster, store, monkeypatch):
    monkeypatch.setattr(change_log, "MAX_ENTRIES", 2)
    host = start_replicating(open_store(cluster.url))
    with host._replicator._sync_lock:
        for key in range(4):
            write_counts(store, {key: (1, key)})
    assert_replicated(host, store)
    assert cluster.execute("SELECT count(*) FROM spamfilter.log") == [(2,)]
    store.replace_model(ModelSnapshot(ModelMetadata()))
    assert_replicated(host, store)
    cluster.drop_model()
    with pytest.raises(NoModelError):
        wait_until(lambda: not host.metadata)


def test_replica_serves_cached_data_during_outage(cluster, store, monkeypatch):
    monkeypatch.setattr(replication, "MAX_USER_CACHE_BYTES", 60)
    write_counts(store, {1: (2, 0)}, contacts={7: 1}, scope_counts={"bob": SCOPE_B})
    host, reports = open_store(cluster.url), []
    host.start_replication(reports.append)
    cluster.kill()
    wait_until(lambda: reports)
    assert host.get_counts(TOKEN_KEYS)[1][1].tolist() == [2, 0] and host.get_contacts([7]) == {7: 1}
    assert has_scope_counts(host, "bob", SCOPE_B) and has_scope_counts(host, "unknown", EMPTY_SCOPE)
    for query_database in (
        lambda: host.get_scope_counts("ann"),
        lambda: host.apply_changes(ChangeSet(host.metadata)),
        host.get_samples,
    ):
        with pytest.raises(UnreachableError):
            query_database()

    cluster.start()
    wait_until(lambda: len(reports) == 2)
    assert "cannot reach" in reports[0] and "is reachable again" in reports[1]
    assert has_scope_counts(host, "ann", SCOPE_A)
    assert store.get_counts(TOKEN_KEYS)[1][1].tolist() == [2, 0]  # acknowledged just before the crash


def test_unresponsive_database_times_out(cluster, store, monkeypatch):
    host = start_replicating(open_store(cluster.url + "&connect_timeout=2"))
    cluster.send_signal(signal.SIGSTOP)
    monkeypatch.setattr(connections, "PING_TIMEOUT_SECONDS", 0.3)
    try:
        with pytest.raises(UnreachableError, match="timeout"):
            host.apply_changes(ChangeSet(host.metadata))
        assert has_scope_counts(host, "ann", SCOPE_A)
    finally:
        cluster.send_signal(signal.SIGCONT)


def test_write_fails_after_lock_is_lost(cluster, store):
    with store.lock_for_writing():
        metadata = store.metadata
        cluster.execute("SELECT pg_terminate_backend(pid, 90000) FROM pg_locks WHERE locktype = 'advisory'")
        with pytest.raises(UnreachableError):
            store.apply_changes(ChangeSet(metadata, scope_counts={"bob": SCOPE_A}))
    assert store.metadata.revision == metadata.revision


@pytest.mark.filterwarnings("ignore:.*fork")
def test_forked_child_replicates_without_parent_connections(cluster, store):
    host = start_replicating(open_store(cluster.url))
    with host.try_lock_refit():
        if not (child_pid := os.fork()):
            try:
                write_counts(store, {1: (2, 0)})
                assert_replicated(host, store)
                assert has_scope_counts(host, "ann", SCOPE_A)
                host.close()
                os._exit(0)
            finally:
                os._exit(1)
        assert os.waitpid(child_pid, 0)[1] == 0
        with store.try_lock_refit() as has_lock:
            assert not has_lock
    assert_replicated(host, store)


@pytest.mark.parametrize(
    "statement",
    [
        "UPDATE spamfilter.ledger SET label = 1 - label WHERE number = 3",
        "DELETE FROM spamfilter.counts WHERE bucket < 2000",
        "DELETE FROM spamfilter.transcripts WHERE number = 3",
        "DELETE FROM spamfilter.state",
        "DROP TABLE spamfilter.own",
    ],
)
def test_corruption_is_detected_and_repaired_by_import(cluster, statement, tmp_path):
    with Filter(cluster.url) as model:
        model.learn_all(build_mails(generate_messages(6)))
        model.export(tmp_path / "export")
        cluster.execute(statement)
        with pytest.raises(CorruptModelError):
            model.info()
        with (tmp_path / "export").open("rb") as export:
            model.import_(export, replace=True)
        assert model.info(check=True)["ham"] == 3


def test_newer_format_rejects_writes_and_keeps_replica(cluster, store):
    host, reports = open_store(cluster.url), []
    host.start_replication(reports.append)
    cluster.execute("UPDATE spamfilter.format SET version = version + 1")
    assert "newer" in wait_until(lambda: reports)[0]
    assert has_scope_counts(host, "ann", SCOPE_A)
    with pytest.raises(ModelError, match="newer"):
        host.apply_changes(ChangeSet(host.metadata))
    with pytest.raises(ModelError, match="newer"):
        store.replace_model(ModelSnapshot(ModelMetadata()))


def test_missing_psycopg_error_names_the_extra(cluster):
    program = "import sys; sys.modules['psycopg'] = None; from spamfilter.cli import main; main()"
    result = subprocess.run(
        [sys.executable, "-c", program, "info", "--model", cluster.url], capture_output=True
    )
    assert (result.returncode, result.stderr.count(b"\n")) == (1, 1)
    assert b".[postgres]" in result.stderr


# Each is either rejected before connecting, or connects only to the test cluster's socket directory.
MISTYPED_URLS = [
    "postgresql://spamfilter:{secret}@/spamfilter?host={directory}",  # only the password is wrong
    "postgres://spamfilter@/spamfilter?password={secret}&host={directory}",
    " postgresql:///spamfilter?host={directory}&user=spamfilter&pass%77ord={secret}&sslpassword={secret}\n",
    "postgresql://spamfilter:{secret}@/spamfilter?host={directory}/nowhere",
    "postgresql://spamfilter:{secret}@/spamfilter?host={directory}&no_such=1",
    "postgresql://spamfilter:a@{secret}@/spamfilter?host={directory}",
    "postgresql://spamfilter:a/{secret}@/spamfilter?host={directory}",
    "postgresql://spamfilter:%zz{secret}@/spamfilter?host={directory}",
    "postgresql://spamfilter:%ff{secret}@/spamfilter?host={directory}",
    "postgresql://spamfilter:\udcff{secret}@/spamfilter?host={directory}",
    "postgresql://spamfilter:{secret}/spamfilter?host={directory}",
    "postgresql://spamfilter:{secret}@[/spamfilter?host={directory}",
    "postgresql:///spamfilter?host={directory}&password=a&{secret}",
    "postgresql:///spamfilter?host={directory}&password=a={secret}",
    "postgresql:///spamfilter?host={directory}?password={secret}",
    "postgresql:///spamfilter&password={secret}?host={directory}",
    "postgresql://:5432?password=a@{secret}?host={directory}",
    "postgresql:/spamfilter:{secret}@/spamfilter",
    "postgresql+psycopg://spamfilter:{secret}@/spamfilter",
    "POSTGRESQL://spamfilter:{secret}@/spamfilter",
    "host={directory} password={secret}",
]


@pytest.mark.parametrize("url", MISTYPED_URLS)
def test_errors_do_not_contain_password(url, cluster, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    secret = "hunter" + "2"
    with pytest.raises(SpamfilterError) as exception_info:
        Filter(url.format(secret=secret, directory=cluster.directory)).learn("a", "ham")
    assert secret not in "".join(traceback.format_exception(exception_info.value))
    assert not list(tmp_path.iterdir())


@given(st.lists(st.sampled_from([*":@/?&=,[]% ", "a", "b", "5", "password=", "user=", "%40"]), max_size=12))
def test_redacted_url_differs_only_in_password(fragments):
    url = "postgresql://" + "".join(fragments)
    try:
        redacted_url = redact_password(url)
        expected = connections.ConnectionPool(url).options  # parses the URL, and does not connect
    except SettingError:
        return
    expected.pop("password", None)
    assert connections.ConnectionPool(redacted_url).options == expected


def test_command_output_does_not_contain_password(cluster, tmp_path):
    with Filter(cluster.url) as model:
        model.learn_all([*build_training_mails(150), (build_message("spam"), "ham")])
    commands = ["info"], ["info", "--json"], ["learned", "--doubts"], ["export", tmp_path / "export"]
    results = [run_command(*command, "--model", cluster.url) for command in commands]
    results += [run_command("info", cluster.url, status=2), run_command("export", cluster.url, status=2)]
    for result in results:
        assert b"postgresql://" in result.stdout + result.stderr
        assert PASSWORD.encode() not in result.stdout + result.stderr
