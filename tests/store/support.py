"""Helpers that several store test modules share."""

import shutil
import sqlite3
from contextlib import closing
from pathlib import Path

import numpy as np

from harness.postgres import BIN_DIRECTORY, start_empty_cluster
from spamfilter.bayes.classifier import Totals
from spamfilter.model.count_table import CountTable
from spamfilter.model.metadata import ScopeMetadata
from spamfilter.model.storage import ScopeCounts
from tests.support import skip_unless_ci

RELEASED_DIRECTORY = Path(__file__).with_name("released")


def require_empty_cluster():
    if not BIN_DIRECTORY:
        skip_unless_ci("PostgreSQL; .ci/postgresql installs it")
    return start_empty_cluster()


def start_replicating(store):
    store.start_replication(print)
    return store


def build_count_table(counts):
    keys = sorted(counts)
    values = np.array([counts[key] for key in keys], np.int64).reshape(-1, 2)
    return CountTable(np.array(keys, np.uint64), values)


def copy_format1_model(path):
    """Copy the released format-1 model to `path`, in WAL mode as that release used it."""
    shutil.copy(RELEASED_DIRECTORY / "format-1.sqlite", path)
    with closing(sqlite3.connect(path)) as connection:
        connection.execute("PRAGMA journal_mode = WAL")
    return path


def list_file_names(directory):
    return [path.name for path in directory.iterdir()]


def has_scope_counts(store, scope, expected):
    metadata, totals, count_table = store.get_scope_counts(scope)
    return (metadata, totals) == expected[:2] and count_table.equals(expected.count_table)


SCOPE_A = ScopeCounts(ScopeMetadata([1, 0]), Totals([1, 0], [2, 0], 1), build_count_table({1: (2, 0)}))
SCOPE_B = ScopeCounts(
    ScopeMetadata([1, 2], public_credibility=0.25),
    Totals([0, 2], [1, 6], 2),
    build_count_table({0: (1, 1), 2**54 - 1: (0, 5)}),
)
