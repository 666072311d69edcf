"""Format 1: its tables and export records, and the migration step to format 2."""

import time

import msgspec
import numpy as np

from spamfilter.bayes.classifier import Totals
from spamfilter.mail.raw import Label
from spamfilter.mail.spam_tags import strip_spam_tags
from spamfilter.model.metadata import Settings
from spamfilter.model.samples import MAX_DISPLAY_CHARACTERS
from spamfilter.store.buckets import unpack_counts
from spamfilter.store.records import Record, StoredModel, UInt31
from spamfilter.store.rows import read_records
from spamfilter.store.schema import CorruptTableError, Tables, TableSchema
from spamfilter.tokens.normalization import replace_confusables

METADATA = TableSchema("state", "json TEXT", has_checksum=False)
COUNTS = TableSchema("counts", "bucket INTEGER, tokens BLOB", has_checksum=False)
SAMPLES = TableSchema(
    "ledger", "number INTEGER, id TEXT, label INTEGER, public INTEGER, weight INTEGER", has_checksum=False
)
TEXTS = TableSchema("transcripts", "number INTEGER, transcript BLOB", has_checksum=False)
FREQUENCIES = TableSchema("census", "token TEXT, ham INTEGER, spam INTEGER", has_checksum=False)
TABLES = (METADATA, COUNTS, SAMPLES, TEXTS, FREQUENCIES)
TOKEN_DTYPE = np.dtype([("key", "<u8"), ("counts", "<i4", 2)])


class Metadata(msgspec.Struct, forbid_unknown_fields=True):
    settings: Settings
    totals: Totals
    public: tuple[UInt31, UInt31]
    weighed: tuple[UInt31, UInt31]
    ledger_size: int
    is_read_only: bool = msgspec.field(name="sealed")

    @property
    def sample_counts(self) -> list[int]:
        return self.totals.message_counts


class SampleLine(msgspec.Struct, forbid_unknown_fields=True):
    id: str
    label: Label
    public: bool
    weight: UInt31
    transcript: str


def read_tables(tables: Tables) -> StoredModel:
    try:
        [(json_text,)] = tables.select(METADATA)
        record = msgspec.json.decode(json_text)
        metadata = msgspec.convert(record, Metadata)
    except (TypeError, ValueError, msgspec.DecodeError) as error:
        raise CorruptTableError(f"table {METADATA.name} is invalid: {error}") from error
    if metadata.is_read_only:
        count_table = unpack_counts(b"".join(data for _, data in tables.select(COUNTS)), TOKEN_DTYPE)
        return StoredModel(record, count_table=count_table, document_frequencies=tables.select(FREQUENCIES))
    texts: dict[int, bytes] = dict(tables.select(TEXTS))
    samples = [sample for sample in read_records(tables, SAMPLES) if sample["number"] in texts]
    if len(samples) != (expected := sum(metadata.sample_counts)):
        raise CorruptTableError(f"its training set has {len(samples)} samples, expected {expected}")
    return StoredModel(record, [sample | {"transcript": texts[sample["number"]]} for sample in samples])


def migrate_model(model: StoredModel) -> StoredModel:
    """Convert `model` to format 2. Labels and weights are kept, so only changed tokens affect verdicts."""
    new_metadata: Record = {key: [0, 0] for key in ("copies", "corrections", "departed")}
    new_metadata |= {"doubts": 0, "error_rates": [0.002, 0.002]}
    new_metadata |= {"has_contacts": False, "sole_teacher": "", "many_teachers": False}
    timestamp = int(time.time())
    samples = [_migrate_sample(sample, timestamp) for sample in model.samples]
    return model._replace(metadata=model.metadata | new_metadata, samples=samples)


def _migrate_sample(sample: Record, timestamp: int) -> Record:
    """Add format 2's columns. Format 1 has no date, and only a normalized sender and subject."""
    text = sample["transcript"].decode(errors="replace")
    _, subject, *field_lines = text.split("\n")
    sender = next((line.removeprefix("from") for line in field_lines if line.startswith("from\t")), "")
    return sample | {
        **dict.fromkeys(("correction", "copy"), False),
        **dict.fromkeys(("learned_at", "place", "shadowed", "own_weight"), 0),
        "trust": 1.0,
        "date": timestamp,
        "user": "",
        "sender": _format_display_text(sender),
        "subject": _format_display_text(subject),
        "transcript": renormalize_text(text).encode(),
    }


def renormalize_text(text: str) -> str:
    """Apply format 2's normalization: replace confusables, and strip other filters' tags from the subject."""
    lines = (text if text.isascii() else replace_confusables(text).casefold()).split("\n")
    for index, line in enumerate(lines[1:3], 1):
        field, _, subject = line.partition("\t")
        if field in ("", "subject"):
            lines[index] = f"{field}\t{strip_spam_tags(subject)}"
    return "\n".join(lines)


def _format_display_text(text: str) -> str:
    return " ".join(text.split())[:MAX_DISPLAY_CHARACTERS]
