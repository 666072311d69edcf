"""Format 2: its tables and export records, and the migration step to format 3."""

from collections.abc import Sequence
from contextlib import suppress
from typing import Annotated

import msgspec

from spamfilter.bayes.classifier import Totals
from spamfilter.errors import SettingError
from spamfilter.mail.addresses import parse_stored_sender
from spamfilter.mail.raw import Label
from spamfilter.model.flags import FLAG_MASK, ContactFlags, compute_owner_tag, compute_user_salt, hash_text
from spamfilter.model.metadata import Settings
from spamfilter.model.storage import FlagMap, select_flags
from spamfilter.store import format1
from spamfilter.store.buckets import unpack_counts
from spamfilter.store.format2_trace import cut_headers
from spamfilter.store.format2_words import join_contractions
from spamfilter.store.records import Probability, Record, StoredModel, Timestamp, UInt31, UInt63
from spamfilter.store.rows import read_flags, read_records
from spamfilter.store.schema import CorruptTableError, Tables, TableSchema
from spamfilter.user_names import normalize_user_name

METADATA = TableSchema("state", "only INTEGER PRIMARY KEY, revision TEXT, json TEXT")
COUNTS = TableSchema("counts", "bucket INTEGER PRIMARY KEY, tokens BLOB")
SAMPLES = TableSchema(
    "ledger",
    "number INTEGER PRIMARY KEY, id TEXT, label INTEGER, public INTEGER, correction INTEGER,"
    " trust REAL, weight INTEGER, copy INTEGER, learned_at INTEGER, date INTEGER, place INTEGER,"
    " shadowed INTEGER, own_weight INTEGER, user TEXT, sender TEXT, subject TEXT",
)
TEXTS = TableSchema("transcripts", "number INTEGER PRIMARY KEY, transcript BLOB")
TOMBSTONES = TableSchema("departed", "key INTEGER PRIMARY KEY, mark INTEGER")
CONTACTS = TableSchema("contacts", "key INTEGER PRIMARY KEY, mark INTEGER")
USER_COUNTS = TableSchema("own", "number INTEGER PRIMARY KEY, user TEXT UNIQUE, tokens BLOB")
FREQUENCIES = TableSchema("census", "number INTEGER PRIMARY KEY, token TEXT, ham INTEGER, spam INTEGER")
TABLES = (METADATA, COUNTS, SAMPLES, TEXTS, TOMBSTONES, CONTACTS, USER_COUNTS, FREQUENCIES)

# The column `shadowed` has the site's label for a message that a user's sample replaced.
SHADOWED_SPAM, SHADOWED_CORRECTION = 2, 4
MAX_DEMOTED_BYTES_FRACTION = 0.1  # of the training set; well within a user's quota

type Pair = tuple[UInt31, UInt31]


class Metadata(msgspec.Struct, forbid_unknown_fields=True):
    settings: Settings
    totals: Totals
    public: Pair
    weighed: Pair
    ledger_size: int
    is_read_only: bool = msgspec.field(name="sealed")
    copies: Pair
    corrections: Pair
    departed: Pair
    doubts: int
    error_rates: tuple[float, float]
    has_contacts: bool
    sole_teacher: str
    many_teachers: bool

    @property
    def sample_counts(self) -> list[int]:
        return list(map(sum, zip(self.totals.message_counts, self.copies, strict=True)))


class SampleLine(msgspec.Struct, forbid_unknown_fields=True):
    id: str
    label: Label
    public: bool = False
    correction: bool = False
    trust: Probability = 1.0
    weight: UInt31 = 0
    copy: bool = False
    learned_at: Timestamp = 0
    date: Timestamp = 0
    place: UInt63 = 0
    shadowed: Annotated[int, msgspec.Meta(ge=0, lt=8)] = 0
    own_weight: UInt31 = 0
    user: str = ""
    sender: str = ""
    subject: str = ""
    transcript: str = ""


def read_tables(tables: Tables) -> StoredModel:
    try:
        [(_, _, json_text)] = tables.select(METADATA)
        record = msgspec.json.decode(json_text)
        metadata = msgspec.convert(record, Metadata)
    except (ValueError, msgspec.DecodeError) as error:
        raise CorruptTableError(f"table {METADATA.name} is invalid: {error}") from error
    if metadata.is_read_only:
        count_table = unpack_counts(b"".join(data for _, data in tables.select(COUNTS)))
        frequencies = [(token, ham, spam) for _, token, ham, spam in tables.select(FREQUENCIES)]
        return StoredModel(record, count_table=count_table, document_frequencies=frequencies)
    texts: dict[int, bytes] = dict(tables.select(TEXTS))
    samples = [sample for sample in read_records(tables, SAMPLES) if sample["number"] in texts]
    if len(samples) != (expected := sum(metadata.sample_counts)):
        raise CorruptTableError(f"its training set has {len(samples)} samples, expected {expected}")
    samples = [sample | {"transcript": texts[sample["number"]]} for sample in samples]
    return StoredModel(
        record, samples, tombstones=read_flags(tables, TOMBSTONES), contacts=read_flags(tables, CONTACTS)
    )


