"""Synthetic messages that a small model classifies with high confidence."""

import random
from string import ascii_lowercase

STEMS = {"ham": "meeting agenda patch review lunch", "spam": "winner prize pills casino cheap"}
VOCABULARY = {
    label: [f"{prefix}{stem}" for stem in stems.split() for prefix in ascii_lowercase]
    for label, stems in STEMS.items()
}


def build_message(label, subject, headers=""):
    """Return a raw message. If `label` is "unsure", it has no word that the model knows."""
    rng = random.Random(subject)
    body = " ".join(rng.choices(VOCABULARY.get(label, ["zebra", "quartz"]), k=40))
    return f"{headers}Subject: {subject}\r\n\r\n{body}\r\n".encode()


def build_training_messages(label, message_count=70):
    return [build_message(label, f"old{label}{index}x") for index in range(message_count)]
