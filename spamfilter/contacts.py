"""Whose mail is at worst `unsure`: contacts, rescued senders, and the entries of the user's allowlist."""

import re
from collections.abc import Collection

from spamfilter.errors import SettingError
from spamfilter.mail.addresses import (
    Correspondents,
    find_original_senders,
    get_domain,
    parse_addresses,
    parse_message_ids,
)
from spamfilter.mail.trace import get_site_domain
from spamfilter.model.flags import ContactFlags, hash_text
from spamfilter.model.storage import FlagLookup

MAX_LABEL_LENGTH = 63  # characters, in a domain name
RELAY_FLAGS = ContactFlags.KNOWN | ContactFlags.OWN_ADDRESS
ALLOWLIST_ENTRY = re.compile(r"(?!\*@)[^\s@<>(),;:\"\\]{0,64}@[\w-]{1,63}(?:\.[\w-]{1,63}){0,20}")


def normalize_allowlist_entry(text: str) -> str:
    """Return `text` as a lower-case address or "@domain", or raise SettingError.

    >>> normalize_allowlist_entry("Ann <Ann@Example.org>"), normalize_allowlist_entry(" @Example.org")
    ('ann@example.org', '@example.org')
    """
    entries = parse_addresses(text.encode(errors="replace"))
    is_only_entry = len(entries) == 1 and ("<" in text or len(text.split()) == 1)
    if not is_only_entry or not ALLOWLIST_ENTRY.fullmatch(entries[0]):
        raise SettingError(
            f"the allowlist entry {text!r} is neither an address, such as ann@example.org,"
            " nor a domain, such as @example.org"
        )
    return _encode_domain(entries[0])


def find_allowlist_match(
    correspondents: Correspondents, get_contacts: FlagLookup | None, allowlist: Collection[str] = ()
) -> str | None:
    """Return why a message with these `correspondents` must not be junked, or None."""
    senders, authors = parse_addresses(correspondents.sender), find_original_senders(correspondents)
    relays = _list_authenticated_relays(correspondents)
    thread_ids = [f"<{id}>" for id in parse_message_ids(correspondents.thread_ids)]
    flags = _get_flags([*senders, *authors, *relays, *thread_ids], get_contacts)

    # A list or forwarder breaks DMARC. Anyone can pose as one, so it must be one that the user knows.
    has_known_relay = any(flags[relay] & RELAY_FLAGS or relay in allowlist for relay in relays)
    if correspondents.dmarc_failure and not has_known_relay:
        return None
    if any(flags[sender] & ContactFlags.OWN_ADDRESS for sender in senders):
        return None
    reasons = [_find_reason(flags[sender], _is_allowed(sender, allowlist)) for sender in senders]
    if reasons and all(reasons):
        return reasons[0]
    # Nothing authenticates an author, so a whole allowed domain would be too easy to claim.
    if reason := next(filter(None, (_find_reason(flags[name], name in allowlist) for name in authors)), None):
        return reason
    if any(flags[name] & ContactFlags.REVOKED for name in authors or senders):
        return None
    return "it answers a message of yours" if any(flags[id] for id in thread_ids) else None


def _get_flags(names: list[str], get_contacts: FlagLookup | None) -> dict[str, int]:
    """Return the `ContactFlags` of each of `names`, which are addresses and Message-IDs."""
    hashes = {name: hash_text(name) for name in names}
    contacts = get_contacts(list(hashes.values())) if get_contacts else {}
    return {name: contacts.get(key, 0) for name, key in hashes.items()}


def _list_authenticated_relays(correspondents: Correspondents) -> list[str]:
    """Return the lists and recipients whose site provably relayed a message that fails DMARC."""
    if not correspondents.dmarc_failure:
        return []
    domains = correspondents.dmarc_failure.authenticated_domains
    relays = parse_addresses(correspondents.relays)
    return [relay for relay in relays if get_site_domain(get_domain(relay).encode()) in domains]


def _is_allowed(address: str, allowlist: Collection[str]) -> bool:
    address = _encode_domain(address)
    return address in allowlist or f"@{get_domain(address)}" in allowlist


def _encode_domain(address: str) -> str:
    """Return `address` with its domain in Punycode. The `idna` codec would also map look-alikes to ASCII."""
    local_part, _, domain = address.partition("@")
    labels = [label[: MAX_LABEL_LENGTH + 1] for label in domain.split(".")]  # Punycode takes quadratic time
    encoded = [label if label.isascii() else f"xn--{label.encode('punycode').decode()}" for label in labels]
    return f"{local_part}@{'.'.join(encoded)}"


def _find_reason(flags: int, is_allowed: bool) -> str | None:
    """Return why an address with `flags` is protected. A correction to spam does not undo the allowlist."""
    if flags & ContactFlags.OWN_ADDRESS:
        return None
    if flags & ContactFlags.KNOWN and not flags & ContactFlags.REVOKED:
        return "you have written to its sender"
    if flags & ContactFlags.RESCUED and not flags & ContactFlags.REVOKED:
        return "you have marked mail from its sender as good"
    return "its sender is on your allowlist" if is_allowed else None