def migrate_model(model: StoredModel) -> StoredModel:
    """Convert `model` to format 3, in which each sample belongs to one scope.

    A model of one scope keeps its weights. One of several needs a refit, since they were pooled.
    """
    old = msgspec.convert(model.metadata, Metadata)
    site_user = _migrate_user_name(old.sole_teacher)
    samples_by_key = {
        (sample["id"], sample["public"], sample["user"]): sample
        for old_sample in [*_copy_pooled_samples(old, model.samples), *model.samples]
        for sample in _migrate_sample(old_sample, old.settings)
    }
    samples = list(samples_by_key.values())
    scopes = {(sample["public"], "" if sample["user"] == site_user else sample["user"]) for sample in samples}
    contacts = _migrate_contacts(model, samples, site_user)
    metadata = {key: model.metadata[key] for key in ("totals", "departed", "error_rates", "sealed")} | {
        "settings": model.metadata["settings"] | {"site_user": site_user},
        "has_contacts": bool(contacts),
        "is_refit_pending": old.settings.is_weighted and (len(scopes) > 1 or old.many_teachers),
    }
    statistics = {"counts_at_refit": list(old.weighed)}
    if old.is_read_only:
        statistics |= dict.fromkeys(("sample_counts", "message_counts"), old.sample_counts)
    metadata["public_scope" if list(old.public) == old.sample_counts else "site_scope"] = statistics
    return model._replace(metadata=metadata, samples=samples, contacts=contacts)


def renormalize_text(text: bytes) -> bytes:
    """Apply what has changed in normalization, as far as the stored `text` allows."""
    untagged = format1.renormalize_text(text.decode(errors="replace")).encode()  # more tags are known now
    return cut_headers(join_contractions(untagged))


def _copy_pooled_samples(old: Metadata, samples: Sequence[Record]) -> list[Record]:
    """Return the site's copies of the first user's samples, if the site depends on them.

    Format 2 left them in the site's counts when a second user trained. Making the first user the
    `site_user` instead would apply their later corrections and contacts to everyone.
    """
    pooled = [sample for sample in samples if "/" not in sample["id"] and not sample["public"]]
    user_bytes = sum(len(sample["transcript"]) for sample in pooled if sample["user"])
    site_bytes = sum(len(sample["transcript"]) for sample in pooled if not sample["user"])
    min_bytes = min(site_bytes, MAX_DEMOTED_BYTES_FRACTION * old.settings.max_training_set_bytes)
    if not old.many_teachers or user_bytes <= min_bytes:
        return []
    return [sample | {"user": "", "shadowed": 0} for sample in pooled if sample["user"]]


def _migrate_sample(old: Record, settings: Settings) -> list[Record]:
    """Return the sample in its own scope, after the site's sample that it had replaced, if any."""
    is_public = bool(old["public"] and not old["correction"])
    sample = old | {
        "id": old["id"].partition("/")[0],
        "public": is_public,
        "user": "" if is_public else _migrate_user_name(old["user"]),
        "moved": bool(old["place"]),
        "mask": b"",
        "own_weight": 0,
        "transcript": renormalize_text(old["transcript"]),
    }
    if not old["shadowed"]:
        return [sample]
    restored = {
        "label": int(bool(old["shadowed"] & SHADOWED_SPAM)),
        "correction": bool(old["shadowed"] & SHADOWED_CORRECTION),
        "public": bool(old["public"] and not old["shadowed"] & SHADOWED_CORRECTION),
        "weight": 0 if settings.is_weighted else 1,
    }
    return [sample | {"user": "", "moved": False, "place": 0, "trust": 1.0} | restored, sample]


def _migrate_user_name(user: str) -> str:
    """Remove the +extension of `user`, which no interface passes on any more."""
    with suppress(SettingError):
        return normalize_user_name(user)
    return user


def _migrate_contacts(model: StoredModel, samples: list[Record], site_user: str) -> FlagMap:
    """Move contacts to their users' new names, and flag the senders whose last correction was to ham."""
    contacts = dict(model.contacts)
    for old_name in {sample["user"] for sample in model.samples}:
        if (name := _migrate_user_name(old_name)) != old_name:
            salt = compute_user_salt(old_name) ^ compute_user_salt(name)
            for key in [
                key for key, value in contacts.items() if value & ~FLAG_MASK == compute_owner_tag(old_name)
            ]:
                flags = (contacts.pop(key) | contacts.get(key ^ salt, 0)) & FLAG_MASK
                contacts[key ^ salt] = flags | compute_owner_tag(name)
    for sample in samples:
        for address in parse_stored_sender(sample["sender"]) if sample["correction"] else ():
            if site_user and sample["user"] == site_user:  # format 2 flagged the sender for the site too
                contacts[hash_text(address)] = contacts.get(hash_text(address), 0) & ~int(
                    ContactFlags.REVOKED
                )
            key = hash_text(address) ^ compute_user_salt(sample["user"])
            flag = ContactFlags.REVOKED if sample["label"] else ContactFlags.RESCUED
            kept_flags = contacts.get(key, 0) & int(ContactFlags.KNOWN | ContactFlags.OWN_ADDRESS)
            contacts[key] = kept_flags | int(flag) | compute_owner_tag(sample["user"])
    return select_flags(contacts, contacts)
