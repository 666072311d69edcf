"""An account's event log: a JSON Lines file, oldest first, that only its owner can read."""

from collections.abc import Collection, Iterable, Iterator, Mapping
from contextlib import suppress

from msgspec import DecodeError, json

from spamfilter.apps.imap.account import HISTORY_FILENAME, Account, find_accounts
from spamfilter.apps.imap.events import MailEvent
from spamfilter.apps.imap.feedback import is_still_unsure
from spamfilter.apps.imap.mailboxes import LOCATION_PATTERN
from spamfilter.apps.imap.state import MessageLocation, locate_messages
from spamfilter.errors import SettingError
from spamfilter.inspection.samples import ID_LENGTH, MIN_ID_PREFIX_LENGTH

MAX_HISTORY_BYTES = 16 * 10**6  # above which the older half is dropped


def append_events(account: Account, events: Iterable[MailEvent]) -> None:
    path = account.directory / HISTORY_FILENAME
    path.touch(0o600)
    with path.open("ab") as file:
        file.write(json.Encoder().encode_lines(events))
    if path.stat().st_size > MAX_HISTORY_BYTES:
        account.write_file(HISTORY_FILENAME, path.read_bytes()[-MAX_HISTORY_BYTES // 2 :].partition(b"\n")[2])


def read_events(account: Account) -> Iterator[MailEvent]:
    path = account.directory / HISTORY_FILENAME
    for line in path.read_bytes().splitlines() if path.exists() else []:
        with suppress(DecodeError, UnicodeError):  # skip a corrupt line
            yield json.decode(line, type=MailEvent)


class AccountHistory:
    """A snapshot of the events of `account`, newest first, with the fields that depend on its state."""

    def __init__(self, account: Account) -> None:
        self.state = account.load_state()
        self.locations = locate_messages(self.state.mailboxes)
        self.events = list(read_events(account))[::-1]
        for event in self.events:
            event.account_name = account.settings.name
            event.source = find_source(event, self.locations) or None
            if event.decision == "unsure" and event.source:
                message = self.state.messages[event.key]
                event.is_still_unsure = is_still_unsure(message, self.locations[event.key])

    def find_key(self, reference: str) -> str:
        """Return the key for `reference`: a key, MAILBOX#UID, or a message id or its prefix. Else ""."""
        if reference in self.state.messages:
            return reference
        if match := LOCATION_PATTERN.fullmatch(reference):
            mailbox = self.state.mailboxes.get(match[1])
            entry = mailbox and mailbox.entries.get(int(match[2]))
            return entry.key if entry else ""
        prefix = reference.lower()
        events = [event for event in self.events if event.message_id.startswith(prefix)]
        if len(prefix) < MIN_ID_PREFIX_LENGTH or not events:
            return ""
        if len({event.message_id for event in events}) > 1:
            raise SettingError(f"the id prefix {reference} matches several messages; give more of it")
        return min(events, key=lambda event: not event.source).key

    def is_unconfirmed_junk(self, event: MailEvent) -> bool:
        """Return whether `event` junked a message that is still in Junk, and that has no correction."""
        is_in_junk = any(found.mailbox.role == "junk" for found in self.locations.get(event.key, []))
        return event.is_junked and is_in_junk and not self.state.messages[event.key].is_correction


def list_events(accounts: Iterable[Account]) -> list[MailEvent]:
    """Return the events of `accounts`, newest first."""
    events = [event for account in accounts for event in AccountHistory(account).events]
    return sorted(events, key=lambda event: event.run_time, reverse=True)


def find_source(event: MailEvent, locations: Mapping[str, list[MessageLocation]]) -> str:
    """Return the MAILBOX#UID that `--explain` accepts for the message, or "" if it has left the account."""
    if event.key not in locations:
        return ""
    return min(locations[event.key], key=lambda found: found.mailbox.name != event.target_mailbox).source


def erase_messages(message_ids: Collection[str]) -> set[str]:
    """Remove `message_ids`, which may be prefixes, from every account's history. Return their full ids."""
    prefixes = tuple(id for id in message_ids if MIN_ID_PREFIX_LENGTH <= len(id) < ID_LENGTH)
    erased_ids: set[str] = set()
    for account in find_accounts():
        recorded_ids = {event.message_id for event in read_events(account)} - {""}  # oversized mail has no id
        if matching_ids := {id for id in recorded_ids if id in message_ids or id.startswith(prefixes)}:
            with account.acquire_lock():
                remaining = [event for event in read_events(account) if event.message_id not in matching_ids]
                account.write_file(HISTORY_FILENAME, json.Encoder().encode_lines(remaining))
        erased_ids |= matching_ids
    return erased_ids
