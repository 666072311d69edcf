"""What classification needs of one revision, in memory. It is immutable, so threads need no lock."""

from collections.abc import Iterable, Mapping
from typing import NamedTuple

import numpy as np

from spamfilter.bayes.classifier import Counts
from spamfilter.model.count_table import EMPTY_TABLE, CountTable
from spamfilter.model.metadata import ModelMetadata
from spamfilter.model.storage import FlagMap
from spamfilter.store.postgres.change_log import read_entries_after
from spamfilter.store.postgres.tables import PostgresTables
from spamfilter.store.rows import read_count_table, read_flags, read_metadata
from spamfilter.store.schema import CONTACTS
from spamfilter.tokens.tokenizer import Keys

MAX_DELTA_TOKENS = 30_000


class OverlayTable(NamedTuple):
    """A large base table, which forked processes share and which is seldom copied, plus a small delta."""

    base: CountTable
    delta: CountTable = EMPTY_TABLE

    def get_counts(self, token_keys: Keys) -> Counts:
        return self.base.get_counts(token_keys) + self.delta.get_counts(token_keys)

    def merge(self, changed: CountTable) -> OverlayTable:
        delta = self.delta.merge(
            CountTable(changed.keys, changed.counts - self.base.get_counts(changed.keys))
        )
        overlay = OverlayTable(self.base, delta)
        if len(delta.keys) > MAX_DELTA_TOKENS:
            return OverlayTable(self.base.merge(CountTable(delta.keys, overlay.get_counts(delta.keys))))
        return overlay


class Replica(NamedTuple):
    metadata: ModelMetadata
    counts: OverlayTable
    contacts: OverlayTable  # the flags are in the ham column
    user_revisions: Mapping[
        str, str
    ]  # for each user with counts, the revision since which they are unchanged

    def get_contacts(self, hashes: Iterable[int]) -> FlagMap:
        hashes = list(hashes)
        values = self.contacts.get_counts(np.array(hashes, np.uint64))[:, 0].tolist()
        return {key: flags for key, flags in zip(hashes, values, strict=True) if flags}


def update_replica(replica: Replica | None, tables: PostgresTables) -> tuple[Replica, dict[str, int]]:
    """Return a replica of `tables`, and the bytes of each user's counts that have changed since `replica`."""
    metadata = read_metadata(tables, replica.metadata if replica else None)
    if replica and metadata is replica.metadata:
        return replica, {}
    entries = read_entries_after(tables, replica.metadata.revision) if replica else []
    if not replica or not entries:
        return _load_replica(tables, metadata)

    counts, contacts = replica.counts, replica.contacts
    if any(entry.requires_reload for entry in entries):
        counts = OverlayTable(read_count_table(tables, metadata))
    else:
        for entry in entries:
            counts = counts.merge(entry.count_table)
    if changed_contacts := {key: flags for entry in entries for key, flags in entry.contacts.items()}:
        contacts = contacts.merge(_build_flag_table(changed_contacts))

    changed_users = {user for entry in entries for user in entry.changed_users}
    if not changed_users:
        return Replica(metadata, counts, contacts, replica.user_revisions), {}
    sizes = tables.read_user_count_sizes(list(changed_users))
    user_revisions = {**replica.user_revisions, **dict.fromkeys(sizes, metadata.revision)}
    for user in changed_users - sizes.keys():
        user_revisions.pop(user, None)
    return Replica(metadata, counts, contacts, user_revisions), sizes


def _load_replica(tables: PostgresTables, metadata: ModelMetadata) -> tuple[Replica, dict[str, int]]:
    counts = OverlayTable(read_count_table(tables, metadata))
    contacts = OverlayTable(_build_flag_table(read_flags(tables, CONTACTS)))
    sizes = tables.read_user_count_sizes()
    return Replica(metadata, counts, contacts, dict.fromkeys(sizes, metadata.revision)), sizes


def _build_flag_table(flag_map: FlagMap) -> CountTable:
    keys = sorted(flag_map)
    values = np.array([(flag_map[key], 0) for key in keys], np.int64).reshape(-1, 2)
    return CountTable(np.array(keys, np.uint64), values)
