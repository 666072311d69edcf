"""Statistics of a model's tokens, independent of any message."""

from collections.abc import Sequence
from itertools import islice
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from spamfilter.bayes.classifier import Counts
from spamfilter.bayes.formulas import HAM, SPAM
from spamfilter.inspection.document_frequency import (
    count_document_frequencies,
    count_messages,
    decode_tokens,
    search_samples,
)
from spamfilter.inspection.word_rates import compare_rates, compute_discriminative_probability
from spamfilter.inspection.word_reports import WordReport, resolve_query
from spamfilter.model.metadata import ModelMetadata
from spamfilter.model.samples import TrainingSample
from spamfilter.model.view import UserView
from spamfilter.tokens.tokenizer import Indexes, compute_keys, is_plain_word

type WordColumns = dict[str, NDArray[Any]]

# The documented JSON keys and CSV columns.
WORD_KEYS = (
    "token ratio ham_count spam_count ham_messages spam_messages telling ham_learned spam_learned".split()
)


class Word(NamedTuple):
    token: str
    ratio: float  # 1 for a token without a count
    ham_count: float
    spam_count: float
    ham_messages: int
    spam_messages: int
    telling: float  # the posterior probability that its rates in ham and spam differ
    ham_learned: int  # the number of samples searched
    spam_learned: int
    other_fields: Sequence[Word] = ()  # the same word elsewhere in a message, strongest first

    def to_dict(self) -> dict[str, Any]:
        return {key: getattr(self, key) for key in WORD_KEYS}


def look_up_words(view: UserView, queries: Sequence[str], workers: int = 1) -> list[Word]:
    """Return a `Word` for each word of `queries`. One that is unknown as text gives its strongest field."""
    snapshot = view.read_snapshot()
    groups = [group for query in queries for group in resolve_query(view, query)]
    tokens = [report.token for group in groups for report in group]
    keys, rows = np.unique(compute_keys(tokens), return_inverse=True)
    substrings = set(map(_get_required_substring, tokens))
    candidates = [
        sample for sample in snapshot.samples if any(text in sample.normalized_text for text in substrings)
    ]
    message_counts = count_messages(snapshot._replace(samples=candidates), keys, workers)
    _, counts = view.get_counts(keys)  # as verdicts use them; `snapshot` omits what other users share
    statistics = _compute_statistics(snapshot.metadata, counts, message_counts)
    words = iter(_build_words(tokens, statistics, rows))
    return [next(words)._replace(other_fields=tuple(islice(words, len(group) - 1))) for group in groups]


def describe_word(view: UserView, query: str, alpha: float | None, count_per_class: int) -> list[WordReport]:
    """Return a report for each token of `query`. The first has `count_per_class` examples of each class."""
    first, *others = [report for group in resolve_query(view, query, alpha) for report in group]
    examples = find_example_samples(view, first.token, count_per_class) if count_per_class else []
    return [first._replace(examples=examples), *others]


def find_example_samples(view: UserView, token: str, count_per_class: int) -> list[TrainingSample]:
    """Return spam samples that contain `token`, then ham; each by descending weight, then newest first."""
    substring, feature_set = _get_required_substring(token), view.metadata.method.feature_set
    candidates = [sample for sample in reversed(view.get_samples()) if substring in sample.normalized_text]
    candidates.sort(key=lambda sample: -sample.weight - sample.user_weight)
    examples: list[TrainingSample] = []
    for label in (SPAM, HAM):
        class_samples = (sample for sample in candidates if sample.label == label)
        batches = search_samples(class_samples, compute_keys([token]), feature_set)
        examples += islice((batch.samples[row] for batch in batches for row in batch.rows), count_per_class)
    return examples


def find_top_words(view: UserView, count_per_class: int, workers: int = 1) -> list[Word]:
    """Rank plain words by log ratio times `telling`, omitting those whose ratio and rates disagree."""
    snapshot = view.read_snapshot()
    metadata, count_table = snapshot.metadata, snapshot.count_table
    plain_mask = is_plain_word(count_table.keys)
    keys = count_table.keys[plain_mask]
    message_counts = count_messages(snapshot, keys, workers)
    statistics = _compute_statistics(metadata, count_table.counts[plain_mask], message_counts)
    log_ratios = np.log(statistics["ratio"])
    rate_signs = compare_rates(message_counts[:, HAM], message_counts[:, SPAM], *metadata.sample_counts)
    scores = log_ratios * statistics["telling"] * (log_ratios * rate_signs > 0)
    order = np.argsort(scores, kind="stable")
    spam_rows, ham_rows = order[scores[order] > 0][::-1], order[scores[order] < 0]
    rows = np.concatenate([spam_rows[:count_per_class], ham_rows[:count_per_class]])
    sorted_keys, token_indexes = np.unique(keys[rows], return_inverse=True)
    tokens = decode_tokens(snapshot, sorted_keys)
    return _build_words([tokens[index] for index in token_indexes], statistics, rows)


def build_vocabulary_columns(view: UserView, workers: int = 1) -> WordColumns:
    """Return all tokens, by descending ratio and then by descending document frequency."""
    snapshot = view.read_snapshot()
    tokens, message_counts = count_document_frequencies(snapshot, snapshot.count_table.keys, workers)
    metadata, counts = snapshot.metadata, snapshot.count_table.counts
    log_ratios, _ = metadata.build_classifier(counts).compute_log_ratios(counts)
    order = np.lexsort((-message_counts.sum(axis=1), -log_ratios))
    statistics = _compute_statistics(metadata, counts.take(order, 0), message_counts.take(order, 0))
    return {"token": np.array(tokens, object).take(order), **statistics}


def convert_to_columns(words: Sequence[Word]) -> WordColumns:
    return {key: np.array([getattr(word, key) for word in words], object) for key in WORD_KEYS}


def _compute_statistics(metadata: ModelMetadata, counts: Counts, message_counts: Counts) -> WordColumns:
    """Compute the numeric columns of `Word`, in the order of `WORD_KEYS`."""
    log_ratios, _ = metadata.build_classifier(counts).compute_log_ratios(counts)
    scaled_counts = counts / metadata.method.weight_scale
    probabilities = compute_discriminative_probability(message_counts, metadata.sample_counts)
    sample_counts = np.broadcast_to(metadata.sample_counts, counts.shape)
    columns = (np.exp(log_ratios), *scaled_counts.T, *message_counts.T, probabilities, *sample_counts.T)
    return dict(zip(WORD_KEYS[1:], columns, strict=True))


def _build_words(tokens: Sequence[str], statistics: WordColumns, rows: Indexes) -> list[Word]:
    return list(map(Word, tokens, *(column[rows].tolist() for column in statistics.values()), strict=True))


def _get_required_substring(token: str) -> bytes:
    """Return a substring of every normalized text that contains `token`: its first word."""
    return token.partition(" ")[0].rpartition(":")[2].rstrip("*").encode(errors="replace")
