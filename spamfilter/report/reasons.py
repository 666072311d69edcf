"""The tables of a verdict's reasons and precedents, laid out to fit one terminal screen."""

import math
import re
from itertools import zip_longest

from spamfilter.explanation import Explanation, Precedent, Reason
from spamfilter.explanation.excerpts import Excerpt
from spamfilter.explanation.sections import extract_address
from spamfilter.model.samples import TrainingSample
from spamfilter.report import descriptions
from spamfilter.report.clues import format_factor
from spamfilter.report.terminal import (
    SCREEN_WIDTH,
    abbreviate_id,
    colorize_text,
    fit_text,
    format_heading,
    format_odds,
    format_table,
    measure_width,
    pad_text,
    sanitize_text,
)

MAX_REASON_LINES = 18  # in total; the strongest reasons get the spare lines
MAX_WORD_ROWS = 6  # per reason
# Placeholders for the asterisks around a highlight, until lines are wrapped. Private-use characters are one
# cell wide, and cannot occur in sanitized text.
HIGHLIGHT_START, HIGHLIGHT_END = "\ue000", "\ue001"
HIGHLIGHT = re.compile(
    f"{HIGHLIGHT_START}[^{HIGHLIGHT_END}]*{HIGHLIGHT_END}?|^[^{HIGHLIGHT_START}]*{HIGHLIGHT_END}"
)


def format_reason_table(explanation: Explanation, show_words: bool = False) -> list[str]:
    """Format the product from prior to final odds. `show_words` adds each reason's strongest words."""
    reasons = explanation.reasons
    factor_rows = [["prior odds", f"  {format_odds(math.log(explanation.prior_odds))}"]]
    for reason in reasons:
        marker = descriptions.DECISIVE_MARKER if reason in explanation.decisive else ""
        factor_rows.append([reason.name, format_factor(reason.log_factor) + marker])
    factor_rows.append(format_heading("final odds", f"= {format_odds(explanation.verdict.log_odds)}"))
    prefixes = format_table(factor_rows, "<<")
    indent = max(map(measure_width, prefixes)) + 2
    width = SCREEN_WIDTH - indent

    text_cells = [fit_text(descriptions.describe_prior(explanation), width)]
    for reason, line_count in zip(reasons, _allocate_lines(reasons, width, show_words), strict=True):
        lines = _colorize_highlights(reason, _fit_reason_text(reason, width, line_count))
        text_cells.append(lines + _format_word_lines(reason, width) if show_words else lines)
    text_cells.append(fit_text(descriptions.describe_final_odds(explanation), width))
    return [
        (pad_text(prefix, indent) + line).rstrip()
        for first_prefix, lines in zip(prefixes, text_cells, strict=True)
        for prefix, line in zip_longest([first_prefix], lines, fillvalue="")
    ]


def _allocate_lines(reasons: list[Reason], width: int, is_unlimited: bool) -> list[int]:
    """Return a line count for each of `reasons`, allocating spare lines round-robin, strongest first."""
    required_counts = [len(fit_text(_format_reason_text(reason), width)) for reason in reasons]
    if is_unlimited:
        return required_counts
    line_counts, spare_count = [1] * len(reasons), MAX_REASON_LINES - len(reasons)
    order = sorted(range(len(reasons)), key=lambda index: -abs(reasons[index].log_factor))
    for line_count in range(2, max(required_counts, default=0) + 1):
        for index in [index for index in order if required_counts[index] >= line_count][:spare_count]:
            line_counts[index] = line_count
            spare_count -= 1
    return line_counts


def _format_reason_text(reason: Reason) -> str:
    if reason.kind == "word":
        word, related_tokens, _ = descriptions.build_word_rows(reason, 1)[0]
        return f"{word} {related_tokens}"
    text = _delimit_highlights(reason.excerpt)
    return f"“{text}”" if reason.kind in ("passage", "subject") else text


