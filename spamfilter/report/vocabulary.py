"""Terminal output of the `words` command."""

from collections.abc import Sequence

from spamfilter.inspection.vocabulary import Word
from spamfilter.inspection.word_rates import CREDIBLE_LEVEL, compare_rates, estimate_rate
from spamfilter.inspection.word_reports import WordReport
from spamfilter.mail.raw import LABELS
from spamfilter.model.metadata import ModelMetadata
from spamfilter.model.samples import TrainingSample
from spamfilter.report.clues import describe_ratio_formula, format_ratio_arithmetic
from spamfilter.report.descriptions import get_favored_label
from spamfilter.report.reasons import fit_sender_and_subject
from spamfilter.report.terminal import (
    SCREEN_WIDTH,
    abbreviate_id,
    colorize_text,
    fit_text,
    format_heading,
    format_number,
    format_percent,
    format_table,
    sanitize_text,
    wrap_text,
)


def format_word(
    word: Word, metadata: ModelMetadata, examples: Sequence[TrainingSample] = (), show_details: bool = False
) -> str:
    """Format the ratio of `word`, worked out. `show_details` adds the estimates of its rates."""
    lines = [f"{format_heading(sanitize_text(word.token))[0]}: {_describe_effect(word)}"]
    if word.ham_count or word.spam_count:
        alpha = metadata.settings.alpha
        lines.append(format_ratio_arithmetic(metadata, word.ham_count, word.spam_count, alpha, word.ratio))
    if word.ham_messages or word.spam_messages:
        lines += fit_text(_describe_frequencies(word, metadata), SCREEN_WIDTH)
    if word.other_fields:
        lines += ["", *_format_other_fields(word.other_fields)]
    if show_details:
        lines += ["", *_format_rates(word)]
    if examples:
        rows = [
            [abbreviate_id(sample.message_id), LABELS[sample.label], *fit_sender_and_subject(sample, 28, 32)]
            for sample in examples
        ]
        lines += ["", "Some samples that have it:", *format_table(rows, "<<<<")]
    return "\n".join(lines)


def format_word_notes(words: Sequence[Word], metadata: ModelMetadata) -> str:
    """Explain the arithmetic once for all of `words`; empty if none has a count."""
    if not any(word.ham_count or word.spam_count for word in words):
        return ""
    return wrap_text(describe_ratio_formula(metadata, metadata.settings.alpha), SCREEN_WIDTH)


def format_arithmetic(report: WordReport) -> str:
    """Format the ratio of `report`, worked out on one line of plain text."""
    if not report.is_known:
        return "It has no count, so it changes no verdict."
    return format_ratio_arithmetic(
        report.metadata, report.ham_count, report.spam_count, report.alpha, report.ratio
    )


def _describe_effect(word: Word) -> str:
    if word.ham_count or word.spam_count:
        label = get_favored_label(word.ratio - 1)
        return f"ratio {format_number(word.ratio)}, which favors {colorize_text(label, label)}"
    if word.ham_messages or word.spam_messages:
        return "it changes no verdict, as no sample that has it adds to a count."
    return "it changes no verdict, as the model does not know it."


def _format_other_fields(words: Sequence[Word]) -> list[str]:
    rows = [format_heading("in other fields", "favors", "ratio", "count in spam", "in ham")]
    for word in words:
        label = get_favored_label(word.ratio - 1)
        numbers = map(format_number, (word.ratio, word.spam_count, word.ham_count))
        rows.append([sanitize_text(word.token), colorize_text(label, label), *numbers])
    return format_table(rows, "<<>>>")


def _format_rates(word: Word) -> list[str]:
    rows = [
        format_heading("", "seen in", "chance that the next has it", "", f"{CREDIBLE_LEVEL:.0%} credible"),
        _build_rate_row("spam", word.spam_messages, word.spam_learned),
        _build_rate_row("ham", word.ham_messages, word.ham_learned),
    ]
    probability = format_percent(word.telling)
    return [*format_table(rows, "<>>>>"), f"The probability that these two rates differ: {probability}."]


def _build_rate_row(label: str, frequency: int, message_count: int) -> list[str]:
    probability, low, high = map(format_percent, estimate_rate(frequency, message_count))
    counts, formula = f"{frequency:,} of {message_count:,}", f"({frequency:,} + 1)/({message_count:,} + 2) ="
    return [colorize_text(label, label), counts, formula, probability, f"{low} to {high}"]


def _describe_frequencies(word: Word, metadata: ModelMetadata) -> str:
    text = (
        f"It is in {word.spam_messages:,} of {word.spam_learned:,} spam"
        f" and {word.ham_messages:,} of {word.ham_learned:,} ham."
    )
    rate_sign = compare_rates(word.ham_messages, word.spam_messages, word.ham_learned, word.spam_learned)
    if rate_sign * (word.ratio - 1) >= 0:
        return text
    basis = "counts occurrences, not messages" if metadata.settings.method == "textbook" else "uses weights"
    return f"{text} That share is larger in {get_favored_label(rate_sign)}, but the ratio {basis}."


def format_word_ranking(words: list[Word]) -> str:
    rows = [format_heading("word", "favors", "ratio", "spam messages", "ham messages", "P(rates differ)")]
    for word in words:
        label = get_favored_label(word.ratio - 1)
        counts = (f"{word.spam_messages:,}", f"{word.ham_messages:,}")
        statistics = (format_number(word.ratio), *counts, format_percent(word.telling))
        rows.append([sanitize_text(word.token), colorize_text(label, label), *statistics])
    return "\n".join(format_table(rows, "<<>>>>"))
