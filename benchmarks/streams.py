"""Load, generate and write the mail that the benchmarks run on."""

import random
import re
import sys
from collections.abc import Iterable, Iterator, Sequence
from functools import cache
from pathlib import Path

from harness.corpora import CORPORA_VARIABLE, get_corpora_directory
from spamfilter import Mail, read
from spamfilter.mail.fingerprint import compute_message_id
from spamfilter.tokens.document import Document, stream_documents
from spamfilter.tokens.feature_set import ALL_FEATURES

ENRON_STREAMS = ("enron1", "enron2", "enron3")
STREAMS = ("spamassassin", *ENRON_STREAMS, "modern", "lists", "inbox")
MIXED_STREAMS = STREAMS[:5]  # the workload of the speed benchmarks
SPAMFILTER = str(Path(sys.executable).with_name("spamfilter"))
FROM_LINE = re.compile(rb"^(?=>*From )", re.M)


@cache  # a relative path must not be resolved again after a chdir
def require_corpora() -> Path:
    """Return the directory of the corpora, or exit."""
    if directory := get_corpora_directory():
        return directory
    sys.exit(f"Set ${CORPORA_VARIABLE} to the directory of the corpora; docs/development.md lists them.")


def load_stream(*names: str) -> list[Mail]:
    return [mail for name in names for mail in read(require_corpora() / name / "index", corpus=True)]


def load_takeout() -> list[Mail]:
    """Load newsletters of 2019, labeled by Gmail's verdicts."""
    return list(read(next((require_corpora() / "formats" / "takeout").glob("*.gz")), corpus=True))


def parse_documents(mails: Iterable[Mail]) -> list[Document]:
    return list(stream_documents(mails, ALL_FEATURES, workers=-1))


def remove_duplicates(mails: Iterable[Mail]) -> list[Mail]:
    return list({compute_message_id(mail.raw): mail for mail in mails}.values())


def generate_variants(mails: Sequence[Mail], count: int) -> Iterator[Mail]:
    """Yield `count` distinct messages: `mails` in a cycle, each with twenty unique words appended."""
    rng = random.Random(0)
    for index in range(count):
        mail = mails[index % len(mails)]
        yield mail._replace(raw=b"%s\n%s\n" % (mail.raw, rng.randbytes(80).hex(" ", 4).encode()))


def write_mbox(path: Path, mails: Iterable[Mail]) -> Path:
    with path.open("wb") as file:
        for mail in mails:
            file.write(b"From - Thu Jan  1 00:00:00 2026\n%s\n\n" % FROM_LINE.sub(b">", mail.raw.rstrip()))
    return path


def write_maildir(path: Path, mails: Iterable[Mail]) -> Path:
    for name in ("cur", "new", "tmp"):
        (path / name).mkdir(parents=True)
    for index, mail in enumerate(mails):
        (path / "cur" / f"{index:06}.bench:2,S").write_bytes(mail.raw)
    return path
