"""A model or export of any released format opens intact. Each file in `released/` was written by its release.

`released/README.md` says how each was made.
"""

import json
import shutil
import sqlite3
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from pathlib import Path
from unittest.mock import Mock

import psycopg
import pytest
from hypothesis import given
from hypothesis import strategies as st

from spamfilter import Filter, SpamfilterError
from spamfilter.errors import CorruptModelError
from spamfilter.store import buckets, format1, open_store
from spamfilter.store.migrations import LEGACY_FORMATS
from spamfilter.store.postgres.tables import PostgresTables
from spamfilter.store.schema import FORMAT_VERSION
from spamfilter.store.sqlite.tables import SqliteTables
from spamfilter.tokens import tokenizer
from tests.store.support import (
    RELEASED_DIRECTORY,
    copy_format1_model,
    list_file_names,
    require_empty_cluster,
    start_replicating,
)
from tests.support import (
    SPAMFILTER,
    build_mails,
    generate_messages,
    limit_file_size,
    run_command,
    run_json_command,
)

EXPECTED_SUMMARY = {"ham": 6, "spam": 6, "alpha": 0.5, "cost": 20}
PROBE_TEXT = "cash prize lunch word7"
EXPECTED_LOG_ODDS = 1.592673800
# What the code of each format computed from its `format-N-users.sql`: log odds, and visible samples.
EXPECTED_BY_USER = {
    2: {
        None: (-0.26336673632193974, 22),
        "ann": (-0.6289758570336345, 6),
        "bob": (1.6284397165523612, 3),
        "cy@example.org": (-1.7847883553615835, 1),
    },
    3: {
        None: (1.0413919289838667, 28),
        "ann": (-0.3272532209734541, 6),
        "bob": (2.8338672055555367, 3),
        "cy@example.org": (-1.3057102664310165, 1),
    },
}


@pytest.fixture
def format1_path(tmp_path):
    return copy_format1_model(tmp_path / "model")


def open_released_model(file_name, path):
    if file_name.endswith(".jsonl"):
        run_command("import", RELEASED_DIRECTORY / file_name, "--model", path)
    else:
        shutil.copy(RELEASED_DIRECTORY / file_name, path)
    return Filter(path)


def read_format_version(path):
    with closing(sqlite3.connect(path)) as connection:
        return connection.execute("PRAGMA user_version").fetchone()[0]


def read_json_lines(path):
    return [json.loads(line) for line in path.read_bytes().splitlines()]


def restore_released_dump(version):
    cluster = require_empty_cluster()
    cluster.execute("SET ROLE spamfilter;" + (RELEASED_DIRECTORY / f"format-{version}-users.sql").read_text())
    return cluster


def test_every_earlier_format_has_a_migration_step():
    assert sorted(LEGACY_FORMATS) == list(range(1, FORMAT_VERSION))


@pytest.mark.parametrize("suffix", ["sqlite", "jsonl"])
@pytest.mark.parametrize("version", range(1, FORMAT_VERSION + 1))
def test_released_format_opens_intact(version, suffix, tmp_path):
    spam_filter = open_released_model(f"format-{version}.{suffix}", tmp_path / "model")
    assert spam_filter.info(check=True).items() >= EXPECTED_SUMMARY.items()
    assert spam_filter.classify(PROBE_TEXT).log_odds == pytest.approx(EXPECTED_LOG_ODDS)
    assert spam_filter.get_samples()[0].sender == "ham0 example org"
    labels = {spam_filter.compute_message_id(raw): label for label, raw in generate_messages(12)}
    assert spam_filter.get_labels(labels) == labels
    assert spam_filter.learn_all(build_mails(generate_messages(12))).known == 12
    assert all(spam_filter.forget(raw) for _, raw in generate_messages(12))
    assert spam_filter.table().empty
    assert list_file_names(tmp_path) == ["model"]
    assert read_format_version(spam_filter.path) == FORMAT_VERSION


