"""Synchronize the stored mailboxes with the server. Only a message that is new to its mailbox is fetched."""

from collections.abc import Iterator
from hashlib import blake2b

from msgspec.structs import replace

from spamfilter.apps.imap.client import ImapClient
from spamfilter.apps.imap.errors import CommandError
from spamfilter.apps.imap.mailboxes import INBOX, MailboxLayout
from spamfilter.apps.imap.state import AccountState, Flag, Mailbox, MailboxEntry
from spamfilter.parallel import ProgressCallback

# Received distinguishes two deliveries of one message, and the sender cannot choose the last such header.
KEY_HEADER_SECTION = "[HEADER.FIELDS (MESSAGE-ID DATE FROM TO SUBJECT RECEIVED)]"
KEY_BODY_SECTION = "[TEXT]<0.32768>"
GMAIL_ARCHIVE_CRITERIA = 'X-GM-RAW "-in:inbox -in:sent -in:drafts"'
KEYWORDS: tuple[Flag, ...] = ("$Junk", "$NotJunk", "unsure")
MAX_SYNC_PASSES = 3


def sync_mailboxes(
    client: ImapClient, layout: MailboxLayout, state: AccountState, progress: ProgressCallback
) -> dict[str, Mailbox]:
    """Return the current contents of the mailboxes in `layout`.

    A pass is repeated if the inbox or Junk changed during it, since it may have listed a moved message twice.
    """
    mailboxes, required_names = dict(state.mailboxes), (layout.junk, INBOX)
    for _ in range(MAX_SYNC_PASSES):
        for name in dict.fromkeys([*required_names, *layout.roles]):
            previous = replace(mailboxes.get(name, Mailbox(name)), role=layout.roles[name])
            try:
                mailboxes[name] = _sync_mailbox(client, layout, previous, state, progress)
            except CommandError as error:
                if name in required_names:
                    raise
                client.report_skip(name, error)
                mailboxes[name] = replace(previous, is_complete=not previous.uid_validity)
        if all(
            client.select_mailbox(name).status[:2] == mailboxes[name].status[:2] for name in required_names
        ):
            break
    return {name: mailboxes[name] for name in layout.roles}


def _sync_mailbox(
    client: ImapClient,
    layout: MailboxLayout,
    previous: Mailbox,
    state: AccountState,
    progress: ProgressCallback,
) -> Mailbox:
    mailbox = replace(client.select_mailbox(previous.name), role=previous.role)
    next_uid, _, modseq = mailbox.status
    if mailbox.uid_validity != previous.uid_validity:
        previous = Mailbox(previous.name)
    # Without a MODSEQ, the status misses flag changes. In these roles they can wait for the next change.
    is_status_sufficient = modseq or (next_uid and mailbox.role in ("sent", "trash", "other"))
    if mailbox.status == previous.status and previous.is_complete and is_status_sufficient:
        return previous

    criteria = GMAIL_ARCHIVE_CRITERIA if mailbox.name == layout.all_mail else "UNDELETED"
    uids = client.search_uids(mailbox, criteria)
    uids_by_flag = {keyword: client.search_keyword(mailbox, keyword) for keyword in KEYWORDS}
    uids_by_flag["read"] = uids - client.search_uids(mailbox, "UNSEEN")
    uids_by_flag["answered"] = client.search_uids(mailbox, "ANSWERED")
    new_uids = uids - previous.entries.keys()
    new_entries = dict(
        progress(_fetch_entries(client, mailbox, new_uids, state), "Listing mail", len(new_uids))
    )
    for uid in sorted(uids):
        if entry := previous.entries.get(uid) or new_entries.get(uid):
            flags = [flag for flag in uids_by_flag if uid in uids_by_flag[flag]]
            mailbox.entries[uid] = entry._replace(flags=flags)
    skipped_uids = uids - mailbox.entries.keys()
    mailbox.is_complete = not skipped_uids
    next_uid = max(next_uid, max(uids, default=0) + 1)
    mailbox.min_new_uid = min((uid for uid in skipped_uids if uid >= previous.min_new_uid), default=next_uid)
    return mailbox


def _fetch_entries(
    client: ImapClient, mailbox: Mailbox, uids: set[int], state: AccountState
) -> Iterator[tuple[int, MailboxEntry]]:
    """Yield an entry for each of `uids`. Without a Message-ID, its key also covers the start of the body."""
    without_message_id = {}
    responses = client.fetch_section(mailbox, uids, KEY_HEADER_SECTION, "RFC822.SIZE", "INTERNALDATE")
    for uid, headers, items in responses:
        size_bytes, lowercase_headers = int(items[b"RFC822.SIZE"]), b"\n" + headers.lower()
        # Some servers only estimate the size, so the key includes it only if there is no Received header.
        size_suffix = b"" if b"\nreceived:" in lowercase_headers else b"\n%d" % size_bytes
        key = _compute_key(b" ".join(headers.split()) + size_suffix)
        entry = MailboxEntry(key, size_bytes, int(items[b"INTERNALDATE"].timestamp()), [])
        # A stored header-only key stays in use: an offline migration cannot add the body to it.
        if b"\nmessage-id:" in lowercase_headers or key in state.messages:
            yield uid, entry
        else:
            without_message_id[uid] = entry
    for uid, body, _ in client.fetch_section(mailbox, without_message_id, KEY_BODY_SECTION):
        entry = without_message_id[uid]
        yield uid, entry._replace(key=_compute_key(entry.key.encode() + body))


def _compute_key(content: bytes) -> str:
    return blake2b(content, digest_size=12).hexdigest()
