"""Simulate how mail is filed: floods of similar messages, and a user who trains only by correcting."""

import random
from collections.abc import Callable, Iterator, Sequence
from typing import Any

from spamfilter import Mail
from spamfilter.classification import diagnose_readiness
from spamfilter.evaluation.metrics import Outcome, summarize_outcomes
from spamfilter.evaluation.protocols import cache_features, score_documents
from spamfilter.mail.message import parse_message
from spamfilter.model.metadata import ModelMetadata
from spamfilter.tokens.document import Document
from spamfilter.training.operations import train_documents
from spamfilter.training.transaction import ModelTransaction

OPPOSITE_LABEL = {"ham": "spam", "spam": "ham"}


def generate_cron_reports(count: int, seed: int = 0) -> Iterator[Mail]:
    rng = random.Random(seed)
    for _ in range(count):
        host = f"web{rng.randrange(20)}"
        text = (
            f"From: Cron Daemon <root@{host}.example>\nMessage-ID: <{rng.randbytes(8).hex()}@{host}>\n"
            f"Subject: Cron <root@{host}> /usr/local/bin/backup\n\n"
            f"Snapshot {rng.randbytes(4).hex()} saved after {rng.randrange(900)} seconds.\n"
            f"Sent {rng.randrange(10**8)} bytes; the disk is {rng.randrange(100)}% full.\n"
        )
        yield Mail(text.encode(), label="ham")


def generate_campaign(spam: Mail, count: int) -> Iterator[Mail]:
    """Yield `count` near-duplicates of `spam`, each with a few random words."""
    rng, message = random.Random(0), parse_message(spam.raw)
    headers = f"From: {message.get_header(b'from')}\nSubject: {message.get_header(b'subject')}"
    for _ in range(count):
        noise = " ".join("".join(rng.choices("abcdefghijklmnop", k=7)) for _ in range(5))
        yield Mail(f"{headers}\n\n{noise}\n{message.text}".encode(), label="spam")


def build_expanding_mail() -> Mail:
    """Return 3 MB of a ligature that normalizes to eighteen characters."""
    return Mail(("Subject: a\n\n" + "\ufdfa" * 10**6).encode(), label="ham")


def simulate_corrections(
    documents: Sequence[Document], should_correct: Callable[[str, str], bool]
) -> tuple[dict[str, Any], bool]:
    """Train on the first seventh of `documents`, then only where `should_correct(label, decision)`.

    Return the summary of the outcomes, and whether the model stayed ready throughout.
    """
    transaction, initial_count = ModelTransaction(ModelMetadata()), len(documents) // 7
    cache_features(transaction, documents)
    train_documents(transaction, documents[:initial_count])
    outcomes, stayed_ready = [], True
    for document in documents[initial_count:]:
        [verdict] = score_documents(transaction, [document])
        outcomes.append(Outcome(document.label, verdict))
        stayed_ready &= not diagnose_readiness(transaction.metadata)
        if should_correct(document.label, verdict.verdict):
            train_documents(transaction, [document._replace(is_correction=True)])
    return summarize_outcomes(outcomes), stayed_ready
