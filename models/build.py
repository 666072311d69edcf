"""Build the demo model from the public corpus:  python models/build.py CORPUS MODEL"""

import re
import sys
from collections.abc import Iterable, Iterator
from contextlib import closing
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np

from spamfilter import Filter, Mail, read
from spamfilter.bayes.classifier import Totals
from spamfilter.inspection.document_frequency import count_document_frequencies
from spamfilter.mail.message import parse_message
from spamfilter.model.count_table import CountTable
from spamfilter.model.metadata import ModelMetadata, ScopeMetadata
from spamfilter.model.storage import ModelSnapshot
from spamfilter.store import open_store
from spamfilter.store.sqlite import SqliteStore

ADDRESS = re.compile(r"\S*@\S+")
MIN_DOCUMENT_FREQUENCY = 5  # rarer words take most of the space, and could identify a person


def strip_addresses(mails: Iterable[Mail]) -> Iterator[Mail]:
    for mail in mails:
        message = parse_message(mail.raw)
        text = ADDRESS.sub(" ", f"{message.get_header(b'subject')}\n\n{message.text}")
        yield mail._replace(raw=f"Message-ID: {message.id}\nSubject: {text}".encode())


def train_model(corpus: str) -> ModelSnapshot:
    with TemporaryDirectory() as directory:
        model_path = Path(directory) / "model.sqlite"
        with Filter(model_path, method="textbook") as spam_filter:
            spam_filter.learn_all(strip_addresses(read(corpus, corpus=True)))
        with closing(open_store(model_path)) as store:
            return store.read_snapshot()


def prune_model(snapshot: ModelSnapshot) -> ModelSnapshot:
    """Return a read-only copy of `snapshot` without its samples and its rare tokens."""
    tokens, message_counts = count_document_frequencies(snapshot, snapshot.count_table.keys)
    rows = np.flatnonzero(message_counts.sum(axis=1) >= MIN_DOCUMENT_FREQUENCY)
    count_table = CountTable(snapshot.count_table.keys[rows], snapshot.count_table.counts[rows])
    frequencies = [(tokens[row], *message_counts[row].tolist()) for row in rows]
    class_counts = snapshot.metadata.totals.message_counts
    totals = Totals(class_counts, count_table.counts.sum(axis=0).tolist(), len(rows))
    metadata = ModelMetadata(
        snapshot.metadata.settings,
        totals,
        public_scope=ScopeMetadata(class_counts, class_counts),
        is_read_only=True,
    )
    return ModelSnapshot(metadata, count_table, document_frequencies=frequencies)


def build_demo_model(corpus: str, output_path: Path) -> None:
    snapshot = prune_model(train_model(corpus))
    output_path.unlink(missing_ok=True)
    with closing(SqliteStore(output_path)) as store:
        store.replace_model(snapshot)
    output_path.chmod(0o644)


if __name__ == "__main__":
    build_demo_model(sys.argv[1], Path(sys.argv[2]))
