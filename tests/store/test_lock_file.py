"""A writer removes the lock file while it holds the lock, which only some releases of filelock make safe."""

import fcntl
from contextlib import ExitStack
from pathlib import Path

import pytest

from spamfilter.store.sqlite.connections import lock_file


def assert_locked(path):
    with pytest.raises(TimeoutError), lock_file(path, timeout_seconds=0):
        pass


def test_lock_on_removed_file_is_acquired_again(tmp_path, monkeypatch):
    path, flock = tmp_path / "lock", fcntl.flock

    def unlink_then_flock(*arguments):
        if path.exists():
            monkeypatch.setattr(fcntl, "flock", flock)
            path.unlink()
        flock(*arguments)

    monkeypatch.setattr(fcntl, "flock", unlink_then_flock)
    with lock_file(path, timeout_seconds=90):
        assert fcntl.flock is flock
        assert_locked(path)


def test_release_does_not_remove_next_holders_file(tmp_path, monkeypatch):
    path, unlink = tmp_path / "lock", Path.unlink

    def unlink_then_lock(self, **options):
        monkeypatch.setattr(Path, "unlink", unlink)
        unlink(self, **options)
        next_holder.enter_context(lock_file(path, timeout_seconds=0))

    with ExitStack() as next_holder:
        with lock_file(path, timeout_seconds=0):
            monkeypatch.setattr(Path, "unlink", unlink_then_lock)
        assert_locked(path)
