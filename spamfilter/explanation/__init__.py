"""Decomposition of a verdict into the factors of its odds. Each step only regroups the same product.

attribution       distributes each clue's factor over the words where it occurs
passages          segments the body into sentences
sections          defines the other parts of a message, and finds their details
grouping          sums the words' log factors by passage and by section
reasons           selects the groups to name
naming            names a section by the tokens that carry its factor
summary           selects the reasons that decided
excerpts          quotes a group's text and highlights its most discriminative phrases
influence         distributes the factors over the training samples instead
scope_odds        scores the message under the public corpus alone, and without the user's samples
counterfactual    scores the message again without some of its words
"""

import math
from collections.abc import Iterable
from dataclasses import dataclass, field
from functools import cached_property
from itertools import accumulate
from typing import Any, NamedTuple

lazy import pandas

from spamfilter.bayes.formulas import compute_probability
from spamfilter.classification import DecisionPolicy, Verdict, compute_spam_threshold_odds
from spamfilter.errors import SettingError, SourceError
from spamfilter.explanation.attribution import Clue, TokenAttribution
from spamfilter.explanation.counterfactual import find_decisive_reasons, select_words
from spamfilter.explanation.grouping import WordGrouping
from spamfilter.explanation.influence import Precedent, find_precedents
from spamfilter.explanation.reasons import Reason, build_reasons
from spamfilter.explanation.scope_odds import ScopeLogOdds, compute_scope_log_odds
from spamfilter.explanation.stored_samples import restore_document
from spamfilter.explanation.summary import SummarySelection, select_summary
from spamfilter.inspection.frames import to_frame
from spamfilter.mail.message import ParsedMessage
from spamfilter.mail.raw import LABELS, Label, Mail
from spamfilter.model.count_table import EMPTY_TABLE, CountTable
from spamfilter.model.metadata import ModelMetadata
from spamfilter.model.storage import ModelReader
from spamfilter.model.view import UserView
from spamfilter.tokens.document import Document, parse_document
lazy from spamfilter.report.explanation import format_plain_explanation
lazy from spamfilter.report.html import render_notebook_frame
lazy from spamfilter.report.summary import format_summary

__all__ = ["Clue", "Explanation", "Precedent", "Reason", "explain_message", "explain_sample"]

type ParsedDocument = tuple[Document, ParsedMessage | None]


class Omission(NamedTuple):
    """The text that `without` removed from a message."""

    selectors: list[str]
    unmatched_selectors: list[str]
    real: Verdict  # of the unmodified message


class _PriorRow(NamedTuple):
    kind: str
    text: str
    log_factor: float


