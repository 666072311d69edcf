"""A thread that keeps a replica current, so that classification does not depend on the database.

A forked process starts from its parent's replica, and starts its own thread when it first uses the model.
"""

import os
import threading
import time
import weakref
from collections.abc import Callable
from copy import copy
from itertools import accumulate

from cachetools import LRUCache

from spamfilter.errors import ModelError, NoModelError, UnreachableError
from spamfilter.model.storage import EMPTY_SCOPE, ScopeCounts
from spamfilter.store.postgres.database import Database, LegacyFormatError
from spamfilter.store.postgres.replica import Replica, update_replica
from spamfilter.store.rows import read_scope_counts

POLL_INTERVAL_SECONDS = 0.25
FORK_WAIT_SECONDS = 0.05  # a poll seldom takes longer
MAX_USER_CACHE_BYTES = 2**26  # in each process

type CacheEntry = tuple[str, ScopeCounts]  # a user's counts, after the revision that they were read for


class Replicator:
    def __init__(self, database: Database, report: Callable[[str], object]) -> None:
        self._database, self._report = database, report
        self._replica: Replica | None = None
        self._user_cache: LRUCache[str, CacheEntry] = LRUCache(MAX_USER_CACHE_BYTES, _get_entry_size)
        self._last_error: ModelError | None = None
        self._is_reported_healthy = True
        self.reset_locks()
        self._poll_database()
        self._ensure_thread()
        _replicators.add(self)

    def get_replica(self) -> Replica:
        self._ensure_thread()
        if replica := self._replica:
            return replica
        raise copy(self._last_error) or ModelError(f"the model {self._database.name} is still loading")

    def get_scope_counts(self, user: str) -> ScopeCounts:
        revision = self.get_replica().user_revisions.get(user)
        if not revision:
            return EMPTY_SCOPE
        with _cache_lock:
            cached_revision, scope_counts = self._user_cache.get(user, ("", EMPTY_SCOPE))
        if cached_revision != revision:
            self.require_database()
            with self._database.begin_read() as tables:
                scope_counts = read_scope_counts(tables, [user]).get(user, EMPTY_SCOPE)
            self._cache_user_counts(user, (revision, scope_counts))
        return scope_counts

    def require_database(self) -> None:
        """Fail at once while the database is known to be unreachable, so that requests do not queue up."""
        self._ensure_thread()
        if isinstance(error := self._last_error, UnreachableError):
            raise copy(error)

    def synchronize(self) -> None:
        """Bring the replica up to date. On failure it is kept, unless the model no longer exists."""
        try:
            self._refresh_replica()
        except LegacyFormatError:
            self._database.migrate_model()  # outside `_sync_lock`, which the write lock's holder may wait for
            self._refresh_replica()

    def wait_before_fork(self) -> None:
        """Let a poll finish, or the child might inherit a C library's lock. A slow poll holds none."""
        if self._sync_lock.acquire(timeout=FORK_WAIT_SECONDS):
            self._sync_lock.release()

    def reset_locks(self) -> None:
        self._sync_lock, self._thread_start_lock = threading.Lock(), threading.Lock()

    def _refresh_replica(self) -> None:
        with self._sync_lock:
            try:
                self._replica, self._last_error = self._fetch_replica(), None
            except ModelError as error:
                self._last_error = error
                if isinstance(error, NoModelError):
                    self._replica = None
                raise

    def _fetch_replica(self) -> Replica:
        if self._replica and self._database.has_revision(self._replica.metadata.revision):
            return self._replica
        with self._database.begin_read() as tables:
            replica, sizes = update_replica(self._replica, tables)
            # Prefetch the changed user counts that fit the cache, in case the database becomes unreachable.
            cumulative_sizes = zip(sizes, accumulate(sizes.values()), strict=True)
            users = [user for user, size_bytes in cumulative_sizes if size_bytes <= MAX_USER_CACHE_BYTES]
            for user, scope_counts in read_scope_counts(tables, users).items():
                self._cache_user_counts(user, (replica.user_revisions[user], scope_counts))
        return replica

    def _cache_user_counts(self, user: str, entry: CacheEntry) -> None:
        if _get_entry_size(entry) <= MAX_USER_CACHE_BYTES:
            with _cache_lock:
                self._user_cache[user] = entry

    def _ensure_thread(self) -> None:
        if self._thread_start_lock.acquire(blocking=False):  # never released: one thread per process
            threading.Thread(target=Replicator._run_poll_loop, args=(weakref.ref(self),), daemon=True).start()

    def _poll_database(self) -> None:
        failure = ""
        try:
            self.synchronize()
        except NoModelError:
            pass
        except ModelError as error:
            failure = str(error)
        except Exception as error:  # no error may stop replication, or leave a host behind unreported
            failure = f"cannot replicate the model {self._database.name} ({type(error).__name__})"
        if bool(failure) == self._is_reported_healthy:
            self._is_reported_healthy = not failure
            self._report(failure or f"{self._database.name} is reachable again")

    @staticmethod
    def _run_poll_loop(reference: weakref.ref[Replicator]) -> None:
        """Poll until the replicator behind `reference` is garbage collected."""
        while replicator := reference():
            replicator._poll_database()
            del replicator
            time.sleep(POLL_INTERVAL_SECONDS)


def _get_entry_size(entry: CacheEntry) -> int:
    table = entry[1].count_table
    return table.keys.nbytes + table.counts.nbytes


def _prepare_fork() -> None:
    for replicator in _replicators:
        replicator.wait_before_fork()
    _cache_lock.acquire()  # so that the child does not inherit a half-updated cache


def _initialize_child() -> None:
    _cache_lock.release()
    for replicator in _replicators:
        replicator.reset_locks()


_replicators = weakref.WeakSet[Replicator]()
_cache_lock = threading.Lock()
if hasattr(os, "register_at_fork"):
    os.register_at_fork(
        before=_prepare_fork, after_in_parent=_cache_lock.release, after_in_child=_initialize_child
    )
