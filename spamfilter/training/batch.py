"""The deduplicated input of one training call, and the rules for conflicting labels."""

import os
import sys
import time
from collections.abc import Iterable
from enum import Enum, auto
from functools import cached_property

from spamfilter.bayes.formulas import HAM, SPAM
from spamfilter.bayes.samples import Selection
from spamfilter.mail.addresses import Correspondents
from spamfilter.mail.raw import get_label_index
from spamfilter.model.flags import hash_text
from spamfilter.model.metadata import Settings
from spamfilter.model.samples import MAX_DISPLAY_CHARACTERS, PUBLIC_SCOPE, SampleKey, TrainingSample
from spamfilter.tokens.document import Document
from spamfilter.tokens.fields import truncate_normalized_text
from spamfilter.tokens.minhash import SignatureCache
from spamfilter.training.eviction import count_fitting, flag_near_duplicates, sort_by_priority
from spamfilter.training.tombstones import UNKNOWN_MAILBOX_HASH

# Long messages are truncated, so that none dominates the training set or the vocabulary.
MAX_PART_BYTES = 50_000  # each of body, subject and other fields
MAX_PART_FRACTION = 0.02  # of the training set's size limit
# Fitting shows which samples are needed, but takes memory. These bound the text, as multiples of that limit.
MAX_BUFFER_FACTOR = 3
MAX_FITTED_FACTOR = 2


class Effect(Enum):
    """What an incoming sample does to the existing sample of the same message."""

    NEW = auto()
    UNCHANGED = auto()
    CONFIRMED = auto()  # same label, now a correction, or a more explicit one
    REPEATED = auto()  # same correction
    MOVED = auto()  # other label
    MOVED_BACK = auto()  # other label, and no longer in the mailbox that made it a correction
    OVERRULED = auto()  # other label, but the existing correction takes precedence


