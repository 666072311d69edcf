"""Behavior specific to a model in an SQLite file. test_stores.py has the contract of all stores."""

import random
import shutil
import sqlite3
import subprocess
import sys
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing, suppress
from functools import partial
from unittest.mock import Mock

import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

from harness.waiting import wait_until
from spamfilter import Filter, SpamfilterError
from spamfilter.mail.raw import LABELS
from spamfilter.model.storage import ChangeSet
from spamfilter.store import buckets, open_store, rows, sql
from spamfilter.store.schema import TEXTS
from spamfilter.store.sqlite import model_file
from spamfilter.store.sqlite.tables import SqliteTables
from spamfilter.training import operations
from tests.store.support import list_file_names
from tests.support import (
    SPAMFILTER,
    build_mails,
    generate_messages,
    limit_file_size,
    run_command,
    run_json_command,
    write_mbox,
)

TRAINING_PROGRAM = """
import sys
from spamfilter import Filter
from tests.support import generate_messages
spam_filter = Filter(sys.argv[1])
for label, raw in generate_messages(5000, seed=int(sys.argv[2])):
    spam_filter.learn(raw, label)
    print(spam_filter.compute_message_id(raw), flush=True)
"""


def read_all_files(directory):
    return b"".join(path.read_bytes() for path in directory.iterdir())


def execute_sql(statement, path):
    with closing(sqlite3.connect(path, isolation_level=None)) as connection:
        connection.execute(statement)


def generate_mbox(path, count, seed):
    return write_mbox(path, [raw for _, raw in generate_messages(count, seed)])


def test_model_and_export_have_owner_only_permissions(small_model, tmp_path):
    small_model.export(tmp_path / "export")
    assert {path.stat().st_mode & 0o777 for path in tmp_path.iterdir()} == {0o600}


def test_forgotten_text_is_erased_while_model_is_open(small_model, tmp_path):
    message_path = tmp_path.parent / "secret.eml"
    message_path.write_bytes(b"Subject: a\n\nxylophonic " + b"filler " * 9000)
    run_command("train", "--ham", message_path, "--model", small_model.path)
    assert b"xylophonic" in read_all_files(tmp_path)
    run_command("forget", message_path, "--model", small_model.path)
    assert b"xylophonic" not in read_all_files(tmp_path)


def test_evicted_text_is_erased(small_model, tmp_path):
    words = [f"xylo{index}phonic" for index in range(200)]
    small_model.learn_all([(word, "ham") for word in words])
    run_command("train", "--ledger-mb", 0.1, "--model", small_model.path)
    kept_text = b" ".join(sample.normalized_text for sample in small_model.get_samples())
    kept_words, data = [word for word in words if word.encode() in kept_text], read_all_files(tmp_path)
    assert 0 < len(kept_words) < len(words)
    assert [word for word in words if word.encode() in data] == kept_words


def test_concurrent_processes_create_and_train_without_loss(tmp_path):
    mboxes = [generate_mbox(tmp_path / f"{seed}.mbox", 10, seed) for seed in range(16)]
    processes = [
        subprocess.Popen([SPAMFILTER, "train", option, mbox, "--model", tmp_path / "model"])
        for option, mbox in zip(["--ham", "--spam"] * 8, mboxes, strict=True)
    ]
    assert [process.wait() for process in processes] == [0] * 16
    assert Filter(tmp_path / "model").metadata.totals.message_counts == [80, 80]
    Filter(tmp_path / "model").info(check=True)


def test_classification_is_not_blocked_by_training(small_model, monkeypatch):
    is_training, has_classified, apply_batch = threading.Event(), threading.Event(), operations.apply_batch

    def apply_batch_and_wait(*arguments, **options):
        result = apply_batch(*arguments, **options)
        is_training.set()
        assert has_classified.wait(90)
        return result

    monkeypatch.setattr(operations, "apply_batch", apply_batch_and_wait)
    expected = small_model.classify("cash zeppelin").log_odds
    with ThreadPoolExecutor() as executor:
        future = executor.submit(small_model.learn, "zeppelin", "spam")
        assert is_training.wait(90)
        assert small_model.classify("cash zeppelin").log_odds == expected
        [verdict] = run_json_command("classify", "--model", small_model.path, stdin=b"cash zeppelin")
        assert verdict["log_odds"] == expected
        has_classified.set()
        assert future.result().spam == 1


def test_stalled_export_neither_blocks_writes_nor_retains_forgotten_text(small_model, tmp_path):
    small_model.learn("xylophonic", "ham")
    command = [SPAMFILTER, "export", "-", "--model", small_model.path]
    with subprocess.Popen(command, stdout=subprocess.PIPE) as export:
        export.stdout.readline()
        run_command("forget", "--model", small_model.path, stdin=b"xylophonic", timeout=90)
        assert list_file_names(tmp_path) == ["model"]
        assert b"xylophonic" not in small_model.path.read_bytes()
        export.kill()


