"""`Trainer`: read mail, merge the settings, and commit each operation to a store atomically."""

from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from functools import partial
from itertools import chain, islice
from typing import Any, NamedTuple

from spamfilter.bayes.methods import MethodName
from spamfilter.bayes.samples import Selection
from spamfilter.errors import CorruptModelError, ModelError, NoModelError
from spamfilter.mail.addresses import Correspondents
from spamfilter.mail.raw import LABELS, Label, Mail
from spamfilter.model.metadata import ModelMetadata, Settings
from spamfilter.model.samples import PUBLIC_SCOPE, SampleKey
from spamfilter.model.storage import NO_FLAGS, ChangeSet, FlagMap, ModelSnapshot, Store, has_model
from spamfilter.parallel import batch_by_size
from spamfilter.tokens.document import Document, stream_documents
from spamfilter.training import allowlist, operations, users
from spamfilter.training.batch import TrainingBatch
from spamfilter.training.operations import TrainingResult
from spamfilter.training.refit import refit_model
from spamfilter.training.tombstones import decode_label, hash_key, remove_tombstones
from spamfilter.training.transaction import ModelTransaction

MIN_MESSAGES_FOR_LEARN_CACHE = 200  # fewer are parsed faster than the cache is loaded


class LearnCache(NamedTuple):
    """The labels of all trained messages, with which worker processes skip parsing them."""

    labels: Mapping[SampleKey, Label]
    tombstones: FlagMap
    settings: Settings
    user: str

    def get_label(self, message_id: str, is_public: bool) -> Label | None:
        key = SampleKey(message_id, PUBLIC_SCOPE if is_public else self.user)
        if key in self.labels:
            return self.labels[key]
        tombstone = self.tombstones.get(hash_key(key, self.settings))
        return LABELS[decode_label(tombstone)] if tombstone else None


