"""Linearly separable synthetic mail, for tests of verdict delivery."""

import random

from spamfilter import Filter, Mail

WORDS = {
    "ham": "meeting agenda patch review lunch budget draft notes thanks tomorrow report build".split(),
    "spam": "prize winner casino pills bonus urgent claim lottery million cheap offer click".split(),
}
FORGED_HEADERS = b"X-Spam-Flag: YES\nX-Spam-Status: Yes, score=99.0\n\tforged\nx-spam-flag: YES\n"


def build_message(label, seed=0):
    """Build a message of class `label`. A `seed` of 1,000 or more is reserved for training."""
    words = random.Random(seed).choices(WORDS[label], k=40)
    return (
        f"From: {label}@example.org\nTo: alice@localhost\nSubject: {' '.join(words[:3])}\n"
        f"Date: Mon, 5 Jan 2026 10:00:00 +0000\nMessage-ID: <{seed}.{label}@example.org>\n\n"
        + "".join(" ".join(words[index : index + 10]) + "\n" for index in range(0, 40, 10))
    ).encode()


def build_newsletter(issue):
    """Build a message that is ham for some users and spam for others."""
    words = random.Random(issue).choices(
        "garden tulip compost seedling trowel mulch hedge pond".split(), k=30
    )
    return (
        f"From: news@garden.example\nSubject: garden news {issue}\nDate: Mon, 5 Jan 2026 10:00:00 +0000\n"
        f"Message-ID: <{issue}.news@garden.example>\n\n{' '.join(words)}\n"
    ).encode()


def build_training_mails(count_per_label=60):
    return [
        Mail(build_message(label, 1000 + seed), label=label)
        for label in WORDS
        for seed in range(count_per_label)
    ]


def train_model(path, mails=None):
    with Filter(path) as spam_filter:
        spam_filter.learn_all(mails or build_training_mails())
    return path
