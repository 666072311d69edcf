"""Terminal output of evaluations and cross-checks. The HTML page shares the row builders."""

from spamfilter.classification import DECISIONS, HAM_THRESHOLD_ODDS, Verdict
from spamfilter.evaluation.metrics import STRICT_HAM_LOSS
from spamfilter.evaluation.protocols import EvaluationResult
from spamfilter.report.terminal import (
    format_count,
    format_heading,
    format_percent,
    format_table,
    sanitize_text,
    wrap_text,
)
from spamfilter.report.verdicts import format_message_name
lazy from spamfilter.evaluation.crosscheck import CrosscheckResult

RATE_TITLES = {
    "ham_lost": "Ham lost (called spam)",
    "spam_missed": "Spam missed (called ham)",
    "spam_caught": "Spam caught",
    "unsure": "Unsure (delivered)",
}


def describe_configuration(result: EvaluationResult) -> str:
    return (
        f"{result.summary['ham']:,} ham and {result.summary['spam']:,} spam, {result.settings.method} method."
        f" Ham ends at odds of {HAM_THRESHOLD_ODDS:g}, and spam starts at {result.settings.cost:g}"
        f" (higher while little ham is learned).\n{sanitize_text(result.protocol)}"
    )


def build_rate_rows(result: EvaluationResult) -> list[list[str]]:
    rows = []
    for key, title in RATE_TITLES.items():
        rate = result.summary[key]
        interval = f"{rate['low']:.2%} to {rate['high']:.2%}"
        rows.append([title, f"{rate['count']:,} of {rate['of']:,}", f"{rate['share']:.2%}", interval])
    return rows


def format_rate_table(result: EvaluationResult) -> list[str]:
    return format_table(
        [format_heading("", "messages", "rate", "95% confidence"), *build_rate_rows(result)], "<>>>"
    )


def build_confusion_rows(result: EvaluationResult) -> list[list[str]]:
    """Return the confusion matrix, with a row for each label and a column for each decision."""
    return [
        [f"is {label}", *(f"{count:,} ({count / result.summary[label]:.2%})" for count in counts.values())]
        for label, counts in result.summary["confusion"].items()
    ]


def build_metric_rows(result: EvaluationResult) -> list[list[str]]:
    summary = result.summary
    ranking_error, miss_rate = summary["one_minus_roca_percent"], summary["spam_missed_at_strict_cutoff"]
    miss_rate_title = f"Spam missed at {STRICT_HAM_LOSS:.1%} ham lost"
    calibration_error = summary["calibration_error"]
    return [
        ["(1-ROCA)%", f"{ranking_error:.4f}%", "how often a ham looks spammier than a spam"],
        [miss_rate_title, f"{miss_rate:.2%}", "with the best threshold in hindsight"],
        ["Calibration error", f"{calibration_error:.2%}", "how far probabilities are from the truth"],
    ]


def build_error_rows(result: EvaluationResult) -> list[list[str]]:
    rows = []
    for record in result.summary["worst"]:
        name = format_message_name(Verdict(*map(record.get, Verdict._fields)))
        rows.append([record["label"], record["verdict"], format_percent(record["probability"]), name])
    return rows


def format_evaluation(result: EvaluationResult) -> str:
    confusion_heading = format_heading("", *(f"called {decision}" for decision in DECISIONS))
    paragraphs = [
        [wrap_text(describe_configuration(result))],
        format_rate_table(result),
        format_table([confusion_heading, *build_confusion_rows(result)], "<>>>"),
        format_table(build_metric_rows(result), "<><"),
    ]
    if error_rows := build_error_rows(result):
        rows = [format_heading("is", "called", "P(spam)", ""), *error_rows]
        paragraphs.append(["The worst mistakes:", *format_table(rows, "<<><")])
    return "\n\n".join("\n".join(lines) for lines in paragraphs)


def format_scores(result: EvaluationResult) -> str:
    return "".join(
        f"{label}\t{verdict.log_odds!r}\t{verdict.verdict}\n" for label, verdict in result.outcomes
    )


def format_comparison(result: CrosscheckResult, tolerance: float) -> str:
    lines = [
        f"Both learned {result.training_count:,} messages"
        f" ({result.method} method, {result.vocabulary_size:,} tokens).",
        f"Both scored {result.test_count:,} held-out messages,"
        f" which have {result.unseen_token_count:,} unseen tokens.",
    ]
    if result.user_sample_count:
        samples = format_count(result.user_sample_count, "message")
        lines.append(
            f"Some were scored in the views of {result.user_count} users, whose own counts hold {samples}."
        )
    lines += [
        f"The largest difference in log odds is {result.max_difference:.1e} (allowed: {tolerance:.0e}).",
        f"spamfilter and scikit-learn {'agree' if result.is_within_tolerance else 'DISAGREE'}.",
    ]
    return "\n".join(lines)