class Trainer(NamedTuple):
    """Changes the model in `store` as `user`, or as the site if that is empty."""

    store: Store
    setting_overrides: Mapping[str, Any] = frozendict()  # None keeps the stored value
    may_create: bool = True
    workers: int = 1
    defer_refit: bool = False
    user: str = ""

    def read_documents(self, mails: Iterator[Mail]) -> Iterator[Document]:
        """Parse `mails`. In a large input, those already trained under their label get only an id."""
        settings = self._resolve_settings()
        first_mails = list(islice(mails, MIN_MESSAGES_FOR_LEARN_CACHE))
        uses_cache = len(first_mails) == MIN_MESSAGES_FOR_LEARN_CACHE and has_model(self.store)
        get_label = self._load_learn_cache(settings).get_label if uses_cache else None
        feature_set = settings.get_method().feature_set
        return stream_documents(chain(first_mails, mails), feature_set, self.workers, get_label)

    def train_documents(
        self, documents: Iterable[Document], correction_selection: Selection = Selection.EXPLICIT
    ) -> TrainingResult:
        settings, result = self._resolve_settings(), TrainingResult()
        for chunk in _split_documents(documents, settings):
            batch = TrainingBatch(chunk, settings, self.user, correction_selection)
            if batch.samples:
                operation = partial(operations.apply_batch, batch=batch)
                result = result.merge(self.run_transaction(operation, settings.method))
            else:
                result = result.merge(TrainingResult(refused=tuple(batch.rejections)))
        return result

    def store_settings(self) -> TrainingResult:
        settings = self._resolve_settings()
        operation = partial(operations.apply_batch, batch=TrainingBatch([], settings))
        return self.run_transaction(operation, settings.method)

    def relabel_samples(self, message_ids: Sequence[str], label: int, selection: Selection) -> TrainingResult:
        return self.run_transaction(
            lambda transaction: operations.relabel_samples(
                transaction, message_ids, label, selection, self.user
            )
        )

    def record_sent(self, sent: Sequence[Correspondents]) -> None:
        if sent:
            operation = partial(allowlist.record_sent, sent=sent, user=self.user)
            self.run_transaction(operation, self._resolve_settings().method)

    def edit_allowlist(self, entries: set[str], remove: bool) -> list[str]:
        operation = partial(allowlist.edit_allowlist, scope=self.user, entries=entries, remove=remove)
        return self.run_transaction(operation, None if remove else self._resolve_settings().method)

    def forget_samples(self, message_ids: Sequence[str]) -> set[str]:
        return self.run_transaction(
            partial(operations.forget_samples, message_ids=message_ids, user=self.user)
        )

    def remove_user(self, user: str) -> int:
        return self.run_transaction(partial(users.remove_user, store=self.store, user=user))

    def run_transaction[T](
        self, operation: Callable[[ModelTransaction], T], method: MethodName | None = None
    ) -> T:
        """Run `operation` and commit all its changes or none. Retry if the model is replaced meanwhile.

        `method` is the one that the operation's mail was parsed for, and permits creating the model. It is
        checked under the lock, since another process may create the model first.
        """
        may_create = self.may_create and method
        if not may_create:
            _ = self.store.metadata  # a missing model fails before a directory is created for its lock
        with self.store.lock_for_writing():
            while True:
                if may_create and not has_model(self.store):
                    settings = Settings().with_overrides(**self.setting_overrides)
                    self.store.replace_model(ModelSnapshot(ModelMetadata(settings)))
                base_metadata = self.store.metadata
                try:
                    transaction = self._begin_transaction(base_metadata, method)
                    result = operation(transaction)
                    if self._commit_changes(base_metadata, transaction.build_change_set()):
                        return result
                except NoModelError:
                    continue

    def _begin_transaction(self, metadata: ModelMetadata, method: MethodName | None) -> ModelTransaction:
        if metadata.is_read_only:
            raise ModelError(
                f"{self.store.name} has no training set and is read-only; name another with --model"
            )
        transaction = ModelTransaction(metadata, self.store, self.workers)
        transaction.defer_refit = self.defer_refit
        settings = transaction.metadata.settings = self._merge_settings(metadata.settings, method)
        if settings.ledger_mb > metadata.settings.ledger_mb:
            remove_tombstones(transaction, self.store.get_tombstones(None))  # evicted samples may fit again
        if settings.site_user != metadata.settings.site_user and settings.is_weighted:
            refit_model(transaction)
        return transaction

    def _commit_changes(self, base_metadata: ModelMetadata, changes: ChangeSet) -> bool:
        """Store `changes`. Return False if the store is no longer at the revision of `base_metadata`."""
        if self.store.metadata.revision != base_metadata.revision:
            return False
        if changes.count_table.counts.min(initial=0) < 0:
            raise CorruptModelError(self.store.name, "its training set does not match its counts")
        return (changes.is_empty and changes.metadata == base_metadata) or self.store.apply_changes(changes)

    def _resolve_settings(self) -> Settings:
        """Return the settings that the model will have after training."""
        try:
            return self._merge_settings(self.store.metadata.settings)
        except NoModelError:
            if not self.may_create:
                raise
            return Settings().with_overrides(**self.setting_overrides)

    def _merge_settings(self, stored: Settings, method: MethodName | None = None) -> Settings:
        merged = stored.with_overrides(**self.setting_overrides).with_overrides(method=method)
        if (merged.method, merged.alpha) != (stored.method, stored.alpha):
            raise ModelError(
                f"{self.store.name} keeps the method ({stored.method}) and alpha ({stored.alpha:g}) that it"
                f" was created with, not {merged.method} and {merged.alpha:g}; name a new model with --model"
            )
        return merged

    def _load_learn_cache(self, settings: Settings) -> LearnCache:
        metadata = self.store.metadata
        is_enlarged = settings.ledger_mb > metadata.settings.ledger_mb  # evicted samples may fit again
        tombstones = NO_FLAGS if is_enlarged else self.store.get_tombstones(None)
        samples = [
            sample
            for scope in (PUBLIC_SCOPE, self.user)
            for sample in self.store.get_samples(None, False, scope)
        ]
        labels = {sample.key: LABELS[sample.label] for sample in samples}
        return LearnCache(labels, tombstones, settings, self.user)


def _split_documents(documents: Iterable[Document], settings: Settings) -> Iterable[Iterable[Document]]:
    """Split `documents` into transactions. Only a method with an unbounded training set needs several."""
    if settings.is_weighted:
        return [documents]
    max_bytes = settings.max_training_set_bytes
    return batch_by_size(documents, lambda document: len(document.normalized_text), max_bytes, max_bytes)