@dataclass
class Explanation:
    """A verdict and its factors. `clues` and `reasons` each cover the whole product, and are lazy."""

    verdict: Verdict
    attribution: TokenAttribution = field(repr=False)
    message: ParsedMessage | None = field(repr=False)  # None if the message was rejected
    max_clues: int | None = field(default=None, repr=False)  # per class
    omission: Omission | None = field(default=None, repr=False)
    precedents: list[Precedent] | None = field(default=None, repr=False)  # None unless requested
    user: str = field(default="", repr=False)
    user_counts: CountTable = field(default=EMPTY_TABLE, repr=False)  # added to the shared counts
    deferred_view: UserView | None = field(default=None, repr=False)  # for lookups that delivery skips
    real: Verdict | None = field(default=None, repr=False)  # the model's own, if `without` or `alpha` applies
    label_names: tuple[str, str] = field(default=LABELS, repr=False)  # for ham and for spam

    def __str__(self) -> str:
        return format_plain_explanation(self)

    def detach_view(self) -> None:
        """Finish the deferred lookups, so that later training changes nothing and pickling works."""
        _ = self.learned, self.scope_log_odds
        self.deferred_view = None

    def get_label_name(self, decision: str) -> str:
        """Return the display name of `decision`: one of `label_names`, or "unsure"."""
        return dict[str, str](zip(LABELS, self.label_names, strict=True)).get(decision, decision)

    @property
    def alpha(self) -> float | None:
        """The smoothing, if the caller gave one."""
        return self.attribution.alpha

    @property
    def metadata(self) -> ModelMetadata:
        return self.attribution.metadata

    @property
    def prior(self) -> float | None:
        """The prior probability of spam, if the caller gave one."""
        return self.attribution.classifier.prior

    @property
    def prior_odds(self) -> float:
        return self.attribution.classifier.prior_odds if self.message else 1.0

    @property
    def clue_count(self) -> int:
        """The number of clues, regardless of `max_clues`."""
        return self.attribution.score.known_token_count

    @property
    def unknown_token_count(self) -> int:
        return len(self.attribution.keys) - self.clue_count

    @cached_property
    def learned(self) -> Label | None:
        """The label of this message in the training set, if it is there."""
        return _get_trained_label(self.deferred_view, self.verdict.id) if self.deferred_view else None

    @cached_property
    def scope_log_odds(self) -> ScopeLogOdds:
        view = self.deferred_view
        return compute_scope_log_odds(view, self.attribution) if view and self.message else ScopeLogOdds()

    @property
    def public_log_odds(self) -> float | None:
        """The log odds from the public corpus alone, at its weight in the model; None if it has none."""
        return self.scope_log_odds.public

    @property
    def site_log_odds(self) -> float | None:
        """The log odds without the user's own counts; None if the user has none."""
        return self.scope_log_odds.site

    @cached_property
    def clues(self) -> list[Clue]:
        """The clues, in descending order of magnitude."""
        return self.attribution.build_clues(self.max_clues, self.user_counts)

    def get_top_clues(self, count_per_class: int) -> list[Clue]:
        """Return the `count_per_class` strongest clues for spam, followed by those for ham."""
        clues = self.attribution.build_clues(count_per_class, self.user_counts)
        return sorted(clues, key=lambda clue: clue.log_factor <= 0)

    @cached_property
    def grouping(self) -> WordGrouping | None:
        return WordGrouping(self.attribution, self.message, self.verdict.subject) if self.message else None

    @cached_property
    def reasons(self) -> list[Reason]:
        """The reasons, in the order of `build_reasons`."""
        return build_reasons(self.grouping) if self.grouping else []

    @cached_property
    def summary_selection(self) -> SummarySelection:
        verdict = self.verdict
        reasons = [] if math.isnan(verdict.log_odds) else self.reasons
        return select_summary(
            reasons, math.log(self.prior_odds), verdict.log_odds, verdict.verdict == "unsure"
        )

    @property
    def summary(self) -> str:
        """The opening paragraph, which names what decided."""
        return format_summary(self)

    @property
    def summary_reasons(self) -> list[int]:
        """The indexes in `reasons` of those that `summary` names, in its order."""
        return self.summary_selection.reason_indexes

    @cached_property
    def decisive(self) -> list[Reason]:
        """The fewest reasons whose removal changes a spam verdict; empty if there is no such set."""
        if self.verdict.verdict != "spam":
            return []
        min_spam_log_odds = math.log(compute_spam_threshold_odds(self.metadata))
        return find_decisive_reasons(self.attribution, self.reasons, min_spam_log_odds)

    def to_dict(self) -> dict[str, Any]:
        """Return the documented JSON record, in which an infinite or undefined number is None."""
        record = {
            **self.verdict.to_dict(),
            "summary": self.summary,
            "summary_reasons": self.summary_reasons,
            "learned": self.learned,
            "prior_odds": self.prior_odds,
            "reasons": [{**reason.to_dict(), "decisive": reason in self.decisive} for reason in self.reasons],
            "clues": [clue.to_dict() for clue in self.clues],
        }
        if self.public_log_odds is not None:
            record["public_log_odds"] = self.public_log_odds
            record["non_public_log_factor"] = self.verdict.log_odds - self.public_log_odds
        if self.site_log_odds is not None:
            record["site_log_odds"] = self.site_log_odds
            record["own_log_factor"] = self.verdict.log_odds - self.site_log_odds
        if self.precedents is not None:
            record["precedents"] = [precedent.to_dict() for precedent in self.precedents]
        if self.omission:
            record["without"] = self.omission.selectors
        if self.alpha is not None:
            record["alpha"] = self.alpha
        if self.real:
            record["real"] = self.real.to_dict()
        return _replace_non_finite(record) if self.alpha == 0 else record

    def to_frame(self) -> pandas.DataFrame:
        """Return a row for the prior odds and for each reason, with the cumulative probability of spam."""
        frame = to_frame([_PriorRow("prior", "prior odds", math.log(self.prior_odds)), *self.reasons])
        return frame.assign(probability=list(map(compute_probability, accumulate(frame["log_factor"]))))

    def _repr_html_(self) -> str:
        return render_notebook_frame(self)


