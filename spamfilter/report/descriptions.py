"""English descriptions of an explanation, shared by the terminal and HTML output."""

import math
import re

from spamfilter.classification import HAM_THRESHOLD_ODDS, Verdict, compute_spam_threshold_odds
from spamfilter.explanation import Explanation, Precedent, Reason
from spamfilter.mail.raw import Label
from spamfilter.model.samples import SUSPECT_CONFIDENCE_THRESHOLD
from spamfilter.report.terminal import (
    format_count,
    format_odds,
    format_percent,
    join_names,
    sanitize_text,
)
from spamfilter.shell import quote_argument

DECISIVE_MARKER = "†"
FIELD_PREFIX = re.compile(r"\A[a-z-]+:(?=\S)")
MAX_RELATED_TOKENS = 6
MAX_SELECTOR_LENGTH = 30  # characters


def get_favored_label(log_factor: float) -> Label:
    return "spam" if log_factor > 0 else "ham"


def describe_prior(explanation: Explanation) -> str:
    if not explanation.message:
        return "even odds, as nothing was read"
    if explanation.prior is not None:
        return f"the probability given: {explanation.prior:g} ÷ {1 - explanation.prior:g}"
    ham_count, spam_count = explanation.metadata.totals.message_counts
    ham_name, spam_name = explanation.label_names
    metadata = explanation.metadata
    credibility = metadata.site_scope.public_credibility * metadata.own_scope.public_credibility
    is_scaled = any(metadata.public_scope.sample_counts) and credibility < 1
    source = "the training set, with the public corpus scaled down" if is_scaled else "the training set"
    return f"{source}: ({spam_count:,} {spam_name} + 1) ÷ ({ham_count:,} {ham_name} + 1)"


def describe_final_odds(explanation: Explanation) -> str:
    """State the probability and, unless a guard overrides them, the thresholds, all as percentages."""
    verdict, (ham_name, spam_name) = explanation.verdict, explanation.label_names
    if math.isnan(verdict.log_odds):
        return "no probability"
    threshold_odds = compute_spam_threshold_odds(explanation.metadata)
    decimals = max(2, math.ceil(math.log10(threshold_odds)) - 1)  # enough to distinguish it from 100%
    probability = f"{format_verdict_percent(verdict, decimals)} {spam_name}"
    if verdict.reason:
        return probability
    max_ham = HAM_THRESHOLD_ODDS / (1 + HAM_THRESHOLD_ODDS)
    min_spam = format_percent(threshold_odds / (1 + threshold_odds), decimals)
    return f"{probability} ({ham_name} up to {max_ham:.0%}, {spam_name} from {min_spam})"


def format_verdict_percent(verdict: Verdict, decimals: int = 2) -> str:
    """Format the probability of `verdict`, which is exactly 0% or 100% only after a veto."""
    if math.isinf(verdict.log_odds):
        return f"{verdict.probability:.0%}"
    return format_percent(verdict.probability, decimals)


def describe_decisive_reasons(explanation: Explanation) -> str:
    spam_name = explanation.get_label_name("spam")
    if decisive_count := len(explanation.decisive):
        reasons = "the reason" if decisive_count == 1 else f"the {decisive_count} reasons"
        return f"Without {reasons} marked {DECISIVE_MARKER}, it would not be {spam_name}."
    if explanation.verdict.verdict == "spam" and explanation.alpha != 0:
        return f"Even without all the reasons named, it would be {spam_name}."
    return ""


def describe_training_status(explanation: Explanation) -> str:
    if explanation.learned:
        return f"This very message was learned as {explanation.get_label_name(explanation.learned)}."
    if explanation.metadata.is_read_only or not explanation.message:
        return ""
    return "This message is not among those learned."


def describe_scope_contributions(explanation: Explanation) -> str:
    """State which parts of the odds come from the public corpus and from the user's own samples."""
    log_odds, sentences = explanation.verdict.log_odds, []
    public_log_odds, site_log_odds = explanation.public_log_odds, explanation.site_log_odds
    if public_log_odds == log_odds:
        sentences.append("These odds come from the public corpus alone.")
    elif public_log_odds is not None:
        sentences.append(
            f"The public corpus alone gives odds of {format_odds(public_log_odds)};"
            f" the other samples multiply that by {format_odds(log_odds - public_log_odds)}."
        )
    if site_log_odds is not None:
        sentences.append(
            f"The site's model gives odds of {format_odds(site_log_odds)};"
            f" your own samples multiply that by {format_odds(log_odds - site_log_odds)}."
        )
    return " ".join(sentences)


def get_precedents_title(explanation: Explanation) -> str:
    if explanation.user:
        return "Your training samples that contributed most (other users' are never shown)"
    return "The training samples that contributed most to these odds"


def format_precedent_label(precedent: Precedent) -> str:
    """Return the label of `precedent`, with a question mark if it is suspect."""
    return precedent.label + "?" * (precedent.trust < SUSPECT_CONFIDENCE_THRESHOLD)


def format_correction_hint(explanation: Explanation, model: str | None = None) -> str:
    """Format the command that relabels a precedent. `model` is the value of its --model option."""
    has_user_samples = any(precedent.user for precedent in explanation.precedents or ())
    options = {"--model": model, "--user": explanation.user or "NAME" * has_user_samples}
    arguments = [argument for option, value in options.items() if value for argument in (option, value)]
    command = " ".join(["spamfilter", "train", *map(quote_argument, arguments)])
    return sanitize_text(f"To correct one: {command} --ham-id ID, or --spam-id ID")


def build_counterfactual_rows(explanation: Explanation) -> list[list[str]]:
    """Return rows of scenario, odds, probability and decision: the real one, then the modified one."""
    if not explanation.real:
        return []
    real_scenario, changes = "as it is", []
    if explanation.alpha is not None:
        real_scenario += f", with alpha {explanation.metadata.settings.alpha:g}"
        changes.append(f"with alpha {explanation.alpha:g}")
    if omission := explanation.omission:
        selectors = [sanitize_text(selector, MAX_SELECTOR_LENGTH) for selector in omission.selectors]
        changes.append(f"without {join_names(selectors)}")
    return [
        [
            scenario,
            format_odds(verdict.log_odds),
            format_verdict_percent(verdict),
            explanation.get_label_name(verdict.verdict),
        ]
        for scenario, verdict in (
            (real_scenario, explanation.real),
            (", ".join(changes), explanation.verdict),
        )
    ]


def describe_counterfactual(explanation: Explanation) -> str:
    selectors = explanation.omission.unmatched_selectors if explanation.omission else []
    names = [f"“{sanitize_text(selector, MAX_SELECTOR_LENGTH)}”" for selector in selectors]
    warning = f"This message has no {' and no '.join(names)}. " if names else ""
    return f"{warning}The verdict and the factors here are those of the second line."


def build_word_rows(reason: Reason, max_words: int) -> list[tuple[str, str, float]]:
    """Return word, related tokens and log factor for the strongest `max_words`, then a row for the others."""
    rows = []
    for word in reason.words[:max_words]:
        tokens = dict.fromkeys(FIELD_PREFIX.sub("", token) for token in reason.find_tokens(word))
        related_tokens = [token for token in tokens if token != word.word][:MAX_RELATED_TOKENS]
        note = f"(with {', '.join(related_tokens)})" if related_tokens else ""
        rows.append((sanitize_text(word.word), sanitize_text(note), word.log_factor))
    if other_words := reason.words[max_words:]:
        log_factor = sum(word.log_factor for word in other_words)
        rows.append((format_count(len(other_words), "other word"), "", log_factor))
    return rows
