"""A model's size, settings and readiness."""

from typing import NotRequired, TypedDict

from spamfilter.bayes.formulas import HAM, SPAM
from spamfilter.bayes.methods import MethodName
from spamfilter.classification import HAM_THRESHOLD_ODDS, compute_spam_threshold_odds, diagnose_readiness
from spamfilter.model.storage import Store
from spamfilter.model.view import UserView


class ModelSummary(TypedDict):
    """The documented keys of `info --json`."""

    path: str
    method: MethodName
    alpha: float
    cost: float
    ledger_mb: float
    site_user: str | None
    ham: int
    spam: int
    doubts: int
    vocabulary: int
    ready: bool
    live: bool
    reason: str | None
    spam_odds: float
    ham_odds: float
    ledger_used_mb: float
    user: NotRequired[str]
    own_ham: NotRequired[int]
    own_spam: NotRequired[int]


def summarize_model(store: Store, user: str) -> ModelSummary:
    """Summarize the model in `store`. With a `user`, `doubts` covers only that user's samples."""
    view = UserView(store, user)
    metadata = view.metadata
    unready_reason, live_unready_reason = (
        diagnose_readiness(metadata),
        diagnose_readiness(metadata, live=True),
    )
    summary = ModelSummary(
        path=store.name,
        method=metadata.settings.method,
        alpha=metadata.settings.alpha,
        cost=metadata.settings.cost,
        ledger_mb=metadata.settings.ledger_mb,
        site_user=metadata.settings.site_user or None,
        ham=metadata.sample_counts[HAM],
        spam=metadata.sample_counts[SPAM],
        doubts=metadata.suspect_label_count,
        vocabulary=metadata.totals.vocabulary_size,
        ready=not unready_reason,
        live=not live_unready_reason,
        reason=unready_reason or live_unready_reason,
        spam_odds=compute_spam_threshold_odds(metadata),
        ham_odds=HAM_THRESHOLD_ODDS,
        ledger_used_mb=metadata.training_set_bytes / 1e6,
    )
    if user:
        samples = view.get_samples(with_text=False)
        summary["user"] = user
        summary["own_ham"] = sum(sample.label == HAM for sample in samples)
        summary["own_spam"] = sum(sample.label == SPAM for sample in samples)
        summary["doubts"] = sum(sample.is_suspect_label for sample in samples)
    return summary
