"""Measure whether the unread mail of an inbox should be trained as ham, although some of it is spam.

python -m benchmarks.unread
"""

import random
from collections.abc import Sequence
from statistics import geometric_mean
from typing import NamedTuple

from benchmarks.streams import load_stream, parse_documents
from benchmarks.tables import ROCA, format_pooled_rate, format_rocas, print_table
from spamfilter.evaluation.metrics import Outcome, summarize_outcomes
from spamfilter.evaluation.protocols import cache_features, score_documents
from spamfilter.model.metadata import ModelMetadata
from spamfilter.tokens.document import Document
from spamfilter.training.operations import train_documents
from spamfilter.training.transaction import ModelTransaction

STREAMS = ("spamassassin", "enron1", "modern", "lists", "inbox")
TRAINING_FRACTION = 2 / 3  # the rest of each stream is the test set
PREVIOUS_FILTER_STRIDE = 4  # the filter that missed the spam was trained on every fourth message
UNREAD_MISSED_SPAM_RATE = 0.9


class Scenario(NamedTuple):
    unread_sender_rate: float  # the fraction of ham senders whose mail the user never opens
    missed_spam_rate: float  # the fraction of spam that is in the inbox
    is_random: bool = False  # otherwise that is the spam with the lowest odds from a previous filter


SCENARIOS = [
    Scenario(0.4, 0.0),
    Scenario(0.4, 0.03),
    Scenario(0.4, 0.1),
    Scenario(0.1, 0.03),
    Scenario(0.4, 0.03, is_random=True),
    Scenario(0.4, 0.1, is_random=True),
]


def score_test_set(training_set: Sequence[Document], test_set: Sequence[Document]) -> list[Outcome]:
    transaction = ModelTransaction(ModelMetadata())
    cache_features(transaction, [*training_set, *test_set])
    train_documents(transaction, training_set)
    verdicts = score_documents(transaction, test_set)
    return list(map(Outcome, (document.label for document in test_set), verdicts, strict=True))


def rank_spam_by_difficulty(documents: Sequence[Document]) -> list[str]:
    """Return the ids of the spam in `documents`, starting with the lowest odds from a previous filter."""
    spam = [document for document in documents if document.label == "spam"]
    outcomes = score_test_set(documents[::PREVIOUS_FILTER_STRIDE], spam)
    log_odds = [verdict.log_odds for _, verdict in outcomes]
    return [message_id for _, message_id in sorted(zip(log_odds, (d.message_id for d in spam), strict=True))]


def simulate_mailboxes(
    documents: Sequence[Document], ranked_spam_ids: list[str], scenario: Scenario, *, skips_unread: bool
) -> list[Document]:
    """Return `documents` as labeled by their mailbox: the missed spam is ham."""
    spam_ids = sorted(ranked_spam_ids) if scenario.is_random else ranked_spam_ids  # an id is a hash
    missed_ids = set(spam_ids[: round(scenario.missed_spam_rate * len(spam_ids))])

    def is_unread(document: Document) -> bool:
        if document.message_id in missed_ids:
            return random.Random(document.message_id).random() < UNREAD_MISSED_SPAM_RATE
        sender = document.sender or " ".join(document.subject.split()[:3])
        return document.label == "ham" and random.Random(sender).random() < scenario.unread_sender_rate

    return [
        document._replace(label="ham") if document.message_id in missed_ids else document
        for document in documents
        if not (skips_unread and is_unread(document))
    ]


def main() -> None:
    splits = []
    for name in STREAMS:
        documents = parse_documents(load_stream(name))
        count = round(TRAINING_FRACTION * len(documents))
        splits.append((documents[:count], rank_spam_by_difficulty(documents[:count]), documents[count:]))

    def measure_row(scenario: Scenario, skips_unread: bool) -> list[str]:
        summaries = []
        for documents, spam_ids, test_set in splits:
            training_set = simulate_mailboxes(documents, spam_ids, scenario, skips_unread=skips_unread)
            summaries.append(summarize_outcomes(score_test_set(training_set, test_set)))
        rocas = [summary[ROCA] for summary in summaries]
        return [
            f"{scenario.unread_sender_rate:.0%}",
            f"{scenario.missed_spam_rate:.0%}" + (", at random" if scenario.is_random else ""),
            "skipped" if skips_unread else "trained",
            *format_rocas([*rocas, geometric_mean(max(roca, 0.001) for roca in rocas)]),
            *(format_pooled_rate(summaries, rate) for rate in ("ham_lost", "spam_caught")),
        ]

    header = ["ham unread", "spam in inbox", "unread mail", *STREAMS, "mean", "ham lost", "spam caught"]
    print_table(header, (measure_row(scenario, skips) for scenario in SCENARIOS for skips in (True, False)))


if __name__ == "__main__":
    main()
