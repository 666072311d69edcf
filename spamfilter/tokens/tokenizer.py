"""A vectorized tokenizer for batches of normalized text.

A token is represented by its key, a 54-bit hash of its string, and is decoded only for display. Models store
keys, so the hash cannot change without a migration.
"""

import string
from collections.abc import Iterable, Sequence
from itertools import chain
from typing import Any, NamedTuple

import numpy as np
import xxhash
from numpy.typing import NDArray

from spamfilter.tokens.feature_set import FeatureSet
from spamfilter.tokens.fields import PROSE_FIELDS

type Keys = NDArray[np.uint64]
type Indexes = NDArray[np.intp]

KEY_BITS = 54
MAX_WORD_BYTES = 48  # anything longer is encoded data, not language
STEM_CHARACTERS = 4

SPACE, LETTER, SYMBOL = 0, 1, 2
BYTE_CLASSES = bytes(
    SPACE if byte <= 32 else SYMBOL if chr(byte) in string.punctuation else LETTER for byte in range(256)
)
UTF8_LENGTHS = np.repeat([1, 2, 3, 4], [0xC0, 0x20, 0x10, 0x10])  # by leading byte
LENGTH_MASKS = np.array([256 ** min(length, 8) - 1 for length in range(MAX_WORD_BYTES + 1)], np.uint64)
HASH_MULTIPLIER = np.uint64(0x9E3779B97F4A7C15)
SEED_MULTIPLIER = np.uint64(0xD6E8FEB86659FD93)
PAIR_MULTIPLIER = np.uint64(0xA0761D6478BD642F)
STEM_SEED = np.uint64(1)
NO_OFFSETS = np.empty(0, np.intp)


class TokenOccurrences(NamedTuple):
    """Every token occurrence in a batch of documents: first the words, then the stems, then the pairs."""

    keys: Keys
    text: bytes  # the normalized texts, each after a newline
    fields: Sequence[bytes]  # of each line
    lines_per_document: Indexes
    words_per_line: Indexes
    word_starts: Indexes  # offsets in `text`
    word_ends: Indexes
    stem_word_indexes: Indexes  # the words that have a stem
    stem_ends: Indexes
    pair_word_indexes: Indexes  # the words that start a pair

    def get_document_indexes(self) -> NDArray[np.uint16]:
        """Return the document index of each occurrence."""
        documents = np.arange(len(self.lines_per_document), dtype=np.uint16)
        return self._expand_word_values(documents.repeat(self.lines_per_document).repeat(self.words_per_line))

    def get_line_indexes(self) -> Indexes:
        """Return the line index of each occurrence."""
        return self._expand_word_values(np.arange(len(self.fields)).repeat(self.words_per_line))

    def find_candidates(self, keys: Keys) -> Indexes:
        """Return the occurrences whose low bits match one of `keys`, which include a few false positives."""
        mask = np.uint64(2 ** min(24, 10 + len(keys).bit_length()) - 1)
        is_queried = np.zeros(int(mask) + 1, bool)
        is_queried[keys & mask] = True
        return np.flatnonzero(is_queried[self.keys & mask])

    def find_first_occurrences(self, keys: Keys) -> Indexes:
        """Return the index of the first occurrence of each of `keys`, all of which must occur."""
        candidates = self.find_candidates(keys)
        found_keys, first_indexes = np.unique(self.keys[candidates], return_index=True)
        return candidates[first_indexes[np.searchsorted(found_keys, keys)]]

    def decode_tokens(self, indexes: Indexes) -> list[str]:
        """Return the token strings of the occurrences at `indexes`."""
        starts, ends = self.word_starts, self.word_ends
        first_words = self._expand_word_values(np.arange(len(starts)))[indexes]
        first_ends = np.concatenate([ends, self.stem_ends, ends[self.pair_word_indexes]])[indexes]
        types = np.searchsorted([len(starts), len(starts) + len(self.stem_word_indexes)], indexes, "right")
        is_pair = types == 2
        second_words = first_words + is_pair

        # A token is five spans: its field prefix, a word, the marker of its type, a word and a newline.
        markers = [b"", b"*", b" ", b"\n"]
        affixes, offsets = _join_texts([*markers, *(field and field + b":" for field in self.fields)])
        affix_starts, affix_ends = offsets[:-1] + len(self.text), offsets[1:] + len(self.text) - 1
        prefixes = self.get_line_indexes()[indexes] + len(markers)
        newlines = np.full(len(first_words), markers.index(b"\n"))
        spans = np.array(
            [
                (affix_starts[prefixes], affix_ends[prefixes]),
                (starts[first_words], first_ends),
                (affix_starts[types], affix_ends[types]),
                (starts[second_words], np.where(is_pair, ends[second_words], starts[second_words])),
                (affix_starts[newlines], affix_ends[newlines]),
            ]
        )
        byte_offsets = _expand_spans(spans[:, 0].T.ravel(), spans[:, 1].T.ravel())
        lines = np.frombuffer(self.text + affixes, np.uint8).take(byte_offsets).tobytes()
        return lines.decode(errors="replace").split("\n")[:-1]

    def _expand_word_values(self, values: NDArray[Any]) -> NDArray[Any]:
        """Convert `values`, one per word, to one per occurrence. A pair gets its first word's value."""
        return np.concatenate(
            [values, values.take(self.stem_word_indexes), values.take(self.pair_word_indexes)]
        )


