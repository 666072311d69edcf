"""Self-contained HTML pages. Jinja escapes every value, and each page's CSP forbids scripts and requests."""

import html
import math
from itertools import accumulate, pairwise
from typing import Any, NamedTuple

import numpy as np
from jinja2 import BaseLoader, ChoiceLoader, Environment, PackageLoader, StrictUndefined

from spamfilter.explanation import Explanation, Reason
from spamfilter.explanation.attribution import MAX_RANKED_LOG_FACTOR, clip_log_factor
from spamfilter.explanation.excerpts import (
    FINE_WORD,
    DisplayWord,
    Excerpt,
    split_display_words,
    strip_zero_width,
)
from spamfilter.explanation.grouping import WordGroup, WordGrouping
from spamfilter.explanation.passages import MAX_SEGMENTED_LENGTH
from spamfilter.explanation.reasons import build_section_reasons
from spamfilter.report import descriptions
from spamfilter.report.clues import build_arithmetic_notes
from spamfilter.report.terminal import (
    abbreviate_id,
    format_number,
    format_odds,
    format_percent,
    sanitize_text,
)
from spamfilter.report.vocabulary import format_arithmetic
from spamfilter.tokens.fields import BODY_LINE, SUBJECT_LINE

TEMPLATE_FILTERS = {
    "abbreviate_id": abbreviate_id,
    "clip_log_factor": clip_log_factor,
    "format_arithmetic": format_arithmetic,
    "format_number": format_number,
    "format_odds": format_odds,
    "format_percent": format_percent,
    "sanitize_text": sanitize_text,
}
MAX_WORD_ROWS = 10  # per reason
CLUES_PER_CLASS = 15
# Color saturates at a quantile, because the maximum may be an outlier such as a line of underscores.
SATURATION_QUANTILE = 0.95
MIN_SATURATION_LOG_FACTOR = 0.1  # keeps a message of weak words pale
MIN_INTENSITY = 0.12  # a word below this is not colored


class ColoredWord(NamedTuple):
    text: str
    trailing_space: str
    log_factor: float
    intensity: float  # from 0 to 1


class ColoredPassage(NamedTuple):
    words: list[ColoredWord]
    reason_number: int | None  # of the reason that quotes it, counted from 1
    is_first_occurrence: bool


class ExplanationView(NamedTuple):
    """What the macros of `explanation_macros.html` render."""

    explanation: Explanation
    sections: dict[str, Reason]  # by kind
    reason_numbers: dict[WordGroup, int]
    subject: list[ColoredWord]
    passages: list[ColoredPassage]
    is_truncated: bool
    cumulative_log_odds: list[float]  # the prior, then after each reason
    max_magnitude: float  # of a log factor, for the scale of the bars


def create_environment(*loaders: BaseLoader) -> Environment:
    """Create an environment with the templates of `loaders`, and this package's templates and filters."""
    loader = ChoiceLoader([*loaders, PackageLoader("spamfilter.report")])
    environment = Environment(loader=loader, autoescape=True, undefined=StrictUndefined)
    environment.filters.update(TEMPLATE_FILTERS)
    environment.globals.update(
        descriptions=descriptions,
        build_arithmetic_notes=build_arithmetic_notes,
        split_at_highlights=_split_at_highlights,
        CLUES_PER_CLASS=CLUES_PER_CLASS,
        MAX_WORD_ROWS=MAX_WORD_ROWS,
    )
    return environment


def render_template(template_name: str, **variables: Any) -> str:
    return create_environment().get_template(template_name).render(variables)


def build_explanation_view(explanation: Explanation) -> ExplanationView:
    grouping, reasons = explanation.grouping, explanation.reasons
    reason_numbers = {
        reason.group: number for number, reason in enumerate(reasons, 1) if reason.kind != "rest"
    }
    subject, passages = _color_prose(grouping, reason_numbers) if grouping else ([], [])
    log_factors = [math.log(explanation.prior_odds), *(reason.log_factor for reason in reasons)]
    return ExplanationView(
        explanation=explanation,
        sections=build_section_reasons(grouping) if grouping else {},
        reason_numbers=reason_numbers,
        subject=subject,
        passages=passages,
        is_truncated=bool(explanation.message and len(explanation.message.text) > MAX_SEGMENTED_LENGTH),
        cumulative_log_odds=list(accumulate(log_factors)),
        max_magnitude=max(abs(clip_log_factor(log_factor)) for log_factor in log_factors) or 1,
    )


def render_explanation_page(explanation: Explanation, is_framed: bool = False) -> str:
    """Render the message of `explanation`, colored by log factor, beside its reasons."""
    return render_template("explanation.html", view=build_explanation_view(explanation), is_framed=is_framed)


def render_notebook_frame(explanation: Explanation) -> str:
    """Render the page of `explanation` in an iframe, which isolates its styles from the notebook's."""
    page = html.escape(render_explanation_page(explanation, is_framed=True))
    style = "width: 100%; height: 48rem; border: 0"
    return f'<iframe sandbox title="Explanation" style="{style}" srcdoc="{page}"></iframe>'


def _color_prose(
    grouping: WordGrouping, reason_numbers: dict[WordGroup, int]
) -> tuple[list[ColoredWord], list[ColoredPassage]]:
    """Return the colored subject and body."""
    [subject] = split_display_words(grouping.attribution, [grouping.subject], SUBJECT_LINE, FINE_WORD)
    body = split_display_words(grouping.attribution, grouping.passages, BODY_LINE, FINE_WORD)
    magnitudes = [abs(word.log_factor) for words in (subject, *body) for word in words if word.log_factor]
    saturation = max(float(np.quantile(magnitudes or [0], SATURATION_QUANTILE)), MIN_SATURATION_LOG_FACTOR)
    passages = []
    for index, (words, first_index) in enumerate(zip(body, grouping.first_passage_indexes, strict=True)):
        colored_words = [_color_word(word, saturation) for word in words]
        reason_number = reason_numbers.get(WordGroup("passage", first_index))
        passages.append(
            ColoredPassage(colored_words, reason_number, is_first_occurrence=first_index == index)
        )
    return [_color_word(word, saturation) for word in subject], passages


def _color_word(word: DisplayWord, saturation_log_factor: float) -> ColoredWord:
    text = sanitize_text(strip_zero_width(word.text.strip()))
    whitespace = word.text[len(word.text.rstrip()) :]
    trailing_space = "\n" * min(whitespace.count("\n"), 2) or " " * bool(whitespace and text)
    intensity = min(abs(word.log_factor) / saturation_log_factor, 1)
    intensity = round(intensity, 2) if intensity >= MIN_INTENSITY else 0
    is_veto = abs(word.log_factor) > MAX_RANKED_LOG_FACTOR / 2
    return ColoredWord(text, trailing_space, word.log_factor * (math.inf if is_veto else 1), intensity)


def _split_at_highlights(excerpt: Excerpt) -> list[str]:
    """Split the text of `excerpt` so that the segments at odd indexes are its highlights."""
    offsets = [0, *(offset for span in sorted(excerpt.highlights) for offset in span), len(excerpt.text)]
    return [sanitize_text(excerpt.text[start:end]) for start, end in pairwise(offsets)]
