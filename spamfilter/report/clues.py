"""The table of a verdict's clues, and the arithmetic of their ratios and powers."""

import math

from spamfilter.bayes.formulas import HAM, SPAM
from spamfilter.explanation import Clue, Explanation
from spamfilter.model.metadata import ModelMetadata
from spamfilter.report.descriptions import describe_prior, get_favored_label
from spamfilter.report.terminal import (
    colorize_text,
    format_count,
    format_heading,
    format_number,
    format_odds,
    format_table,
    sanitize_text,
)


def format_clue_table(explanation: Explanation, clues: list[Clue]) -> list[str]:
    """Format the product from prior to final odds: a row for each of `clues`, and one for all the others."""
    log_odds, final_log_odds = math.log(explanation.prior_odds), explanation.verdict.log_odds
    ham_name, spam_name = explanation.label_names
    rows = [
        format_heading(
            "", "found in", f"in {spam_name}", f"in {ham_name}", "ratio", "power", "factor", "odds so far"
        )
    ]
    rows.append(["prior odds", *[""] * 6, format_odds(log_odds)])
    for clue in clues:
        log_odds += clue.log_factor
        token = colorize_text(sanitize_text(clue.token), get_favored_label(clue.log_factor))
        statistics = map(format_number, (clue.spam, clue.ham, clue.ratio, clue.power))
        rows.append([token, clue.where, *statistics, format_factor(clue.log_factor), format_odds(log_odds)])
    if omitted_count := explanation.clue_count - len(clues):
        title = format_count(omitted_count, "other clue")
        factor = format_factor(_sum_other_log_factors(explanation, clues))
        rows.append([title, *[""] * 5, factor, format_odds(final_log_odds)])
    rows.append(format_heading("final odds", *[""] * 6, format_odds(final_log_odds)))
    return format_table(rows, "<<>>>>>>")


def _sum_other_log_factors(explanation: Explanation, clues: list[Clue]) -> float:
    """Sum the log factors of all clues but `clues`. Subtraction would fail for infinite ones."""
    shown_tokens = {clue.token for clue in clues}
    all_clues = explanation.get_top_clues(explanation.clue_count)
    return sum(clue.log_factor for clue in all_clues if clue.token not in shown_tokens)


def format_factor(log_factor: float) -> str:
    return colorize_text(f"× {format_odds(log_factor)}", get_favored_label(log_factor))


def describe_clue_table(explanation: Explanation) -> str:
    ham_name, spam_name = explanation.label_names
    return (
        f"Odds say how many times likelier {spam_name} is than {ham_name}. Each clue multiplies them by its"
        f" ratio raised to its power. They start from {describe_prior(explanation)}."
    )


def format_ratio_arithmetic(
    metadata: ModelMetadata, ham_count: float, spam_count: float, alpha: float, ratio: float
) -> str:
    """Format the equation for the `ratio` of a token with `ham_count` and `spam_count`."""
    totals = metadata.totals
    likelihoods = [
        f"({format_number(count)} + {alpha:g})"
        f"/({format_number(totals.token_counts[label] / metadata.method.weight_scale)}"
        f" + {format_number(alpha * totals.vocabulary_size)})"
        for count, label in ((spam_count, SPAM), (ham_count, HAM))
    ]
    return f"{' ÷ '.join(likelihoods)} = {format_number(ratio)}"


def describe_ratio_formula(metadata: ModelMetadata, alpha: float) -> str:
    formula = f"(count + {alpha:g})/(all counts + {alpha:g} for each known token) in spam, ÷ the same in ham."
    if metadata.settings.method == "textbook":
        return f"A count is how often the word occurred. A ratio is {formula}"
    return (
        "A count sums the weights of the samples that have the token: large for a sample that was hard to"
        f" classify, 0 for an obvious one. A ratio is {formula}"
    )


def build_arithmetic_notes(explanation: Explanation) -> list[str]:
    """Return notes that let a reader verify the strongest clue with a calculator."""
    if not explanation.clues:
        return []
    clue, metadata = explanation.clues[0], explanation.metadata
    alpha = metadata.settings.alpha if explanation.alpha is None else explanation.alpha
    equation = format_ratio_arithmetic(metadata, clue.ham, clue.spam, alpha, clue.ratio)
    notes = [f"{describe_ratio_formula(metadata, alpha)} For “{sanitize_text(clue.token)}”:\n{equation}."]
    if metadata.settings.method == "textbook":
        notes.append("A power is how often the word occurs in this message.")
    elif math.isfinite(clue.log_factor):
        magnitude = format_number(abs(math.log(clue.ratio)))
        independent_count = metadata.method.parameters.independent_token_count
        notes.append(
            "A power is small when clues are many, as they repeat each other, and when the ratio is near 1:"
            f" √({independent_count}/clues, at most 1) × s/(s + 1), where s = |ln ratio|.\nHere:"
            f" √({independent_count}/{max(explanation.clue_count, independent_count)})"
            f" × {magnitude}/({magnitude} + 1) = {format_number(clue.power)}."
            "\nA clue that ends in * is the start of a word."
        )
    if explanation.unknown_token_count:
        tokens = format_count(explanation.unknown_token_count, "token")
        notes.append(f"{tokens} that the model has no count for changed nothing.")
    return notes