def tokenize(normalized_texts: Iterable[bytes], feature_set: FeatureSet) -> TokenOccurrences:
    """Find and hash each token of `feature_set` in `normalized_texts`."""
    text, document_starts = _join_texts(list(normalized_texts))
    line_starts = _find_all(text, b"\n") + 1
    field_starts = line_starts[:-1]
    field_ends = np.minimum(_find_next(text, b"\t", field_starts), line_starts[1:] - 1)
    fields = _slice_spans(text, field_starts, field_ends)
    starts, ends = _find_word_spans(text, excluded_offsets=_expand_spans(field_starts, field_ends))
    first_words = starts.searchsorted(line_starts)
    words_per_line = first_words[1:] - first_words[:-1]
    seeds = _hash_fields(fields).repeat(words_per_line)
    lengths = ends - starts
    word_hashes = _hash_spans(text, starts, lengths, seeds)

    is_prose_line = np.fromiter(map(PROSE_FIELDS.__contains__, fields), bool, len(fields))
    may_have_stem = (is_prose_line & feature_set.has_stems).repeat(words_per_line)
    stem_words = (may_have_stem & (lengths > STEM_CHARACTERS)).nonzero()[0]
    stem_starts = starts.take(stem_words)
    stem_ends = _skip_characters(text, stem_starts, STEM_CHARACTERS)
    if not (has_stem := stem_ends < ends.take(stem_words)).all():
        stem_words, stem_starts, stem_ends = stem_words[has_stem], stem_starts[has_stem], stem_ends[has_stem]
    stem_hashes = _hash_spans(text, stem_starts, stem_ends - stem_starts, seeds.take(stem_words) ^ STEM_SEED)

    starts_pair = (is_prose_line & feature_set.has_pairs).repeat(words_per_line)
    starts_pair[first_words[first_words > 0] - 1] = False  # the last word of each line
    pair_words = starts_pair.nonzero()[0]
    pair_hashes = _hash_pairs(word_hashes[:-1], word_hashes[1:]).take(pair_words)

    keys = _convert_to_keys(np.concatenate([word_hashes, stem_hashes, pair_hashes]))
    keys[: len(word_hashes)] |= seeds == 0  # see `is_plain_word`
    first_lines = line_starts.searchsorted(document_starts)
    line_counts = first_lines[1:] - first_lines[:-1]
    return TokenOccurrences(
        keys, text, fields, line_counts, words_per_line, starts, ends, stem_words, stem_ends, pair_words
    )


def compute_keys(tokens: Sequence[str]) -> Keys:
    """Return the key of each string in `tokens`: the inverse of `TokenOccurrences.decode_tokens`."""
    text, offsets = _join_texts([token.encode(errors="replace") for token in tokens])
    starts, ends = offsets[:-1], offsets[1:] - 1
    colons, spaces = _find_next(text, b":", starts), np.minimum(_find_next(text, b" ", starts), ends)
    has_field = (starts < colons) & (colons + 1 < spaces)
    seeds = np.zeros(len(tokens), np.uint64)
    seeds[has_field] = _hash_fields(_slice_spans(text, starts[has_field], colons[has_field]))
    starts = np.where(has_field, colons + 1, starts)

    is_pair = spaces < ends
    is_stem = ~is_pair & (np.frombuffer(text, np.uint8)[ends - 1] == ord("*")) & (ends - starts > 1)
    seeds ^= is_stem * STEM_SEED
    first_hashes = _hash_spans(text, starts, np.minimum(spaces - is_stem - starts, MAX_WORD_BYTES), seeds)
    second_hashes = _hash_spans(text, spaces + 1, np.clip(ends - spaces - 1, 0, MAX_WORD_BYTES), seeds)
    hashes = np.where(is_pair, _hash_pairs(first_hashes, second_hashes), first_hashes)
    return _convert_to_keys(hashes) | ((seeds == 0) & ~is_pair)


