"""Measure accuracy under wrong labels, floods of similar mail, and training on corrections alone.

python -m benchmarks.filing [--no-peers] [TABLE]...
"""

import random
from collections.abc import Sequence
from pathlib import Path
from statistics import geometric_mean
from tempfile import TemporaryDirectory
from typing import NamedTuple

from joblib import Parallel, delayed

from benchmarks.peers import evaluate_peer
from benchmarks.streams import ENRON_STREAMS, STREAMS, load_stream, parse_documents
from benchmarks.tables import ROCA, create_parser, format_pooled_rate, format_rocas, print_table
from harness.filing import (
    OPPOSITE_LABEL,
    build_expanding_mail,
    generate_campaign,
    generate_cron_reports,
    simulate_corrections,
)
from spamfilter import Filter
from spamfilter.evaluation.metrics import Outcome, summarize_outcomes
from spamfilter.evaluation.protocols import score_prequential
from spamfilter.evaluation.sampling import flip_labels
from spamfilter.mail.raw import LABELS
from spamfilter.model.metadata import ModelMetadata
from spamfilter.tokens.document import Document
from spamfilter.training.transaction import ModelTransaction

NOISE_RATE = 0.03
UNREPORTED_SPAM_RATE = 0.1
INITIAL_TRAINING_COUNT = 4000  # messages trained before a flood; the rest of the stream is the test set
CRON_NIGHT_COUNT, CRON_REPORTS_PER_NIGHT = 25, 1000
CAMPAIGN_SIZE = 5000


class NoiseResult(NamedTuple):
    summary: dict
    wrong_count: int  # of labels in the final training set
    detected_count: int  # wrong labels that are suspect
    false_alarm_count: int  # correct labels that are suspect


def flip_at_random(documents: Sequence[Document], seed: int) -> list[Document]:
    return flip_labels(documents, NOISE_RATE, seed)


def label_spam_as_ham(documents: Sequence[Document], seed: int) -> list[Document]:
    rng = random.Random(seed)
    return [
        document._replace(label="ham") if rng.random() < UNREPORTED_SPAM_RATE else document
        for document in documents
    ]


def flip_by_sender(documents: Sequence[Document], seed: int) -> list[Document]:
    """Flip all labels of some senders. Without a sender, `documents` are grouped by subject prefix."""

    def is_flipped(document: Document) -> bool:
        group = document.sender or " ".join(document.subject.split()[:3]) or document.message_id
        return random.Random(f"{seed} {group}").random() < NOISE_RATE

    return [
        document._replace(label=OPPOSITE_LABEL[document.label]) if is_flipped(document) else document
        for document in documents
    ]


NOISE_MODELS = {  # the function that mislabels, and its seeds
    "none": (lambda documents, seed: documents, [1]),
    "3% at random": (flip_at_random, range(1, 6)),
    "a tenth of spam as ham": (label_spam_as_ham, [1]),
    "3% of senders or campaigns": (flip_by_sender, [1]),
}
CORRECTION_POLICIES = {
    "every error and every unsure": lambda label, decision: decision != label,
    "only mail in the wrong mailbox": lambda label, decision: (decision == "spam") != (label == "spam"),
    "only errors, never an unsure": lambda label, decision: decision == OPPOSITE_LABEL[label],
}


def evaluate_with_noise(documents: Sequence[Document], noisy_documents: Sequence[Document]) -> NoiseResult:
    """Train on `noisy_documents` prequentially, and measure against the labels of `documents`."""
    transaction = ModelTransaction(ModelMetadata())
    verdicts = score_prequential(noisy_documents, transaction)
    outcomes = list(map(Outcome, (document.label for document in documents), verdicts, strict=True))
    true_labels = {document.message_id: document.label for document in documents}
    samples = transaction.training_set.get_samples()
    wrong = {sample.key for sample in samples if LABELS[sample.label] != true_labels[sample.message_id]}
    suspect = {sample.key for sample in samples if sample.is_suspect_label}
    return NoiseResult(summarize_outcomes(outcomes), len(wrong), len(wrong & suspect), len(suspect - wrong))


def format_rates(summaries: Sequence[dict]) -> list[str]:
    return [format_pooled_rate(summaries, rate) for rate in ("ham_lost", "spam_caught")]


def format_ranking(summaries_by_seed: Sequence[Sequence[dict]]) -> list[str]:
    """Format each stream's mean over the seeds, the mean of all streams, and the pooled rates."""
    summaries_by_stream = zip(*summaries_by_seed, strict=True)
    rocas = [geometric_mean(summary[ROCA] for summary in summaries) for summaries in summaries_by_stream]
    pooled = [summary for summaries in summaries_by_seed for summary in summaries]
    return [*format_rocas([*rocas, geometric_mean(rocas)]), *format_rates(pooled)]


