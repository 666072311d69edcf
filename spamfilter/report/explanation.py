"""Terminal output of an explanation."""

from spamfilter.classification import Verdict
from spamfilter.explanation import Clue, Explanation
from spamfilter.explanation.sections import extract_address
from spamfilter.report import descriptions
from spamfilter.report.clues import build_arithmetic_notes, describe_clue_table, format_clue_table
from spamfilter.report.reasons import format_precedent_table, format_reason_table
from spamfilter.report.terminal import (
    ANSI_STYLE,
    SCREEN_WIDTH,
    UNDEFINED,
    colorize_text,
    fit_text,
    format_heading,
    format_odds,
    format_table,
    sanitize_text,
    wrap_text,
)

BY_REASON = sentinel("BY_REASON")
SCENARIO_WIDTH = 44  # terminal cells


def format_explanation(
    explanation: Explanation,
    clues_per_class: int | BY_REASON | None = BY_REASON,
    *,
    show_words: bool = False,
    show_arithmetic: bool = True,
) -> str:
    """Format `explanation` by reason, by the strongest `clues_per_class`, or by all clues if that is None.

    Clues are also shown if each reason is a single clue. `show_words` applies to reasons, and
    `show_arithmetic` to clues.
    """
    clues = _select_clues(explanation, clues_per_class)
    show_arithmetic = show_arithmetic and clues is not None and explanation.clue_count > 0
    if clues is None:
        product_lines = format_reason_table(explanation, show_words)
        remark = descriptions.describe_decisive_reasons(explanation)
    else:
        product_lines = format_clue_table(explanation, clues)
        remark = _describe_odds(explanation)
    notes = build_arithmetic_notes(explanation) if show_arithmetic else []
    paragraphs = [
        _format_title(explanation.verdict),
        _format_counterfactual(explanation),
        fit_text(explanation.summary, SCREEN_WIDTH),
        fit_text(describe_clue_table(explanation), SCREEN_WIDTH) if show_arithmetic else [],
        product_lines,
        [wrap_text(note, SCREEN_WIDTH) for note in notes],
        _format_conclusion(explanation, remark),
        format_precedent_table(explanation),
    ]
    return "\n\n".join("\n".join(lines) for lines in paragraphs if lines)


def format_plain_explanation(explanation: Explanation) -> str:
    """Format `explanation` without color, for `str`."""
    return ANSI_STYLE.sub("", format_explanation(explanation, show_arithmetic=False))


def _describe_odds(explanation: Explanation) -> str:
    odds = format_odds(explanation.verdict.log_odds)
    if odds == UNDEFINED:
        return f"The odds are {odds}."
    return f"The odds are {odds}: {descriptions.describe_final_odds(explanation)}."


def _select_clues(explanation: Explanation, clues_per_class: int | BY_REASON | None) -> list[Clue] | None:
    """Return the clues to display, or None to display reasons."""
    if clues_per_class is None:
        return explanation.clues
    if isinstance(clues_per_class, int):
        return explanation.get_top_clues(clues_per_class)
    kinds, feature_set = {reason.kind for reason in explanation.reasons}, explanation.attribution.feature_set
    if kinds != {"word"} or feature_set.has_stems or feature_set.has_pairs:
        return None
    clues_by_token = {clue.token: clue for clue in explanation.get_top_clues(explanation.clue_count)}
    return [clues_by_token[reason.text] for reason in explanation.reasons]


def _format_title(verdict: Verdict) -> list[str]:
    """Format the source, sender and subject of `verdict`. A long source gets its own line."""
    source = sanitize_text(verdict.source) if verdict.source != "-" else ""
    headers = "  ".join(filter(None, map(sanitize_text, [extract_address(verdict.sender), verdict.subject])))
    lines = [source, headers] if len(source) > SCREEN_WIDTH // 3 else [f"{source}  {headers}"]
    return [fit_text(line, SCREEN_WIDTH, 1)[0] for line in lines if line.strip()]


def _format_counterfactual(explanation: Explanation) -> list[str]:
    if not explanation.real:
        return []
    rows = [format_heading("", "odds", f"P({explanation.get_label_name('spam')})", "verdict")]
    for scenario, *cells in descriptions.build_counterfactual_rows(explanation):
        rows.append([*fit_text(scenario, SCENARIO_WIDTH, 1), *cells])
    return [
        *format_table(rows, "<>><"),
        *fit_text(descriptions.describe_counterfactual(explanation), SCREEN_WIDTH),
    ]


def _format_conclusion(explanation: Explanation, remark: str) -> list[str]:
    decision = explanation.verdict.verdict
    name = explanation.get_label_name(decision)
    sentences = [
        f"Verdict: {name}.",
        descriptions.describe_training_status(explanation),
        descriptions.describe_scope_contributions(explanation),
        remark,
    ]
    first_line, *other_lines = fit_text(" ".join(filter(None, sentences)), SCREEN_WIDTH)
    return [first_line.replace(f": {name}", f": {colorize_text(name, decision)}", 1), *other_lines]
