"""Log odds from a training set by scikit-learn, with the filter's tokens but none of its arithmetic."""

import ctypes
import math
import platform
from collections.abc import Iterable, Sequence
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

# These take 90 MB, so they load only after the filter's own training has freed its memory.
lazy from scipy.sparse import csr_array
lazy from sklearn.naive_bayes import MultinomialNB

from spamfilter.bayes.formulas import HAM, SPAM, Floats
from spamfilter.errors import SourceError
from spamfilter.model.metadata import Settings
from spamfilter.model.samples import PUBLIC_SCOPE, SITE_SCOPE, TrainingSample
from spamfilter.tokens.matrix import batch_texts, mark_run_starts
from spamfilter.tokens.tokenizer import tokenize

type Hashes = NDArray[np.int64]  # Python's hashes of token strings, which take far less memory

BLOCK_COUNT = 8  # calls of `partial_fit`, which keeps the arrays small


class TokenCounts(NamedTuple):
    hashes: Hashes  # of one message's distinct tokens
    counts: NDArray[np.unsignedinteger]  # in the smallest sufficient dtype


class Observation(NamedTuple):
    """A row of the training matrix. A user's sample gives two: one shared, and one of their own."""

    label: int
    weight: int
    scope: str  # the user whose view alone has it, or else the public corpus or the site


