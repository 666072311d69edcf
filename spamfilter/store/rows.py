"""Reading and writing each part of a model as table rows."""

import json
import os
from collections.abc import Iterable
from copy import replace
from typing import Any

import msgspec

from spamfilter.bayes.classifier import Totals
from spamfilter.bayes.samples import Selection
from spamfilter.model.count_table import CountTable, sum_tables
from spamfilter.model.metadata import ModelMetadata, ScopeMetadata
from spamfilter.model.samples import SampleKey, TrainingSample
from spamfilter.model.storage import (
    ChangeSet,
    DocumentFrequency,
    FlagMap,
    ModelSnapshot,
    ScopeCounts,
    select_samples,
)
from spamfilter.store import buckets, schema
from spamfilter.store.schema import CorruptTableError, Row, Tables, TableSchema

MAX_INCREMENT_FRACTION = 0.1  # of a scope's tokens; a refit changes more, and so leaves one row
SELECTIONS = tuple(Selection)
SCOPE_DECODER = msgspec.json.Decoder(tuple[ScopeMetadata, Totals])


def read_records(
    tables: Tables, table: TableSchema, keys: Iterable[str] | None = None, by: str = ""
) -> list[dict[str, Any]]:
    """Select as `Tables.select` does, and return each row as a mapping by column name."""
    return [dict(zip(table.columns, row, strict=True)) for row in tables.select(table, keys, by)]


def read_metadata(tables: Tables, cached: ModelMetadata | None = None) -> ModelMetadata:
    """Read the metadata. Return `cached` itself if it has the stored revision."""
    rows = tables.select(schema.METADATA)
    if not rows:
        raise CorruptTableError(f"table {schema.METADATA.name} is empty")
    _, revision, json_text = rows[0]
    if cached and cached.revision == revision:
        return cached
    return replace(ModelMetadata.from_dict(json.loads(json_text)), revision=revision)


def read_count_table(tables: Tables, metadata: ModelMetadata) -> CountTable:
    count_table = buckets.read_counts(tables)
    token_count, expected = len(count_table.keys), metadata.totals.vocabulary_size
    if token_count != expected:
        raise CorruptTableError(f"table {schema.COUNTS.name} has {token_count} tokens, expected {expected}")
    return count_table


def read_samples(
    tables: Tables,
    keys: Iterable[SampleKey] | None = None,
    with_text: bool = True,
    scope: str | None = None,
    only_weighted: bool = False,
) -> list[TrainingSample]:
    if keys is None and scope is not None:
        rows = tables.select(
            schema.SAMPLES, [scope], by="weighted_scope" if scope and only_weighted else "scope"
        )
    else:
        rows = tables.select(schema.SAMPLES, _serialize_keys(keys), by="id")
    row_ids = [row[0] for row in rows]
    texts = dict(tables.select(schema.TEXTS, row_ids)) if with_text else dict.fromkeys(row_ids, b"")
    if len(texts) != len(rows):
        raise CorruptTableError(f"table {schema.TEXTS.name} has {len(texts)} of {len(rows)} samples")
    return select_samples((_parse_sample_row(row, texts[row[0]]) for row in rows), scope, only_weighted)


def read_flags(tables: Tables, table: TableSchema, hashes: Iterable[int] | None = None) -> FlagMap:
    return dict(tables.select(table, hashes))


def read_scope_counts(tables: Tables, scopes: list[str] | None = None) -> dict[str, ScopeCounts]:
    """Read `scopes`, or all. A scope has the statistics of its last row, and the counts of all its rows."""
    json_texts: dict[str, str] = {}
    count_tables: dict[str, list[CountTable]] = {}
    for _, scope, json_text, data in tables.select(schema.SCOPE_COUNTS, scopes, by="scope"):
        json_texts[scope] = json_text
        count_tables.setdefault(scope, []).append(buckets.unpack_counts(data))
    return {
        scope: ScopeCounts(
            *SCOPE_DECODER.decode(json_texts[scope]), base.add(sum_tables(increments)) if increments else base
        )
        for scope, (base, *increments) in count_tables.items()
    }


def read_document_frequencies(tables: Tables) -> list[DocumentFrequency]:
    return [(token, ham, spam) for _, token, ham, spam in tables.select(schema.FREQUENCIES)]