@pytest.mark.parametrize("source", ["dump", "export"])
@pytest.mark.parametrize(("version", "ham_count", "spam_count"), [(2, 12, 10), (3, 15, 13)])
def test_released_multi_user_model_opens_intact(version, ham_count, spam_count, source, tmp_path):
    if source == "dump":
        spam_filter = Filter(restore_released_dump(version).url)
    else:
        spam_filter = open_released_model(f"format-{version}-users.jsonl", tmp_path / "model")
    with spam_filter:
        expected_summary = {"ham": ham_count, "spam": spam_count, "cost": 20}
        assert spam_filter.info(check=True).items() >= expected_summary.items()
        actual, expected = {}, {}
        for user, (log_odds, sample_count) in EXPECTED_BY_USER[version].items():
            actual[user], expected[user] = spam_filter.for_user(user).classify(PROBE_TEXT).log_odds, log_odds
            assert len(spam_filter.for_user(user).get_samples()) == sample_count
        if version == 2:  # its migration refits each scope, so only the users' order is kept
            assert sorted(actual, key=actual.get) == sorted(expected, key=expected.get)
        else:
            assert actual == pytest.approx(expected)
        assert spam_filter.for_user("bob").learn("zeppelin", "spam").spam == 1
        assert spam_filter.info(check=True)["spam"] == spam_count + 1


def test_current_format_has_the_released_export_keys_and_values(tmp_path):
    with Filter(restore_released_dump(FORMAT_VERSION).url) as spam_filter:
        spam_filter.export(tmp_path / "export")
    expected = read_json_lines(RELEASED_DIRECTORY / f"format-{FORMAT_VERSION}-users.jsonl")
    assert read_json_lines(tmp_path / "export") == expected


def test_current_format_has_the_released_sqlite_schema_and_rows(tmp_path):
    def dump_database(path):
        with closing(sqlite3.connect(path)) as connection:
            lines = connection.iterdump()
            return [
                line for line in lines if not line.startswith(('INSERT INTO "state', 'INSERT INTO "digest'))
            ]

    released_path = shutil.copy(RELEASED_DIRECTORY / f"format-{FORMAT_VERSION}.sqlite", tmp_path / "released")
    Filter(released_path).copy_to(tmp_path / "copy")
    assert dump_database(tmp_path / "copy") == dump_database(released_path)


@pytest.fixture
def format1_cluster(format1_path):
    """Format 1's tables in PostgreSQL. No release wrote them, but they exercise the chain on that store."""
    cluster = require_empty_cluster()
    with closing(sqlite3.connect(format1_path)) as source, psycopg.connect(cluster.url) as target:
        target.execute("CREATE SCHEMA spamfilter; CREATE TABLE spamfilter.format AS SELECT 1 AS version")
        for table in format1.TABLES:
            PostgresTables(target)._create_table(table)
            statement = (
                f"INSERT INTO spamfilter.{table.name} VALUES ({', '.join(['%s'] * len(table.columns))})"
            )
            for row in SqliteTables(source).select(table):
                target.execute(statement, [value.encode() if type(value) is str else value for value in row])
    return cluster


def test_concurrent_hosts_migrate_postgres_model_once(format1_cluster):
    def read_revision(is_replicated):
        with closing(open_store(format1_cluster.url)) as store:
            return (start_replicating(store) if is_replicated else store).metadata.revision

    with ThreadPoolExecutor(4) as executor:
        assert len(set(executor.map(read_revision, [True, False] * 2))) == 1
    assert format1_cluster.execute("SELECT version FROM spamfilter.format") == [(FORMAT_VERSION,)]
    with Filter(format1_cluster.url) as spam_filter:
        assert spam_filter.info(check=True).items() >= EXPECTED_SUMMARY.items()
        assert spam_filter.classify(PROBE_TEXT).log_odds == pytest.approx(EXPECTED_LOG_ODDS)
        assert spam_filter.learn("zeppelin", "ham").ham == 1


def test_interrupted_postgres_migration_is_rolled_back(format1_cluster, monkeypatch):
    with Filter(format1_cluster.url) as spam_filter:
        with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
            patch.setattr(buckets, "replace_counts", Mock(side_effect=KeyboardInterrupt))
            spam_filter.info()
        assert format1_cluster.execute("SELECT version FROM spamfilter.format") == [(1,)]
        assert spam_filter.info(check=True).items() >= EXPECTED_SUMMARY.items()


def test_import_replaces_corrupt_legacy_postgres_model(format1_cluster):
    format1_cluster.execute("DELETE FROM spamfilter.transcripts WHERE number = 3")
    with Filter(format1_cluster.url) as spam_filter:
        with pytest.raises(CorruptModelError, match="11 samples, expected 12"):
            spam_filter.info()
        with (RELEASED_DIRECTORY / "format-1.jsonl").open("rb") as export:
            spam_filter.import_(export, replace=True)
        assert spam_filter.info(check=True).items() >= EXPECTED_SUMMARY.items()