class ReferenceClassifier:
    """MultinomialNB on weighted samples. It keeps no reference to their text."""

    def __init__(self, samples: Iterable[TrainingSample], settings: Settings) -> None:
        self.settings, self.method = settings, settings.get_method()
        self.samples: list[TrainingSample] = []
        observations, messages = [], []
        for sample in samples:
            self.samples.append(sample._replace(normalized_text=b""))
            if sample.weight:
                scope = PUBLIC_SCOPE if sample.is_public else SITE_SCOPE
                observations.append(Observation(sample.label, sample.weight, scope))
                messages.append(self._count_tokens(sample.normalized_text, sample.token_mask))
            if sample.user_weight:
                observations.append(Observation(sample.label, sample.user_weight, sample.user))
                messages.append(self._count_tokens(sample.normalized_text))
        blocks = [slice(start, None, BLOCK_COUNT) for start in range(min(BLOCK_COUNT, len(messages)))]
        self.vocabulary = _merge_unique([_collect_hashes(messages[block]) for block in blocks])
        if len({observation.label for observation in observations}) < 2 or not len(self.vocabulary):
            raise SourceError("a cross-check needs both ham and spam, with words in them")
        self.blocks = [(observations[block], self._build_matrix(messages[block])) for block in blocks]
        self._unseen_hashes: list[Hashes] = []

    def count_unseen_tokens(self) -> int:
        """Count the distinct tokens of the mail scored so far that are not in the vocabulary."""
        return len(_merge_unique(self._unseen_hashes))

    def compute_log_odds(self, normalized_texts: Sequence[bytes], user: str = "") -> Floats:
        matrices = list(map(self._build_test_matrix, batch_texts(normalized_texts)))
        release_free_memory()
        log_prior_odds, columns, log_ratios = self._fit_model(user)
        sums = [self._compute_powers(matrix[:, columns], log_ratios) @ log_ratios for matrix in matrices]
        return log_prior_odds + np.concatenate(sums)

    def _build_test_matrix(self, normalized_texts: Sequence[bytes]) -> Any:
        messages = list(map(self._count_tokens, normalized_texts))
        hashes = _collect_hashes(messages)
        self._unseen_hashes.append(hashes[self.vocabulary[self._find_columns(hashes)] != hashes])
        return self._build_matrix(messages)

    def _fit_model(self, user: str) -> tuple[float, NDArray[np.intp], Floats]:
        """Return the log prior odds in the view of `user`, its vocabulary's columns, and their log ratios."""
        message_counts, public_scale = self._compute_prior(user)
        scales = {PUBLIC_SCOPE: public_scale, SITE_SCOPE: 1, user: 1}
        block_weights = [
            np.array([weight * scales.get(scope, 0) for _, weight, scope in observations])
            / self.method.weight_scale
            for observations, _ in self.blocks
        ]
        pairs = list(zip(self.blocks, block_weights, strict=True))
        columns = np.flatnonzero(sum(weights @ matrix for (_, matrix), weights in pairs))
        model = MultinomialNB(
            alpha=self.settings.alpha, class_prior=(message_counts + 1) / (message_counts.sum() + 2)
        )
        for (observations, matrix), weights in pairs:
            labels = [observation.label for observation in observations]
            model.partial_fit(matrix[:, columns], labels, [HAM, SPAM], sample_weight=weights)
        # Subtracting the classes before summing, not after, keeps the rounding error small on long messages.
        priors, likelihoods = model.class_log_prior_, model.feature_log_prob_
        return float(priors[SPAM] - priors[HAM]), columns, likelihoods[SPAM] - likelihoods[HAM]

    def _compute_prior(self, user: str) -> tuple[Floats, float]:
        """Return the message counts of the prior of `user`, and their further factor on the public corpus.

        Both follow the manual, independently of the code that trains.
        """
        groups = self.settings.group_samples(
            sample for sample in self.samples if not sample.is_near_duplicate
        )
        public, site = groups.get(PUBLIC_SCOPE, []), groups.get(SITE_SCOPE, [])
        own = groups.get(user, []) if user else []
        site_credibility = math.sqrt(3 / (3 + len(site))) if self.settings.is_weighted else 1.0
        public_scale = max(round(16 * math.sqrt((3 + len(site)) / (3 + len(site) + len(own)))), 1) / 16
        public_counts = np.round(site_credibility * _count_labels(public))
        public_counts -= np.round((1 - public_scale) * public_counts)
        own_counts = _count_labels([sample for sample in own if not sample.is_correction])
        return public_counts + _count_labels(site) + own_counts, public_scale

    def _count_tokens(self, normalized_text: bytes, token_mask: bytes = b"") -> TokenCounts:
        occurrences = tokenize([normalized_text], self.method.feature_set)
        indexes = np.arange(len(occurrences.keys))
        if token_mask:
            indexes = np.unique(occurrences.keys, return_index=True)[1]
            indexes = np.sort(indexes[np.unpackbits(np.frombuffer(token_mask, np.uint8)).nonzero()[0]])
        tokens = occurrences.decode_tokens(indexes)
        # As `str`, "ab" and the one character U+6261 would have the same hash.
        hashes, counts = np.unique(
            np.fromiter(map(hash, map(str.encode, tokens)), np.int64), return_counts=True
        )
        if not self.method.feature_set.counts_repeats:
            counts.fill(1)
        return TokenCounts(hashes, counts.astype(np.min_scalar_type(counts.max(initial=0))))

    def _find_columns(self, hashes: Hashes) -> NDArray[np.intp]:
        """Return the column of each of `hashes`, or an adjacent column if it is not in the vocabulary."""
        return np.searchsorted(self.vocabulary[:-1], hashes)

    def _build_matrix(self, messages: Sequence[TokenCounts]) -> Any:
        indices, data = [], []
        for hashes, counts in messages:
            columns = self._find_columns(hashes)
            is_known = self.vocabulary[columns] == hashes
            indices.append(columns[is_known].astype(np.int32))
            data.append(counts[is_known])
        indptr = np.cumsum([0, *map(len, indices)], dtype=np.int32)
        arrays = np.concatenate(data), np.concatenate(indices), indptr
        return csr_array(arrays, shape=(len(messages), len(self.vocabulary)))

    def _compute_powers(self, matrix: Any, log_ratios: Floats) -> Any:
        """Compute the powers as the manual states them, independently of `formulas` and its parameters."""
        if self.method.feature_set.counts_repeats:
            return matrix
        strength = np.abs(log_ratios)
        discount = np.sqrt(16 / np.maximum(matrix.sum(axis=1), 16))
        return (matrix * (strength / (strength + 1)) * discount[:, None]).tocsr()


def release_free_memory() -> None:
    """Return free heap memory to the system. glibc keeps it in fragments too small for large arrays."""
    if platform.libc_ver()[0] == "glibc":
        ctypes.CDLL(None).malloc_trim(0)


def _count_labels(samples: Sequence[TrainingSample]) -> NDArray[np.intp]:
    return np.bincount(np.array([sample.label for sample in samples], int), minlength=2)


def _collect_hashes(messages: Sequence[TokenCounts]) -> Hashes:
    return _merge_unique([message.hashes for message in messages])


def _merge_unique(arrays: Sequence[Hashes]) -> Hashes:
    """Return the sorted distinct values of `arrays`. `np.unique` takes several times the memory."""
    values = np.concatenate([np.empty(0, np.int64), *arrays])
    values.sort()
    return values[mark_run_starts(values)]
