"""One-line terminal output of verdicts."""

from collections import Counter

from spamfilter.classification import DECISIONS, Verdict
from spamfilter.report.terminal import colorize_text, format_count, format_percent, sanitize_text

MAX_SENDER_LENGTH, MAX_SUBJECT_LENGTH = 40, 60  # characters


def format_sender_and_subject(sender: str, subject: str) -> str:
    cells = (sanitize_text(sender, MAX_SENDER_LENGTH), sanitize_text(subject, MAX_SUBJECT_LENGTH))
    return "  ".join(filter(None, cells))


def format_message_name(verdict: Verdict) -> str:
    """Identify the message of `verdict` by its source, sender and subject."""
    cells = (sanitize_text(verdict.source), format_sender_and_subject(verdict.sender, verdict.subject))
    return "  ".join(filter(None, cells))


def format_verdict(verdict: Verdict, use_color: bool = False) -> str:
    decision = f"{verdict.verdict:6}"
    if use_color:
        decision = colorize_text(decision, verdict.verdict)
    reason = f"  ({sanitize_text(verdict.reason)})" if verdict.reason else ""
    return f"{decision} {format_percent(verdict.probability):>7}  {format_message_name(verdict)}{reason}"


def format_decision_counts(decision_counts: Counter[str]) -> str:
    """Format the total of `decision_counts` and the count of each decision.

    >>> format_decision_counts(Counter(["ham", "spam", "ham"]))
    '3 messages: 2 ham, 0 unsure, 1 spam.'
    """
    breakdown = ", ".join(f"{decision_counts[decision]:,} {decision}" for decision in DECISIONS)
    return f"{format_count(decision_counts.total(), 'message')}: {breakdown}."