def test_write_is_retried_until_foreign_reader_finishes(small_model, monkeypatch):
    get_error_code = Mock(wraps=model_file.get_error_code)
    monkeypatch.setattr(model_file, "get_error_code", get_error_code)
    with ThreadPoolExecutor() as executor, closing(sqlite3.connect(small_model.path)) as reader:
        reader.executescript("BEGIN; SELECT count(*) FROM ledger")
        future = executor.submit(small_model.learn, "zeppelin", "spam")
        wait_until(lambda: get_error_code.called)  # the first attempt has failed
        assert small_model.classify("cash").log_odds > 0
        reader.rollback()
        assert future.result().spam == 1


@pytest.fixture
def other_model_path(tmp_path_factory):
    with Filter(tmp_path_factory.mktemp("other") / "model") as spam_filter:
        spam_filter.learn_all(build_mails(generate_messages(120, seed=5)))
        return spam_filter.path


def remove_and_retrain(source_path, path):
    path.unlink()
    Filter(path).learn_all(build_mails(generate_messages(120, seed=5)))


REPLACEMENTS = pytest.mark.parametrize("replace_model", [shutil.move, shutil.copyfile, remove_and_retrain])


@REPLACEMENTS
def test_open_filter_detects_training_and_replacement(replace_model, small_model, other_model_path):
    for _, raw in generate_messages(400):  # enough lookups to load all counts into the cache
        small_model.classify(raw)
    run_command("train", "--spam", "-", "--model", small_model.path, stdin=b"zeppelin lunch")
    assert small_model.classify("zeppelin").reason is None
    replace_model(other_model_path, small_model.path)
    assert "knows none" in small_model.classify("zeppelin").reason
    small_model.learn("zeppelin", "ham")
    assert small_model.info(check=True).items() >= {"ham": 61, "spam": 60}.items()


@pytest.mark.parametrize("replace_model", [shutil.move, shutil.copyfile])
def test_training_is_retried_on_replaced_model(replace_model, small_model, other_model_path, monkeypatch):
    pending_paths, apply_batch = [other_model_path], operations.apply_batch

    def apply_batch_and_replace_model(*arguments, **options):
        result = apply_batch(*arguments, **options)
        if pending_paths:
            replace_model(pending_paths.pop(), small_model.path)
        return result

    monkeypatch.setattr(operations, "apply_batch", apply_batch_and_replace_model)
    small_model.learn("zeppelin", "ham")
    assert small_model.info(check=True).items() >= {"ham": 61, "spam": 60}.items()


def crash_during_write(path):
    """Leave `path` partially written, with a hot journal: a tiny cache spills pages before the commit."""
    script = "PRAGMA cache_size = 1; BEGIN; DELETE FROM transcripts; UPDATE counts SET tokens = x'00';"
    program = f"import os, sqlite3; (c := sqlite3.connect({str(path)!r})).executescript({script!r})"
    original = path.read_bytes()
    subprocess.run([sys.executable, "-c", f"{program}; os._exit(0)"], check=True)
    assert path.read_bytes() != original


def test_interrupted_write_is_rolled_back(small_model, tmp_path):
    crash_during_write(small_model.path)
    assert small_model.info(check=True)["ham"] == 100
    assert list_file_names(tmp_path) == ["model"]


@REPLACEMENTS
@pytest.mark.parametrize("first_command", ["info", "train"])
def test_hot_journal_is_not_applied_to_replacement(
    replace_model, first_command, small_model, other_model_path, tmp_path
):
    crash_during_write(small_model.path)
    replace_model(other_model_path, small_model.path)
    if first_command == "train":
        small_model.learn_all(build_mails(generate_messages(1, seed=5)))
    assert small_model.info(check=True)["ham"] == 60
    assert list_file_names(tmp_path) == ["model"]


def test_model_is_readable_on_full_disk(small_model):
    for command in (["info", "--check"], ["classify"], ["export", "-"]):
        assert run_command(
            *command, "--model", small_model.path, stdin=b"cash", preexec_fn=limit_file_size
        ).stdout


def test_acknowledged_training_survives_sigkill(tmp_path, pytestconfig):
    acknowledged_ids = []
    for attempt in range(6):
        command = [sys.executable, "-c", TRAINING_PROGRAM, tmp_path / "model", str(attempt)]
        with subprocess.Popen(
            command, stdout=subprocess.PIPE, text=True, cwd=pytestconfig.rootpath
        ) as process:
            acknowledged_ids += [process.stdout.readline().strip() for _ in range(5)]
            time.sleep(0.013 * attempt)  # varies the point of interruption
            process.kill()
            acknowledged_ids += process.stdout.read().split()
        assert set(Filter(tmp_path / "model").get_labels(acknowledged_ids)) == set(acknowledged_ids)
        Filter(tmp_path / "model").info(check=True)


