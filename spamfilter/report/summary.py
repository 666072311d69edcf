"""The summary of an explanation: its opening paragraph, which names what decided."""

import math

from spamfilter.explanation import Explanation, Reason
from spamfilter.explanation.summary import PRIOR_INDEX, Side
from spamfilter.report.terminal import join_names, sanitize_text

REST_NAME = "many small clues"
MAX_TOKEN_LENGTH = 30  # characters


def format_summary(explanation: Explanation) -> str:
    verdict, selection = explanation.verdict, explanation.summary_selection
    if not explanation.reasons:
        sentences = [f"This is {explanation.get_label_name(verdict.verdict)}"]
        sentences[0] += f": {verdict.reason}." if verdict.reason else " by the prior odds alone."
    elif math.isnan(verdict.log_odds):
        sentences = ["This is unsure: its odds are 0 × ∞, which is undefined."]
    elif verdict.verdict == "unsure":
        sentences = _describe_unsure_verdict(explanation)
    else:
        name = explanation.get_label_name(verdict.verdict)
        opening = "This is ham (good mail)" if name == "ham" else f"This is {name}"
        sentences = [
            *_describe_support(explanation, opening),
            _describe_opposition(explanation, selection.opposing),
        ]
    return sanitize_text(" ".join(filter(None, [*sentences, _describe_vetoes(explanation)])))


def _describe_unsure_verdict(explanation: Explanation) -> list[str]:
    selection, reason = explanation.summary_selection, explanation.verdict.reason
    names = explanation.label_names
    supported_name, opposed_name = reversed(names) if selection.favors_spam else names
    if reason and explanation.verdict.log_odds:
        return [
            *_describe_support(explanation, f"The odds favor {supported_name}"),
            _describe_opposition(explanation, selection.opposing),
            f"The verdict is unsure whatever the odds: {reason}.",
        ]
    sides = ((supported_name, selection.supporting), (opposed_name, selection.opposing))
    return [
        f"This is unsure: {reason or 'the evidence is too weak for a verdict'}.",
        *(f"For {name}: {_join_factors(explanation, side.indexes)}." for name, side in sides if side.indexes),
    ]


def _describe_support(explanation: Explanation, opening: str) -> list[str]:
    side = explanation.summary_selection.supporting
    first, *others = [_name_factor(explanation, index) for index in side.indexes]
    if first == REST_NAME:
        verb = "come" if len(others) > 1 else "comes"
        return [f"{opening}, above all for {first}.", f"Next {verb} {join_names(others)}." * bool(others)]
    ranking = f"{first}, then {join_names(others)}" if others else first
    if side.named_magnitude < side.magnitude / 2:
        return [f"{opening}, for many reasons together, led by {ranking}."]
    return [f"{opening}, above all for {ranking}."]


def _describe_opposition(explanation: Explanation, side: Side) -> str:
    if side.indexes:
        return f"Against that: {_join_factors(explanation, side.indexes)}."
    return "Little speaks against that." if side.magnitude else ""


def _join_factors(explanation: Explanation, indexes: list[int]) -> str:
    return join_names([_name_factor(explanation, index) for index in indexes])


def _name_factor(explanation: Explanation, index: int) -> str:
    return "the prior odds" if index == PRIOR_INDEX else name_reason(explanation.reasons[index])


def name_reason(reason: Reason) -> str:
    """Return a noun phrase that identifies `reason` by its kind and by what carries its factor."""
    match reason.kind:
        case "rest":
            return REST_NAME
        case "word" | "passage":
            return f"the {reason.name} “{reason.label}”"
        case "subject":
            return f"its subject (“{reason.label}”)"
        case "hidden":
            return f"its {reason.name}"
    return f"its {reason.name} ({reason.label})"


def _describe_vetoes(explanation: Explanation) -> str:
    """Name a token that rules out each class, as a count of zero does if alpha is 0."""
    if explanation.alpha != 0:
        return ""
    vetoes = []
    for clue in explanation.get_top_clues(1):
        if math.isinf(clue.log_factor):
            name = explanation.get_label_name("ham" if clue.log_factor > 0 else "spam")
            vetoes.append(f"“{sanitize_text(clue.token, MAX_TOKEN_LENGTH)}” rules out {name}")
    return f"Without smoothing, one count of zero is a veto: {join_names(vetoes)}." if vetoes else ""
