"""Seeded splitting, shuffling and mislabeling of labeled documents."""

import random
from collections.abc import Iterable, Sequence
from itertools import compress

import numpy as np
import xxhash

from spamfilter.bayes.formulas import Floats
from spamfilter.errors import SourceError
from spamfilter.mail.raw import LABELS, Label
from spamfilter.tokens.document import Document
from spamfilter.tokens.fields import extract_body_and_subject
from spamfilter.tokens.normalization import normalize_words


def assign_quantiles(documents: Sequence[Document], seed: int) -> Floats:
    """Assign each of `documents` a random number in (0, 1), evenly spaced within each class.

    Documents with the same words in the subject and body get the same number, so no split separates them.
    """
    hashes = list(map(_hash_words, documents))
    _, first_indexes, groups = np.unique(np.array(hashes, np.uint64), return_index=True, return_inverse=True)
    labels = np.array([documents[index].label for index in first_indexes.tolist()])
    rng, quantiles = np.random.default_rng(seed), np.zeros(len(first_indexes))
    for label in LABELS:
        members = rng.permutation(np.flatnonzero(labels == label))
        quantiles[members] = (np.arange(len(members)) + 0.5) / len(members)
    return quantiles[groups]


def _hash_words(document: Document) -> int:
    """Hash the words of the subject and body. Only some methods keep symbols, and all must split alike."""
    text = extract_body_and_subject(document.normalized_text).decode()
    return xxhash.xxh3_64_intdigest(b" ".join(normalize_words(text).split()))


def split_holdout(
    documents: Sequence[Document], test_fraction: float, seed: int
) -> tuple[list[Document], list[Document]]:
    """Split `documents` into a training set and a stratified test set."""
    is_test = assign_quantiles(documents, seed) < test_fraction
    if is_test.all() or not is_test.any():
        raise SourceError(
            f"there are too few messages ({len(documents):,}) to hold out {test_fraction:.0%} of them"
        )
    return list(compress(documents, ~is_test)), list(compress(documents, is_test))


def shuffle_documents(documents: Iterable[Document], seed: int) -> list[Document]:
    documents = list(documents)
    return [documents[index] for index in np.random.default_rng(seed).permutation(len(documents))]


def flip_labels(documents: Sequence[Document], noise_rate: float, seed: int) -> list[Document]:
    """Return `documents` with each label flipped with probability `noise_rate`."""
    rng = random.Random(seed)
    opposite: dict[Label | None, Label] = {"ham": "spam", "spam": "ham"}
    return [
        document._replace(label=opposite[document.label]) if rng.random() < noise_rate else document
        for document in documents
    ]