def split_words(normalized_line: bytes) -> list[str]:
    text, _ = _join_texts([normalized_line])
    return [word.decode() for word in _slice_spans(text, *_find_word_spans(text))]


def is_plain_word(keys: Keys) -> NDArray[np.bool_]:
    """Return which of `keys` are single words without a field. The lowest bit of a key marks those."""
    return (keys & np.uint64(1)).astype(bool)


def _join_texts(texts: Sequence[bytes]) -> tuple[bytes, Indexes]:
    """Return `texts` between newlines, padded for 8-byte reads at any offset, and their start offsets."""
    lengths = np.fromiter(chain([0], map(len, texts)), np.intp)
    return b"\n".join([b"", *texts, b" " * 16]), (lengths + 1).cumsum()


def _find_all(text: bytes, byte: bytes) -> Indexes:
    return (np.frombuffer(text, np.uint8) == ord(byte)).nonzero()[0]


def _find_next(text: bytes, byte: bytes, starts: Indexes) -> Indexes:
    """Return the first offset of `byte` at or after each of `starts`, or `len(text)` if there is none."""
    offsets = _find_all(text + byte, byte)
    return offsets.take(offsets.searchsorted(starts))


def _slice_spans(text: bytes, starts: Indexes, ends: Indexes) -> list[bytes]:
    return [text[start:end] for start, end in zip(starts.tolist(), ends.tolist(), strict=True)]


def _expand_spans(starts: Indexes, ends: Indexes) -> Indexes:
    """Concatenate the ranges from `starts` to `ends`."""
    lengths = ends - starts
    shifts = (ends - lengths.cumsum()).repeat(lengths)
    return shifts + np.arange(len(shifts))


def _find_word_spans(text: bytes, excluded_offsets: Indexes = NO_OFFSETS) -> tuple[Indexes, Indexes]:
    classes = np.frombuffer(bytearray(text).translate(BYTE_CLASSES), np.uint8)
    classes[excluded_offsets] = SPACE
    apostrophes = _find_all(text, b"'")
    is_inside_word = (classes.take(apostrophes - 1) & classes.take(apostrophes + 1)) == LETTER
    classes[apostrophes[is_inside_word]] = LETTER
    before, after = classes[:-1], classes[1:]
    is_boundary = (before & after) != LETTER
    starts = (is_boundary & (after != SPACE)).nonzero()[0] + 1
    ends = (is_boundary & (before != SPACE)).nonzero()[0] + 1
    is_short = ends - starts <= MAX_WORD_BYTES
    return (starts, ends) if is_short.all() else (starts[is_short], ends[is_short])


def _skip_characters(text: bytes, offsets: Indexes, character_count: int) -> Indexes:
    if text.isascii():
        return offsets + character_count
    text_bytes = np.frombuffer(text, np.uint8)
    for _ in range(character_count):
        offsets = offsets + UTF8_LENGTHS.take(text_bytes.take(offsets))
    return offsets


def _hash_fields(fields: Sequence[bytes]) -> Keys:
    hashes = {field: xxhash.xxh3_64_intdigest(field) if field else 0 for field in set(fields)}
    return np.fromiter(map(hashes.__getitem__, fields), np.uint64, len(fields))


def _hash_spans(text: bytes, starts: Indexes, lengths: Indexes, seeds: Keys) -> Keys:
    """Hash the first 8 bytes of each span of `text`, and recurse on the rest with that hash as the seed."""
    hashes: Keys = np.ndarray((len(text) - 7,), "<u8", text, strides=(1,))[starts]
    hashes &= LENGTH_MASKS.take(lengths)
    hashes *= HASH_MULTIPLIER
    hashes ^= hashes >> 32
    hashes += seeds
    hashes *= SEED_MULTIPLIER
    hashes ^= hashes >> 29
    longer = (lengths > 8).nonzero()[0]
    if len(longer):
        hashes[longer] = _hash_spans(
            text, starts.take(longer) + 8, lengths.take(longer) - 8, hashes.take(longer)
        )
    return hashes


def _hash_pairs(first_hashes: Keys, second_hashes: Keys) -> Keys:
    hashes = first_hashes * PAIR_MULTIPLIER
    hashes += second_hashes
    hashes *= HASH_MULTIPLIER
    return hashes


def _convert_to_keys(hashes: Keys) -> Keys:
    """Reduce `hashes`, in place, to `KEY_BITS` bits of which the lowest is 0."""
    hashes >>= 65 - KEY_BITS
    hashes <<= 1
    return hashes