def test_full_disk_is_reported_and_leaves_model_unchanged(small_model, tmp_path):
    original_metadata, mbox = small_model.metadata, generate_mbox(tmp_path / "mbox", 5000, seed=1)
    set_limit = partial(limit_file_size, 400_000)
    result = run_command("train", "--ham", mbox, "--model", small_model.path, preexec_fn=set_limit, status=1)
    assert b"cannot use the model" in result.stderr
    assert small_model.metadata == original_metadata
    small_model.info(check=True)


CORRUPTIONS = {
    "empty": (lambda path: path.write_bytes(b""), "not a spamfilter model"),
    "text": (lambda path: path.write_text("my notes\n" * 99), "not a spamfilter model"),
    "truncated": (lambda path: path.write_bytes(path.read_bytes()[:40_000]), "corrupt"),
    "foreign": (partial(execute_sql, "PRAGMA application_id = 7"), "not a spamfilter model"),
    "newer": (partial(execute_sql, "PRAGMA user_version = 99"), "newer spamfilter"),
    "no version": (partial(execute_sql, "PRAGMA user_version = 0"), "corrupt"),
    "no metadata": (partial(execute_sql, "DELETE FROM state"), "corrupt"),
    "no counts": (partial(execute_sql, "DROP TABLE counts"), "corrupt"),
    "changed counts": (
        partial(execute_sql, "UPDATE counts SET tokens = zeroblob(length(tokens))"),
        "corrupt",
    ),
}


@pytest.mark.parametrize("case", CORRUPTIONS)
def test_invalid_file_is_reported_and_not_modified(case, small_model):
    corrupt_file, expected_message = CORRUPTIONS[case]
    small_model.close()
    corrupt_file(small_model.path)
    original = small_model.path.read_bytes()
    for command in (["classify"], ["info"], ["train", "--ham", "-"]):
        result = run_command(*command, "--model", small_model.path, stdin=b"cash", status=1)
        assert expected_message.encode() in result.stderr
    assert small_model.path.read_bytes() == original


@settings(max_examples=150, suppress_health_check=[HealthCheck.function_scoped_fixture])
@given(st.integers().map(random.Random))
def test_bit_flip_is_detected_or_harmless(small_model, tmp_path, rng):
    data = bytearray(small_model.path.read_bytes())
    offset = rng.choice([offset for offset in rng.sample(range(len(data)), 200) if data[offset]])
    data[offset] ^= 1 << rng.randrange(8)
    (tmp_path / "changed").write_bytes(data)
    with suppress(SpamfilterError), Filter(tmp_path / "changed") as changed:
        changed.info()
        assert (changed.metadata, changed.get_samples()) == (small_model.metadata, small_model.get_samples())
        assert changed.classify("cash lunch") == small_model.classify("cash lunch")


def test_info_check_is_a_health_check(small_model, tmp_path):
    run_check = partial(run_command, "info", "--check", "--model")
    run_check(small_model.path)
    run_check(tmp_path / "mistyped", status=1)
    run_command("train", "--ham", "-", "--model", tmp_path / "unready", stdin=b"lunch")
    assert b"more ham" in run_check(tmp_path / "unready", status=1).stdout

    store = open_store(small_model.path)
    heaviest = max(store.get_samples(), key=lambda sample: sample.weight)
    store.apply_changes(ChangeSet(store.metadata, updated_samples=[heaviest._replace(weight=1)]))
    assert b"not the sum of its training set" in run_check(small_model.path, status=1).stderr

    execute_sql("DELETE FROM transcripts WHERE number = 7", small_model.path)
    assert b"corrupt (table transcripts has 199 of 200" in run_check(small_model.path, status=1).stderr


def test_stable_cache_is_invalidated_by_next_write(small_model, monkeypatch):
    monkeypatch.setattr(model_file, "TIMESTAMP_RESOLUTION_SECONDS", 0.05)
    text = "xylophonic zebra quartz"
    with Filter(small_model.path) as reader:
        for label in ("spam", "ham", "spam"):
            for _ in range(2):
                list(
                    reader.classify_all([" ".join(f"w{index}" for index in range(9000))])
                )  # loads all counts
                time.sleep(0.1)
                previous_verdict = reader.classify(text)
            small_model.learn(text, label)
            assert previous_verdict != reader.classify(text) == small_model.classify(text)
        small_model.close()
        small_model.path.unlink()
        with pytest.raises(SpamfilterError, match="no model"):
            reader.classify(text)


