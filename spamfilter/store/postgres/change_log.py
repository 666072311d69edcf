"""The most recent changes, reduced to what classification needs. Each names the revision that it follows."""

import json
from typing import NamedTuple

from spamfilter.model.count_table import EMPTY_TABLE, CountTable
from spamfilter.model.storage import ChangeSet, FlagMap
from spamfilter.store.buckets import pack_counts, unpack_counts
from spamfilter.store.schema import Tables, TableSchema

CHANGE_LOG = TableSchema(
    "log",
    "number INTEGER PRIMARY KEY, after TEXT UNIQUE, afresh INTEGER, users TEXT, contacts TEXT, tokens BLOB",
)
MAX_ENTRIES = 1000  # a replica that is further behind reloads everything
MAX_ENTRY_TOKENS = 50_000  # a larger change makes replicas reload all counts


class LogEntry(NamedTuple):
    requires_reload: bool  # of all counts that users share
    changed_users: list[str]
    contacts: FlagMap
    count_table: CountTable


def append_entry(tables: Tables, changes: ChangeSet) -> None:
    requires_reload = changes.replaces_all_counts or len(changes.count_table.keys) > MAX_ENTRY_TOKENS
    counts = pack_counts(EMPTY_TABLE if requires_reload else changes.count_table)
    users, contacts = json.dumps(list(changes.scope_counts)), json.dumps(list(changes.contacts.items()))
    row_id = tables.get_next_row_id(CHANGE_LOG)
    row = row_id, changes.metadata.revision, int(requires_reload), users, contacts, counts
    tables.upsert(CHANGE_LOG, [row])
    tables.delete(CHANGE_LOG, [row_id - MAX_ENTRIES])


def read_entries_after(tables: Tables, revision: str) -> list[LogEntry]:
    """Return the entries after `revision`: none if that is too old, or the model has been replaced."""
    rows = tables.select(CHANGE_LOG, [revision], by="after")
    if rows:
        rows += tables.select(CHANGE_LOG, range(rows[0][0] + 1, tables.get_next_row_id(CHANGE_LOG)))
    return [
        LogEntry(bool(requires_reload), json.loads(users), dict(json.loads(contacts)), unpack_counts(counts))
        for _, _, requires_reload, users, contacts, counts in rows
    ]
