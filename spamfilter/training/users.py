"""List, export and remove the users who train a model."""

from collections import Counter
from collections.abc import Sequence
from copy import replace
from datetime import UTC, datetime
from typing import Any, NamedTuple

from spamfilter.bayes.formulas import HAM, SPAM
from spamfilter.errors import ModelError
from spamfilter.model.flags import FLAG_MASK, compute_owner_tag, compute_user_salt
from spamfilter.model.metadata import ModelMetadata
from spamfilter.model.samples import PUBLIC_SCOPE, SITE_SCOPE, SampleKey, TrainingSample, group_by_scope
from spamfilter.model.storage import FlagMap, ModelSnapshot, Store
from spamfilter.training.sample_weights import replace_samples
from spamfilter.training.tombstones import remove_tombstones
from spamfilter.training.transaction import ModelTransaction


class User(NamedTuple):
    """The field names are documented JSON keys."""

    name: str
    ham: int
    spam: int
    corrections: int
    last_taught: datetime

    def to_dict(self) -> dict[str, Any]:
        return self._asdict() | {"last_taught": self.last_taught.isoformat()}


def list_users(store: Store) -> list[User]:
    groups = group_by_scope(store.get_samples(with_text=False))
    names = sorted(groups.keys() - {PUBLIC_SCOPE, SITE_SCOPE})
    return [_summarize_user(name, groups[name]) for name in names]


def remove_user(transaction: ModelTransaction, store: Store, user: str) -> int:
    """Leave the model in `store` as if `user` had never trained it. Return how many samples they had."""
    samples = transaction.training_set.get_samples(scope=user)
    tombstones = _select_owned(store.get_tombstones(None), user)
    contacts = _select_owned(store.read_scoring_snapshot().contacts, user)
    allowlist = transaction.metadata.allowlists.pop(user, None)
    if not (samples or tombstones or contacts or allowlist):
        raise _build_unknown_user_error(user, store.name)
    remove_tombstones(transaction, tombstones)
    transaction.metadata.is_refit_pending = transaction.metadata.settings.is_weighted
    transaction.defer_refit = False
    replace_samples(transaction, samples, [])
    transaction.contacts.changes.update(dict.fromkeys(contacts, 0))
    return len(samples)


def extract_user_model(snapshot: ModelSnapshot, user: str) -> ModelSnapshot:
    """Return a model whose site has only what `user` trained in `snapshot`."""
    samples = snapshot.get_samples(scope=user)
    salt = compute_user_salt(user)
    contacts = {
        key ^ salt: value & FLAG_MASK for key, value in _select_owned(snapshot.contacts, user).items()
    }
    allowlist = snapshot.metadata.allowlists.get(user)
    if not (samples or contacts or allowlist):
        raise _build_unknown_user_error(user, "this model")
    metadata = ModelMetadata(
        replace(snapshot.metadata.settings, site_user=""),
        has_contacts=bool(contacts),
        allowlists={SITE_SCOPE: allowlist} if allowlist else {},
    )
    transaction = ModelTransaction(metadata)
    replace_samples(
        transaction, [], [sample.clear_fit()._replace(key=SampleKey(sample.message_id)) for sample in samples]
    )
    return transaction.build_snapshot()._replace(contacts=contacts)


def _select_owned(flag_map: FlagMap, user: str) -> FlagMap:
    owner_tag = compute_owner_tag(user)
    return {key: value for key, value in flag_map.items() if value & ~FLAG_MASK == owner_tag}


def _build_unknown_user_error(user: str, model_name: str) -> ModelError:
    return ModelError(f"{user} has not trained {model_name}; `spamfilter users` lists who has")


def _summarize_user(name: str, samples: Sequence[TrainingSample]) -> User:
    label_counts = Counter(sample.label for sample in samples)
    correction_count = sum(sample.is_correction for sample in samples)
    last_trained = datetime.fromtimestamp(max(sample.trained_at for sample in samples), UTC)
    return User(name, label_counts[HAM], label_counts[SPAM], correction_count, last_trained)
