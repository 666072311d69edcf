"""The odds of a message under the public corpus alone, and without the user's samples."""

from typing import NamedTuple

from spamfilter.explanation.attribution import TokenAttribution
from spamfilter.model.view import UserView


class ScopeLogOdds(NamedTuple):
    public: float | None = None  # None if the model has no public corpus
    site: float | None = None  # None unless the view has a user's own counts


def compute_scope_log_odds(view: UserView, attribution: TokenAttribution) -> ScopeLogOdds:
    """Score the text of `attribution` under the parts of `view`."""
    site_log_odds = None
    if len(view.own.count_table.keys):
        site_log_odds = attribution.compute_log_odds(UserView(view.store, ""))
    if not any(attribution.metadata.public_scope.sample_counts):
        return ScopeLogOdds(None, site_log_odds)
    # The public corpus has no counts of its own while it is all that is shared.
    public_model = view.get_public_model() or UserView(view.store, "")
    return ScopeLogOdds(attribution.compute_log_odds(public_model), site_log_odds)