def test_migration_rebuilds_counts_with_current_tokenizer(format1_path, tmp_path, monkeypatch):
    monkeypatch.setattr(tokenizer, "STEM_CHARACTERS", 3)
    with (RELEASED_DIRECTORY / "format-1.jsonl").open("rb") as export:
        Filter(tmp_path / "imported").import_(export)
    for path in (format1_path, tmp_path / "imported"):
        assert Filter(path).info(check=True).items() >= EXPECTED_SUMMARY.items()
        assert "pri*" in set(Filter(path).table().token)


def test_concurrent_processes_migrate_sqlite_model(format1_path, tmp_path):
    commands = []
    for index in range(4):
        (tmp_path / f"{index}.eml").write_text(f"note {index}")
        commands += [["train", "--ham", f"{index}.eml"], ["classify", f"{index}.eml"]]
    processes = [
        subprocess.Popen([SPAMFILTER, *command, "--model", format1_path], cwd=tmp_path)
        for command in commands
    ]
    assert [process.wait() for process in processes] == [0] * 8
    assert Filter(format1_path).info(check=True)["ham"] == 10


def test_interrupted_sqlite_migration_is_rolled_back(format1_path, monkeypatch):
    with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
        patch.setattr(buckets, "replace_counts", Mock(side_effect=KeyboardInterrupt))
        Filter(format1_path).info()
    assert read_format_version(format1_path) == 1
    assert Filter(format1_path).info(check=True).items() >= EXPECTED_SUMMARY.items()


def test_legacy_model_is_readable_on_full_disk(format1_path):
    original = format1_path.read_bytes()
    arguments = "classify", "--model", format1_path
    [result] = run_json_command(*arguments, stdin=PROBE_TEXT.encode(), preexec_fn=limit_file_size)
    assert result["log_odds"] == pytest.approx(EXPECTED_LOG_ODDS)
    assert format1_path.read_bytes() == original


def test_legacy_model_in_use_is_read_only_until_released(format1_path):
    spam_filter = Filter(format1_path)
    with closing(sqlite3.connect(format1_path)) as other_connection:
        other_connection.execute("SELECT * FROM state").fetchall()
        assert spam_filter.classify(PROBE_TEXT).log_odds == pytest.approx(EXPECTED_LOG_ODDS)
        with pytest.raises(SpamfilterError, match="older spamfilter"):
            spam_filter.learn("zeppelin", "ham")
    assert spam_filter.learn("zeppelin", "ham").ham == 1


def leave_change_in_wal(path):
    """Commit a change to `path` and exit without a checkpoint, as a format-1 server did."""
    script = """UPDATE state SET json = replace(json, '"cost": 20', '"cost": 70')"""
    program = f"import os, sqlite3; (c := sqlite3.connect({str(path)!r})).executescript({script!r})"
    subprocess.run([sys.executable, "-c", f"{program}; os._exit(0)"], check=True)
    assert Path(f"{path}-wal").stat().st_size


def test_migration_keeps_changes_in_wal(format1_path):
    leave_change_in_wal(format1_path)
    assert Filter(format1_path).info(check=True)["cost"] == 70


@pytest.mark.parametrize("is_moved", [True, False])
def test_wal_of_removed_model_is_not_applied_to_its_replacement(is_moved, format1_path, tmp_path):
    leave_change_in_wal(format1_path)
    format1_path.unlink()
    new_path = tmp_path / "new" if is_moved else format1_path
    Filter(new_path).learn_all(build_mails(generate_messages(30)))
    new_path.replace(format1_path)
    assert Filter(format1_path).info(check=True).items() >= {"ham": 15, "cost": 50}.items()


def test_bundled_model_has_current_format():
    assert read_format_version(Filter("demo").path) == FORMAT_VERSION


def test_format1_text_is_renormalized():
    text = "\tyour lоttеry [spam]\n\tre: [spam] hi\nsubject\tre: [spam] hi\nfrom\tвank"
    assert format1.renormalize_text(text) == "\tyour lottery [spam]\n\tre: hi\nsubject\tre: hi\nfrom\tbank"


@given(
    st.text("aoBHpсоНвжνΝΣו\u200b\u0301é免ﬁ$1 ", max_size=20),
    st.lists(st.sampled_from(["[", "]", "*", "spam", "ѕpam", " ", "a"])).map("".join),
)
def test_format1_renormalization_is_idempotent(body, subject):
    text = format1.renormalize_text(f"\t{body.casefold()}\n\t{subject}")
    assert format1.renormalize_text(text) == text
