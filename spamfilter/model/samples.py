"""The training set has one sample per trained message and scope. A model's counts are its weighted sum.

A scope is the public corpus, the site, or one user. Each is fitted on top of the one before it.
"""

from collections.abc import Iterable
from typing import NamedTuple, Self

from spamfilter.bayes.samples import Selection

SITE_SCOPE = ""
PUBLIC_SCOPE = "PUBLIC"  # any other scope is a user name, which is in lower case

SAMPLE_OVERHEAD_BYTES = 1000  # charged per sample, since even a short one takes time to refit
SUSPECT_CONFIDENCE_THRESHOLD = 0.5
MAX_DISPLAY_CHARACTERS = 200  # of a sender or subject


class SampleKey(NamedTuple):
    message_id: str
    scope: str = SITE_SCOPE

    def serialize(self) -> str:
        """Return the stored form, which the hashes of tombstones depend on too."""
        return f"{self.message_id}/{self.scope}" if self.scope else self.message_id

    @classmethod
    def parse(cls, text: str) -> Self:
        message_id, _, scope = text.partition("/")
        return cls(message_id, scope)


class TrainingSample(NamedTuple):
    key: SampleKey
    label: int
    selection: Selection = Selection.PRESUMED
    trained_at: int = 0  # Unix time; 0 if unknown
    date: int = 0  # of the message, in Unix time; 0 if it has none
    mailbox_hash: int = 0  # of the mailbox whose label made it a correction, if any
    sender: str = ""
    subject: str = ""
    normalized_text: bytes = b""
    # Fitting sets the rest.
    is_near_duplicate: bool = False  # if so, it does not count toward the prior
    label_confidence: float = 1.0  # the probability that a presumed label is right
    weight: int = 0  # in the shared counts
    token_mask: bytes = b""  # a bit for each distinct token in key order: whether `weight` applies; or empty
    user_weight: int = 0  # in its user's counts, which are added to the shared ones

    @property
    def message_id(self) -> str:
        return self.key.message_id

    @property
    def scope(self) -> str:
        return self.key.scope

    @property
    def is_public(self) -> bool:
        return self.key.scope == PUBLIC_SCOPE

    @property
    def user(self) -> str:
        return "" if self.is_public else self.key.scope

    @property
    def is_correction(self) -> bool:
        return self.selection != Selection.PRESUMED

    @property
    def size_bytes(self) -> int:
        return len(self.normalized_text) + SAMPLE_OVERHEAD_BYTES

    @property
    def is_suspect_label(self) -> bool:
        return self.label_confidence < SUSPECT_CONFIDENCE_THRESHOLD

    def clear_fit(self) -> Self:
        """Return the sample as it was before it was fitted."""
        return self._replace(
            is_near_duplicate=False, label_confidence=1.0, weight=0, token_mask=b"", user_weight=0
        )


def group_by_scope(samples: Iterable[TrainingSample]) -> dict[str, list[TrainingSample]]:
    groups: dict[str, list[TrainingSample]] = {}
    for sample in samples:
        groups.setdefault(sample.key.scope, []).append(sample)
    return groups


def index_by_key(samples: Iterable[TrainingSample]) -> dict[SampleKey, TrainingSample]:
    return {sample.key: sample for sample in samples}
