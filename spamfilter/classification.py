"""From messages to scores to verdicts. Losing ham is the worst failure, so every doubt gives `unsure`."""

import math
from collections.abc import Iterable, Sequence
from functools import cached_property
from typing import Any, Literal, NamedTuple

from spamfilter.bayes.classifier import NaiveBayes, Score
from spamfilter.bayes.formulas import SPAM, compute_probability, compute_public_credibility
from spamfilter.bayes.methods import Method
from spamfilter.contacts import find_allowlist_match
from spamfilter.mail.raw import Mail
from spamfilter.model.metadata import MAX_SPAM_PER_HAM, ModelMetadata, add_pairs
from spamfilter.model.storage import FlagLookup, ModelReader
from spamfilter.tokens.document import Document, build_documents
from spamfilter.tokens.matrix import SparseRow, batch_texts, build_matrix
from spamfilter.tokens.tokenizer import Keys

Decision = Literal["ham", "unsure", "spam"]
DECISIONS: tuple[Decision, ...] = ("ham", "unsure", "spam")

HAM_THRESHOLD_ODDS = 1 / 4  # a message at or below these odds is ham
MIN_SAMPLES_PER_CLASS = 50
# New kinds of ham score as spam in a model that has little ham, above all if it has far more spam.
SUFFICIENT_HAM_COUNT = 300
IMBALANCE_HAM_COUNT = 1000  # from this much ham, no amount of spam raises the threshold


class Verdict(NamedTuple):
    """The field names are documented attributes and JSON keys."""

    source: str
    verdict: Decision
    log_odds: float  # natural logarithm, for spam
    reason: str | None = None  # why it is unsure, if not because of the odds
    id: str = ""
    sender: str = ""
    subject: str = ""

    @property
    def probability(self) -> float:
        return compute_probability(self.log_odds)

    def to_dict(self) -> dict[str, Any]:
        return {**self._asdict(), "probability": self.probability}


class ScoringResult(NamedTuple):
    metadata: ModelMetadata
    classifier: NaiveBayes
    scores: list[Score]


class Readiness(NamedTuple):
    is_ready: bool
    reason: str | None  # what the model lacks


def classify_messages(
    model: ModelReader, mails: list[Mail], prior: float | None = None, live: bool = False
) -> list[Verdict]:
    """Return a verdict for each of `mails`. `live` is for mail that is being delivered."""
    feature_set = model.metadata.method.feature_set
    documents = build_documents(mails, feature_set)
    verdicts: list[Verdict] = []
    for texts in batch_texts(document.normalized_text for document in documents):
        token_keys, matrix = build_matrix(texts, feature_set)
        batch = documents[len(verdicts) : len(verdicts) + len(texts)]
        verdicts += classify_rows(model, batch, token_keys, matrix.split_rows(), prior, live)
    return verdicts


def classify_rows(
    model: ModelReader,
    documents: Sequence[Document],
    token_keys: Keys,
    rows: Iterable[SparseRow],
    prior: float | None = None,
    live: bool = False,
    method: Method | None = None,
) -> list[Verdict]:
    """Return a verdict for each of `documents`, which are already tokenized into `rows`."""
    metadata, _, scores = score_rows(model, token_keys, rows, prior, method)
    policy = DecisionPolicy(metadata, live, model.get_contacts)
    return list(map(policy.decide_verdict, documents, scores, strict=True))


def score_rows(
    model: ModelReader,
    token_keys: Keys,
    rows: Iterable[SparseRow],
    prior: float | None = None,
    method: Method | None = None,
) -> ScoringResult:
    """Score `rows`, which index `token_keys`. Classification, explanation and evaluation share this step."""
    metadata, counts = model.get_counts(token_keys)
    classifier = metadata.build_classifier(counts, prior, method)
    return ScoringResult(metadata, classifier, list(classifier.compute_scores(rows)))


