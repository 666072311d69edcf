"""A cross-check of the filter's log odds against scikit-learn's MultinomialNB.

The filter runs as it does for users, through a model file. The reference gets the same tokens, as strings
and not keys, and each sample's weight. It does its own counting and smoothing.
"""

from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path
from tempfile import TemporaryDirectory, TemporaryFile
from typing import IO, Any, NamedTuple

import numpy as np

from spamfilter.evaluation.reference import ReferenceClassifier, release_free_memory
from spamfilter.evaluation.sampling import flip_labels, split_holdout
from spamfilter.filter import Filter
from spamfilter.mail.raw import Mail
from spamfilter.model.metadata import Settings
from spamfilter.model.samples import TrainingSample
from spamfilter.tokens.document import Document, stream_documents

TEST_FRACTION = 0.25
TOLERANCE = 1e-9
USER_SAMPLE_STRIDE = 10  # every tenth training message is trained by a user
PUBLIC_SAMPLE_STRIDE = 5  # every fifth of the others is trained as the public corpus
USER_NOISE_RATE = 0.1  # the fraction of users' labels that differ from the corpus


class CrosscheckResult(NamedTuple):
    method: str
    training_count: int
    test_count: int
    vocabulary_size: int
    unseen_token_count: int  # distinct tokens of the test set that are not in the vocabulary
    max_difference: float  # in log odds
    user_count: int  # of users who trained
    user_sample_count: int  # of samples that have a weight in their user's counts

    @property
    def is_within_tolerance(self) -> bool:
        return self.max_difference <= TOLERANCE

    def to_dict(self) -> dict[str, Any]:
        """Return the fields under the keys of `crosscheck --json`."""
        return {
            "method": self.method,
            "learned": self.training_count,
            "held_out": self.test_count,
            "vocabulary": self.vocabulary_size,
            "unseen": self.unseen_token_count,
            "difference": self.max_difference,
            "users": self.user_count,
            "own": self.user_sample_count,
        }


class ScoredPartition(NamedTuple):
    """A part of the test set, and the filter's log odds for it."""

    user: str  # empty for the site
    normalized_texts: list[bytes]
    log_odds: list[float]


class MailSpool:
    """A file that holds the raw mail until the test set is chosen."""

    def __init__(self, file: IO[bytes]) -> None:
        self.file = file
        self.spans: list[tuple[int, int]] = []

    def write_mail(self, mail: Mail) -> Mail:
        """Write `mail`, and return it with its index in the spool as its source."""
        self.spans.append((self.file.tell(), self.file.write(mail.raw)))
        return mail._replace(source=str(len(self.spans) - 1))

    def read_mails(self, documents: Iterable[Document]) -> Iterator[Mail]:
        for document in documents:
            offset, length = self.spans[int(document.source)]
            self.file.seek(offset)
            yield Mail(self.file.read(length), label=document.label)  # the label affects parsing


def run_crosscheck(
    mails: Iterable[Mail], settings: Settings, workers: int = 1, user_count: int = 0
) -> CrosscheckResult:
    """Train on part of `mails`, with `user_count` simulated users, and compare log odds on the rest."""
    samples, partitions = _train_and_score(mails, settings, workers, user_count)
    release_free_memory()
    # Popping frees each sample's text as soon as it is tokenized.
    reference = ReferenceClassifier((samples.pop() for _ in range(len(samples))), settings)
    differences = [reference.compute_log_odds(texts, user) - log_odds for user, texts, log_odds in partitions]
    return CrosscheckResult(
        settings.method,
        training_count=len(reference.samples),
        test_count=sum(map(len, differences)),
        vocabulary_size=len(reference.vocabulary),
        unseen_token_count=reference.count_unseen_tokens(),
        max_difference=float(np.abs(np.concatenate(differences)).max()),
        user_count=len({sample.user for sample in reference.samples} - {""}),
        user_sample_count=sum(sample.user_weight > 0 for sample in reference.samples),
    )


def _train_and_score(
    mails: Iterable[Mail], settings: Settings, workers: int, user_count: int
) -> tuple[list[TrainingSample], list[ScoredPartition]]:
    """Train a filter, and score an equal part of the test set as the site and as each user.

    `workers` applies only to parsing, because training in several threads takes more memory.
    """
    with (
        TemporaryFile() as file,
        TemporaryDirectory() as directory,
        Filter(Path(directory) / "model", method=settings.method, alpha=settings.alpha) as spam_filter,
    ):
        spool = MailSpool(file)
        documents = stream_documents(map(spool.write_mail, mails), settings.get_method().feature_set, workers)
        training_set, test_set = split_holdout(
            [document for document in documents if document.normalized_text], TEST_FRACTION, seed=0
        )
        users = [f"user{index}" for index in range(1, min(user_count + 1, len(test_set)))]
        _train_all_scopes(spam_filter, training_set, users)
        del training_set
        partitions = []
        for index, user in enumerate(["", *users]):
            partition = test_set[index :: len(users) + 1]
            verdicts = spam_filter.for_user(user or None).classify_all(spool.read_mails(partition))
            texts = [document.normalized_text for document in partition]
            partitions.append(ScoredPartition(user, texts, [verdict.log_odds for verdict in verdicts]))
        return spam_filter.get_samples(), partitions


def _train_all_scopes(spam_filter: Filter, documents: list[Document], users: Sequence[str]) -> None:
    """Train a part of `documents` as `users`, half of it as corrections, and a part as public.

    The site's part comes last, so that a single refit covers all samples.
    """
    user_slice = slice(USER_SAMPLE_STRIDE - 1, None, USER_SAMPLE_STRIDE) if users else slice(0)
    user_documents = flip_labels(documents[user_slice], USER_NOISE_RATE, seed=0)
    shared_documents = list(documents)
    del shared_documents[user_slice]
    for user_index, user in enumerate(users):
        spam_filter.for_user(user).train_documents(
            document._replace(is_correction=index % 2 == 0, is_public=False)
            for index, document in enumerate(user_documents[user_index :: len(users)])
        )
    spam_filter.train_documents(
        document._replace(is_public=index % PUBLIC_SAMPLE_STRIDE == 1)
        for index, document in enumerate(shared_documents)
    )