def test_upsert_batches_small_rows_but_not_large_ones():
    rows = [(1, bytes(2**21)), (2, bytes(2**21)), (3, b"small"), (4, b"small")]
    with closing(sqlite3.connect(":memory:")) as connection:
        tables = SqliteTables(connection)
        tables.reset()
        tables.connection = spy = Mock(wraps=connection)
        tables.upsert(TEXTS, rows)
        assert sum(call.args[0].startswith("REPLACE") for call in spy.execute.call_args_list) == 3
        assert tables.select(TEXTS) == rows


TAKE_EXCLUSIVE_LOCK = (
    "import sqlite3, sys; sqlite3.connect(sys.argv[1], timeout=0).execute('BEGIN EXCLUSIVE')"
)


@pytest.mark.parametrize("sidecar", [None, "journal", "wal"])
def test_no_operation_releases_another_threads_lock(sidecar, small_model, tmp_path):
    path = small_model.path
    with small_model._store._begin_read() as tables:
        tables.select(TEXTS)
        if sidecar:
            path.with_name(f"{path.name}-{sidecar}").touch()
        with Filter(path) as other_filter:
            other_filter.classify("cash prize")
            other_filter.info(check=True)
            other_filter.forget("never trained")
            other_filter.copy_to(tmp_path / "copy")
            with pytest.raises(SpamfilterError, match="is a model"):
                other_filter.export(path)
        result = subprocess.run([sys.executable, "-c", TAKE_EXCLUSIVE_LOCK, path], capture_output=True)
        assert b"database is locked" in result.stderr


def test_memory_model_behaves_as_a_file_and_creates_none(small_model, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    with Filter(":memory:") as spam_filter:
        spam_filter.learn_all(build_mails(generate_messages(200)))
    for model in (spam_filter, small_model):
        model.for_user("ann").learn("lunch prize", "spam")
    spam_filter.copy_to("copy")
    for model in (spam_filter, Filter("copy")):
        assert model.for_user("ann").classify("prize") == small_model.for_user("ann").classify("prize")
        assert model.info(check=True)["ready"]
    assert not Filter(":memory:").learn("lunch prize", "spam").known
    assert b"would be lost" in run_command("train", "--ham", "-", "--model", ":memory:", status=2).stderr
    assert sorted(path.name for path in tmp_path.iterdir()) == ["copy", "model"]


@pytest.mark.parametrize("resolution_seconds", [0, 600], ids=["stable", "recently_written"])
def test_user_counts_are_read_once_per_revision(resolution_seconds, small_model, monkeypatch):
    monkeypatch.setattr(model_file, "TIMESTAMP_RESOLUTION_SECONDS", resolution_seconds)
    read_scope_counts = Mock(wraps=rows.read_scope_counts)
    monkeypatch.setattr(rows, "read_scope_counts", read_scope_counts)
    text, writer = "xylophonic zebra quartz", small_model.for_user("ann")
    with Filter(small_model.path, user="ann") as reader:
        for label in ("spam", "ham"):
            writer.learn(text, label)
            expected = writer.classify(text)
            assert reader.classify(text) == expected
            read_scope_counts.reset_mock()
            assert reader.classify(text) == reader.classify(text) == expected
            assert not read_scope_counts.called


def test_scope_cache_is_bounded(small_model, monkeypatch):
    monkeypatch.setattr(sql, "MAX_CACHED_SCOPE_BYTES", 5 * sql.SCOPE_OVERHEAD_BYTES)
    for index in range(50):
        small_model.for_user(f"user{index}").classify("cash prize")
    assert 0 < len(small_model._store._cache.scopes) <= 6


def test_follow_loads_counts_before_any_fork(small_model, monkeypatch):
    expected = small_model.classify("cash prize")
    with Filter(small_model.path) as reader:
        reader.follow()
        monkeypatch.setattr(rows, "read_count_table", Mock(side_effect=AssertionError))
        monkeypatch.setattr(buckets, "read_counts", Mock(side_effect=AssertionError))
        reader.close()
        assert reader.classify("cash prize") == expected


def test_correction_appends_a_row_and_forgetting_leaves_one(tmp_path):
    def count_rows():
        with closing(sqlite3.connect(spam_filter.path)) as connection:
            return connection.execute("SELECT count(*) FROM own WHERE scope = 'ann'").fetchone()[0]

    spam_filter = Filter(tmp_path / "model", user="ann")
    spam_filter.learn_all((f"first{index} second{index}", LABELS[index % 2]) for index in range(200))
    for row_count, text in enumerate(("one secret", "another secret"), 2):
        spam_filter.learn(text, "spam")
        assert count_rows() == row_count
    Filter(spam_filter.path).info(check=True)
    assert Filter(spam_filter.path, user="ann").classify("secret") == spam_filter.classify("secret")
    assert spam_filter.forget("one secret")
    assert count_rows() == 1
    Filter(spam_filter.path).info(check=True)