class DecisionPolicy:
    """The thresholds and guards of one revision of a model. A guard can only make a verdict `unsure`."""

    def __init__(
        self, metadata: ModelMetadata, live: bool = False, get_contacts: FlagLookup | None = None
    ) -> None:
        self.metadata = metadata
        self.get_contacts = get_contacts if metadata.has_contacts else None
        self.unready_reason = diagnose_readiness(metadata, live)
        self.min_spam_log_odds = math.log(compute_spam_threshold_odds(metadata))
        self.max_ham_log_odds = math.log(HAM_THRESHOLD_ODDS)

    def decide_verdict(self, document: Document, score: Score) -> Verdict:
        decision, reason = self._apply_rules(document, score)
        log_odds = score.log_odds if document.normalized_text else 0.0
        return Verdict(
            document.source,
            decision,
            log_odds,
            reason,
            document.message_id,
            document.sender,
            document.subject,
        )

    def _apply_rules(self, document: Document, score: Score) -> tuple[Decision, str | None]:
        if not document.normalized_text:
            return "unsure", document.problem
        if self.unready_reason:
            return "unsure", self.unready_reason
        if not score.known_token_count:
            return "unsure", "the model knows none of its tokens"
        if score.log_odds >= self.min_spam_log_odds:
            reason = self._find_protection(document)
            return ("unsure", reason) if reason else ("spam", None)
        if document.problem:  # otherwise padding could push the evidence for spam past a limit
            return "unsure", document.problem
        return ("ham" if score.log_odds <= self.max_ham_log_odds else "unsure"), None

    def _find_protection(self, document: Document) -> str | None:
        if not (self.get_contacts or self.metadata.allowlists):
            return None
        return find_allowlist_match(document.correspondents, self.get_contacts, self._allowlist)

    @cached_property
    def _allowlist(self) -> set[str]:
        return self.metadata.allowlist


def compute_spam_threshold_odds(metadata: ModelMetadata) -> float:
    """Return the odds from which a message is spam: the cost, raised while the model has little ham."""
    site, own = metadata.site_scope, metadata.own_scope
    own_counts = add_pairs(site.message_counts, own.message_counts, metadata.other_user_counts)
    # The public corpus has few of the users' kinds of ham, so it fades faster here than in the counts.
    public_scale = (
        compute_public_credibility(sum(own_counts), metadata.method.parameters.public_pseudocount) ** 2
    )
    public_counts = [round(public_scale * count) for count in metadata.public_scope.message_counts]
    ham_count, spam_count = add_pairs(public_counts, own_counts)
    ham_count = max(ham_count, MIN_SAMPLES_PER_CLASS)
    scarcity = max(1, SUFFICIENT_HAM_COUNT / ham_count)
    imbalance = max(1, min(spam_count, IMBALANCE_HAM_COUNT) / ham_count)
    return metadata.settings.cost * scarcity * imbalance


def diagnose_readiness(metadata: ModelMetadata, live: bool = False) -> str | None:
    """Return what the model lacks for reliable verdicts, or None. With `live`, ignore the public corpus."""
    excludes_public = live and any(metadata.public_scope.sample_counts)
    scopes = [metadata.site_scope, metadata.own_scope] + [metadata.public_scope] * (not excludes_public)
    ham_count, spam_count = add_pairs(metadata.other_user_counts, *(scope.sample_counts for scope in scopes))
    # Corrections are mostly spam, and must not make a ready model unready.
    presumed_spam_count = sum(scope.presumed_counts[SPAM] for scope in scopes)
    balancing_ham_count = min(math.ceil(presumed_spam_count / MAX_SPAM_PER_HAM), SUFFICIENT_HAM_COUNT)
    deficits = {
        "ham": max(MIN_SAMPLES_PER_CLASS, balancing_ham_count) - ham_count,
        "spam": MIN_SAMPLES_PER_CLASS - spam_count,
    }
    missing = " and ".join(f"{count} more {label}" for label, count in deficits.items() if count > 0)
    if not missing:
        return None
    if excludes_public:
        return f"the public corpus is too old to judge live mail; the model needs {missing} of your own"
    if min(ham_count, spam_count) >= MIN_SAMPLES_PER_CLASS:
        return f"the model needs {missing} to balance its {spam_count:,} spam"
    if not metadata.user and metadata.user_scopes.sample_counts != metadata.peer_counts:
        return f"the model needs {missing} for mail with no user; name one with --user, or set --site-user"
    return f"the model needs {missing}"
