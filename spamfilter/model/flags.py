"""Stored bit flags. A contact or tombstone is an integer under a hash: flags, with an owner tag above."""

from enum import IntFlag

import xxhash

FLAG_MASK = 0xFF


class ContactFlags(IntFlag):
    """Stored under the hash of an address or of a Message-ID."""

    KNOWN = 1  # the user wrote to this address, or wrote this message
    OWN_ADDRESS = 2  # the user wrote from this address, which spam often forges
    REVOKED = 4  # the user corrected a message from this address to spam
    RESCUED = 8  # the user corrected a message from this address to ham


class TombstoneFlags(IntFlag):
    """Stored under the hash of an evicted sample's key."""

    PRESENT = 1  # always set, since 0 means no tombstone
    SPAM = 2
    CORRECTION = 4
    UNCOUNTED = 8  # not among the metadata's `evicted_counts`
    HAD_MAILBOX = 16


def hash_text(text: str) -> int:
    """Hash `text` to 63 bits, which fit a signed SQL integer."""
    return xxhash.xxh3_64_intdigest(text.encode(errors="replace")) >> 1


def compute_user_salt(user: str) -> int:
    """Return the XOR mask that converts between a hash of the site scope and that of `user`."""
    return hash_text(user) if user else 0


def compute_owner_tag(user: str) -> int:
    """Return the bits above `FLAG_MASK` that identify a value as owned by `user`."""
    return compute_user_salt(user) & ~FLAG_MASK