def print_wrong_labels(include_peers: bool) -> None:
    mail_streams = [load_stream(name) for name in STREAMS]
    streams = [parse_documents(mails) for mails in mail_streams]
    ranking_rows, detection_rows = [], []
    for title, (add_noise, seeds) in NOISE_MODELS.items():
        summaries_by_seed, all_results = [], []
        for seed in seeds:
            jobs = (delayed(evaluate_with_noise)(stream, add_noise(stream, seed)) for stream in streams)
            results = Parallel(n_jobs=-1)(jobs)
            summaries_by_seed.append([result.summary for result in results])
            all_results += results
        ranking_rows.append([title, *format_ranking(summaries_by_seed)])
        _, *count_columns = zip(*all_results, strict=True)
        worst_roca = max(geometric_mean(summary[ROCA] for summary in row) for row in summaries_by_seed)
        detection_rows.append([title, *(f"{sum(column):,}" for column in count_columns), f"{worst_roca:.3f}"])
        if include_peers:
            jobs = (
                delayed(evaluate_peer)("bogofilter", mails, [noisy.label for noisy in add_noise(stream, 1)])
                for mails, stream in zip(mail_streams, streams, strict=True)
            )
            peer_summaries = Parallel(n_jobs=-1, prefer="threads")(jobs)
            ranking_rows.append(["  bogofilter", *format_ranking([peer_summaries])])
    print_table(["wrong labels", *STREAMS, "mean", "ham lost", "spam caught"], ranking_rows)
    print_table(["wrong labels", "count", "suspect", "correct but suspect", "worst seed"], detection_rows)


def print_floods() -> None:
    mails = load_stream("spamassassin")
    initial, test_set = mails[:INITIAL_TRAINING_COUNT], mails[INITIAL_TRAINING_COUNT:]
    enron_ham = [mail for mail in load_stream(*ENRON_STREAMS) if mail.label == "ham"]
    spam = next(mail for mail in initial if mail.label == "spam")
    cron_batches = [generate_cron_reports(CRON_REPORTS_PER_NIGHT, night) for night in range(CRON_NIGHT_COUNT)]
    cron_count = CRON_NIGHT_COUNT * CRON_REPORTS_PER_NIGHT
    scenarios = {
        "nothing more": [initial],
        f"{len(enron_ham):,} Enron ham, afterwards": [initial, enron_ham],
        "the same, beforehand": [enron_ham, initial],
        f"{cron_count:,} cron reports as ham, {CRON_REPORTS_PER_NIGHT:,} a night": [initial, *cron_batches],
        f"{CAMPAIGN_SIZE:,} near-duplicates of one spam": [initial, generate_campaign(spam, CAMPAIGN_SIZE)],
        "a 3 MB message that expands when normalized": [initial, [build_expanding_mail()]],
    }
    rows = []
    for title, batches in scenarios.items():
        with TemporaryDirectory() as directory, Filter(Path(directory) / "model", workers=-1) as spam_filter:
            for batch in batches:
                spam_filter.learn_all(batch)
            verdicts = spam_filter.classify_all(test_set)
            outcomes = map(Outcome, (mail.label for mail in test_set), verdicts, strict=True)
            summary = summarize_outcomes(list(outcomes))
            prior_odds = spam_filter.explain("a").prior_odds
        rows.append([title, f"{summary[ROCA]:.3f}", *format_rates([summary]), f"{prior_odds:.2f}"])
    print_table(["also trained", "(1-ROCA)%", "ham lost", "spam caught", "prior odds"], rows)


def print_corrections() -> None:
    streams = [parse_documents(load_stream(name)) for name in STREAMS]
    rows = []
    for title, should_correct in CORRECTION_POLICIES.items():
        jobs = (delayed(simulate_corrections)(stream, should_correct) for stream in streams)
        summaries, stayed_ready = zip(*Parallel(n_jobs=-1)(jobs), strict=True)
        roca = geometric_mean(summary[ROCA] for summary in summaries)
        max_ham_loss = max(summary["ham_lost"]["share"] for summary in summaries)
        ham_lost, spam_caught = format_rates(summaries)
        readiness = "yes" if all(stayed_ready) else "no"
        rows.append([title, f"{roca:.3f}", ham_lost, f"{max_ham_loss:.2%}", spam_caught, readiness])
    header = ["the user corrects", "(1-ROCA)%", "ham lost", "worst stream", "spam caught", "always ready"]
    print_table(header, rows)


def main() -> None:
    tables = {
        "wrong-labels": lambda: print_wrong_labels(include_peers=not arguments.no_peers),
        "floods": print_floods,
        "corrections": print_corrections,
    }
    parser = create_parser(__doc__, tables)
    parser.add_argument("--no-peers", action="store_true", help="measure spamfilter alone")
    arguments = parser.parse_args()
    for name in arguments.tables:
        tables[name]()


if __name__ == "__main__":
    main()
