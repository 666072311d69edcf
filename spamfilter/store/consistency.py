"""Rebuilding counts and totals from the training set, and checking a model against the result."""

from spamfilter.model.storage import ModelSnapshot, ScopeCounts
from spamfilter.training.refit import fit_all_scopes
from spamfilter.training.transaction import ModelTransaction


def rebuild_counts(snapshot: ModelSnapshot, workers: int = 1) -> ModelSnapshot:
    """Recompute the counts and totals of `snapshot` from its samples, at their stored weights."""
    if snapshot.metadata.is_read_only:
        return snapshot
    transaction = ModelTransaction(snapshot.metadata, snapshot, workers)
    transaction.recount_samples()
    return transaction.build_snapshot()


def complete_migration(snapshot: ModelSnapshot, workers: int = 1) -> ModelSnapshot:
    """Rebuild the counts of a migrated `snapshot`, by a refit if it needs one. No sample is evicted."""
    if not snapshot.metadata.is_refit_pending:
        return rebuild_counts(snapshot, workers)
    transaction = ModelTransaction(snapshot.metadata, snapshot, workers)
    fit_all_scopes(transaction)
    return transaction.build_snapshot()


def is_consistent(snapshot: ModelSnapshot, workers: int = 1) -> bool:
    """Return whether the counts and totals of `snapshot` follow from its samples."""
    rebuilt = rebuild_counts(snapshot, workers)
    scopes = snapshot.scope_counts.keys() | rebuilt.scope_counts.keys()
    pairs = ((snapshot.get_scope_counts(scope), rebuilt.get_scope_counts(scope)) for scope in scopes)
    return all(_are_equal(*pair) for pair in pairs) and has_shared_counts(snapshot, rebuilt)


def has_shared_counts(snapshot: ModelSnapshot, rebuilt: ModelSnapshot) -> bool:
    """Return whether `snapshot` has valid totals, and the metadata and shared counts of `rebuilt`."""
    if snapshot.metadata.is_read_only:  # has no samples, so only its totals can be checked
        counts = snapshot.count_table.counts
        has_totals = snapshot.metadata.totals.token_counts == counts.sum(axis=0).tolist()
        return has_totals and not (counts < 0).any()
    return snapshot.metadata == rebuilt.metadata and snapshot.count_table.equals(rebuilt.count_table)


def _are_equal(first: ScopeCounts, second: ScopeCounts) -> bool:
    has_same_totals = (first.metadata, first.totals) == (second.metadata, second.totals)
    return has_same_totals and first.count_table.equals(second.count_table)
