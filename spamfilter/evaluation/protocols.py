"""Evaluation protocols: prequential, k-fold and holdout. None of them changes the user's model."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import asdict, dataclass
from functools import cached_property
from itertools import compress
from pathlib import Path
from typing import Any, Self

import numpy as np
lazy from joblib import Parallel, delayed

from spamfilter.bayes.methods import Method
from spamfilter.classification import Verdict, classify_rows
from spamfilter.errors import SettingError, SourceError
from spamfilter.evaluation.metrics import Outcome, summarize_outcomes
from spamfilter.evaluation.sampling import assign_quantiles, flip_labels, shuffle_documents, split_holdout
from spamfilter.filter import Filter
from spamfilter.mail.raw import LABELS, Label, Mail
from spamfilter.model.metadata import ModelMetadata, Settings
from spamfilter.parallel import ProgressCallback, ignore_progress, resolve_worker_count
from spamfilter.tokens.document import Document, stream_documents
from spamfilter.training.batch import truncate_text
from spamfilter.training.operations import train_documents
from spamfilter.training.transaction import ModelTransaction

CHUNK_SIZE = 40_000  # messages tokenized at a time, which bounds the memory of a long stream


@dataclass
class EvaluationResult:
    protocol: str  # a description for the user
    settings: Settings
    outcomes: list[Outcome]
    is_prequential: bool = False

    @classmethod
    def from_verdicts(
        cls, protocol: str, settings: Settings, labels: Iterable[Any], verdicts: Iterable[Verdict]
    ) -> Self:
        outcomes = list(map(Outcome, labels, verdicts, strict=True))
        for label in LABELS:
            if not any(outcome.label == label for outcome in outcomes):
                raise SourceError(f"there is no {label} to score; an evaluation needs both ham and spam")
        return cls(protocol, settings, outcomes)

    @cached_property
    def summary(self) -> dict[str, Any]:
        return {"protocol": self.protocol, **asdict(self.settings), **summarize_outcomes(self.outcomes)}


class Evaluator:
    """Labeled mail, parsed once, on which new in-memory models are evaluated.

    Training labels are flipped at `label_noise_rate`. For an ablation, `method` overrides that of `settings`.
    """

    def __init__(
        self,
        mails: Iterable[Mail],
        settings: Settings,
        seed: int = 0,
        workers: int = 1,
        progress: ProgressCallback = ignore_progress,
        label_noise_rate: float = 0,
        method: Method | None = None,
    ) -> None:
        self.settings, self.seed, self.workers, self.progress = settings, seed, workers, progress
        self.label_noise_rate, self.method = label_noise_rate, method or settings.get_method()
        self.documents = list(stream_documents(mails, self.method.feature_set, workers))

    def evaluate_prequential(self, batch_size: int = 1, keep_order: bool = True) -> EvaluationResult:
        """Score and then train on each batch. Mail sorted by label is shuffled despite `keep_order`."""
        labels = [document.label for document in self.documents]
        sorted_labels = sorted(labels, key=str)
        keep_order = keep_order and labels not in (sorted_labels, sorted_labels[::-1])
        documents = self.documents if keep_order else shuffle_documents(self.documents, self.seed)
        verdicts = score_prequential(self._add_label_noise(documents), self._create_transaction(), batch_size)
        unit = "Each message was" if batch_size == 1 else f"Each batch of {batch_size:,} was"
        order = "in the order given" if keep_order else f"in shuffled order (seed {self.seed})"
        protocol = f"{unit} scored and then learned, {order}, starting from an empty model."
        result = self._build_result(protocol, documents, self.progress(verdicts, "Replaying", len(documents)))
        result.is_prequential = True
        return result

    def cross_validate(self, fold_count: int) -> EvaluationResult:
        """Score each of `fold_count` stratified folds with a model trained on the others."""
        documents = self._add_label_noise(self.documents)
        folds = (assign_quantiles(documents, self.seed) * fold_count).astype(int)
        if len(set(folds.tolist())) < fold_count:
            raise SettingError(f"there are too few distinct messages for {fold_count} folds")
        transaction = self._create_transaction()
        cache_features(transaction, documents)

        def score_fold(is_test: np.ndarray) -> list[tuple[int, Verdict]]:
            fold_transaction = transaction.copy_empty()
            train_documents(fold_transaction, list(compress(documents, ~is_test)))
            verdicts = score_documents(fold_transaction, list(compress(documents, is_test)))
            return list(zip(np.flatnonzero(is_test).tolist(), verdicts, strict=True))

        # Threads share the tokenized corpus, which each process would have to copy.
        run_jobs = Parallel(resolve_worker_count(self.workers), require="sharedmem", return_as="generator")
        fold_results = run_jobs(delayed(score_fold)(folds == fold) for fold in range(fold_count))
        indexed_verdicts = (pair for pairs in fold_results for pair in pairs)
        verdicts = dict(self.progress(indexed_verdicts, "Scoring", len(documents)))
        protocol = (
            f"Each of {fold_count} folds was scored by a model that learned the others (seed {self.seed})."
        )
        return self._build_result(protocol, self.documents, (verdicts[index] for index in sorted(verdicts)))

    def evaluate_holdout(self, test_fraction: float, model_path: Path | None = None) -> EvaluationResult:
        """Score `test_fraction` of the mail with a model of the rest, which is saved to any `model_path`."""
        training_set, test_set = split_holdout(self.documents, test_fraction, self.seed)
        training_set = self._add_label_noise(training_set)
        transaction = self._create_transaction()
        cache_features(transaction, self.documents)
        train_documents(transaction, training_set)
        protocol = f"{len(test_set):,} messages were held out and {len(training_set):,} learned"
        protocol += f" (seed {self.seed})."
        result = self._build_result(protocol, test_set, score_documents(transaction, test_set))
        if model_path:
            with Filter(model_path, **asdict(self.settings), workers=self.workers) as spam_filter:
                spam_filter.train_documents(training_set)
            result.protocol += f" To see why: spamfilter explain --model {model_path} MESSAGE"
        return result

    def _create_transaction(self) -> ModelTransaction:
        return ModelTransaction(ModelMetadata(self.settings), workers=self.workers, method=self.method)

    def _add_label_noise(self, documents: list[Document]) -> list[Document]:
        return flip_labels(documents, self.label_noise_rate, self.seed)

    def _build_result(
        self, protocol: str, documents: list[Document], verdicts: Iterable[Verdict]
    ) -> EvaluationResult:
        if self.label_noise_rate:
            percentage = f"{100 * self.label_noise_rate:g}%"
            protocol += f" {percentage} of the labels learned were flipped (seed {self.seed})."
        labels = (document.label for document in documents)
        return EvaluationResult.from_verdicts(protocol, self.settings, labels, verdicts)


def evaluate_model(spam_filter: Filter, mails: Iterable[Mail]) -> EvaluationResult:
    """Score `mails` with the existing model of `spam_filter`."""
    labels: list[Label | None] = []

    def record_label(mail: Mail) -> Mail:
        labels.append(mail.label)
        return mail

    verdicts = list(spam_filter.classify_all(map(record_label, mails)))
    protocol = f"The mail was scored by {spam_filter.name} as it stands."
    if trained_count := len(spam_filter.get_labels({verdict.id for verdict in verdicts})):
        protocol += f" It has learned {trained_count:,} of these messages, so the results are optimistic."
    return EvaluationResult.from_verdicts(protocol, spam_filter.metadata.settings, labels, verdicts)


def cache_features(transaction: ModelTransaction, documents: Sequence[Document]) -> None:
    """Tokenize `documents` both in full, for scoring, and truncated, for training.

    A cache miss later would make `transaction` tokenize every document again.
    """
    texts = [document.normalized_text for document in documents]
    transaction.prepare_rows(
        [*texts, *(truncate_text(text, transaction.metadata.settings) for text in texts)]
    )


def score_documents(transaction: ModelTransaction, documents: Sequence[Document]) -> list[Verdict]:
    rows = transaction.prepare_rows([document.normalized_text for document in documents])
    return classify_rows(
        transaction, documents, transaction.count_table.keys, rows, method=transaction.method
    )


def score_prequential(
    documents: Sequence[Document], transaction: ModelTransaction, batch_size: int = 1
) -> Iterator[Verdict]:
    """Run the TREC protocol: score each batch of `documents`, and then train `transaction` on it."""
    chunk_size = max(CHUNK_SIZE // batch_size, 1) * batch_size
    for start in range(0, len(documents), batch_size):
        if start % chunk_size == 0:
            transaction.prune_cache()
            cache_features(transaction, documents[start : start + chunk_size])
        batch = documents[start : start + batch_size]
        yield from score_documents(transaction, batch)
        train_documents(transaction, batch)