def explain_message(
    model: ModelReader,
    mail: Mail | ParsedDocument,
    prior: float | None = None,
    live: bool = False,
    max_clues: int | None = None,
    without: Iterable[str] = (),
    precedent_count: int = 0,
    alpha: float | None = None,
    label_names: tuple[str, str] = LABELS,
) -> Explanation:
    """Explain the verdict of `model` on `mail`, less the words that the selectors in `without` match.

    `alpha` overrides the model's smoothing. `label_names` replace "ham" and "spam" in the displayed text.
    `learned`, precedents and user counts are available only if `model` is a `UserView`.
    """
    if alpha == 0 and precedent_count:
        raise SettingError("precedents need an alpha above 0, got 0: without smoothing they are infinite")
    feature_set = model.metadata.method.feature_set
    document, message = parse_document(mail, feature_set) if isinstance(mail, Mail) else mail
    attribution = TokenAttribution(model, document.normalized_text, feature_set, prior)
    policy = DecisionPolicy(attribution.metadata, live, model.get_contacts)
    real = policy.decide_verdict(document, attribution.score)
    if alpha is not None:
        attribution = TokenAttribution(model, document.normalized_text, feature_set, prior, alpha)

    omission = None
    if without:
        selectors = [without] if isinstance(without, str) else without
        reasons = Explanation(real, attribution, message).reasons
        matches = {selector: select_words(selector, attribution, reasons) for selector in selectors}
        unmatched_selectors = [selector for selector, indexes in matches.items() if not len(indexes)]
        omission = Omission(list(matches), unmatched_selectors, real)
        attribution = attribution.remove_words(list(matches.values()), model)

    explanation = Explanation(real, attribution, message, max_clues, omission, label_names=label_names)
    if omission or alpha is not None:
        explanation.verdict, explanation.real = policy.decide_verdict(document, attribution.score), real
    if isinstance(model, UserView):
        explanation.user, explanation.user_counts = model.user, model.own.count_table
        if precedent_count:
            explanation.precedents = find_precedents(model, attribution, precedent_count)
        explanation.deferred_view = model
        if not live:  # delivery must not wait for the training set, which may be on another host
            explanation.detach_view()
    return explanation


def explain_sample(view: UserView, message_id: str, **options: Any) -> Explanation:
    """Explain the stored text of the sample `message_id`, with the `options` of `explain_message`."""
    samples = view.get_samples([message_id])
    if not samples:
        raise SourceError(f"the training set has no sample with the id {message_id!r}")
    return explain_message(view, restore_document(samples[-1], view.metadata.method.feature_set), **options)


def _replace_non_finite(value: Any) -> Any:
    """Replace each infinity and NaN in `value`, which JSON cannot represent, with None."""
    match value:
        case dict():
            return {key: _replace_non_finite(item) for key, item in value.items()}
        case list():
            return list(map(_replace_non_finite, value))
        case float() if not math.isfinite(value):
            return None
    return value


def _get_trained_label(view: UserView, message_id: str) -> Label | None:
    return next((LABELS[sample.label] for sample in view.get_samples([message_id], with_text=False)), None)
