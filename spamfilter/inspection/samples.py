"""Listing and search of the training set."""

from collections.abc import Iterable
from datetime import UTC, datetime
from typing import Any, NamedTuple

from spamfilter.errors import SettingError
from spamfilter.mail.raw import LABELS, Label
from spamfilter.model.samples import SampleKey, TrainingSample
from spamfilter.model.view import UserView

ID_LENGTH = 32
MIN_ID_PREFIX_LENGTH = 6


class Learned(NamedTuple):
    """A sample without its text. The fields are the documented JSON keys."""

    id: str
    label: Label
    correction: bool
    trust: float
    weight: float
    learned_at: datetime | None  # None for a sample migrated from format 1
    sender: str
    subject: str
    user: str  # the user who trained it, if any

    def to_dict(self) -> dict[str, Any]:
        return self._asdict() | {"learned_at": self.learned_at and self.learned_at.isoformat()}


def list_samples(
    view: UserView, message_ids: Iterable[str] | None, suspect_only: bool, search_text: str | None
) -> list[Learned]:
    """List samples newest first or, with `suspect_only`, in ascending order of label confidence."""
    method = view.metadata.method
    samples = view.get_samples(message_ids, with_text=bool(search_text))[::-1]
    if suspect_only:
        samples = [sample for sample in samples if sample.is_suspect_label]
        samples.sort(key=lambda sample: sample.label_confidence)
    if search_text:
        query, query_words = search_text.strip().casefold(), method.feature_set.normalize(search_text).split()
        samples = [sample for sample in samples if _matches_query(sample, query, query_words)]
    return [_build_record(sample, method.weight_scale) for sample in samples]


def resolve_id_prefixes(view: UserView, prefixes: Iterable[str]) -> list[str]:
    """Expand `prefixes` to full message ids. A prefix that matches no sample is returned unexpanded."""
    prefixes = [SampleKey.parse(prefix.strip().lower()).message_id for prefix in prefixes]
    if all(len(prefix) >= ID_LENGTH or not prefix for prefix in prefixes):
        return prefixes
    message_ids = {sample.message_id for sample in view.get_samples(with_text=False)}
    resolved_ids = []
    for prefix in prefixes:
        candidates = message_ids if 0 < len(prefix) < ID_LENGTH else ()
        matches = [message_id for message_id in candidates if message_id.startswith(prefix)]
        if len(matches) > 1 or (matches and len(prefix) < MIN_ID_PREFIX_LENGTH):
            raise SettingError(
                f"the id prefix {prefix!r} is too short: it must be unique and have at least"
                f" {MIN_ID_PREFIX_LENGTH} characters; `spamfilter learned --json` shows full ids"
            )
        resolved_ids += matches or [prefix]
    return resolved_ids


def _matches_query(sample: TrainingSample, query: str, query_words: list[bytes]) -> bool:
    if sample.key.serialize().startswith(query) or query in f"{sample.sender} {sample.subject}".casefold():
        return True
    if not query_words or query_words[0] not in sample.normalized_text:
        return False
    return b" ".join(query_words) in b" ".join(sample.normalized_text.split())


def _build_record(sample: TrainingSample, weight_scale: int) -> Learned:
    return Learned(
        id=sample.message_id,
        label=LABELS[sample.label],
        correction=sample.is_correction,
        trust=sample.label_confidence,
        weight=(sample.weight + sample.user_weight) / weight_scale,
        learned_at=datetime.fromtimestamp(sample.trained_at, UTC) if sample.trained_at else None,
        sender=sample.sender,
        subject=sample.subject,
        user=sample.user,
    )
