"""Token strings and document frequencies. A model stores neither, so they come from its training set.

Every `keys` argument must be sorted and unique.
"""

from collections.abc import Callable, Iterable, Iterator
from dataclasses import replace
from functools import partial
from threading import Lock
from typing import NamedTuple

import numpy as np

from spamfilter.bayes.classifier import Counts, create_zero_counts
from spamfilter.bayes.formulas import HAM, SPAM
from spamfilter.model.samples import TrainingSample
from spamfilter.model.storage import ModelSnapshot
from spamfilter.parallel import batch_by_size, map_in_threads
from spamfilter.tokens.feature_set import FeatureSet
from spamfilter.tokens.fields import extract_body_and_subject
from spamfilter.tokens.matrix import BATCH_BYTES, ROW_BITS, batch_texts, count_tokens, find_keys, pack_cells
from spamfilter.tokens.tokenizer import Indexes, Keys, TokenOccurrences, compute_keys, is_plain_word, tokenize


class DocumentFrequencies(NamedTuple):
    tokens: list[str]  # "" for a token that no sample contains
    message_counts: Counts  # the ham and spam that contain each token, regardless of weight


class TokenMatches(NamedTuple):
    """Search results. Each array has one item for each pair of a sample and a token that it contains."""

    samples: list[TrainingSample]
    rows: Indexes  # into `samples`
    labels: Indexes
    columns: Indexes  # into the query keys
    term_frequencies: Indexes


class TokenResolver:
    """A decoder of `keys`. It needs no lock: threads that race on a key write the same string."""

    def __init__(self, keys: Keys) -> None:
        self.keys = keys
        self.tokens = np.full(len(keys), "", object)
        self.is_unresolved = np.ones(len(keys), bool)

    def resolve_columns(self, occurrences: TokenOccurrences, columns: Indexes) -> None:
        """Decode the keys at the ascending `columns`, all of which must be in `occurrences`."""
        new_columns = columns[self.is_unresolved.take(columns)]
        if len(new_columns):
            self.is_unresolved[new_columns] = False
            indexes = _find_any_occurrences(self.keys.take(new_columns), occurrences)
            self.tokens[new_columns] = occurrences.decode_tokens(indexes)


def count_document_frequencies(snapshot: ModelSnapshot, keys: Keys, workers: int = 1) -> DocumentFrequencies:
    """Decode `keys` and count the samples that contain each, in one pass."""
    if snapshot.metadata.is_read_only:
        return _get_stored_frequencies(snapshot, keys)
    resolver = TokenResolver(keys)
    message_counts = _scan_samples(snapshot, keys, workers, resolver)
    return DocumentFrequencies(resolver.tokens.tolist(), message_counts)


def count_messages(snapshot: ModelSnapshot, keys: Keys, workers: int = 1) -> Counts:
    """Count the ham and spam samples that contain each of `keys`, regardless of weight."""
    if snapshot.metadata.is_read_only:
        return _get_stored_frequencies(snapshot, keys).message_counts
    return _scan_samples(snapshot, keys, workers)


def decode_tokens(snapshot: ModelSnapshot, keys: Keys) -> list[str]:
    """Decode a few `keys`, stopping as soon as all are resolved."""
    if snapshot.metadata.is_read_only:
        return _get_stored_frequencies(snapshot, keys).tokens
    resolver = TokenResolver(keys)
    tokenize_texts = _select_tokenizer(keys, snapshot.metadata.method.feature_set)
    for texts in batch_texts(sample.normalized_text for sample in _sort_weighted_first(snapshot.samples)):
        if not resolver.is_unresolved.any():
            break
        occurrences = tokenize_texts(texts)
        _, columns = find_keys(keys, np.unique(occurrences.keys[occurrences.find_candidates(keys)]))
        resolver.resolve_columns(occurrences, columns)
    return resolver.tokens.tolist()


def search_samples(
    samples: Iterable[TrainingSample], keys: Keys, feature_set: FeatureSet
) -> Iterator[TokenMatches]:
    """Search `samples` for a few `keys`, and yield the matches of each batch."""
    tokenize_texts = _select_tokenizer(keys, feature_set)
    for batch in batch_by_size(samples, lambda sample: sample.size_bytes, BATCH_BYTES, 2**ROW_BITS):
        occurrences = tokenize_texts(sample.normalized_text for sample in batch)
        candidates = occurrences.find_candidates(keys)
        candidate_keys, rows = occurrences.keys[candidates], occurrences.get_document_indexes()[candidates]
        _, first_indexes, frequencies = np.unique(pack_cells(candidate_keys, rows), True, return_counts=True)
        matched, columns = find_keys(keys, candidate_keys[first_indexes])
        matched_rows = rows[first_indexes[matched]].astype(np.intp)
        labels = np.array([sample.label for sample in batch])[matched_rows]
        yield TokenMatches(batch, matched_rows, labels, columns, frequencies[matched])


def _scan_samples(
    snapshot: ModelSnapshot, keys: Keys, workers: int, resolver: TokenResolver | None = None
) -> Counts:
    feature_set = snapshot.metadata.method.feature_set
    tokenize_texts = _select_tokenizer(keys, feature_set)
    message_counts, lock = create_zero_counts(len(keys)), Lock()

    def count_batch(texts: list[bytes], label: int) -> None:
        occurrences = tokenize_texts(texts)
        batch_keys, matrix = count_tokens(occurrences, feature_set)
        matched, columns = find_keys(keys, batch_keys)
        frequencies = np.bincount(matrix.indices).take(matched)
        with lock:
            message_counts[:, label][columns] += frequencies
        if resolver:
            resolver.resolve_columns(occurrences, columns)

    samples = _sort_weighted_first(snapshot.samples)
    for label in (HAM, SPAM):
        texts = (sample.normalized_text for sample in samples if sample.label == label)
        map_in_threads(partial(count_batch, label=label), list(batch_texts(texts)), workers)
    return message_counts


def _sort_weighted_first(samples: Iterable[TrainingSample]) -> list[TrainingSample]:
    """Sort `samples` with a nonzero weight first: they contain every token that has a count."""
    return sorted(samples, key=lambda sample: not sample.weight)


def _select_tokenizer(keys: Keys, feature_set: FeatureSet) -> Callable[[Iterable[bytes]], TokenOccurrences]:
    """Return a tokenizer that finds `keys`. Plain words need only body and subject, and no stems or pairs."""
    if not is_plain_word(keys).all():
        return partial(tokenize, feature_set=feature_set)
    word_features = replace(feature_set, has_stems=False, has_pairs=False)
    return lambda texts: tokenize(map(extract_body_and_subject, texts), word_features)


def _find_any_occurrences(keys: Keys, occurrences: TokenOccurrences) -> Indexes:
    """Return an arbitrary occurrence of each of `keys`, which is much faster than finding the first."""
    candidates = occurrences.find_candidates(keys)
    sorted_candidates = candidates.take(np.argsort(occurrences.keys.take(candidates)))
    return sorted_candidates.take(occurrences.keys.take(sorted_candidates).searchsorted(keys))


def _get_stored_frequencies(snapshot: ModelSnapshot, keys: Keys) -> DocumentFrequencies:
    """Look up `keys` in a read-only model, which stores document frequencies instead of samples."""
    result = DocumentFrequencies([""] * len(keys), create_zero_counts(len(keys)))
    rows, columns = find_keys(keys, compute_keys([token for token, _, _ in snapshot.document_frequencies]))
    for row, column in zip(rows, columns, strict=True):
        result.tokens[column], *result.message_counts[column] = snapshot.document_frequencies[row]
    return result
