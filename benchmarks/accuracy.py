"""Measure accuracy beside the peers, and what each part of the method contributes.

    python -m benchmarks.accuracy [--no-peers] [TABLE]...

The peers' first run takes about an hour. Their scores are then cached in .cache/.
"""

from collections.abc import Sequence
from dataclasses import replace
from functools import cache
from itertools import batched
from statistics import geometric_mean, mean

import numpy as np
from joblib import Parallel, delayed

from benchmarks.peers import evaluate_peer, list_installed_peers
from benchmarks.streams import ENRON_STREAMS, STREAMS, load_stream, load_takeout
from benchmarks.tables import ROCA, create_parser, format_pooled_rate, format_rocas, print_table
from spamfilter import Mail
from spamfilter.bayes.methods import Method, WeightedMethod
from spamfilter.bayes.parameters import WeightingParameters
from spamfilter.evaluation.metrics import split_log_odds
from spamfilter.evaluation.protocols import Evaluator
from spamfilter.model.metadata import Settings
from spamfilter.tokens.feature_set import ALL_FEATURES

REPORTED_STREAMS = (*STREAMS, "mostly-spam", "takeout")  # means and pooled rates cover only STREAMS
BATCH_SIZE = 100
UNREACHABLE_COUNT = 10**9
DEFAULT_SETTINGS = Settings()


def override_parameters(**overrides: object) -> Method:
    return WeightedMethod(parameters=WeightingParameters(**overrides))


def override_features(**overrides: object) -> Method:
    return WeightedMethod(feature_set=replace(ALL_FEATURES, **overrides))


METHOD_VARIANTS = {
    "the default method": WeightedMethod(),
    "without sample weights": override_parameters(has_uniform_weights=True),
    "without label confidence": override_parameters(min_messages_for_confidence=UNREACHABLE_COUNT),
    "without the second pass": override_parameters(first_pass_scale=1, second_pass_step=0),
    "without the length discount": override_parameters(independent_token_count=UNREACHABLE_COUNT),
    "without pairs": override_features(has_pairs=False),
    "without stems": override_features(has_stems=False),
    "without headers": override_features(header_fields=frozenset()),
    "without links": override_features(max_links=0),
}
SETTINGS_VARIANTS = {
    "the textbook method": Settings("textbook"),
    "with a training set of 5 MB": Settings(ledger_mb=5),
    "with a training set of 2 MB": Settings(ledger_mb=2),
}


def load_mails(stream_name: str) -> list[Mail]:
    """Load any of REPORTED_STREAMS."""
    if stream_name == "takeout":
        return load_takeout()
    if stream_name == "mostly-spam":
        mails = load_stream("enron3")
        return [mail for index, mail in enumerate(mails) if mail.label == "spam" or index % 10 == 0]
    return load_stream(stream_name)


def evaluate_stream(name: str, settings: Settings = DEFAULT_SETTINGS, method: Method | None = None) -> dict:
    return Evaluator(load_mails(name), settings, method=method).evaluate_prequential().summary


@cache
def evaluate_defaults() -> dict[str, dict]:
    """Return the summary of the default settings for each of REPORTED_STREAMS."""
    summaries = Parallel(n_jobs=-1)(delayed(evaluate_stream)(name) for name in REPORTED_STREAMS)
    return dict(zip(REPORTED_STREAMS, summaries, strict=True))


def print_ranking(peer_names: Sequence[str]) -> None:
    """Print (1-ROCA)% for each stream. The lead is the best peer's figure divided by spamfilter's."""
    rocas = {}
    for name, summary in evaluate_defaults().items():
        mails = load_mails(name)
        jobs = (delayed(evaluate_peer)(peer_name, mails) for peer_name in peer_names)
        rocas[name] = [result[ROCA] for result in (summary, *Parallel(n_jobs=-1, prefer="threads")(jobs))]
    header = ["stream", "spamfilter", *peer_names]
    rows = [[name, *format_rocas(values)] for name, values in rocas.items()]
    columns = zip(*(rocas[name] for name in STREAMS), strict=True)
    rows.append([f"geometric mean of the first {len(STREAMS)}", *format_rocas(map(geometric_mean, columns))])
    if peer_names:
        leads = {name: min(peer_rocas) / roca for name, (roca, *peer_rocas) in rocas.items()}
        mean_lead = geometric_mean(leads[name] for name in STREAMS)
        header.append("lead")
        for row, lead in zip(rows, [*leads.values(), mean_lead], strict=True):
            row.append(f"{lead:.2f}×")
    print_table(header, rows)


def print_decisions() -> None:
    summaries = evaluate_defaults()

    def format_rates(*names: str) -> list[str]:
        selected = [summaries[name] for name in names]
        return [format_pooled_rate(selected, rate) for rate in ("ham_lost", "spam_caught", "unsure")]

    rows = [[name, *format_rates(name), f"{summaries[name]['calibration_error']:.2%}"] for name in summaries]
    rows.append([f"the first {len(STREAMS)}, pooled", *format_rates(*STREAMS), ""])
    print_table(["stream", "ham lost", "spam caught", "unsure", "calibration error"], rows)


def print_batch_recall() -> None:
    spam_recalls, ham_recalls = [], []
    for name in ENRON_STREAMS:
        result = Evaluator(load_stream(name), DEFAULT_SETTINGS, workers=-1).evaluate_prequential(BATCH_SIZE)
        ham_log_odds, spam_log_odds = split_log_odds(result.outcomes[BATCH_SIZE:])
        spam_recalls.append(np.mean(spam_log_odds > 0))
        ham_recalls.append(np.mean(ham_log_odds <= 0))
    print(
        f"\nEnron 1-3 in batches of {BATCH_SIZE}, with the threshold at even odds: "
        f"recall {mean(spam_recalls):.2%} of spam, {mean(ham_recalls):.2%} of ham"
    )


def print_ablations() -> None:
    variants = {title: (DEFAULT_SETTINGS, method) for title, method in METHOD_VARIANTS.items()}
    variants |= {title: (settings, None) for title, settings in SETTINGS_VARIANTS.items()}
    jobs = (delayed(evaluate_stream)(name, *variant) for variant in variants.values() for name in STREAMS)
    results = batched(Parallel(n_jobs=-1)(jobs), len(STREAMS), strict=True)
    rows = []
    for title, summaries in zip(variants, results, strict=True):
        rocas = [summary[ROCA] for summary in summaries]
        rates = (format_pooled_rate(summaries, rate) for rate in ("ham_lost", "spam_caught"))
        rows.append([title, *format_rocas([*rocas, geometric_mean(rocas)]), *rates])
    print_table(["", *STREAMS, "geometric mean", "ham lost", "spam caught"], rows)


def main() -> None:
    tables = {
        "ranking": lambda: print_ranking([] if arguments.no_peers else list_installed_peers()),
        "decisions": print_decisions,
        "batches": print_batch_recall,
        "ablations": print_ablations,
    }
    parser = create_parser(__doc__, tables)
    parser.add_argument("--no-peers", action="store_true", help="measure spamfilter alone")
    arguments = parser.parse_args()
    for name in arguments.tables:
        tables[name]()


if __name__ == "__main__":
    main()
