"""Updates to whose mail is at worst `unsure`: the user's allowlist, and hashed contacts and sent ids."""

from collections.abc import Iterable, Sequence

from spamfilter.bayes.formulas import SPAM
from spamfilter.errors import SettingError
from spamfilter.mail.addresses import Correspondents, parse_addresses, parse_message_ids, parse_stored_sender
from spamfilter.model.flags import FLAG_MASK, ContactFlags, compute_owner_tag, compute_user_salt, hash_text
from spamfilter.model.samples import TrainingSample
from spamfilter.training.transaction import ModelTransaction

type ScopedAddress = tuple[str, str]  # a scope and an address

NO_CONTACT_FLAGS = ContactFlags(0)
CORRECTION_FLAGS = ContactFlags.REVOKED | ContactFlags.RESCUED
MAX_ALLOWLIST_ENTRIES = 10_000  # of all scopes together, since each reader of the model loads them


def edit_allowlist(transaction: ModelTransaction, scope: str, entries: set[str], remove: bool) -> list[str]:
    """Add `entries` to the allowlist of `scope`, or `remove` them. Return those that changed."""
    allowlists = transaction.metadata.allowlists
    previous = set(allowlists.pop(scope, ()))
    current = previous - entries if remove else previous | entries
    if current:
        allowlists[scope] = sorted(current)
    if (entry_count := sum(map(len, allowlists.values()))) > MAX_ALLOWLIST_ENTRIES:
        raise SettingError(
            f"a model allows at most {MAX_ALLOWLIST_ENTRIES:,} allowlist entries, not {entry_count:,}"
        )
    return sorted(previous ^ current)


def record_sent(transaction: ModelTransaction, sent: Iterable[Correspondents], user: str = "") -> None:
    """Record the recipients, Message-IDs and sender addresses of the `sent` mail of `user`."""
    known_names, own_addresses = set(), set()
    for correspondents in sent:
        known_names.update(parse_addresses(correspondents.recipients))
        known_names.update(f"<{id}>" for id in parse_message_ids(correspondents.message_id))
        own_addresses.update(parse_addresses(correspondents.sender))
    _update_flags(transaction, user, known_names, ContactFlags.KNOWN)
    _update_flags(transaction, user, own_addresses, ContactFlags.OWN_ADDRESS)


def apply_corrections(
    transaction: ModelTransaction, removed: Sequence[TrainingSample], added: Sequence[TrainingSample]
) -> None:
    """Flag each sender of the `removed` and `added` samples by the latest correction that remains."""
    affected = [sender for sample in removed for sender in _list_corrected_senders(sample)]
    latest: dict[ScopedAddress, TrainingSample | None] = dict.fromkeys(affected)
    renewed = {sender: sample for sample in added for sender in _list_corrected_senders(sample)}
    removed_keys = {sample.key for sample in removed}
    for scope in {scope for scope, _ in latest.keys() - renewed.keys()}:
        for sample in transaction.training_set.get_samples(with_text=False, scope=scope):
            if sample.key not in removed_keys:
                latest.update(
                    (sender, sample) for sender in _list_corrected_senders(sample) if sender in latest
                )

    groups: dict[tuple[str, ContactFlags], set[str]] = {}
    for (user, address), correction in (latest | renewed).items():
        groups.setdefault((user, _get_correction_flag(correction)), set()).add(address)
    for (user, flag), addresses in groups.items():
        _update_flags(transaction, user, addresses, flag, cleared=CORRECTION_FLAGS)


def _get_correction_flag(correction: TrainingSample | None) -> ContactFlags:
    if correction is None:
        return NO_CONTACT_FLAGS
    return ContactFlags.REVOKED if correction.label == SPAM else ContactFlags.RESCUED


def _list_corrected_senders(sample: TrainingSample) -> list[ScopedAddress]:
    addresses = parse_stored_sender(sample.sender) if sample.is_correction else []
    return [(sample.scope, address) for address in addresses]


def _update_flags(
    transaction: ModelTransaction, user: str, names: set[str], added: int, cleared: int = 0
) -> None:
    """Clear the flags `cleared`, then set the flags `added`, for each of `names` in the scope of `user`."""
    hashes = [hash_text(name) ^ compute_user_salt(user) for name in names]
    contacts = transaction.get_contacts(hashes)
    for key in hashes:
        old_flags = contacts.get(key, 0) & FLAG_MASK
        new_flags = old_flags & ~int(cleared) | int(added)
        if new_flags != old_flags:
            transaction.contacts.changes[key] = new_flags and new_flags | compute_owner_tag(user)
            transaction.metadata.has_contacts |= bool(new_flags & (ContactFlags.KNOWN | ContactFlags.RESCUED))
