"""Training on observations: rows that may repeat and have a weight, whereas a model has each message once.

A row of weight w becomes n = max(1, round(w)) samples with distinct ids, each with the multiplier w / n. The
multiplier scales what the sample adds to the counts and the prior. It is 1 if w is an integer.
"""

from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from copy import replace
from statistics import fmean

import xxhash

from spamfilter.bayes.formulas import HAM, SPAM
from spamfilter.inspection.document_frequency import count_document_frequencies
from spamfilter.mail.raw import Mail
from spamfilter.model.metadata import ModelMetadata, Settings
from spamfilter.model.storage import ModelSnapshot
from spamfilter.store.consistency import rebuild_counts
from spamfilter.tokens.document import Document, stream_documents
from spamfilter.training.operations import train_documents
from spamfilter.training.transaction import ModelTransaction

FRACTIONAL_WEIGHT_SCALE = 2**20  # fixed-point units in a textbook count of 1, if any weight is fractional


class ObservationModel:
    """A model in memory. `snapshot` is what classifies."""

    def __init__(self, settings: Settings) -> None:
        self.snapshot = self._trained = ModelSnapshot(ModelMetadata(settings))
        self._repeat_counts: Counter[str] = Counter()  # by original message id
        self._multipliers: dict[str, float] = {}  # by sample id; only those other than 1

    def train_rows(self, mails: Iterable[Mail], weights: Sequence[float]) -> None:
        """Add the labeled `mails` at their positive `weights`. An empty or unreadable one is skipped."""
        transaction = ModelTransaction(self._trained.metadata, self._trained)
        transaction.sample_multipliers = self._multipliers
        documents = stream_documents(mails, transaction.method.feature_set)
        # The sort makes the ids of repeats independent of the order of the rows.
        rows = sorted(zip(documents, weights, strict=True), key=lambda row: (str(row[0].label), row[1]))
        repeats = (self._repeat_document(*row) for row in rows if row[0].message_id)
        train_documents(transaction, (document for documents in repeats for document in documents))
        self._trained = transaction.build_snapshot()
        self.snapshot = self._apply_multipliers() if self._multipliers else self._trained

    def build_storable_snapshot(self) -> ModelSnapshot:
        """Return the model to store: read-only if it has multipliers, which further training would lose."""
        snapshot = self.snapshot
        if not self._multipliers:
            return snapshot
        tokens, message_counts = count_document_frequencies(snapshot, snapshot.count_table.keys)
        frequencies = list(zip(tokens, *message_counts.T.tolist(), strict=True))
        metadata = replace(snapshot.metadata, is_read_only=True)
        return ModelSnapshot(metadata, snapshot.count_table, document_frequencies=frequencies)

    def _repeat_document(self, document: Document, weight: float) -> Iterator[Document]:
        """Yield the samples of a row. The first keeps its id, so distinct rows give the model of `Filter`."""
        sample_count = max(1, round(weight))
        for _ in range(sample_count):
            sample_id = document.message_id
            if repeat_count := self._repeat_counts[sample_id]:
                sample_id = xxhash.xxh3_128_hexdigest(f"{sample_id} {repeat_count}".encode())
            self._repeat_counts[document.message_id] += 1
            if weight != sample_count:
                self._multipliers[sample_id] = weight / sample_count
            yield document._replace(message_id=sample_id)

    def _apply_multipliers(self) -> ModelSnapshot:
        """Scale the prior, and the textbook counts. The weighted method has scaled its counts in fitting."""
        snapshot = self._trained
        multipliers = [self._multipliers.get(sample.message_id, 1.0) for sample in snapshot.samples]
        pairs = list(zip(snapshot.samples, multipliers, strict=True))
        if not snapshot.metadata.settings.is_weighted:
            samples = [
                sample._replace(weight=max(1, round(multiplier * FRACTIONAL_WEIGHT_SCALE)))
                for sample, multiplier in pairs
            ]
            metadata = replace(snapshot.metadata, weight_scale=FRACTIONAL_WEIGHT_SCALE)
            snapshot = rebuild_counts(snapshot._replace(metadata=metadata, samples=samples))
        message_counts = list(snapshot.metadata.totals.message_counts)
        for label in (HAM, SPAM):
            counted = [
                multiplier
                for sample, multiplier in pairs
                if sample.label == label and not sample.is_near_duplicate
            ]
            message_counts[label] = round(message_counts[label] * fmean(counted or [1]))
        totals = replace(snapshot.metadata.totals, message_counts=message_counts)
        return snapshot._replace(metadata=replace(snapshot.metadata, totals=totals))
