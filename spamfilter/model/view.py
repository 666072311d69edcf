"""A model as one user sees it: the shared counts plus the user's own, and only the user's samples."""

from collections.abc import Iterable, Mapping
from copy import replace
from functools import cached_property

import numpy as np

from spamfilter.bayes.classifier import Counts, Totals
from spamfilter.mail.raw import LABELS, Label
from spamfilter.model.count_table import CountTable
from spamfilter.model.flags import FLAG_MASK, ContactFlags, compute_user_salt
from spamfilter.model.metadata import ModelMetadata, add_pairs
from spamfilter.model.samples import PUBLIC_SCOPE, SampleKey, TrainingSample
from spamfilter.model.storage import EMPTY_SCOPE, FlagMap, ModelSnapshot, ScopeCounts, ScopeReader, Store
from spamfilter.tokens.matrix import build_rows
from spamfilter.tokens.tokenizer import Keys


class UserReader:
    """A `ModelReader` for `user`, or for the site if that is empty."""

    def __init__(self, shared_model: ScopeReader, user: str) -> None:
        self.shared_model = shared_model
        self.user = user
        self.own = shared_model.get_scope_counts(user) if user else EMPTY_SCOPE
        # A user with much mail of their own relies less on the public corpus than the site does.
        self._public_discount = 1 - self.own.metadata.public_credibility

    @cached_property
    def public(self) -> ScopeCounts:
        """The public corpus's part of the shared counts. It is empty if there is no other part."""
        return self.shared_model.get_scope_counts(PUBLIC_SCOPE)

    @property
    def metadata(self) -> ModelMetadata:
        return self._adapt_metadata(self.shared_model.metadata)

    def get_counts(self, token_keys: Keys) -> tuple[ModelMetadata, Counts]:
        metadata, counts = self.shared_model.get_counts(token_keys)
        if not self.own.is_empty:
            counts = counts + self.own.count_table.get_counts(token_keys)
        if self._public_discount:
            discount = self._public_discount * self.public.count_table.get_counts(token_keys)
            counts = np.maximum(counts - discount, 0)  # a refit may come between the two reads
        return self._adapt_metadata(metadata), counts

    def get_contacts(self, hashes: Iterable[int]) -> FlagMap:
        """Return the flags under `hashes`. The user's take precedence over the site's."""
        hashes, salts = list(hashes), list(map(compute_user_salt, self.metadata.visible_scopes))
        stored = self.shared_model.get_contacts([key ^ salt for salt in salts for key in hashes])
        contacts: dict[int, int] = {}
        for salt in reversed(salts):
            # An address that the site writes from is an ordinary sender to its users.
            is_inherited = self.user and salt != salts[0]
            mask = FLAG_MASK & ~ContactFlags.OWN_ADDRESS.value if is_inherited else FLAG_MASK
            contacts |= {key: flags for key in hashes if (flags := stored.get(key ^ salt, 0) & mask)}
        return contacts

    def get_public_model(self) -> ModelSnapshot | None:
        """Return the public corpus alone at its weight in this view, unless it is all or none of the view."""
        if self.public.is_empty:
            return None
        scale, table = self.own.metadata.public_credibility, self.public.count_table
        metadata = replace(self.metadata, totals=_scale_totals(self.public.totals, scale))
        return ModelSnapshot(metadata, table if scale == 1 else CountTable(table.keys, scale * table.counts))

    def _adapt_metadata(self, metadata: ModelMetadata) -> ModelMetadata:
        if not self.user:
            return metadata
        parts = [metadata.totals, self.own.totals]
        vocabulary_size = metadata.totals.vocabulary_size + self.own.totals.vocabulary_size
        if self._public_discount:
            parts.append(_scale_totals(self.public.totals, -self._public_discount))
        message_counts = add_pairs(*(part.message_counts for part in parts))
        totals = Totals(message_counts, add_pairs(*(part.token_counts for part in parts)), vocabulary_size)
        return replace(metadata, totals=totals, user=self.user, own_scope=self.own.metadata)


class UserView(UserReader):
    """With an empty `user` this is the administrator's view, which has all samples."""

    def __init__(self, store: Store, user: str) -> None:
        self.store = store
        super().__init__(store, user)

    def create_detached_reader(self) -> UserReader:
        """Return a picklable copy that does not use the store."""
        scope_counts: Mapping[str, ScopeCounts] = {self.user: self.own}
        if self._public_discount:
            scope_counts = {self.user: self.own, PUBLIC_SCOPE: self.public}
        return UserReader(self.store.read_scoring_snapshot()._replace(scope_counts=scope_counts), self.user)

    def get_samples(
        self, message_ids: Iterable[str] | None = None, with_text: bool = True
    ) -> list[TrainingSample]:
        """Return the samples of `message_ids`, or all. The site's view finds no user's sample by its id."""
        if message_ids is None:
            return self.store.get_samples(None, with_text, self.user or None)
        scopes = [self.user] if self.user else [PUBLIC_SCOPE, *self.metadata.visible_scopes]
        keys = [SampleKey(message_id, scope) for message_id in message_ids for scope in scopes]
        return self.store.get_samples(keys, with_text)

    def get_labels(self, message_ids: Iterable[str] | None = None) -> dict[str, Label]:
        """Return the labels of the samples that `get_samples` finds, by message id."""
        return {sample.message_id: LABELS[sample.label] for sample in self.get_samples(message_ids, False)}

    def read_snapshot(self) -> ModelSnapshot:
        """Read the model for vocabulary queries. A user gets no sample, nor token, that only others have."""
        snapshot = self.store.read_snapshot()
        if not self.user or snapshot.metadata.is_read_only:
            return snapshot
        scopes = {PUBLIC_SCOPE, *self.metadata.visible_scopes}
        samples = [sample for sample in snapshot.samples if sample.scope in scopes]
        if len(samples) == len(snapshot.samples) and self.own.is_empty:
            return snapshot
        texts = [sample.normalized_text for sample in samples]
        token_keys, _ = build_rows(texts, snapshot.metadata.method.feature_set)
        metadata, counts = self.get_counts(token_keys)
        visible_scope = replace(EMPTY_SCOPE.metadata, sample_counts=[0, 0])
        for sample in samples:
            visible_scope.sample_counts[sample.label] += not sample.is_public
        metadata = replace(metadata, site_scope=visible_scope, user_scopes=EMPTY_SCOPE.metadata)
        return ModelSnapshot(metadata, CountTable(token_keys, counts).drop_unknown(), samples)


def _scale_totals(totals: Totals, scale: float) -> Totals:
    """Scale the message counts, which stay integers, and the token counts of `totals`."""
    message_counts = [round(scale * count) for count in totals.message_counts]
    token_counts = np.multiply(totals.token_counts, scale).tolist()
    return Totals(message_counts, token_counts, totals.vocabulary_size)
