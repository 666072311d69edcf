"""Samples and models under the keys of an export, which migration steps work on too."""

from collections.abc import Mapping, Sequence
from typing import Annotated, Any, NamedTuple

import msgspec

from spamfilter.bayes.classifier import Totals
from spamfilter.bayes.samples import Selection
from spamfilter.mail.raw import Label
from spamfilter.model.count_table import EMPTY_TABLE, CountTable
from spamfilter.model.metadata import ModelMetadata, ScopeMetadata
from spamfilter.model.samples import PUBLIC_SCOPE, SampleKey, TrainingSample
from spamfilter.model.storage import NO_FLAGS, DocumentFrequency, FlagMap, ModelSnapshot, ScopeCounts

type Record = dict[str, Any]

UInt31 = Annotated[int, msgspec.Meta(ge=0, lt=2**31)]
UInt63 = Annotated[int, msgspec.Meta(ge=0, le=2**63 - 1)]
Timestamp = Annotated[int, msgspec.Meta(ge=0, lt=250_000_000_000)]  # Unix time; `datetime` ends soon after
Probability = Annotated[float, msgspec.Meta(ge=0, le=1)]


class SampleLine(msgspec.Struct, forbid_unknown_fields=True):
    """A sample in an export. Field names are the JSON keys."""

    id: Annotated[str, msgspec.Meta(pattern="^[^/]+$")]
    label: Label
    public: bool = False
    correction: bool = False
    moved: bool = False
    trust: Probability = 1.0
    weight: UInt31 = 0
    mask: bytes = b""  # in Base64
    copy: bool = False
    learned_at: Timestamp = 0
    date: Timestamp = 0
    place: UInt63 = 0
    own_weight: UInt31 = 0
    user: str = ""
    sender: str = ""
    subject: str = ""
    transcript: str = ""


class ScopeLine(msgspec.Struct, forbid_unknown_fields=True):
    """The statistics of a user's counts in an export."""

    scope: str
    metadata: ScopeMetadata
    totals: Totals


class StoredModel(NamedTuple):
    """A model of any format version. In `samples`, "label" is an index and "transcript" is bytes."""

    metadata: Record
    samples: Sequence[Record] = ()
    count_table: CountTable = EMPTY_TABLE
    tombstones: FlagMap = NO_FLAGS
    contacts: FlagMap = NO_FLAGS
    document_frequencies: Sequence[DocumentFrequency] = ()
    scopes: Sequence[ScopeLine] = ()


def decode_model(model: StoredModel) -> ModelSnapshot:
    """Convert `model`, which has the current format, to a snapshot whose scopes have no count tables."""
    return ModelSnapshot(
        metadata=ModelMetadata.from_dict(model.metadata),
        count_table=model.count_table,
        samples=[decode_sample(record) for record in model.samples],
        tombstones=model.tombstones,
        contacts=model.contacts,
        document_frequencies=model.document_frequencies,
        scope_counts={
            line.scope: ScopeCounts(line.metadata, line.totals, EMPTY_TABLE) for line in model.scopes
        },
    )


def encode_sample(sample: TrainingSample) -> Record:
    return {
        "id": sample.message_id,
        "label": sample.label,
        "public": sample.is_public,
        "correction": sample.is_correction,
        "moved": sample.selection == Selection.MOVED,
        "trust": float(sample.label_confidence),
        "weight": sample.weight,
        "mask": sample.token_mask,
        "copy": bool(sample.is_near_duplicate),
        "learned_at": sample.trained_at,
        "date": sample.date,
        "place": sample.mailbox_hash,
        "own_weight": sample.user_weight,
        "user": sample.user,
        "sender": sample.sender,
        "subject": sample.subject,
        "transcript": sample.normalized_text,
    }


def decode_sample(record: Mapping[str, Any]) -> TrainingSample:
    correction_selection = Selection.MOVED if record["moved"] else Selection.EXPLICIT
    return TrainingSample(
        key=SampleKey(record["id"], PUBLIC_SCOPE if record["public"] else record["user"]),
        label=record["label"],
        selection=correction_selection if record["correction"] else Selection.PRESUMED,
        trained_at=record["learned_at"],
        date=record["date"],
        mailbox_hash=record["place"],
        sender=record["sender"],
        subject=record["subject"],
        normalized_text=record["transcript"],
        is_near_duplicate=bool(record["copy"]),
        label_confidence=record["trust"],
        weight=record["weight"],
        token_mask=record["mask"],
        user_weight=record["own_weight"],
    )
