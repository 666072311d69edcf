"""Simulate users with different preferences:  python -m benchmarks.users [--seeds SEED...] [TABLE]...

Each user gets Enron mail, on whose labels all agree, and a few Takeout newsletters, which are ham to some
and spam to others. Every message is classified for its user, and then trained by that user.
"""

import random
from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from operator import itemgetter
from statistics import geometric_mean, mean
from typing import NamedTuple

import numpy as np

from benchmarks.streams import ENRON_STREAMS, load_stream, load_takeout, parse_documents, remove_duplicates
from benchmarks.tables import ROCA, create_parser, format_rocas, print_table
from spamfilter.classification import Verdict, classify_rows
from spamfilter.evaluation.metrics import Outcome, summarize_outcomes
from spamfilter.evaluation.protocols import cache_features
from spamfilter.model.metadata import ModelMetadata
from spamfilter.model.view import UserReader
from spamfilter.tokens.document import Document
from spamfilter.training.operations import train_documents
from spamfilter.training.transaction import ModelTransaction

USER_COUNT = 24
UNDISPUTED_PER_USER = 200
NEWSLETTERS_PER_USER = 3
MIN_ISSUE_COUNT = 6  # for a sender to count as a newsletter
SHARED_MODEL, SEPARATE_MODELS, USER_VIEWS = "one model for all", "a model per user", "a view per user"


class Delivery(NamedTuple):
    user: str
    document: Document
    newsletter: str | None = None


def generate_deliveries(undisputed: list[Document], issues: list[Document], seed: int) -> list[Delivery]:
    """Return deliveries in time order. All subscribers get each of `issues` at about the same time."""
    rng, issues_by_sender = random.Random(seed), defaultdict(list)
    for issue in issues:
        issues_by_sender[issue.sender].append(issue)
    senders = sorted(sender for sender, sent in issues_by_sender.items() if len(sent) >= MIN_ISSUE_COUNT)
    documents, schedule = rng.sample(undisputed, USER_COUNT * UNDISPUTED_PER_USER), []
    for user_index in range(USER_COUNT):
        user = f"user{user_index}"
        schedule += [(rng.random(), Delivery(user, item)) for item in documents[user_index::USER_COUNT]]
        for sender in rng.sample(senders, NEWSLETTERS_PER_USER):
            label = rng.choice(["ham", "spam"])
            for index, issue in enumerate(issues_by_sender[sender]):
                arrival_time = (index + rng.random()) / len(issues_by_sender[sender])
                schedule.append((arrival_time, Delivery(user, issue._replace(label=label), sender)))
    return [delivery for _, delivery in sorted(schedule, key=itemgetter(0))]


def classify_for_user(transaction: ModelTransaction, document: Document, user: str) -> Verdict:
    [row] = transaction.prepare_rows([document.normalized_text])
    token_keys = transaction.count_table.keys.take(row.indices)
    local_row = row._replace(indices=np.arange(len(token_keys)))
    [verdict] = classify_rows(UserReader(transaction, user), [document], token_keys, [local_row])
    return verdict


def simulate_users(deliveries: list[Delivery], template: ModelTransaction, setup: str) -> Iterator[Verdict]:
    """Classify and then train each of `deliveries`, in empty copies of `template`."""
    transactions = defaultdict(template.copy_empty)
    for user, document, _ in deliveries:
        transaction = transactions[user if setup == SEPARATE_MODELS else ""]
        training_user = user if setup == USER_VIEWS else ""
        yield classify_for_user(transaction, document, training_user)
        train_documents(transaction, [document._replace(is_correction=True)], training_user)


def compute_metrics(deliveries: list[Delivery], verdicts: Iterator[Verdict]) -> list[float]:
    """Compute one row of the table, for one seed."""
    outcomes, undisputed_outcomes, false_positive_counts = [], [], Counter()
    for (user, document, newsletter), verdict in zip(deliveries, verdicts, strict=True):
        outcomes.append(Outcome(document.label, verdict))
        if not newsletter:
            undisputed_outcomes.append(outcomes[-1])
        elif document.label == "ham" and verdict.verdict == "spam":
            false_positive_counts[user, newsletter] += 1
    summary = summarize_outcomes(outcomes)
    return [
        summary[ROCA],
        summarize_outcomes(undisputed_outcomes)[ROCA],
        summary["ham_lost"]["share"],
        summary["spam_caught"]["share"],
        sum(max(count - 2, 0) for count in false_positive_counts.values()),
    ]


def print_setups(seeds: Sequence[int]) -> None:
    undisputed = parse_documents(remove_duplicates(load_stream(*ENRON_STREAMS)))
    issues = parse_documents(load_takeout())
    results = {setup: [] for setup in (SHARED_MODEL, SEPARATE_MODELS, USER_VIEWS)}
    for seed in seeds:
        deliveries = generate_deliveries(undisputed, issues, seed)
        template = ModelTransaction(ModelMetadata())
        cache_features(template, [delivery.document for delivery in deliveries])
        for setup, runs in results.items():
            runs.append(compute_metrics(deliveries, simulate_users(deliveries, template, setup)))
    rows = []
    for setup, runs in results.items():
        rocas, undisputed_rocas, ham_lost, spam_caught, repeated_errors = zip(*runs, strict=True)
        mean_rocas = format_rocas(map(geometric_mean, (rocas, undisputed_rocas)))
        mean_rates = f"{mean(ham_lost):.2%}", f"{mean(spam_caught):.2%}"
        rows.append([setup, *mean_rocas, *mean_rates, sum(repeated_errors)])
    header = ["", "(1-ROCA)%", "where all agree", "ham lost", "spam caught", "lost after two corrections"]
    print_table(header, rows)


def main() -> None:
    tables = {"setups": print_setups}
    parser = create_parser(__doc__, tables)
    parser.add_argument("--seeds", type=int, nargs="+", default=[1])
    arguments = parser.parse_args()
    for name in arguments.tables:
        tables[name](arguments.seeds)


if __name__ == "__main__":
    main()
