"""Evaluate other filters by the TREC protocol: score each message, and then train on its label.

Each is the content classifier alone, with its packaged settings and no network tests. Scores are cached in
.cache/ by peer, messages and labels. Delete that directory after upgrading a peer or changing how it is run.
"""

import json
import math
import re
import shutil
import subprocess
import sys
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import NamedTuple

import numpy as np
from joblib import Memory
lazy from sklearn.feature_extraction.text import CountVectorizer

from benchmarks.daemons import build_http_request, run_redis, run_rspamd, send_requests
from spamfilter import Mail
from spamfilter.classification import Verdict
from spamfilter.evaluation.metrics import Outcome, summarize_outcomes

CACHE = Memory(Path(__file__).resolve().parents[1] / ".cache", verbose=0)
BOGOFILTER_ERROR_STATUS = 3  # a lower exit status is a verdict
# From CRM114's mailfilter.cf.
CRM114_FLAGS = "<osb unique microgroom>"
CRM114_TOKEN_PATTERN = "/[[:graph:]]+/"
CRM114_MAX_BYTES = 16_000
CRM114_TRAINING_MARGIN = 5  # in pR; a message with a larger margin is not trained

type Samples = Sequence[tuple[bytes, str]]  # raw messages with their training labels


class Peer(NamedTuple):
    program: str
    score_samples: Callable[[Samples, Path], Iterator[float]]
    spam_threshold: float = math.inf


def run_bogofilter(directory: Path, *options: object, stdin: bytes = b"") -> bytes:
    """Run bogofilter on the database in `directory`, and return its output."""
    command = ["bogofilter", "-C", "-d", directory, *map(str, options)]
    result = subprocess.run(command, input=stdin, capture_output=True)
    if not 0 <= result.returncode < BOGOFILTER_ERROR_STATUS:
        raise RuntimeError(f"bogofilter exited with status {result.returncode}: {result.stderr!r}")
    return result.stdout


def score_with_bogofilter(samples: Samples, directory: Path) -> Iterator[float]:
    run_bogofilter(directory, "-n", stdin=b"Subject: a\n\na\n")  # it cannot score without a database
    for raw, label in samples:
        yield float(run_bogofilter(directory, "-TT", stdin=raw).strip() or 0.5)
        run_bogofilter(directory, "-s" if label == "spam" else "-n", stdin=raw)


def score_with_crm114(samples: Samples, directory: Path) -> Iterator[float]:
    def run_script(script: str, text: bytes) -> bytes:
        return subprocess.check_output(["crm", "-{ " + script + " }"], input=text, cwd=directory)

    def train_text(text: bytes, label: str) -> None:
        run_script(f"learn {CRM114_FLAGS} ({label}.css) {CRM114_TOKEN_PATTERN}", text)

    train_text(b"a b c", "spam")  # it cannot score without both files
    train_text(b"a b c", "ham")
    classify = f"classify {CRM114_FLAGS} (spam.css | ham.css) (:report:) {CRM114_TOKEN_PATTERN}"
    for raw, label in samples:
        text = raw[:CRM114_MAX_BYTES]
        report = run_script(f"isolate (:report:); {{ {classify} }} output /:*:report:/", text)
        score = float(re.findall(rb"pR:\s*([-\d.]+)", report)[0])
        yield score
        margin = score if label == "spam" else -score
        if margin < CRM114_TRAINING_MARGIN:
            train_text(text, label)


def score_with_spamassassin(samples: Samples, directory: Path) -> Iterator[float]:
    for index, (raw, _) in enumerate(samples):
        (directory / str(index)).write_bytes(raw)
    command = ["perl", Path(__file__).with_name("peer_spamassassin.pl"), directory]
    labels = "".join(f"{label}\n" for _, label in samples)
    yield from map(float, subprocess.check_output(command, input=labels, text=True).split())


def score_with_rspamd(samples: Samples, directory: Path) -> Iterator[float]:
    """Yield the score of the Bayes symbol. rspamd gives none to short or borderline mail, which scores 0."""
    redis_path = directory / "redis.sock"
    with run_redis(redis_path), run_rspamd(redis_path) as socket_path:
        for raw, label in samples:
            requests = (build_http_request(route, raw) for route in ("/checkv2", f"/learn{label}"))
            response, _ = send_requests(socket_path, requests)
            symbols = json.loads(response.partition(b"\r\n\r\n")[2]).get("symbols", {})
            yield sum(symbol["score"] for name, symbol in symbols.items() if name.startswith("BAYES_"))


def score_with_sklearn(samples: Samples, directory: Path) -> Iterator[float]:
    """Apply the formula of `MultinomialNB(alpha=1)` to `CountVectorizer`'s words of each raw message.

    The counts are kept here, because `partial_fit` cannot grow its vocabulary. Unknown words are ignored.
    """
    matrix = CountVectorizer(encoding="latin-1").fit_transform(raw for raw, _ in samples)
    word_counts = np.zeros((2, matrix.shape[1]))
    class_totals, message_counts, vocabulary_size = np.zeros(2), np.ones(2), 0
    for row, (_, label) in zip(matrix, samples, strict=True):
        counts = word_counts[:, row.indices]
        is_known = counts.any(axis=0)
        likelihoods = (counts[:, is_known] + 1) / (class_totals[:, None] + vocabulary_size + 1)
        ham_score, spam_score = np.log(message_counts) + np.log(likelihoods) @ row.data[is_known]
        yield float(spam_score - ham_score)
        class_index = int(label == "spam")
        word_counts[class_index, row.indices] += row.data
        class_totals[class_index] += row.data.sum()
        message_counts[class_index] += 1
        vocabulary_size += np.count_nonzero(~is_known)


PEERS = frozendict(
    bogofilter=Peer("bogofilter", score_with_bogofilter, spam_threshold=0.99),
    crm114=Peer("crm", score_with_crm114),
    spamassassin=Peer("spamassassin", score_with_spamassassin),
    rspamd=Peer("rspamd", score_with_rspamd),
    sklearn=Peer(sys.executable, score_with_sklearn),
)


def list_installed_peers() -> list[str]:
    return [name for name, peer in PEERS.items() if shutil.which(peer.program)]


@CACHE.cache
def compute_scores(peer_name: str, samples: Samples) -> list[float]:
    with TemporaryDirectory() as directory:
        return list(PEERS[peer_name].score_samples(samples, Path(directory)))


def evaluate_peer(peer_name: str, mails: Sequence[Mail], training_labels: Sequence[str] = ()) -> dict:
    """Summarize the peer's scores against the labels of `mails`. It trains on `training_labels`, if given."""
    labels = training_labels or [mail.label for mail in mails]
    samples = [(mail.raw, label) for mail, label in zip(mails, labels, strict=True)]
    outcomes = []
    for mail, score in zip(mails, compute_scores(peer_name, samples), strict=True):
        decision = "spam" if score >= PEERS[peer_name].spam_threshold else "unsure"
        outcomes.append(Outcome(mail.label, Verdict(mail.source, decision, score)))
    return summarize_outcomes(outcomes)
