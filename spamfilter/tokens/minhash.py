"""Near-duplicate detection by MinHash, for messages such as a nightly report or one spam campaign.

The shingles are pairs of adjacent words, without numbers, from the subject and the start of the body. The
more shingles two messages share, the more likely their signatures are to be equal in some band.
"""

from collections.abc import Iterable, Sequence

import numpy as np
from numpy.typing import NDArray

from spamfilter.parallel import map_in_threads
from spamfilter.tokens.feature_set import PLAIN_WORDS
from spamfilter.tokens.fields import split_normalized_text
from spamfilter.tokens.matrix import batch_texts
from spamfilter.tokens.tokenizer import HASH_MULTIPLIER, PAIR_MULTIPLIER, tokenize

type Signatures = NDArray[np.uint64]  # a row for each message, and a column for each band

MAX_SIMILAR_MESSAGES = 100  # further similar messages are near-duplicates
EXCERPT_BYTES = 1000
BAND_COUNT, HASHES_PER_BAND = 12, 3
MULTIPLIERS = (np.arange(1, BAND_COUNT * HASHES_PER_BAND + 1, dtype=np.uint64) * HASH_MULTIPLIER) ** 3 | 1


class SignatureCache:
    """Computes the signature of each normalized text once."""

    def __init__(self, workers: int = 1) -> None:
        self.workers = workers
        self._signatures: dict[bytes, Signatures] = {}

    def get_signatures(self, texts: Sequence[bytes]) -> Signatures:
        missing = [text for text in texts if text not in self._signatures]
        self._signatures.update(zip(missing, compute_signatures(missing, self.workers), strict=True))
        return np.array(list(map(self._signatures.__getitem__, texts)))

    def retain_texts(self, texts: Iterable[bytes]) -> None:
        """Drop the signatures of all but `texts`, so that the other texts can be freed."""
        self._signatures = {text: self._signatures[text] for text in texts if text in self._signatures}


def compute_signatures(normalized_texts: Sequence[bytes], workers: int = 1) -> Signatures:
    batches = list(batch_texts(map(_build_excerpt, normalized_texts)))
    signatures = map_in_threads(_compute_batch_signatures, batches, workers)
    return np.concatenate([np.empty((0, BAND_COUNT), np.uint64), *signatures])


def find_near_duplicates(signatures: Signatures) -> NDArray[np.bool_]:
    """Return a mask of the `signatures` that share a band with `MAX_SIMILAR_MESSAGES` earlier ones."""
    is_near_duplicate = np.zeros(len(signatures), bool)
    for band in signatures.T:
        order = np.argsort(band, kind="stable")
        earlier, later = order[:-MAX_SIMILAR_MESSAGES], order[MAX_SIMILAR_MESSAGES:]
        is_near_duplicate[later[band[later] == band[earlier]]] = True
    return is_near_duplicate


def _build_excerpt(normalized_text: bytes) -> bytes:
    """Build one line of normalized text. It starts with two fixed words, so it always has a shingle."""
    body_line, subject_line, _ = split_normalized_text(normalized_text)
    return b"\ta a " + subject_line[:EXCERPT_BYTES] + body_line[:EXCERPT_BYTES]


def _compute_batch_signatures(excerpts: list[bytes]) -> Signatures:
    occurrences = tokenize(excerpts, PLAIN_WORDS)
    is_kept = occurrences.word_ends - occurrences.word_starts > 1  # excludes symbols
    digit_offsets = np.flatnonzero(np.frombuffer(occurrences.text, np.uint8) - ord("0") < 10)
    is_kept[occurrences.word_starts.searchsorted(digit_offsets, "right") - 1] = False
    first_words = np.cumsum(occurrences.words_per_line) - occurrences.words_per_line
    is_kept[first_words] = True
    word_keys = occurrences.keys[is_kept]
    shingles = word_keys * PAIR_MULTIPLIER + np.roll(word_keys, -1)
    shingles ^= shingles >> np.uint64(31)
    starts = np.cumsum(is_kept)[first_words] - 1
    minima = np.stack(
        [np.minimum.reduceat(shingles * multiplier, starts) for multiplier in MULTIPLIERS], axis=1
    )
    return minima.reshape(len(excerpts), BAND_COUNT, HASHES_PER_BAND).sum(axis=2, dtype=np.uint64)