class TrainingBatch:
    """One sample per message and scope, built before the model is locked."""

    def __init__(
        self,
        documents: Iterable[Document],
        settings: Settings,
        user: str = "",
        correction_selection: Selection = Selection.EXPLICIT,
    ) -> None:
        self.user = user
        self.samples: dict[SampleKey, TrainingSample] = {}
        self.repeat_count = 0
        self.contradicted_keys: set[SampleKey] = set()  # occurred under both labels
        self.rejections: list[tuple[str, str]] = []  # source and reason
        self.sent: list[Correspondents] = []
        self._settings = settings
        self._correction_selection = correction_selection
        self._unparsed_keys: set[SampleKey] = set()  # were already trained when read, and so have no text
        self._mailboxes: dict[SampleKey, str] = {}
        self._created_at = int(time.time())
        self._buffered_bytes = 0
        self._signature_cache = SignatureCache()
        for document in documents:
            if document.message_id:
                self._add_document(document)
            else:
                self.rejections.append((document.source, str(document.problem)))
        self._drop_excess_text(MAX_FITTED_FACTOR)

    def determine_effect(self, sample: TrainingSample, existing: TrainingSample | None) -> Effect:
        """Compare the incoming `sample` with the `existing` one. Only a correction overrules a correction."""
        if existing is None:  # an unparsed one was forgotten since it was read
            return Effect.UNCHANGED if sample.key in self._unparsed_keys else Effect.NEW
        if sample.label == existing.label:
            if not sample.is_correction:
                return Effect.UNCHANGED
            is_repeated = existing.selection >= sample.selection and not existing.mailbox_hash
            return Effect.REPEATED if is_repeated else Effect.CONFIRMED
        if sample.is_correction or not existing.is_correction:
            return Effect.MOVED
        was_mailbox_read = existing.mailbox_hash and existing.mailbox_hash in self._mailbox_hashes
        if was_mailbox_read and sample.key not in self.contradicted_keys:
            return Effect.MOVED_BACK
        return Effect.OVERRULED

    def convert_to_correction(self, sample: TrainingSample) -> TrainingSample:
        """Return `sample` as a correction that lasts while the message stays in its mailbox."""
        if sample.is_correction:
            return sample
        mailbox_hash = _hash_mailbox(self._mailboxes[sample.key])
        return sample._replace(selection=Selection.MOVED, mailbox_hash=mailbox_hash)

    @cached_property
    def _mailbox_hashes(self) -> set[int]:
        """The mailboxes read. A batch with both classes is assumed to cover a tombstone's mailbox too."""
        hashes = set(map(_hash_mailbox, set(self._mailboxes.values())))
        has_both_classes = {sample.label for sample in self.samples.values()} == {HAM, SPAM}
        return hashes | {UNKNOWN_MAILBOX_HASH} if has_both_classes else hashes

    def _add_document(self, document: Document) -> None:
        sample = self._build_sample(document)
        key = sample.key
        if document.is_sent and sample.label == HAM:
            self.sent.append(document.correspondents)
        if earlier := self.samples.get(key):
            self.repeat_count += 1
            if earlier.label != sample.label:
                self.contradicted_keys.add(key)
            if not is_superseded_by(earlier.label, earlier.is_correction, sample.label, sample.is_correction):
                return
        self.samples[key] = sample
        self._mailboxes[key] = sys.intern(document.mailbox)
        if sample.normalized_text:
            self._unparsed_keys.discard(key)
            self._buffered_bytes += sample.size_bytes
        else:
            self._unparsed_keys.add(key)
        self._drop_excess_text(MAX_BUFFER_FACTOR)

    def _build_sample(self, document: Document) -> TrainingSample:
        is_public = document.is_public and not document.is_correction
        return TrainingSample(
            SampleKey(document.message_id, PUBLIC_SCOPE if is_public else self.user),
            get_label_index(document.label),
            self._correction_selection if document.is_correction else Selection.PRESUMED,
            trained_at=self._created_at,
            date=min(document.date, self._created_at),
            sender=_abbreviate_header(document.sender),
            subject=_abbreviate_header(document.subject),
            normalized_text=truncate_text(document.normalized_text, self._settings),
        )

    def _drop_excess_text(self, max_factor: int) -> None:
        """If the text exceeds `max_factor` training sets, keep a pseudorandom one's worth of each class."""
        settings = self._settings
        if self._buffered_bytes <= max_factor * settings.max_training_set_bytes or not settings.is_weighted:
            return
        buffered = [sample for sample in self.samples.values() if sample.normalized_text]
        buffered = flag_near_duplicates(buffered, self._signature_cache)
        self._buffered_bytes = 0
        for label in (HAM, SPAM):
            ranked = sort_by_priority([sample for sample in buffered if sample.label == label])
            kept_count = count_fitting(ranked, settings.max_training_set_bytes)
            self._buffered_bytes += sum(sample.size_bytes for sample in ranked[:kept_count])
            for sample in ranked[kept_count:]:
                self.samples[sample.key] = sample._replace(normalized_text=b"", sender="", subject="")
        self._signature_cache.retain_texts(sample.normalized_text for sample in self.samples.values())


def is_superseded_by(
    earlier_label: int, earlier_is_correction: bool, label: int, is_correction: bool
) -> bool:
    """Return whether `label` replaces `earlier_label` in one batch. The last correction wins, else ham."""
    return is_correction or not (earlier_is_correction or (earlier_label, label) == (HAM, SPAM))


def truncate_text(normalized_text: bytes, settings: Settings) -> bytes:
    """Return the part of `normalized_text` that is trained under `settings`."""
    max_part_bytes = min(MAX_PART_BYTES, int(MAX_PART_FRACTION * settings.max_training_set_bytes))
    if len(normalized_text) <= max_part_bytes or not settings.is_weighted:
        return normalized_text
    return truncate_normalized_text(normalized_text, max_part_bytes)


def _hash_mailbox(mailbox: str) -> int:
    return 0 if mailbox in ("", "-") else hash_text(os.path.realpath(mailbox))


def _abbreviate_header(text: str) -> str:
    """Elide the middle of a long `text`, since an address comes last."""
    if len(text) > MAX_DISPLAY_CHARACTERS:
        half_length = MAX_DISPLAY_CHARACTERS // 2
        text = f"{text[: half_length - 1]}…{text[-half_length:]}"
    return text.encode(errors="replace").decode()