def write_snapshot(tables: Tables, snapshot: ModelSnapshot) -> None:
    """Replace everything in `tables` by `snapshot`."""
    changes = ChangeSet(
        snapshot.metadata,
        snapshot.count_table,
        replaces_all_counts=True,
        added_samples=snapshot.samples,
        tombstones=snapshot.tombstones,
        contacts=snapshot.contacts,
        scope_counts=snapshot.scope_counts,
    )
    tables.reset()
    write_changes(tables, changes)
    frequencies = enumerate(snapshot.document_frequencies)
    tables.upsert(schema.FREQUENCIES, [(row_id, *frequency) for row_id, frequency in frequencies])


def write_changes(tables: Tables, changes: ChangeSet) -> None:
    """Write `changes` under a new random revision."""
    tables.upsert(schema.METADATA, [(1, os.urandom(8).hex(), json.dumps(changes.metadata.to_dict()))])
    write_counts = buckets.replace_counts if changes.replaces_all_counts else buckets.update_counts
    write_counts(tables, changes.count_table)
    _write_samples(tables, changes)
    _write_scope_counts(tables, changes)
    _write_flags(tables, schema.TOMBSTONES, changes.tombstones)
    _write_flags(tables, schema.CONTACTS, changes.contacts)


def _write_samples(tables: Tables, changes: ChangeSet) -> None:
    keys = [*changes.removed_keys, *(sample.key for sample in changes.updated_samples)]
    records = read_records(tables, schema.SAMPLES, _serialize_keys(keys), by="id")
    row_ids = {SampleKey.parse(record["id"]): record["number"] for record in records}
    for table in (schema.SAMPLES, schema.TEXTS):
        tables.delete(table, [row_ids[key] for key in changes.removed_keys])
    updated_rows = (_build_sample_row(row_ids[sample.key], sample) for sample in changes.updated_samples)
    tables.upsert(schema.SAMPLES, updated_rows)

    added = list(enumerate(changes.added_samples, tables.get_next_row_id(schema.SAMPLES)))
    tables.upsert(schema.SAMPLES, (_build_sample_row(row_id, sample) for row_id, sample in added))
    tables.upsert(schema.TEXTS, ((row_id, sample.normalized_text) for row_id, sample in added))


def _build_sample_row(row_id: int, sample: TrainingSample) -> Row:
    """Return the values of `schema.SAMPLES.columns`, in the types that the checksum is verified against."""
    return (
        *(row_id, sample.key.serialize(), sample.scope, sample.scope if sample.weight else ""),
        *(sample.label, int(sample.selection), sample.trained_at, sample.date, sample.mailbox_hash),
        *(int(sample.is_near_duplicate), float(sample.label_confidence)),
        *(sample.weight, sample.token_mask, sample.user_weight, sample.sender, sample.subject),
    )


def _parse_sample_row(row: Row, normalized_text: bytes) -> TrainingSample:
    _, key, _, _, label, selection, trained_at, date, mailbox_hash, is_near_duplicate = row[:10]
    label_confidence, weight, token_mask, user_weight, sender, subject = row[10:]
    return TrainingSample(
        *(SampleKey.parse(key), label, SELECTIONS[selection], trained_at, date, mailbox_hash),
        *(sender, subject, normalized_text),
        *(bool(is_near_duplicate), label_confidence, weight, token_mask, user_weight),
    )


def _write_scope_counts(tables: Tables, changes: ChangeSet) -> None:
    """Append a row for each small increment, and replace the rows of each other changed scope by one."""
    appended = {
        scope: changes.scope_counts[scope]._replace(count_table=increments)
        for scope, increments in changes.scope_increments.items()
        if len(increments.keys) < MAX_INCREMENT_FRACTION * len(changes.scope_counts[scope].count_table.keys)
    }
    tables.delete(schema.SCOPE_COUNTS, changes.scope_counts.keys() - appended.keys(), by="scope")
    records = [item for item in {**changes.scope_counts, **appended}.items() if not item[1].is_empty]
    rows = (
        (row_id, scope, msgspec.json.encode([metadata, totals]).decode(), buckets.pack_counts(count_table))
        for row_id, (scope, (metadata, totals, count_table)) in enumerate(
            records, tables.get_next_row_id(schema.SCOPE_COUNTS)
        )
    )
    tables.upsert(schema.SCOPE_COUNTS, rows)


def _write_flags(tables: Tables, table: TableSchema, flag_map: FlagMap) -> None:
    tables.upsert(table, sorted((key, int(flags)) for key, flags in flag_map.items() if flags))
    tables.delete(table, [key for key, flags in flag_map.items() if not flags])


def _serialize_keys(keys: Iterable[SampleKey] | None) -> list[str] | None:
    return None if keys is None else [key.serialize() for key in keys]
