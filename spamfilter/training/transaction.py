"""`ModelTransaction`: uncommitted changes over a stored model, and the only writer of counts and totals."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from copy import deepcopy, replace

import numpy as np

from spamfilter.bayes.classifier import Counts, NaiveBayes, Totals, create_zero_counts, is_known
from spamfilter.bayes.methods import Method
from spamfilter.bayes.samples import WeightedSample, update_counts
from spamfilter.bayes.weighting import WeightFitter, compute_selection_bias
from spamfilter.model.count_table import EMPTY_TABLE, CountTable
from spamfilter.model.metadata import ModelMetadata, ScopeMetadata, add_pairs
from spamfilter.model.samples import PUBLIC_SCOPE, SITE_SCOPE, TrainingSample, group_by_scope
from spamfilter.model.storage import (
    EMPTY_SCOPE,
    ChangeSet,
    FlagMap,
    ModelReader,
    ModelSnapshot,
    SampleReader,
    ScopeCounts,
)
from spamfilter.model.view import UserReader
from spamfilter.tokens.matrix import SparseRow, build_rows, find_keys
from spamfilter.tokens.minhash import SignatureCache
from spamfilter.tokens.tokenizer import Keys
from spamfilter.training.conversion import build_weighted_sample, read_fit
from spamfilter.training.overlays import FlagOverlay, SampleOverlay

type Fit = tuple[WeightFitter, list[WeightedSample]]


class ModelTransaction:
    """A `ScopeReader` over `store`, or over an empty model. `method` overrides that of the settings.

    After each public method, the counts are the sum of the samples at their weights, and the metadata's
    statistics are those of the samples. Fitting only chooses weights, inside `fit_shared` or `fit_user`.
    """

    def __init__(
        self,
        metadata: ModelMetadata,
        store: SampleReader | None = None,
        workers: int = 1,
        method: Method | None = None,
    ) -> None:
        self.metadata = deepcopy(metadata)
        self.store = store
        self.workers = workers
        self.method = method or metadata.method
        self.defer_refit = False  # whoever sets this must refit when that is due
        self.sample_multipliers: Mapping[str, float] = {}  # of fitted weights, by message id; not stored
        self.training_set = SampleOverlay(store)
        self.tombstones = FlagOverlay(store.get_tombstones if store else None)
        self.contacts = FlagOverlay(store.get_contacts if store else None)
        self.count_table = EMPTY_TABLE  # the shared counts of the tokens of all prepared rows
        self.scope_counts: dict[str, ScopeCounts] = {}  # only those that changed
        self.signature_cache = SignatureCache(workers)
        self._base_model: ModelReader | None = store  # has the other tokens' counts; None for all zero
        self._scope_increments: dict[str, CountTable] = {}  # since the stored `scope_counts`
        self._rows: dict[bytes, SparseRow] = {}  # by normalized text

    # Reading

    def get_counts(self, token_keys: Keys) -> tuple[ModelMetadata, Counts]:
        if token_keys is self.count_table.keys:
            return self.metadata, self.count_table.counts
        indexes, table_indexes = find_keys(self.count_table.keys, token_keys)
        base = self._base_model if len(indexes) < len(token_keys) else None
        counts = base.get_counts(token_keys)[1] if base else create_zero_counts(len(token_keys))
        counts[indexes] = self.count_table.counts[table_indexes]
        return self.metadata, counts

    def get_contacts(self, hashes: Iterable[int]) -> FlagMap:
        return self.contacts.get_flags(hashes)

    def get_scope_counts(self, scope: str) -> ScopeCounts:
        if scope in self.scope_counts or not self.store:
            return self.scope_counts.get(scope, EMPTY_SCOPE)
        return self.store.get_scope_counts(scope)

    # The feature cache

    def prepare_rows(self, texts: Sequence[bytes]) -> list[SparseRow]:
        """Return the rows of `texts`. Any new text rebuilds all rows, so prepare many at once."""
        if not all(map(self._rows.__contains__, texts)):
            all_texts = list(dict.fromkeys([*self._rows, *texts]))
            token_keys, rows = build_rows(all_texts, self.method.feature_set, self.workers)
            self.count_table = CountTable(token_keys, self.get_counts(token_keys)[1])
            self._rows = dict(zip(all_texts, rows, strict=True))
        return list(map(self._rows.__getitem__, texts))

    def prepare_samples(self, samples: Iterable[TrainingSample]) -> list[SparseRow]:
        return self.prepare_rows([sample.normalized_text for sample in samples])

    def prune_cache(self) -> None:
        """Drop the rows and signatures of texts that are not in the training set."""
        texts = [sample.normalized_text for sample in self.training_set.get_samples()]
        self._rows = {text: self._rows[text] for text in texts}
        self.signature_cache.retain_texts(texts)

    def copy_empty(self) -> ModelTransaction:
        """Return a transaction on an empty model, with the same settings and feature cache."""
        empty = ModelTransaction(ModelMetadata(self.metadata.settings), None, self.workers, self.method)
        empty.count_table = CountTable(self.count_table.keys, create_zero_counts(len(self.count_table.keys)))
        empty._rows, empty.signature_cache = self._rows, self.signature_cache
        return empty

    # Samples

    def add_samples(self, samples: Sequence[TrainingSample]) -> None:
        """Put `samples` into the training set, in place of any that are there uncounted, and count them."""
        self.training_set.put(samples)
        self._count_samples(samples, +1)

    def remove_samples(self, samples: Sequence[TrainingSample]) -> None:
        self._count_samples(samples, -1)
        self.training_set.remove(samples)

    def replace_samples(self, old: Sequence[TrainingSample], new: Sequence[TrainingSample]) -> None:
        """Replace `old` by `new`, which has the same keys and texts."""
        self._count_samples(old, -1)
        self.add_samples(new)

    def clear_counts(self) -> None:
        """Uncount all samples. The caller must add each of them again, or remove it from `training_set`."""
        scopes = {sample.scope for sample in self.training_set.get_samples()} - {SITE_SCOPE}
        self.scope_counts |= dict.fromkeys([*scopes, *self.scope_counts], EMPTY_SCOPE)
        self._base_model = None
        self.count_table.counts.fill(0)
        metadata = self.metadata
        metadata.totals, metadata.peer_counts = Totals(), [0, 0]
        metadata.public_scope, metadata.site_scope, metadata.user_scopes = (ScopeMetadata() for _ in range(3))

    def recount_samples(self) -> None:
        """Rebuild all counts and statistics from the samples. Keep what only their fit can tell."""
        samples = self.training_set.get_samples()
        users = self.metadata.settings.group_samples(samples).keys() - {PUBLIC_SCOPE, SITE_SCOPE}
        previous_scopes = self.metadata.scopes
        previous_records = {user: self.get_scope_counts(user) for user in users}
        self.clear_counts()
        for scope, previous in zip(self.metadata.scopes, previous_scopes, strict=True):
            _copy_refit_state(previous, scope)
        self._count_samples(samples, +1)
        self.store_public_counts()
        for user, (previous, previous_totals, _) in previous_records.items():
            scope, totals, _ = self.scope_counts[user]
            _copy_refit_state(previous, scope)
            totals.vocabulary_size = previous_totals.vocabulary_size

    def adopt_counts(self, snapshot: ModelSnapshot) -> None:
        """Take the counts, totals and statistics of `snapshot`, which has the samples of this transaction."""
        unfitted = {name: getattr(self.metadata, name) for name in ("revision", "has_contacts", "allowlists")}
        self.metadata = replace(snapshot.metadata, evicted_counts=self.metadata.evicted_counts, **unfitted)
        self.count_table, self._base_model, self._rows = snapshot.count_table, None, {}
        self.scope_counts |= snapshot.scope_counts

    def get_scope_metadata(self, scope: str) -> ScopeMetadata:
        """Return the statistics of the fitted `scope`, for the caller to change."""
        if scope in (PUBLIC_SCOPE, SITE_SCOPE):
            return self.metadata.public_scope if scope else self.metadata.site_scope
        record = self.get_scope_counts(scope)
        self._scope_increments.setdefault(scope, EMPTY_TABLE)
        metadata = ScopeMetadata() if record.is_empty else record.metadata.copy()
        self.scope_counts[scope] = record._replace(metadata=metadata)
        return metadata

    # Fitting

    @contextmanager
    def fit_shared(self, samples: list[TrainingSample]) -> Iterator[Fit]:
        """Yield a fitter on the shared counts, and `samples` for it. Then update `samples` in place."""
        weighted_samples = self._build_weighted_samples(samples)
        classifier = self.metadata.build_classifier(self.count_table.counts, method=self.method)
        yield _build_fitter(self.metadata, classifier), weighted_samples
        self._record_fit(samples, [read_fit(*pair) for pair in zip(samples, weighted_samples, strict=True)])

    @contextmanager
    def fit_user(self, user: str, samples: list[TrainingSample]) -> Iterator[Fit]:
        """Do as `fit_shared` does, on the view of `user`, and for the weights in that user's counts."""
        with self._edit_user_counts(user, samples) as (fitter, weighted_samples):
            yield fitter, weighted_samples
        pairs = zip(samples, weighted_samples, strict=True)
        self._record_fit(samples, [read_fit(*pair, is_own=True) for pair in pairs])

    def store_public_counts(self, has_public_changed: bool = True) -> None:
        """Store the public corpus's part of the shared counts, if they have any other part."""
        public_counts = self.metadata.public_scope.sample_counts
        if not (has_public_changed or any(public_counts)):
            return
        is_stored = not self.get_scope_counts(PUBLIC_SCOPE).is_empty
        if not 0 < sum(public_counts) < sum(self.metadata.sample_counts):
            self.scope_counts |= {PUBLIC_SCOPE: EMPTY_SCOPE} if is_stored else {}
        elif has_public_changed or not is_stored:
            samples = self.training_set.get_samples(scope=PUBLIC_SCOPE, only_weighted=True)
            weighted_samples = self._build_weighted_samples(samples)
            table = CountTable(self.count_table.keys, create_zero_counts(len(self.count_table.keys)))
            totals = Totals(self._compute_public_prior())
            update_counts(self.method.build_classifier(totals, table.counts, 1), weighted_samples, +1)
            self.scope_counts[PUBLIC_SCOPE] = ScopeCounts(
                ScopeMetadata(list(public_counts)), totals, table.drop_unknown()
            )

    def _build_weighted_samples(self, samples: Sequence[TrainingSample]) -> list[WeightedSample]:
        weighted = list(map(build_weighted_sample, samples, self.prepare_samples(samples), strict=True))
        for sample in weighted if self.sample_multipliers else ():
            sample.multiplier = self.sample_multipliers.get(sample.message_id, 1.0)
        return weighted

    def _record_fit(self, samples: list[TrainingSample], fitted_samples: list[TrainingSample]) -> None:
        changes = [pair for pair in zip(samples, fitted_samples, strict=True) if pair[0] is not pair[1]]
        self.training_set.put([new for _, new in changes])
        changes = [(old, new) for old, new in changes if old.is_suspect_label != new.is_suspect_label]
        self._update_statistics([new for _, new in changes], +1)
        self._update_statistics([old for old, _ in changes], -1)
        samples[:] = fitted_samples

    # Counts and totals

    def _count_samples(self, samples: Sequence[TrainingSample], sign: int) -> None:
        weighted = [sample for sample in samples if sample.weight or sample.user_weight]
        weighted_samples = self._build_weighted_samples(weighted)
        classifier = self.metadata.build_classifier(self.count_table.counts, method=self.method)
        update_counts(classifier, weighted_samples, sign)
        if sign > 0:  # a user's counts exist only while the user has samples
            self._update_statistics(samples, sign)
        own_samples = (sample for sample in weighted if sample.user_weight)
        for user, user_samples in group_by_scope(own_samples).items():
            with self._edit_user_counts(user, user_samples) as (fitter, weighted_samples):
                update_counts(fitter.classifier, weighted_samples, sign)
        if sign < 0:
            self._update_statistics(samples, sign)

    @contextmanager
    def _edit_user_counts(self, user: str, samples: Sequence[TrainingSample]) -> Iterator[Fit]:
        """Yield a fitter on a copy of the view of `user`, and add its changes to the user's counts."""
        rows = self.prepare_samples(samples)
        all_columns = np.concatenate([np.empty(0, np.int32), *(row.indices for row in rows)])
        columns, indices = np.unique(all_columns, return_inverse=True)
        row_indices = np.split(
            indices.astype(np.int32), np.cumsum([len(row.indices) for row in rows], dtype=int)
        )
        weighted_samples = [
            build_weighted_sample(sample, SparseRow(indices, None), is_own=True)
            for sample, indices in zip(samples, row_indices, strict=False)
        ]
        token_keys, view = self.count_table.keys.take(columns), UserReader(self, user)
        metadata, counts = view.get_counts(token_keys)
        counts_before, vocabulary_before = counts.copy(), metadata.totals.vocabulary_size
        yield _build_fitter(metadata, metadata.build_classifier(counts, method=self.method)), weighted_samples

        changes = np.rint(counts - counts_before).astype(np.int64)
        increments, own_totals = CountTable(token_keys, changes), view.own.totals
        table = view.own.count_table.add(increments)
        if self._base_model:
            self._scope_increments[user] = self._scope_increments.get(user, EMPTY_TABLE).add(increments)
        token_counts = add_pairs(own_totals.token_counts, changes.sum(axis=0).tolist())
        vocabulary_size = own_totals.vocabulary_size + metadata.totals.vocabulary_size - vocabulary_before
        vocabulary_size = min(max(vocabulary_size, 0), len(table.keys))
        totals = Totals(own_totals.message_counts, token_counts, vocabulary_size)
        self.scope_counts[user] = ScopeCounts(view.own.metadata, totals, table)

    def _update_statistics(self, samples: Sequence[TrainingSample], sign: int) -> None:
        metadata = self.metadata
        for scope, scope_samples in metadata.settings.group_samples(samples).items():
            statistics = self.get_scope_metadata(scope)
            previous_peer_counts = statistics.peer_counts
            statistics.count_samples(scope_samples, sign)
            if scope not in (PUBLIC_SCOPE, SITE_SCOPE):
                metadata.user_scopes.count_samples(scope_samples, sign)
                removed_counts = [-count for count in previous_peer_counts]
                metadata.peer_counts = add_pairs(metadata.peer_counts, removed_counts, statistics.peer_counts)
                # A user's corrections are selected by their verdicts, so they do not show the share of spam.
                record = self.scope_counts[scope]
                totals = replace(record.totals, message_counts=statistics.presumed_counts)
                self.scope_counts[scope] = EMPTY_SCOPE if record.is_empty else record._replace(totals=totals)
        metadata.totals.message_counts = add_pairs(
            self._compute_public_prior(), metadata.site_scope.message_counts
        )

    def _compute_public_prior(self) -> list[int]:
        credibility = self.metadata.site_scope.public_credibility
        return [round(credibility * count) for count in self.metadata.public_scope.message_counts]

    # Results

    def build_change_set(self) -> ChangeSet:
        table, samples = self.count_table, self.training_set
        if self._base_model:
            is_changed = is_known(table.counts - self._base_model.get_counts(table.keys)[1])
            table = CountTable(table.keys[is_changed], table.counts[is_changed])
        return ChangeSet(
            self.metadata,
            table,
            replaces_all_counts=self._base_model is None,
            removed_keys=list(samples.removed),
            added_samples=list(samples.added.values()),
            updated_samples=samples.list_updated(),
            tombstones=self.tombstones.changes,
            contacts=self.contacts.changes,
            scope_counts=self.scope_counts,
            # Rewriting a scope's whole table erases the tokens of a removed sample.
            scope_increments=self._scope_increments if self._base_model and not samples.removed else {},
        )

    def build_snapshot(self) -> ModelSnapshot:
        """Return the whole model of a transaction on a snapshot, or on no store."""
        base = self.store if isinstance(self.store, ModelSnapshot) else ModelSnapshot(self.metadata)
        return base.merge_changes(self.build_change_set())


def _copy_refit_state(source: ScopeMetadata, target: ScopeMetadata) -> None:
    """Copy the fields that a refit sets, and that the samples alone do not determine."""
    target.counts_at_refit = source.counts_at_refit
    target.public_credibility = source.public_credibility


def _build_fitter(metadata: ModelMetadata, classifier: NaiveBayes) -> WeightFitter:
    message_counts = metadata.evidence_counts
    explicit_counts = add_pairs(metadata.site_scope.explicit_counts, metadata.own_scope.explicit_counts)
    selection_bias = compute_selection_bias(message_counts, explicit_counts, classifier.parameters)
    return WeightFitter(classifier, message_counts, metadata.label_noise_rates, selection_bias)
