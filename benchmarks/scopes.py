"""Measure the public corpus as a prior, and eviction:  python -m benchmarks.scopes [TABLE]..."""

import random
from collections.abc import Sequence
from statistics import geometric_mean, mean

from benchmarks.streams import STREAMS, generate_variants, load_stream, parse_documents, remove_duplicates
from benchmarks.tables import ROCA, create_parser, format_pooled_rate, print_table
from spamfilter import Filter
from spamfilter.evaluation.metrics import Outcome, summarize_outcomes
from spamfilter.evaluation.protocols import cache_features, score_documents
from spamfilter.model.metadata import ModelMetadata, Settings
from spamfilter.tokens.document import Document
from spamfilter.training.operations import train_documents
from spamfilter.training.transaction import ModelTransaction

SEEDS = range(5)
OWN_COUNTS = {"modern": (100, 200), "inbox": (100, 300), "lists": (100, 300)}  # `modern` has 287 messages
MAX_TEST_COUNT = 1000
PUBLIC_COUNT = 3000
KIND_COUNT = 1500  # messages of each of the two kinds that compete for the training set
LARGE_COUNT = 250_000
RATE_NAMES = ("ham_lost", "spam_caught")


def evaluate_training(
    template: ModelTransaction, batches: Sequence[list[Document]], test_set: list[Document]
) -> dict:
    transaction = template.copy_empty()
    for batch in batches:
        train_documents(transaction, batch)
    verdicts = score_documents(transaction, test_set)
    return summarize_outcomes(
        [Outcome(*pair) for pair in zip((d.label for d in test_set), verdicts, strict=True)]
    )


def format_summaries(summaries: Sequence[dict]) -> list[str]:
    roca = mean(summary[ROCA] for summary in summaries)
    return [f"{roca:.3f}", *(format_pooled_rate(summaries, name) for name in RATE_NAMES)]


def print_public_prior() -> None:
    public = [
        document._replace(is_public=True)
        for document in parse_documents(load_stream("spamassassin")[:PUBLIC_COUNT])
    ]
    rows, gains = [], []
    for name, own_counts in OWN_COUNTS.items():
        documents, template = parse_documents(load_stream(name)), ModelTransaction(ModelMetadata())
        cache_features(template, public + documents)
        for own_count in own_counts:
            alone, with_public = [], []
            for seed in SEEDS:
                shuffled = random.Random(seed).sample(documents, len(documents))
                own, test_set = shuffled[:own_count], shuffled[own_count:][:MAX_TEST_COUNT]
                alone.append(evaluate_training(template, [own], test_set))
                with_public.append(evaluate_training(template, [public + own], test_set))
            rows.append([f"{name}, {own_count}", *format_summaries(alone), *format_summaries(with_public)])
            gains.append(
                mean(summary[ROCA] for summary in alone) / mean(summary[ROCA] for summary in with_public)
            )
    columns = ["(1-ROCA)%", "ham lost", "spam caught"]
    print_table(
        [
            "own messages",
            f"alone: {columns[0]}",
            *columns[1:],
            f"with the corpus: {columns[0]}",
            *columns[1:],
        ],
        rows,
    )
    print(f"\nRanking errors fall {geometric_mean(gains[:4]):.2f} times on `modern` and `inbox`.")


def print_eviction() -> None:
    public = [document._replace(is_public=False) for document in parse_documents(load_stream("spamassassin"))]
    enron_ham = [document for document in parse_documents(load_stream("enron1")) if document.label == "ham"]
    batches, test_set = [public[:KIND_COUNT], enron_ham[:KIND_COUNT]], public[-2 * KIND_COUNT :]
    rows = []
    for size_mb in (80, 6, 3):
        template = ModelTransaction(ModelMetadata(Settings(ledger_mb=size_mb)))
        cache_features(template, [*batches[0], *batches[1], *test_set])
        rows.append([f"{size_mb} MB", *format_summaries([evaluate_training(template, batches, test_set)])])
    print_table(["training set", "(1-ROCA)%", "ham lost", "spam caught"], rows)


def print_large_training() -> None:
    """Train on many variants of the first five streams' mail, and classify the originals."""
    mails = [mail._replace(public=False) for mail in remove_duplicates(load_stream(*STREAMS[:5]))]
    with Filter(":memory:", workers=-1) as spam_filter:
        result = spam_filter.learn_all(generate_variants(mails, LARGE_COUNT))
        verdicts = spam_filter.classify_all(mails)
        summary = summarize_outcomes(
            [Outcome(mail.label, verdict) for mail, verdict in zip(mails, verdicts, strict=True)]
        )
    row = [f"{LARGE_COUNT:,}", f"{LARGE_COUNT - result.left:,}", *format_summaries([summary])]
    print_table(["trained", "kept", "(1-ROCA)%", "ham lost", "spam caught"], [row])


def main() -> None:
    tables = {"public-prior": print_public_prior, "eviction": print_eviction, "large": print_large_training}
    for name in create_parser(__doc__, tables).parse_args().tables:
        tables[name]()


if __name__ == "__main__":
    main()
