"""A model file that is corrupt, read-only, or beside the sidecar files of another database."""

import os
import shutil
import sqlite3
import subprocess
from contextlib import closing
from pathlib import Path

import pytest

from spamfilter import Filter
from spamfilter.errors import ModelError
from tests.store.support import RELEASED_DIRECTORY, copy_format1_model
from tests.support import SPAMFILTER

# Without these capabilities, file permissions apply to root too.
DROP_CAPABILITIES = ["setpriv", "--bounding-set=-dac_override,-dac_read_search"] if os.getuid() == 0 else []


def run_unprivileged(*arguments):
    result = subprocess.run(
        [*DROP_CAPABILITIES, SPAMFILTER, *arguments], input=b"some text", capture_output=True
    )
    assert result.returncode == 0, result.stderr


def capture_sidecar(path, suffix, script):
    """Run `script` on `path`, and return the sidecar file with `suffix` before the connection closes."""
    with closing(sqlite3.connect(path, isolation_level=None)) as connection:
        connection.executescript(script)
        return Path(f"{path}-{suffix}").read_bytes()


def test_import_replaces_corrupt_model_but_not_corrupt_foreign_database(small_model, tmp_path):
    small_model.export(tmp_path / "export")
    foreign_path = tmp_path / "foreign"
    with closing(sqlite3.connect(foreign_path)) as connection:
        connection.execute("CREATE TABLE a AS SELECT zeroblob(99999)")
    for path in (small_model.path, foreign_path):
        os.truncate(path, path.stat().st_size // 2)
    original = foreign_path.read_bytes()

    with (tmp_path / "export").open("rb") as export:
        small_model.import_(export, replace=True)
    assert small_model.info(check=True)["ham"] == 100
    with (tmp_path / "export").open("rb") as export, pytest.raises(ModelError):
        Filter(foreign_path).import_(export, replace=True)
    assert foreign_path.read_bytes() == original


def test_migration_discards_foreign_wal_file(tmp_path):
    wal = capture_sidecar(
        copy_format1_model(tmp_path / "other"), "wal", "DELETE FROM ledger WHERE number < 4"
    )
    path = copy_format1_model(tmp_path / "model")
    (tmp_path / "model-wal").write_bytes(wal)
    assert Filter(path).info(check=True)["ham"] == 6


def test_migration_applies_matching_wal_file(tmp_path):
    script = "UPDATE state SET json = json_set(json, '$.settings.cost', 77)"
    wal = capture_sidecar(copy_format1_model(tmp_path / "same"), "wal", script)
    path = copy_format1_model(tmp_path / "model")
    (tmp_path / "model-wal").write_bytes(wal)
    assert Filter(path).info(check=True)["cost"] == 77


@pytest.mark.parametrize("suffix", ["wal", "journal"])
def test_valid_model_is_readable_beside_unremovable_sidecar(suffix, small_model, tmp_path):
    other_path, script = tmp_path / "other", "DELETE FROM ledger"
    if suffix == "wal":
        copy_format1_model(other_path)
    else:
        shutil.copy(RELEASED_DIRECTORY / "format-1.sqlite", other_path)
        script = f"PRAGMA journal_mode = DELETE; PRAGMA synchronous = OFF; BEGIN; {script}"
    (tmp_path / f"model-{suffix}").write_bytes(capture_sidecar(other_path, suffix, script))
    tmp_path.chmod(0o500)
    run_unprivileged("info", "--check", "--model", small_model.path)
    assert (tmp_path / f"model-{suffix}").exists()
    tmp_path.chmod(0o700)


def test_reading_read_only_legacy_model_leaves_no_sidecar(tmp_path):
    path = copy_format1_model(tmp_path / "model")
    path.chmod(0o400)
    run_unprivileged("info", "--model", path)
    assert list(tmp_path.iterdir()) == [path]
    path.chmod(0o600)
    run_unprivileged("train", "--ham", "-", "--model", path)