def _delimit_highlights(excerpt: Excerpt) -> str:
    text = sanitize_text(excerpt.text)
    for start, end in sorted(excerpt.highlights, reverse=True):
        text = f"{text[:start]}{HIGHLIGHT_START}{text[start:end]}{HIGHLIGHT_END}{text[end:]}"
    return text


def _fit_reason_text(reason: Reason, width: int, max_lines: int) -> list[str]:
    """Fit the text of `reason`. A quotation is cut to the earliest window with its strongest highlight."""
    text = _format_reason_text(reason)
    if len(fit_text(text, width)) <= max_lines or not text.startswith("“"):
        return fit_text(text, width, max_lines)
    phrases = reason.excerpt.phrases
    highlight = f"{HIGHLIGHT_START}{sanitize_text(phrases[0])}{HIGHLIGHT_END}" if phrases else ""
    start, highlight_offset = 0, text.find(highlight)
    while True:
        opening = ("“…" + HIGHLIGHT_START * _ends_in_highlight(text[:start])) if start else ""
        lines = fit_text(opening + text[start:-1], width - 2, max_lines)
        if start >= highlight_offset or highlight.replace(" ", "") in "".join(lines).replace(" ", ""):
            break
        start = min(text.find(" ", start, start + 20) + 1 or start + 10, highlight_offset)
    if _ends_in_highlight("".join(lines)):
        lines[-1] = f"{lines[-1][:-1]}{HIGHLIGHT_END}…"
    lines[-1] += "”"
    return lines


def _ends_in_highlight(text: str) -> bool:
    return text.rfind(HIGHLIGHT_START) > text.rfind(HIGHLIGHT_END)


def _colorize_highlights(reason: Reason, lines: list[str]) -> list[str]:
    def colorize_match(match: re.Match[str]) -> str:
        text = match[0].replace(HIGHLIGHT_START, "*").replace(HIGHLIGHT_END, "*")
        return colorize_text(text, descriptions.get_favored_label(reason.log_factor), bold=True)

    return [HIGHLIGHT.sub(colorize_match, line) for line in lines]


def _format_word_lines(reason: Reason, width: int) -> list[str]:
    if reason.kind == "word":
        return []
    rows = [
        [format_factor(log_factor), f"{word} {related_tokens}"]
        for word, related_tokens, log_factor in descriptions.build_word_rows(reason, MAX_WORD_ROWS)
    ]
    text_width = width - 4 - max(measure_width(factor) for factor, _ in rows)
    rows = [[factor, *fit_text(text, text_width, 1)] for factor, text in rows]
    return ["  " + line for line in format_table(rows, "<<")]


def format_precedent_table(explanation: Explanation) -> list[str]:
    precedents = explanation.precedents
    if precedents is None:
        return []
    if explanation.metadata.is_read_only:
        return ["This model keeps no training set, so it cannot name the samples behind a verdict."]
    if not precedents:
        return [f"No training sample{' of yours' * bool(explanation.user)} contributes to this verdict."]
    rows = [format_heading("id", "label", "factor", "sender", "subject")]
    for precedent in precedents:
        label, factor = descriptions.format_precedent_label(precedent), format_factor(precedent.log_factor)
        rows.append([abbreviate_id(precedent.id), label, factor, *fit_sender_and_subject(precedent, 22, 28)])
    header_line, *row_lines = format_table(rows, "<<<<<")
    lines = [f"{descriptions.get_precedents_title(explanation)}:", header_line]
    for precedent, row_line in zip(precedents, row_lines, strict=True):
        lines.append(row_line)
        if precedent.user != explanation.user:
            lines.append(f"{'':10}trained by {sanitize_text(precedent.user, 60)}")
    return lines


def fit_sender_and_subject(
    sample: Precedent | TrainingSample, sender_width: int, subject_width: int
) -> list[str]:
    """Return two table cells: the sender's address and the subject of `sample`."""
    sender, subject = sanitize_text(extract_address(sample.sender)), sanitize_text(sample.subject)
    return fit_text(sender, sender_width, 1) + fit_text(subject, subject_width, 1)
